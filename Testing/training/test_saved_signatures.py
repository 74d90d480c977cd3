"""Check that a saved signature reproduces the scores of its fitted pipeline."""

import numpy as np
import pytest

import radscore
from radscore.core.resources import list_bundled_resources
from radscore.tables import read_table, write_table
from radscore.training.recipe import Recipe
from support.errors import get_codes, raises_error
from support.training import (
    FEATURE_NAMES,
    create_fast_recipe,
    create_synthetic_columns,
    train_from_table,
    write_cohort_csv,
)

METHODS = ["box-cox", "yeo-johnson", "max-abs", "min-max", "z-score", "quantile", "normal-scores"]
MODELS = [{"kind": "logistic"}, {"kind": "svm"}, {"kind": "forest", "trees": 5}, {"kind": "blend", "trees": 5}]
BINARY_RECIPES = [name for name in list_bundled_resources("recipe") if name != "survival"]


def assert_reproduced(run, table, output_directory, max_case_count=40):
    """Save each signature of `run`, and compare its scores on up to `max_case_count` rows of `table`."""
    table, step = read_table(table), len(run.cohort.included_rows) // max_case_count + 1
    columns = [table.get_text(column) for column in table.columns]
    rows = ([cells[row] for cells in columns] for row in run.cohort.included_rows[::step])
    write_table(output_directory / "subset.csv", table.columns, rows)
    for model in run.models.values():
        if model.signature:
            model.signature.save(output_directory / "signature.json")
            scores = radscore.score_cohort(output_directory / "subset.csv", output_directory / "signature.json")
            assert scores.to_frame()["radscore"].tolist() == pytest.approx(model.scores[::step], abs=1e-9, rel=0)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model["kind"])
@pytest.mark.parametrize("method", METHODS)
def test_scaler_and_classifier_round_trip(tmp_path, method, model):
    columns = create_synthetic_columns(60) | {"scanner": ["A", "A", "B"] * 20}
    columns[FEATURE_NAMES[0]][5], columns[FEATURE_NAMES[1]][6] = np.inf, None
    steps = [{"step": "scale", "method": method}, {"step": "mrmr", "keep": 4}]
    recipe = Recipe(steps=steps, model=model, validation={"hold_out": 0.3, "folds": 2, "inner_folds": 2})
    table = write_cohort_csv(tmp_path / "table.csv", columns)
    assert_reproduced(train_from_table(table, recipe, batch="scanner"), table, tmp_path, 60)


@pytest.mark.parametrize("classifier", MODELS[:3], ids=lambda model: model["kind"])
def test_combined_model_reuses_best_candidate(tmp_path, classifier):
    comparison = {"preprocessors": ["box-cox"], "classifiers": [classifier]}
    recipe = Recipe(model={"kind": "lasso"}, comparison=comparison, validation={"folds": 2, "inner_folds": 2})
    table = write_cohort_csv(tmp_path / "table.csv", create_synthetic_columns())
    run = train_from_table(table, recipe, clinical=["age", "site"])
    assert set(run.models) == {"radiomics", "lasso", "clinical", "combined", "nomogram"}
    assert run.signature.clinical.model.kind == run.models["radiomics"].signature.model.kind
    assert run.signature.model == run.models["lasso"].signature.model
    assert run.models["nomogram"].signature.clinical.model.kind == "linear"
    assert_reproduced(run, table, tmp_path)


def test_features_are_matched_by_name(tmp_path):
    columns = create_synthetic_columns()
    run = train_from_table(write_cohort_csv(tmp_path / "table.csv", columns))
    assert len(run.signature.features) < len(FEATURE_NAMES)
    narrow = {name: columns[name] for name in ["case_id", *reversed(run.signature.feature_names)]}
    assert_reproduced(run, write_cohort_csv(tmp_path / "narrow.csv", narrow), tmp_path, 80)


