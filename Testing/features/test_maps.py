"""Feature maps: values, geometry and errors."""

import numpy as np
import pytest
import SimpleITK as sitk

import radscore
from radscore.features.maps import compute_feature_map
from radscore.features.protocol import Protocol
from radscore.imaging.loading import load_case
from support.errors import raises_error
from support.scans import CT_PARAMETERS, get_small_case, get_voxels
from support.stock import create_stock_extractor

ENGINES = pytest.mark.parametrize("engine", ["pyradiomics", "kernels"])


@ENGINES
@pytest.mark.parametrize("feature", ["original_firstorder_Energy", "wavelet-LLH_glrlm_RunEntropy"])
def test_map_values_and_geometry_match_pyradiomics(feature, engine):
    _, feature_class, name = feature.split("_")
    parameters = CT_PARAMETERS | {"featureClass": {feature_class: [name]}, "voxelSetting": {"initValue": float("nan")}}
    parameters["imageType"] = {"Wavelet" if "wavelet" in feature else "Original": {}}
    parameters["setting"] = {"resampledPixelSpacing": [2, 2, 2]}
    expected = create_stock_extractor(parameters).execute(*get_small_case(), voxelBased=True)[feature]
    actual = radscore.feature_map(*get_small_case(), Protocol(**parameters), feature, engine=engine)
    assert (actual.GetOrigin(), actual.GetSpacing()) == (expected.GetOrigin(), expected.GetSpacing())
    np.testing.assert_allclose(get_voxels(actual), get_voxels(expected), rtol=1e-6)


def test_oblique_map_aligns_with_mask():
    image, mask = (sitk.DICOMOrient(part, "ASR") for part in get_small_case())
    rotation = np.reshape(sitk.Euler3DTransform((0, 0, 0), 0.2, 0.1, 0.3).GetMatrix(), (3, 3))
    for part in (image, mask):
        part.SetDirection((rotation @ np.reshape(part.GetDirection(), (3, 3))).ravel())
    actual = radscore.feature_map(image, mask, "nsclc-pdl1", "CONVENTIONAL_HUmax")
    resampled_map = get_voxels(sitk.Resample(actual, image, sitk.Transform(), sitk.sitkNearestNeighbor, np.nan))
    assert np.array_equal(np.isfinite(resampled_map), get_voxels(mask) > 0)
    assert np.nanmax(resampled_map) == get_voxels(image)[get_voxels(mask) > 0].max()


@ENGINES
def test_mcc_map_is_complete_where_pyradiomics_fails(data, engine):
    paths = [str(data / f"pyradiomics_reference/lung1_{part}.nrrd") for part in ("image", "label")]
    stock_maps = create_stock_extractor({"featureClass": {"glcm": ["MCC"]}}).execute(*paths, voxelBased=True)
    assert not get_voxels(stock_maps["original_glcm_MCC"]).any()
    values = get_voxels(radscore.feature_map(*paths, Protocol(), "original_glcm_MCC", engine=engine))
    assert np.isfinite(values).sum() == 837
    assert 0.3 < np.nanmean(values) < np.nanmax(values) <= 1 + 1e-6


def test_slice_map_equals_full_map():
    case, protocol = load_case(*get_small_case()).get_masked_image(), radscore.load_protocol("ct")
    full_map = compute_feature_map(case, protocol, "original.glcm.Contrast")
    plane = get_voxels(
        compute_feature_map(
            case, protocol, "original_glcm_Contrast", at=full_map.TransformIndexToPhysicalPoint((0, 0, 7))
        )
    )
    np.testing.assert_array_equal(plane[7], get_voxels(full_map)[7])
    assert np.isnan(np.delete(plane, 7, 0)).all()


def test_shape_and_unknown_features_are_rejected():
    with raises_error("feature_has_no_map", feature="original_shape_Sphericity"):
        radscore.feature_map(*get_small_case(), "ct", "original_shape_Sphericity")
    with raises_error("feature_unknown", name="original_glcm_Contrst") as raised:
        radscore.feature_map(*get_small_case(), "ct", "original_glcm_Contrst")
    assert "original_glcm_Contrast" in raised.value.parameters["suggestion"]
