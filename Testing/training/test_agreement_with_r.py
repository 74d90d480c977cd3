"""Compare the estimators with the values that reference/make.R computed in R, mostly on real tables."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from radscore.cohort.covariates import read_variable
from radscore.cohort.outcome import BinaryOutcome, SurvivalOutcome
from radscore.estimators.combat import CombatHarmonizer
from radscore.estimators.icc import compute_icc
from radscore.estimators.lasso_path import cross_validate_path
from radscore.estimators.selectors import MrmrSelector
from radscore.tables import read_table
from radscore.training.clinical import compute_likelihood_ratio_p, screen_variables
from radscore.training.export import compute_baseline_survival

R = json.loads((Path(__file__).parent / "reference" / "r.json").read_text("utf-8"))
SHROUT_FLEISS = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float)
TABLES = {  # the file, its first feature, the outcome and the time
    "endometrial": ("endometrial_msi/endometrial_msi.csv", 9, "msi", None),
    "neck": ("radmlbench/Head-Neck-Radiomics-HN1.csv.gz", 0, "Target", None),
    "lung": ("lung1_survival/lung1_features_survival.csv.gz", 10, "deadstatus.event", "Survival.time"),
}


def read_outcome(table, name):
    _, _, event_column, time_column = TABLES[name]
    events = table.get_numbers(event_column).astype(int)
    return SurvivalOutcome(events, table.get_numbers(time_column)) if time_column else BinaryOutcome(events)


@pytest.fixture(scope="module", params=list(R["lasso"]))
def lasso_fit(request, data):
    name, measure = request.param.replace("cox", "deviance").split("_")
    path, first, *_ = TABLES[name]
    table = read_table(data / path)
    matrix = np.column_stack([table.get_numbers(c) for c in table.columns[first:] if c not in ("ID", "Target")])
    arguments = (matrix, read_outcome(table, name), np.arange(len(table)) % 10, measure)
    return matrix, cross_validate_path(*arguments), R["lasso"][request.param]


def test_lambdas_and_loss_match_glmnet(lasso_fit):
    _, path, expected = lasso_fit
    length = min(len(path.lambdas), len(expected["lambda"]))
    assert length >= 25
    assert path.lambdas[:length] == pytest.approx(expected["lambda"][:length], rel=1e-7)
    assert path.loss[:length] == pytest.approx(expected["loss"][:length], rel=1e-4)
    assert path.loss_error[:length] == pytest.approx(expected["loss_error"][:length], rel=1e-3)


def test_coefficients_match_glmnet(lasso_fit):
    matrix, path, expected = lasso_fit
    steps = [step for step in expected["path"] if step["step"] < len(path.lambdas)]
    assert len(steps) >= 5
    for step in steps:
        coefficients = np.zeros(matrix.shape[1])
        coefficients[step["columns"]] = step["coefficients"]
        assert path.coefficients[step["step"]] * matrix.std(axis=0) == pytest.approx(coefficients, abs=1e-3)


def test_selected_lambdas_match_cv_glmnet(lasso_fit):
    _, path, expected = lasso_fit
    assert path.lambdas[path.min_index] == pytest.approx(expected["lambda_min"], rel=1e-7)
    # cv.glmnet interpolates each fold from a grid of its own, which can move this one by a step.
    assert abs(path.one_standard_error_index - expected["lambda"].index(expected["lambda_1se"])) <= 1


def test_solver_matches_without_numba():
    program = """
