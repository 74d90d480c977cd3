"""Tables from PyRadiomics: its batch input, and its output as a training cohort. The cases are synthetic."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

import radscore
from radscore.imaging.synthetic import synthetic_case
from radscore.training.recipe import Recipe
from support.errors import get_codes
from support.scans import CT_PARAMETERS, create_image_like, get_small_case, get_voxels
from support.stock import approximate_features, extract_stock_features


@pytest.mark.parametrize(("cells", "labels"), [([2, 1], [2, 1]), ([0, 1], [1, 1])], ids=["labels", "classes"])
def test_label_column_overrides_parameter_file(tmp_path, cells, labels):
    image, mask = get_small_case()
    label_map = get_voxels(mask) * 2
    label_map[:3, :6, :6] = 1
    sitk.WriteImage(image, tmp_path / "image.nrrd")
    sitk.WriteImage(create_image_like(mask, label_map), tmp_path / "mask.nrrd")
    table = pd.DataFrame({"ID": ["a", "b"], "Image": "image.nrrd", "Mask": "mask.nrrd", "Label": cells})
    table.to_csv(tmp_path / "batch.csv", index=False)
    parameters = {"setting": {"label": 1}, "featureClass": {"shape": ["VoxelVolume"]}}
    features = radscore.extract_cohort(tmp_path / "batch.csv", parameters, jobs=1).to_frame()
    expected = [(label_map == label).sum() * 0.875**2 * 2 for label in labels]
    assert features["original_shape_VoxelVolume"].tolist() == pytest.approx(expected)


def test_signature_reproduces_pyradiomics_table():
    case = [sitk.DICOMOrient(part, "LAS") for part in synthetic_case(size=(80, 64, 20), spacing=(0.8, 0.8, 2.5))]
    stock = extract_stock_features(*case, CT_PARAMETERS | {"featureClass": {"firstorder": ["Mean"]}})
    expected = {name: stock[name] for name in ("original_firstorder_Mean", "wavelet-LHL_firstorder_Mean")}
    outcomes = np.arange(40) % 2
    noise = np.random.default_rng(0).normal(size=(40, 2)) + 3 * outcomes[:, None]
    table = pd.DataFrame(noise + list(expected.values()), columns=list(expected)).assign(case_id=range(40), y=outcomes)
    recipe = Recipe(name="lasso", model={"kind": "lasso", "folds": 3}, validation={"folds": 2, "repeats": 1})
    run = radscore.train(table, "y", protocol="ct", recipe=recipe, jobs=1).run
    assert "pyradiomics_table_assumed" in get_codes(run.notices)
    assert radscore.score(*case, run.signature).features == approximate_features(expected)
