"""`validate` and `score_cohort` apply the rules of `train`, on synthetic feature tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import radscore
from radscore.training.recipe import Recipe
from support.errors import get_codes, raises_error
from support.training import FEATURE_NAMES, LASSO_RECIPE, create_cohort_frame

LOGISTIC = Recipe(steps=[{"step": "scale"}], model={"kind": "logistic"}, validation={"folds": 3})


def create_external_frame(case_count=60):
    return create_cohort_frame(case_count, seed=7).assign(case_id=lambda frame: "new-" + frame["case_id"])


@pytest.fixture(scope="module")
def combined():
    return radscore.train(create_cohort_frame(), "outcome", recipe=LOGISTIC, clinical="age,site", jobs=1)


@pytest.mark.parametrize("feature_count", [1, 12])
def test_training_cases_are_rejected_under_new_ids(tmp_path, feature_count):
    frame = create_cohort_frame()
    frame[FEATURE_NAMES[0]] += 20 * frame["outcome"] * (feature_count == 1)
    recipe = Recipe(
        steps=[{"step": "mrmr", "keep": feature_count}], model={"kind": "logistic"}, validation={"folds": 3}
    )
    signature = radscore.train(frame, "outcome", recipe=recipe, jobs=1).signature
    assert len(signature.features) == feature_count and "case0" not in signature.model_dump_json()
    mixed = pd.concat([create_external_frame(), frame[4:6].assign(case_id=["x", "y"])])
    mixed.to_csv(tmp_path / "mixed.csv", index=False, float_format="%.15g")  # as a spreadsheet saves it
    with raises_error("training_cases_in_validation", case_ids=["x", "y"]):
        radscore.validate(tmp_path / "mixed.csv", signature, "outcome")
    assert radscore.validate(mixed[:-2], signature, "outcome").results["cases"] == 60


@pytest.mark.parametrize("column", ["set", "split", "Dataset"])
def test_validate_equals_held_out_set_of_train(column):
    frame = create_cohort_frame(140).assign(**{column: ["Train"] * 80 + ["test"] * 30 + ["Site B"] * 30})
    frame.loc[[3, 85, 90], "age"], frame.loc[95, "site"] = np.nan, None
    training = radscore.train(frame, "outcome", recipe=LOGISTIC, clinical="age,site", jobs=1)
    validation = radscore.validate(frame, training.signature, "outcome")
    assert training.results["cross_validation"]["cases"] == 80 and not validation.failed
    assert validation.results["held_out"] == training.results["held_out"]
    expected = [row for row in training.results["tables"]["performance"] if row["set"] == "Test set"]
    actual = [row for row in validation.results["tables"]["performance"] if row["set"] == "Test set"]
    assert {row["model"]: row["auc"] for row in actual} == pytest.approx({row["model"]: row["auc"] for row in expected})
    assert {row["model"] for row in actual} == {"Combined", "Radiomics", "Clinical"}


def test_outliers_remain_in_main_analysis(combined):
    frame = create_external_frame()
    frame.loc[[0, 1, 3], FEATURE_NAMES[0]] = 500
    validation = radscore.validate(frame, combined.signature, "outcome")
    scores, tables = validation.to_frame(), validation.results["tables"]
    assert scores["group"].isna().tolist() == [True, True, False, True] + [False] * 56
    assert validation.results["auc"] == pytest.approx(roc_auc_score(frame["outcome"], scores["radscore"]))
    assert {row["cases"] for name in ("performance", "classification", "confusion") for row in tables[name]} == {60}
    [row] = tables["sensitivity_analysis"]
    is_inside = scores["group"].notna()
    assert (row["cases"], row["auc"]) == (
        57,
        pytest.approx(roc_auc_score(frame["outcome"][is_inside], scores["radscore"][is_inside])),
    )


def test_external_batch_is_harmonized_without_outcomes():
    frame = create_cohort_frame(180).assign(
        center=["A"] * 50 + ["B"] * 50 + ["C"] * 80, set=["train"] * 100 + ["external"] * 80
    )
    shifted = frame.copy()
    shifted.loc[100:, FEATURE_NAMES] = 4 * frame.loc[100:, FEATURE_NAMES] + 300
    options = {"recipe": LOGISTIC, "batch": "center", "jobs": 1}
    expected = radscore.train(frame, "outcome", **options).to_frame()["radscore"][100:]
    training = radscore.train(shifted, "outcome", **options)
    assert (
        training.results["held_out"]["external"]["cases"] == 80
        and training.results["held_out"]["external"]["auc"] > 0.8
    )
    assert training.to_frame()["radscore"][100:].tolist() == pytest.approx(expected.tolist())
    scores = radscore.score_cohort(shifted[100:].drop(columns="outcome"), training.signature).to_frame()
    assert scores["radscore"].tolist() == pytest.approx(expected.tolist())
    assert radscore.score_cohort(frame[100:], training.signature).to_frame()["group"].notna().all()
    assert set(get_codes(radscore.score_cohort(shifted[100:103], training.signature).failed.values())) == {
        "batch_unknown"
    }


def test_imputed_row_has_no_group(combined):
    frame = create_external_frame(4)
    frame.loc[0, FEATURE_NAMES[0]], frame.loc[1, FEATURE_NAMES[1:]] = np.nan, np.nan
    batch = radscore.score_cohort(frame, combined.signature)
    scores = batch.to_frame()
    assert get_codes(batch.failed.values()) == ["features_missing"]
    assert scores["radscore"].notna().tolist() == [True, False, True, True]
    assert scores["group"].notna().tolist() == scores["probability"].notna().tolist() == [False, False, True, True]


def test_signature_without_signal_withholds_group():
    frame = create_cohort_frame().assign(outcome=np.random.default_rng(3).permutation(80) % 2)
    training = radscore.train(frame, "outcome", recipe=LOGISTIC, jobs=1)
    assert "no_signal" in get_codes(training.run.limits)
    version_1 = training.signature.model_dump(exclude={"outcome", "applicability"}) | {"version": 1}
    version_1["evidence"]["caveats"] = ["No signal was shown: the cross-validated AUC is 0.40."]
    for signature in (training.signature, type(training.signature).model_validate(version_1)):
        scores = radscore.score_cohort(frame, signature).to_frame()
        assert scores["radscore"].notna().all() and scores[["group", "probability"]].isna().all(axis=None)
    assert training.to_frame()["group"].isna().all()


def test_validate_uses_stored_outcome_definition():
    def recode_outcome(frame):
        return frame.assign(outcome=np.where(frame.index % 10 == 9, 9, 2 - frame["outcome"]))

    signature = radscore.train(
        recode_outcome(create_cohort_frame()), "outcome", positive="1", negative="2", recipe=LASSO_RECIPE, jobs=1
    ).signature
    results = radscore.validate(recode_outcome(create_external_frame()), signature, "outcome").results
    assert (results["cases"], results["positives"]) == (54, 24) and results["auc"] > 0.8


def test_alive_column_requires_positive_option():
    frame = create_cohort_frame().rename(columns={"outcome": "alive"})
    with raises_error("outcome_positive_ambiguous", column="alive"):
        radscore.train(frame, "alive", time="age")


@pytest.mark.parametrize("role", ["features", "clinical"])
def test_outcome_leak_is_reported_despite_blank(role):
    frame = create_cohort_frame().assign(
        copy=lambda frame: (frame["outcome"] + frame.index / 1000).mask(frame.index == 0)
    )
    options = {"features": "original*,copy"} if role == "features" else {"clinical": "copy"}
    assert "perfect_separation" in get_codes(
        radscore.train(frame, "outcome", recipe=LOGISTIC, jobs=1, **options).run.limits
    )


def test_unused_columns_are_named():
    frame = create_cohort_frame().assign(DL_0=0.5, error=0)
    run = radscore.train(frame, "outcome", recipe=LASSO_RECIPE, clinical="age", jobs=1).run
    assert [notice.parameters["columns"] for notice in run.notices if notice.code == "columns_unused"] == [
        ["site", "DL_0"]
    ]
    assert not run.cohort.exclusions
