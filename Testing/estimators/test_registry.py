"""User estimators in recipes, on synthetic data."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.model_selection import cross_val_score

import radscore
from radscore.core.executor import configure_parallelism
from radscore.estimators import registry
from radscore.training import cross_validation
from radscore.training.recipe import Recipe, load_recipe
from support.errors import raises_error
from support.training import FEATURE_NAMES, create_synthetic_columns, train_from_table, write_cohort_csv

RECIPE_TEXT = "steps: [{step: k-best, k: 2}]\nmodel: {kind: logistic}\nvalidation: {folds: 2}"


@pytest.fixture(autouse=True)
def isolated_registry(monkeypatch):
    monkeypatch.setattr(registry, "_entries", dict(registry._BUILT_IN_ENTRIES))


@pytest.fixture
def recipe_path(tmp_path):
    (tmp_path / "recipe.yaml").write_text(RECIPE_TEXT)
    return tmp_path / "recipe.yaml"


@pytest.fixture
def table_path(tmp_path):
    return write_cohort_csv(tmp_path / "table.csv", create_synthetic_columns())


def test_scikit_learn_selector_trains_in_worker_processes(recipe_path, table_path, monkeypatch):
    with raises_error("document_invalid", keys=["steps.0"]):
        load_recipe(recipe_path)
    radscore.register_estimator("k-best", SelectKBest, label="F test", description="Kept {k}.")
    monkeypatch.setattr(cross_validation, "MIN_PARALLEL_SECONDS", -np.inf)
    with configure_parallelism(2):
        run = train_from_table(table_path, recipe_path)
    assert run.signature.feature_names == FEATURE_NAMES[:2]
    assert run.funnel[-1] == ("F test", 2) and "Kept 2." in run.steps

    columns = create_synthetic_columns()
    matrix, classifier = np.transpose([columns[name] for name in FEATURE_NAMES]), radscore.RecipeClassifier(recipe_path)
    with configure_parallelism(2):
        assert cross_val_score(classifier, matrix, columns["outcome"], cv=2, n_jobs=2, scoring="roc_auc").min() > 0.75


def test_entry_point_reaches_command_line(recipe_path, table_path, tmp_path):
    metadata = tmp_path / "plugin-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[radscore.estimators]\nk-best = sklearn.feature_selection:SelectKBest")
    arguments = ["train", table_path, "--outcome", "outcome", "--recipe", recipe_path, "--out", tmp_path / "run"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    subprocess.run([sys.executable, "-m", "radscore", *arguments, "--jobs", "1"], env=environment, check=True)
    signature = json.loads((tmp_path / "run/signature.json").read_text("utf-8"))
    assert [feature["name"] for feature in signature["features"]] == FEATURE_NAMES[:2]


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ("steps: [{step: mrmr, keep: 0}]\nmodel: {kind: svm}", "steps.0.keep"),
        ("steps: [{step: mrmr, max_features: 5}]\nmodel: {kind: svm}", "steps.0.max_features"),
        ("steps: [{step: scale, method: log}]\nmodel: {kind: svm}", "steps.0.method"),
        ("model: {kind: svm, c: .inf}", "model.c"),
        ("model: {kind: mrmr}", "model"),
        ("steps: [{step: svm}]\nmodel: {kind: svm}", "steps.0"),
        ("steps: [{step: pca}]\nmodel: {kind: svm}", "steps.0"),
    ],
)
def test_invalid_recipe_names_key(recipe_path, content, key):
    radscore.register_estimator("pca", PCA)  # a signature cannot store it
    recipe_path.write_text(content)
    with raises_error("document_invalid", keys=[key]):
        load_recipe(recipe_path)


def test_invalid_scikit_learn_parameter_names_step(table_path):
    radscore.register_estimator("k-best", SelectKBest)
    with raises_error("recipe_step_failed", step="0:k-best"):
        train_from_table(table_path, Recipe(steps=[{"step": "k-best", "k": -1}], model={"kind": "logistic"}))


def test_built_in_name_is_reserved():
    with raises_error("estimator_name_reserved", name="lasso"):
        radscore.register_estimator("lasso", SelectKBest)


def test_seed_reaches_nested_estimator():
    radscore.register_estimator("from-model", lambda: SelectFromModel(ExtraTreesClassifier()))
    pipeline = Recipe(steps=[{"step": "from-model"}], model={"kind": "lasso"}).create_pipeline(random_state=7)
    assert pipeline[-2].estimator.random_state == pipeline[-1].random_state == 7
