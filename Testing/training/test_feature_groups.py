"""One model for each image and region, compared with their union. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import radscore
from radscore.evaluation.storage import load_evaluation
from radscore.features.protocol_options import configure_protocol
from radscore.signature.schema import Signature
from radscore.training.recipe import Recipe
from support.errors import get_codes

FEATURES = {"featureClass": {"firstorder": ["Mean", "Variance"]}, "roi": "volume"}
IMAGES = {
    "t2": FEATURES | {"name": "fine", "modality": "MR", "setting": {"binWidth": 7}},
    "pet": FEATURES | {"name": "coarse", "setting": {"binCount": 48}},
}
PROTOCOL = configure_protocol(IMAGES, regions="tumor,ring:4", ring_range=(-111, 222))
GROUPS = ["t2_tumor", "t2_ring4", "pet_tumor", "pet_ring4"]
SIGNAL = "pet_ring4_original_firstorder_Mean"
VALIDATION = {"folds": 3, "repeats": 2, "inner_folds": 2}
LOGISTIC = Recipe(steps=[{"step": "scale"}], model={"kind": "logistic"}, validation=VALIDATION)
LASSO = {"kind": "lasso", "folds": 3}
GRID = {"preprocessors": ["z-score", "min-max"], "classifiers": [{"kind": "logistic"}]}


def create_table(seed=0, case_count=120, protocol=PROTOCOL):
    """Return a feature table in which only `SIGNAL` is related to the outcome. Its last third is held out."""
    generator, names = np.random.default_rng(seed), protocol.list_feature_names()
    table = pd.DataFrame(generator.normal(50, 10, (case_count, len(names))), columns=names)
    outcome = np.arange(case_count) % 2
    if SIGNAL in names:
        table[SIGNAL] += 20 * outcome
    return table.assign(
        case_id=[f"c{row}" for row in range(case_count)],
        y=outcome,
        volume_ml=generator.uniform(1, 30, case_count),
        set=np.where(np.arange(case_count) < case_count * 2 // 3, "training", "test"),
        radscore_protocol=protocol.model_dump_json(exclude_defaults=True),
    )


def get_rows(training, set_name="Cross-validation"):
    return {
        row["predictors"]: row for row in training.evaluation.tables["images_and_regions"] if row["set"] == set_name
    }


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return radscore.train(create_table(), "y", tmp_path_factory.mktemp("groups") / "run", recipe=LOGISTIC, jobs=1)


def test_signal_is_attributed_to_its_group(training):
    rows = get_rows(training)
    assert list(rows) == ["union", *GROUPS, "volume"] and {row["cases"] for row in rows.values()} == {80}
    assert [name for name, row in rows.items() if row["auc"].low > 0.5] == ["union", "pet_ring4"]
    assert training.signature.feature_names == PROTOCOL.list_feature_names()


def test_group_equals_separate_training(training):
    separate = radscore.train(create_table(), "y", recipe=LOGISTIC, features="t2_ring4_*", jobs=1)
    group = training.run.feature_groups["t2_ring4"].model
    np.testing.assert_array_equal(separate.run.folds, training.run.folds)
    np.testing.assert_allclose(group.out_of_fold_scores, separate.run.models["radiomics"].out_of_fold_scores)
    assert group.signature.model.coefficients == pytest.approx(separate.signature.model.coefficients)
    assert not separate.run.feature_groups and "images_and_regions" not in separate.evaluation.tables


def test_difference_is_paired_over_all_repeats(training):
    run, outcome, rows = training.run, create_table()["y"].to_numpy(), get_rows(training)
    models = {name: group.model for name, group in run.feature_groups.items()} | {"volume": run.models["volume"]}

    def compute_mean_auc(model):
        folds = [(repeat, run.folds[repeat] == fold) for repeat, fold in np.ndindex(2, 3)]
        return np.mean([roc_auc_score(outcome[mask], model.out_of_fold_scores[repeat, mask]) for repeat, mask in folds])

    for name, model in models.items():
        value, low, high = rows[name]["difference"]
        assert value == pytest.approx(compute_mean_auc(model) - compute_mean_auc(run.models["radiomics"]))
        assert rows[name]["p"] == pytest.approx(2 * norm.sf(abs(value) / (high - low) * 2 * norm.ppf(0.975)))
    assert rows["t2_tumor"]["p"] < 0.01 < rows["pet_ring4"]["p"]


@pytest.mark.parametrize("name", GROUPS)
def test_saved_signature_produces_held_out_auc(training, name):
    signature = Signature.model_validate_json((training.output_directory / f"signature-{name}.json").read_text())
    assert list(signature.protocol.get_image_protocols(signature.feature_names)) == [name.partition("_")[0]]
    table = create_table().query("set == 'test'")
    expected = roc_auc_score(table["y"], signature.radscores(table[signature.feature_names]))
    row = get_rows(training, "Test set")[name]
    assert (row["auc"].value, row["cases"]) == (pytest.approx(expected), 40)
    assert row["difference"].value == pytest.approx(expected - training.results["held_out"]["test"]["auc"])


def test_comparison_is_saved(training):
    rows = training.results["tables"]["images_and_regions"]
    assert [row["auc"] for row in rows[:6]] == [row["auc"].value for row in get_rows(training).values()]
    loaded = load_evaluation(training.output_directory / "evaluation.json")
    assert list(loaded.data.training.feature_groups) == GROUPS


def test_methods_describe_each_image(training):
    t2_text, pet_text = training.results["methods"].split("'pet'", 1)
    assert "'fine'" in t2_text and "width of 7" in t2_text and "48 bins" not in t2_text
    assert "'coarse'" in pet_text and "48 bins" in pet_text and "width of 25" not in t2_text + pet_text
    assert all(value in t2_text for value in ("4 mm", "-111", "222"))


def test_validation_methods_describe_used_regions(training):
    signature = training.run.feature_groups["pet_ring4"].model.signature
    methods = radscore.validate(create_table(seed=9).drop(columns="set"), signature, "y", jobs=1).results["methods"]
    assert "ring4 of 'pet'" in methods and "of 't2'" not in methods


def test_shuffled_outcomes_score_at_chance_level():
    aucs = []
    for seed in range(8):
        table = create_table(seed).drop(columns="set")
        table["y"] = np.random.default_rng(seed).permutation(table["y"])
        groups = radscore.train(table, "y", recipe=LOGISTIC, jobs=1).run.feature_groups
        aucs.append([groups[name].model.cross_validated.value for name in GROUPS])
    np.testing.assert_allclose(np.mean(aucs, axis=0), 0.5, atol=0.07)  # three standard errors of the mean


def test_survival_groups():
    table = create_table()
    table["months"] = np.random.default_rng(1).exponential(np.exp(-(table[SIGNAL] - 60) / 10))
    table["event"] = (np.arange(len(table)) % 5 > 0).astype(int)
    recipe = Recipe(steps=[{"step": "scale"}], model=LASSO, validation=VALIDATION | {"repeats": 1})
    rows = get_rows(radscore.train(table, "event", time="months", recipe=recipe, jobs=1))
    assert [name for name, row in rows.items() if row["c_index"].low > 0.5] == ["union", "pet_ring4"]


def test_grid_search_groups_exclude_clinical_variables():
    table = create_table().assign(age=lambda frame: 8 * frame["y"] + np.random.default_rng(2).normal(60, 5, len(frame)))
    recipe = Recipe(steps=[{"step": "scale"}], model=LASSO, comparison=GRID, validation=VALIDATION | {"repeats": 1})
    training = radscore.train(table, "y", recipe=recipe, clinical="age", features="*ring4*", jobs=1)
    rows = get_rows(training)
    assert training.run.main == "combined" and rows["union"]["auc"] == training.run.models["radiomics"].cross_validated
    assert rows["pet_ring4"]["auc"].low > 0.5 > rows["t2_ring4"]["auc"].low
    for name, group in training.run.feature_groups.items():
        assert not group.model.signature.clinical
        assert all(feature.startswith(name) for feature in group.model.signature.feature_names)


def test_icc_filters_each_group_by_its_own_repeats():
    table, names, generator = create_table(), PROTOCOL.list_feature_names(), np.random.default_rng(3)
    for name in names:
        table[f"mask_reader2:{name}"] = table[name] + generator.normal(0, 50 if name == SIGNAL else 1, len(table))
    recipe = Recipe(steps=[{"step": "icc"}, {"step": "scale"}], model={"kind": "logistic"}, validation=VALIDATION)
    groups = radscore.train(table, "y", recipe=recipe, jobs=1).run.feature_groups
    selected = [name for group in groups.values() for name in group.model.signature.feature_names]
    assert selected == [name for name in names if name != SIGNAL]


def test_constant_delta_has_no_model():
    protocol = configure_protocol(IMAGES["t2"], ["pre", "post"], delta="post-pre")
    table = create_table(protocol=protocol)
    table[table.filter(like="post-pre_").columns] = 0.0
    training = radscore.train(table, "y", recipe=LOGISTIC, jobs=1)
    assert list(training.run.feature_groups) == ["pre_tumor", "post_tumor"]
    assert "feature_group_unusable" in get_codes(training.notices)
    assert "'post' minus that of 'pre'" in training.results["methods"]