import numpy as np
from radscore.cohort.outcome import BinaryOutcome, SurvivalOutcome
from radscore.estimators.lasso_path import cross_validate_path
random = np.random.default_rng(0)
matrix = random.normal(size=(60, 20))
events, times = matrix[:, 0] + random.normal(size=60) > 0, np.round(5 * np.exp(-matrix[:, 1]))
outcomes = BinaryOutcome(events), SurvivalOutcome(events, times)
paths = [cross_validate_path(matrix, outcome, np.arange(60) % 3) for outcome in outcomes]
values = [value for path in paths for value in path.coefficients[path.min_index].tolist()]
"""
    blocked = f"import sys; sys.modules['numba'] = None\n{program}\nprint(values)"
    interpreted = json.loads(subprocess.run([sys.executable, "-c", blocked], capture_output=True, check=True).stdout)
    compiled = {}
    exec(program, compiled)
    assert np.count_nonzero(interpreted) >= 2
    assert interpreted == pytest.approx(compiled["values"], abs=1e-8)


@pytest.mark.parametrize("form", ["one_way", "two_way"])
def test_shrout_fleiss_icc_matches_psych(form):
    actual = compute_icc(SHROUT_FLEISS.T[..., None], form == "two_way")
    assert np.ravel(actual[:3]) == pytest.approx(R["icc"]["shrout_fleiss"][form], rel=1e-7)


@pytest.mark.parametrize("form", ["one_way", "two_way"])
def test_reader_rating_icc_matches_psych(data, form):
    table, names = read_table(data / "lidc_nodules/reader_ratings.csv"), ["subtlety", "margin", "texture"]
    ids, labelled = np.array(table.get_text("case_id")), read_table(data / "lidc_nodules/nodules.csv").get_ids()
    rows = np.isin(ids, [case for case in labelled if (ids == case).sum() == 4])
    values = np.column_stack([table.get_numbers(name)[rows] for name in names]).reshape(-1, 4, 3).swapaxes(0, 1)
    actual = np.transpose(compute_icc(values, form == "two_way")[:3])
    assert actual == pytest.approx(np.array([R["icc"][name][form] for name in names]), rel=1e-7)


@pytest.fixture(scope="module")
def endometrial(data):
    path, first, outcome, _ = TABLES["endometrial"]
    table = read_table(data / path)
    matrix = np.column_stack([column for column in map(table.get_numbers, table.columns[first:]) if np.ptp(column)])
    return (
        (matrix - matrix.mean(axis=0)) / matrix.std(axis=0, ddof=1),
        table.get_numbers(outcome),
        np.array(table.get_text("CT_Make")),
    )


def test_mrmr_order_matches_mrmre(endometrial):
    assert MrmrSelector(150).fit(*endometrial[:2]).selection_order_ == R["mrmr"]


@pytest.mark.parametrize("make", ["GE", "Philips", "Siemens", "Toshiba"])
def test_combat_matches_sva(endometrial, make):
    matrix, _, batches = endometrial
    batch = CombatHarmonizer().fit_transform(matrix, batches=batches)[batches == make, ::10]
    assert batch.mean(axis=0) == pytest.approx(R["combat"][make]["mean"], abs=1e-4)  # sva iterates to 1e-4
    assert batch.std(axis=0, ddof=1) == pytest.approx(R["combat"][make]["sd"], abs=1e-4)


def test_baseline_survival_matches_survfit(data):
    table = read_table(data / TABLES["lung"][0])
    baseline = compute_baseline_survival(
        table.get_numbers("original_shape_MajorAxisLength") / 100, read_outcome(table, "lung")
    )
    steps = np.searchsorted(baseline.times, R["baseline"]["times"], side="right") - 1
    assert np.array(baseline.survival)[steps] == pytest.approx(R["baseline"]["survival"], rel=1e-7)


@pytest.mark.parametrize(
    ("model", "name", "variables"),
    [("logistic", "endometrial", ["Age", "FIGO", "Histology", "Stage"]), ("cox", "lung", ["age", "gender"])],
)
def test_likelihood_ratio_p_matches_drop1(data, model, name, variables):
    table = read_table(data / TABLES[name][0])
    rows = np.isfinite(table.get_numbers(variables[0]))
    columns = {each: read_variable(table, each)[rows] for each in variables}
    outcome = read_outcome(table, name)[rows]
    actual = compute_likelihood_ratio_p(screen_variables(columns, outcome).variables, columns, outcome)
    assert actual == pytest.approx(R["likelihood_ratio"][model], rel=1e-3)