def test_small_unseen_batch_is_rejected(tmp_path):
    columns = create_synthetic_columns() | {
        "scanner": ["A", "a ", "B"] * 26 + ["C"] * 2,
        "set": ["train"] * 60 + ["test"] * 20,
    }
    run = train_from_table(write_cohort_csv(tmp_path / "table.csv", columns), batch="scanner")
    assert get_codes(run.cohort.exclusions.values()) == ["level_not_in_training"] * 2
    with raises_error("batch_unknown", batches=["C"]):
        run.signature.radscores([[1] * len(run.signature.features)], batches=["C"])


@pytest.mark.parametrize("name", BINARY_RECIPES)
def test_recipe_round_trips_on_endometrial_msi(data, tmp_path, name):
    table = data / "endometrial_msi/endometrial_msi.csv"
    run = train_from_table(
        table, create_fast_recipe(name), "msi", features=["Mean:"], clinical=["Age", "Histology", "Stage"]
    )
    assert {"clinical", "combined", "volume"} <= set(run.models)
    assert run.models["combined"].cross_validated.value > 0.6
    assert len(run.comparison) == (18 if name == "colorectal-msi" else 0)
    assert_reproduced(run, table, tmp_path, 10)


def test_variance_step_is_skipped_for_standardized_table(data, tmp_path):
    table = data / "ispy1_her2/ispy1_her2.csv.gz"
    run = train_from_table(table, create_fast_recipe("gastric-her2"), "her2", features=["T1_*"])
    assert get_codes(run.cohort.exclusions.values()) == ["value_missing"] * 3
    assert {"icc_step_skipped", "variance_step_skipped"} <= set(get_codes(run.notices))
    assert_reproduced(run, table, tmp_path, 10)


def test_lasso_cox_round_trips_on_lung1(data, tmp_path):
    table = data / "lung1_survival/lung1_features_survival.csv.gz"
    recipe = create_fast_recipe("survival").model_copy(update={"clinical": Recipe(model={"kind": "lasso"}).clinical})
    run = train_from_table(table, recipe, "deadstatus.event", time="Survival.time", categorical=["Clinical.N.Stage"])
    assert run.models["radiomics"].cross_validated.value > 0.53
    assert len(run.signature.clinical.variables[0].levels) == 5
    assert run.signature.clinical.model.baseline and run.signature.link is None
    assert np.mean(run.models["combined"].scores >= run.signature.cutoff) == pytest.approx(0.5, abs=0.01)
    assert_reproduced(run, table, tmp_path, 10)


def test_external_sites_with_nonfinite_values(data, tmp_path):
    sites = {site: read_table(data / f"nsclc_six_cohorts/{site}.csv.gz") for site in ("Maastro", "Radboud", "MUMC")}
    names = ["surv2yr", *(name for name in sites["MUMC"].columns if name.startswith(("original", "exponential")))]
    columns = {name: [cell for table in sites.values() for cell in table.get_text(name)] for name in names}
    columns["site"] = [site for site, table in sites.items() for _ in range(len(table))]
    table = write_cohort_csv(tmp_path / "sites.csv", {"case_id": range(len(columns["site"]))} | columns)
    assert not all(np.isfinite(read_table(table).get_numbers(name)).all() for name in names)
    run = train_from_table(
        table, create_fast_recipe("default"), "surv2yr", set_column="site", training_sets=["Maastro"]
    )
    assert [result.cohort for result in run.signature.evidence.performance] == ["cross-validation", "MUMC", "Radboud"]
    assert "volume" in run.models
    assert_reproduced(run, table, tmp_path, 20)


@pytest.mark.parametrize("method", ["min-max", "z-score"])
def test_feature_with_large_offset_round_trips(tmp_path, method):
    columns = create_synthetic_columns()
    columns[FEATURE_NAMES[0]] = [1 + 1e-10 * value for value in columns[FEATURE_NAMES[0]]]
    recipe = Recipe(steps=[{"step": "scale", "method": method}], model={"kind": "logistic"}, validation={"folds": 2})
    table = write_cohort_csv(tmp_path / "table.csv", columns)
    assert_reproduced(train_from_table(table, recipe), table, tmp_path)
