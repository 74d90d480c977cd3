"""Check on synthetic data that no model depends on its test cases."""

from dataclasses import replace

import numpy as np
import pytest

from radscore.cohort.outcome import BinaryOutcome, SurvivalOutcome
from radscore.core.resources import list_bundled_resources
from radscore.estimators.icc import RepeatMeasurements
from radscore.training.cross_validation import cross_validate
from radscore.training.dataset import Dataset
from radscore.training.recipe import Recipe
from support.errors import get_codes
from support.training import (
    FEATURE_NAMES,
    create_fast_recipe,
    create_synthetic_columns,
    train_from_table,
    write_cohort_csv,
)


def create_noise_dataset(seed, survival=False, case_count=60):
    random, events = np.random.default_rng(seed), np.arange(case_count) % 2
    outcome = SurvivalOutcome(events, random.exponential(size=case_count)) if survival else BinaryOutcome(events)
    return Dataset(random.normal(0, 2, (case_count, 1000)), outcome, np.arange(case_count))


@pytest.mark.parametrize("name", list_bundled_resources("recipe"))
def test_noise_features_score_near_chance(name):
    """Selecting on all cases first would score over 0.85 here."""
    recipe, results = create_fast_recipe(name), []
    for seed in range(4):
        dataset = create_noise_dataset(seed, recipe.needs_time)
        results.append(cross_validate(recipe, dataset, seed).fold_metrics["radiomics"].mean())
    assert np.mean(results) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("name", list_bundled_resources("recipe"))
def test_prediction_is_independent_of_other_test_cases(name):
    recipe, random = create_fast_recipe(name), np.random.default_rng(0)
    outcome = np.arange(80) % 2
    features = 2 * random.normal(size=(80, 8)) + 3 * outcome[:, None]
    features[::9, 0] = np.nan
    repeated = np.nan_to_num(features) + random.normal(0, 0.1, (2, 80, 8))
    target = SurvivalOutcome(outcome, np.exp(-features[:, 1])) if recipe.needs_time else BinaryOutcome(outcome)
    batches, age = np.where(np.arange(80) < 40, "A", "B"), features[:, 2] + random.normal(size=80)

    def run_validation(features, repeated, age):
        measurements = (RepeatMeasurements("readers", True, repeated),)
        dataset = Dataset(features, target, np.arange(80), batches, measurements, features[:, 3], 3, {"age": age})
        return cross_validate(recipe, dataset)

    before = run_validation(features, repeated, age)
    fold = np.flatnonzero(before.folds[0] == 0)
    checked_rows, changed_rows = fold[:10], fold[10:]
    features[changed_rows], age[changed_rows] = -30 * features[changed_rows], -30 * age[changed_rows]
    repeated[0, changed_rows] *= 50
    after = run_validation(features, repeated, age)
    assert {"radiomics", "clinical", "combined", "volume"} <= set(before.outputs)
    assert np.ptp(before.outputs["radiomics"][0, 0, checked_rows]) > 0
    for model, outputs in before.outputs.items():
        np.testing.assert_allclose(after.outputs[model][:, 0, checked_rows], outputs[:, 0, checked_rows], atol=1e-12)


def test_held_out_set_does_not_change_model(tmp_path):
    columns = create_synthetic_columns() | {"Set": ["Train"] * 60 + ["external"] * 20}
    first = train_from_table(write_cohort_csv(tmp_path / "a.csv", columns), clinical=["age"])
    for name in ["age", *FEATURE_NAMES]:
        columns[name][60:] = [100 - value for value in columns[name][60:]]
    columns["outcome"][60:] = [0, 0, 1, 1] * 5
    second = train_from_table(write_cohort_csv(tmp_path / "b.csv", columns), clinical=["age"])
    assert first.signature.model_dump(exclude={"evidence"}) == second.signature.model_dump(exclude={"evidence"})
    assert first.models["combined"].cross_validated == second.models["combined"].cross_validated
    assert any(score.withheld for score in second.case_scores[60:])


def test_duplicate_patients_share_fold():
    single = create_noise_dataset(0)
    copies = replace(single, features=single.features[:, :20])[np.repeat(np.arange(60), 3)]
    recipe = Recipe(model={"kind": "forest", "trees": 10}, validation={"inner_folds": 2})
    unrelated = replace(copies, groups=np.arange(180))
    grouped, leaky = (cross_validate(recipe, dataset).estimate_metric("radiomics") for dataset in (copies, unrelated))
    assert grouped.low < 0.5 < 0.9 < leaky.value


def test_empty_selection_scores_half_with_caveats(tmp_path):
    recipe = Recipe(steps=[{"step": "variance", "at_least": 1e6}], model={"kind": "lasso"}, validation={"folds": 3})
    run = train_from_table(write_cohort_csv(tmp_path / "table.csv", create_synthetic_columns()), recipe)
    assert run.models["radiomics"].fold_performance.tolist() == [[0.5] * 3]
    assert run.signature.cutoff is None
    assert get_codes(run.limits) == ["no_feature_selected", "no_signal"]
    assert run.limits[0].parameters["step"] == run.funnel[-1][0]
    assert run.signature.evidence.caveats == run.limits


def test_forest_cutoff_uses_out_of_fold_scores(tmp_path):
    """Fully grown extra trees score every training case 0 or 1, which would give a cutoff of exactly 0.5."""
    recipe = Recipe(model={"kind": "forest", "trees": 21, "extra": True}, validation={"folds": 2})
    model = train_from_table(write_cohort_csv(tmp_path / "table.csv", create_synthetic_columns(seed=3)), recipe).models[
        "radiomics"
    ]
    assert set(model.scores.round(9)) == {0, 1}
    assert model.cutoff != pytest.approx(0.5)


def test_combined_model_ignores_overfitted_radscore(tmp_path):
    columns = create_synthetic_columns(120)
    columns |= {name: np.random.default_rng(seed).normal(size=120).tolist() for seed, name in enumerate(FEATURE_NAMES)}
    recipe = Recipe(model={"kind": "forest", "trees": 20, "extra": True}, validation={"folds": 3})
    models = train_from_table(
        write_cohort_csv(tmp_path / "table.csv", columns), recipe, clinical=["age", "site"]
    ).models
    assert models["combined"].cross_validated.value > models["clinical"].cross_validated.value - 0.04 > 0.75


def test_perfect_separator_has_caveat(tmp_path):
    columns = create_synthetic_columns()
    columns["grade"] = [label + 0.001 * row for row, label in enumerate(columns["outcome"])]
    table = write_cohort_csv(tmp_path / "table.csv", columns)
    assert "grade" not in train_from_table(table).selection_frequency
    run = train_from_table(table, features=["*"])
    assert (run.limits[-1].code, run.limits[-1].parameters) == ("perfect_separation", {"feature": "grade"})
    assert "outcome" not in run.selection_frequency
