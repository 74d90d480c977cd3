"""`RecipeClassifier` inside scikit-learn's tools, on synthetic data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from radscore import RecipeClassifier, load_protocol, load_signature
from radscore.cohort.outcome import SurvivalOutcome
from radscore.estimators.splitters import PatientKFold
from radscore.training.recipe import Recipe
from support.errors import get_codes, raises_error
from support.training import (
    FEATURE_NAMES,
    LASSO_RECIPE,
    create_fast_recipe,
    create_synthetic_columns,
    train_from_table,
    write_cohort_csv,
)

COLUMNS = create_synthetic_columns()
FRAME = pd.DataFrame(COLUMNS)[FEATURE_NAMES]
LABELS = np.array(["negative", "positive"])[COLUMNS["outcome"]]


def test_signature_matches_training_run(tmp_path):
    recipe = create_fast_recipe("default")
    run = train_from_table(write_cohort_csv(tmp_path / "table.csv", COLUMNS), recipe, seed=4)
    classifier = RecipeClassifier(recipe, random_state=4).fit(FRAME, LABELS)
    expected = run.models["radiomics"]
    assert classifier.decision_function(FRAME) == pytest.approx(expected.scores, abs=1e-9)
    assert classifier.predict_proba(FRAME)[:, 1] == pytest.approx(expected.probabilities, abs=1e-9)
    assert ((classifier.predict(FRAME) == "positive") == (expected.scores >= expected.cutoff)).all()


def test_cross_validates_after_transformer():
    pipeline = make_pipeline(StandardScaler(), RecipeClassifier(create_fast_recipe("gastric-her2")))
    assert cross_val_score(pipeline, FRAME, LABELS, cv=2, scoring="roc_auc").mean() > 0.7
    assert get_codes(pipeline.fit(FRAME, LABELS)[-1].notices_) == ["icc_step_skipped", "variance_step_skipped"]


def test_features_are_matched_by_name():
    classifier = RecipeClassifier(LASSO_RECIPE).fit(FRAME, LABELS)
    names, expected = classifier.signature_.feature_names, classifier.decision_function(FRAME)
    assert (classifier.decision_function(FRAME[names[::-1]].assign(comment="text")) == expected).all()
    with raises_error("feature_columns_invalid", names=names[:1]):
        classifier.predict(FRAME.drop(columns=names[0]))


def test_signature_is_saved_with_protocol(tmp_path):
    RecipeClassifier(LASSO_RECIPE, protocol="ct").fit(FRAME, LABELS).signature_.save(tmp_path / "signature.json")
    signature = load_signature(tmp_path / "signature.json")
    assert signature.protocol == load_protocol("ct")
    assert (signature.groups.negative, signature.groups.positive) == ("negative", "positive")


def test_groups_keep_patients_in_one_inner_fold():
    """With copies of a case in different inner folds, the LASSO fits the noise."""
    patients = np.arange(160) // 4
    matrix, labels = np.random.default_rng(0).normal(size=(40, 60))[patients], patients % 2
    grouped, ungrouped = (RecipeClassifier(LASSO_RECIPE).fit(matrix, labels, groups) for groups in (patients, None))
    assert len(grouped.signature_.features) < 10 < len(ungrouped.signature_.features)
    arguments = {"groups": patients, "params": {"groups": patients}, "cv": PatientKFold(2), "scoring": "roc_auc"}
    assert cross_val_score(grouped, matrix, labels, **arguments).mean() < 0.7


def test_empty_selection_predicts_larger_class():
    recipe = Recipe(steps=[{"step": "variance", "at_least": 1e6}], model={"kind": "svm"})
    classifier = RecipeClassifier(recipe).fit(FRAME, np.arange(80) < 60)
    assert classifier.predict(FRAME).all()
    assert classifier.predict_proba(FRAME)[:, 1] == pytest.approx(0.75)


def test_target_must_match_recipe():
    target = SurvivalOutcome(np.ones(80, int), np.exp(-FRAME[FEATURE_NAMES[0]].to_numpy())).to_target()
    assert RecipeClassifier("survival").fit(FRAME, target).score(FRAME, target) > 0.9
    for name, y in (("survival", LABELS), ("default", target)):
        with raises_error("recipe_target_mismatch", recipe=name):
            RecipeClassifier(name).fit(FRAME, y)
    with raises_error("target_not_binary", class_count=3):
        RecipeClassifier(LASSO_RECIPE).fit(FRAME, np.arange(80) % 3)
