"""The estimators against R on synthetic tables. `reference/compute.R` wrote the tables and the expected values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from radscore.cohort.outcome import BinaryOutcome, SurvivalOutcome
from radscore.estimators.combat import CombatHarmonizer
from radscore.estimators.icc import compute_icc
from radscore.estimators.lasso_path import cross_validate_path
from radscore.estimators.selectors import MrmrSelector
from radscore.training.export import compute_baseline_survival

REFERENCE = Path(__file__).with_name("reference")
EXPECTED = json.loads((REFERENCE / "expected.json").read_text("utf-8"))
CASES = pd.read_csv(REFERENCE / "synthetic_cases.csv")
FEATURES = CASES.filter(like="feature").to_numpy()
OUTCOMES = {
    "binomial": BinaryOutcome(CASES.outcome.to_numpy(float)),
    "cox": SurvivalOutcome(CASES.event.to_numpy(float), CASES.time.to_numpy(float)),
}


@pytest.mark.parametrize("name", EXPECTED["lasso"])
def test_lasso_path_matches_glmnet(name):
    (family, measure), expected = name.split("_"), EXPECTED["lasso"][name]
    path = cross_validate_path(FEATURES, OUTCOMES[family], np.arange(len(CASES)) % 5, measure, whole_path=True)
    assert path.lambdas[:30] == pytest.approx(expected["lambda"], rel=1e-7)
    assert path.loss[:30] == pytest.approx(expected["loss"], rel=1e-4)
    assert path.loss_error[:30] == pytest.approx(expected["loss_error"], rel=1e-3)
    coefficients = path.coefficients[4:30:5] * FEATURES.std(axis=0)
    assert coefficients == pytest.approx(np.array(expected["coefficients"]), abs=1e-3)
    selected_lambdas = path.lambdas[[path.min_index, path.one_standard_error_index]]
    assert selected_lambdas == pytest.approx([expected["lambda_min"], expected["lambda_1se"]], rel=1e-7)


def test_baseline_survival_matches_survfit():
    baseline, expected = compute_baseline_survival(FEATURES[:, 0] / 20, OUTCOMES["cox"]), EXPECTED["baseline"]
    indices = np.searchsorted(baseline.times, expected["times"], side="right") - 1
    assert np.array(baseline.survival)[indices] == pytest.approx(expected["survival"], rel=1e-7)


@pytest.mark.parametrize("form", ["one_way", "two_way"])
def test_icc_matches_psych(form):
    ratings = pd.read_csv(REFERENCE / "synthetic_ratings.csv").filter(like="feature").to_numpy().reshape(3, 20, -1)
    actual = np.transpose(compute_icc(ratings, two_way=form == "two_way")[:3])
    assert actual == pytest.approx(np.array(EXPECTED["icc"][form]), rel=1e-7)


def test_mrmr_matches_base_r():
    assert MrmrSelector(20).fit(FEATURES, CASES.outcome).selection_order_ == EXPECTED["mrmr"]


def test_combat_matches_sva():
    z_scores = (FEATURES - FEATURES.mean(axis=0)) / FEATURES.std(axis=0, ddof=1)
    actual = CombatHarmonizer().fit_transform(z_scores, batches=CASES.batch)
    assert actual[::9] == pytest.approx(np.array(EXPECTED["combat"]), abs=1e-4)  # sva iterates to 1e-4
