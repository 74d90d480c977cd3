"""The Python API with DataFrames, scikit-learn and notebooks."""

import doctest
import pkgutil
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import radscore
from support.cohorts import PARAMETERS, extract_stock_features, write_cohort
from support.errors import raises_error
from support.training import LASSO_RECIPE, create_cohort_frame


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    path = write_cohort(tmp_path_factory.mktemp("cohort"), 16)
    frame = pd.read_csv(path).drop(columns=["case_id", "mask_reader2"])
    return frame.assign(**{name: [path.parent / file for file in frame[name]] for name in ("image", "mask")})


def test_extract_cohort_takes_frame_and_parameter_dict(cohort):
    features = radscore.extract_cohort(cohort[:2], PARAMETERS, jobs=1).to_frame()
    expected = extract_stock_features(cohort["image"][1], cohort["mask"][1])
    assert features.loc[1, list(expected)].to_dict() == pytest.approx(expected, rel=1e-6)
    assert features["case_id"].tolist() == ["0", "1"]


def test_features_are_matched_by_name():
    signature, random = radscore.load_signature("lung-nodule"), np.random.default_rng(0)
    frame = pd.DataFrame({feature.name: random.uniform(*feature.range, 3) for feature in signature.features})
    expected = signature.radscores(frame.to_numpy())
    reordered = frame[frame.columns[::-1]].assign(unused=1.0)
    np.testing.assert_array_equal(signature.radscores(reordered), expected)
    np.testing.assert_array_equal(signature.radscores(reordered.iloc[0]), expected[:1])
    np.testing.assert_array_equal(radscore.score_cohort(reordered, signature).to_frame()["radscore"], expected)
    with raises_error("signature_features_missing", features=[frame.columns[0]]):
        signature.radscores(frame.iloc[:, 1:])
    with raises_error("feature_count_mismatch"):
        signature.radscores(reordered.to_numpy())


def test_pipeline_from_images_to_cross_validation(cohort):
    recipe = LASSO_RECIPE.model_validate({"steps": [{"step": "scale"}], "model": {"kind": "logistic"}})
    model = make_pipeline(radscore.FeatureExtractor(PARAMETERS), radscore.RecipeClassifier(recipe, random_state=0))
    is_large = cohort.index % 4 >= 2  # by the radius of the synthetic tumors
    scores = cross_val_score(
        model, cohort[["image", "mask"]], is_large, groups=cohort.index // 4, cv=GroupKFold(2), scoring="roc_auc"
    )
    assert scores.min() > 0.9
    with raises_error("path_not_readable"):
        radscore.FeatureExtractor(PARAMETERS).fit_transform([("missing.nrrd", cohort["mask"][0])])


def test_train_without_out_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = create_cohort_frame()
    frame.to_csv(tmp_path / "table.csv", index=False)
    in_memory = radscore.train(frame, "outcome", recipe=LASSO_RECIPE, jobs=1)
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]
    written = radscore.train("table.csv", "outcome", "run", recipe=LASSO_RECIPE, jobs=1)
    assert in_memory.signature == written.signature
    assert in_memory.results["cross_validation"] == written.results["cross_validation"]
    assert pd.read_csv("run/scores.csv")["radscore"].tolist() == pytest.approx(
        in_memory.to_frame()["radscore"].tolist()
    )
    assert f"{in_memory.results['cross_validation']['auc']:.3f}" in in_memory._repr_html_()


def test_notebook_display_escapes_text(cohort):
    signature = radscore.load_signature("nsclc-survival").model_copy(update={"name": "<b>x"})
    result = radscore.score(cohort["image"][0], cohort["mask"][0], signature)
    assert f"{result.radscore:.6g}" in result._repr_html_() and "<b>" not in result._repr_html_()
    html = radscore.score_cohort(cohort[:1].assign(case_id="<b>x"), signature, jobs=1)._repr_html_()
    assert "&lt;b&gt;x" in html


def test_public_functions_document_parameters_and_examples():
    undocumented = [
        name
        for name in radscore.__all__
        if not all(part in getattr(radscore, name).__doc__ for part in ("Parameters\n", "Examples\n"))
    ]
    assert not undocumented


def test_docstring_examples():
    packages = ("api", "core", "signature", "estimators", "features")
    names = [
        f"radscore.{package}.{module.name}"
        for package in packages
        for module in pkgutil.iter_modules([f"{radscore.__path__[0]}/{package}"])
    ]
    results = [doctest.testmod(import_module(name), extraglobs={"radscore": radscore}) for name in names]
    assert sum(result.attempted for result in results) > 20 and not sum(result.failed for result in results)
