"""The inputs of the combined model, on synthetic cohorts."""

import numpy as np
import pytest

import radscore
from radscore.cohort.outcome import BinaryOutcome, SurvivalOutcome
from radscore.training.clinical import screen_variables
from radscore.training.dataset import Dataset
from radscore.training.model_graph import fit_model_set
from radscore.training.recipe import Recipe
from support.training import FEATURE_NAMES, LASSO_RECIPE, create_fast_recipe, create_synthetic_columns, write_cohort_csv


@pytest.mark.parametrize("survival", [False, True])
def test_screen_handles_level_without_events(survival):
    random, outcome = np.random.default_rng(0), np.arange(200) % 2
    columns = {
        "age": 60 + 8 * outcome + random.normal(0, 7, 200),
        "noise": random.normal(size=200),
        "histology": np.where((outcome == 0) & (np.arange(200) < 60), "serous", "other"),
    }
    target = SurvivalOutcome(outcome, random.exponential(size=200)) if survival else BinaryOutcome(outcome)
    for limit in ({"univariate_p": 0.01}, {"multivariable_p": 0.01}):
        assert [variable.name for variable in screen_variables(columns, target, **limit).variables] == [
            "age",
            "histology",
        ]
    assert screen_variables({"noise": columns["noise"]}, target, multivariable_p=0.01).variables == []


def test_radscore_weight_is_never_negative():
    outcome, weights, omitted_count = (np.arange(74) < 23).astype(int), [], 0
    for seed in range(20, 32):
        random = np.random.default_rng(seed)
        features = random.normal(size=(74, 60))
        features[:, :3] += 0.5 * outcome[:, None]
        dataset = Dataset(
            features, BinaryOutcome(outcome), np.arange(74), clinical={"age": random.normal(size=74) + 1.2 * outcome}
        )
        models = fit_model_set(LASSO_RECIPE, dataset).models
        weights.append(models["combined"].pipeline.model.coef_[0])
        omitted_count += len(models["radiomics"].feature_columns) > len(models["combined"].feature_columns) == 0
    assert min(weights) == 0 < max(weights)
    assert omitted_count


def test_omitted_radscore_has_caveat_and_no_effect(tmp_path):
    columns = create_synthetic_columns()
    pairs = (
        np.random.default_rng(0).normal(size=(len(FEATURE_NAMES), 40)).repeat(2, axis=1)
    )  # each pair has both classes
    columns |= dict(zip(FEATURE_NAMES, pairs.tolist(), strict=True))
    recipe = Recipe(model={"kind": "svm"}, validation={"folds": 2})
    table = write_cohort_csv(tmp_path / "table.csv", columns)
    run = radscore.train(table, "outcome", tmp_path / "run", recipe=recipe, clinical="age", jobs=1).run
    assert run.limits[0].code == "radscore_omitted"
    assert run.models["combined"].scores == pytest.approx(run.models["clinical"].scores)


def test_volume_model_is_fallback_for_empty_screen():
    outcome = np.arange(40) % 2
    features = np.random.default_rng(0).normal(size=(40, 4)) + outcome[:, None]
    dataset = Dataset(
        features,
        BinaryOutcome(outcome),
        np.arange(40),
        volume=features[:, 0],
        volume_column=0,
        clinical={"age": np.arange(40.0) // 2},
    )
    models = fit_model_set(create_fast_recipe("brain-met-pdl1"), dataset).models
    assert models["combined"] is models["with volume"]
