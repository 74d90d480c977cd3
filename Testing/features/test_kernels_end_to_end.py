"""End-to-end features and maps of the kernels against the PyRadiomics extractor."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import ndimage

import radscore
from radscore.features.protocol import Protocol
from radscore.imaging.grid import Grid, Volume
from support.stock import create_stock_extractor
from support.stock_classes import assert_equal_where_finite

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:radiomics")  # raised for voxels with no neighbor

RESEGMENTATIONS = [{}, {"resegmentRange": [-30, 90]}, {"resegmentRange": [-1, 1], "resegmentMode": "sigma"}]


@st.composite
def draw_case(draw):
    """Draw a synthetic image, a mask that may touch the image's edge, and extraction settings."""
    rng, shape = np.random.default_rng(draw(st.integers(0, 2**32))), (9, 14, 13)
    center = [draw(st.sampled_from([0, length // 2, length - 1])) for length in shape]
    roi = np.linalg.norm(np.indices(shape).T - center, axis=-1).T + rng.normal(0, 0.7, shape) < 4
    values = ndimage.gaussian_filter(rng.normal(20, 350, shape), 0.8).astype(draw(st.sampled_from([np.int16, float])))
    grid = Grid(shape[::-1], draw(st.sampled_from([(1.0, 1.0, 1.0), (0.8, 0.7, 2.5)])))
    setting = draw(st.sampled_from(RESEGMENTATIONS)) | draw(st.sampled_from([{"binWidth": 25}, {"binCount": 12}]))
    setting |= draw(st.sampled_from([{}, {"resampledPixelSpacing": [1.3, 1.3, 1.3]}]))
    return Volume(values, grid).to_image(), Volume(roi, grid).to_image(), setting


def assert_maps_equal(image, mask, parameters):
    extractor = create_stock_extractor(parameters | {"voxelSetting": {"initValue": np.nan, "voxelBatch": 200}})
    maps, protocol = extractor.execute(image, mask, voxelBased=True), Protocol(**parameters)
    assert len(maps) >= 93
    for name, expected in maps.items():
        actual = radscore.feature_map(image, mask, protocol, name)
        assert actual.GetOrigin() == pytest.approx(expected.GetOrigin(), abs=1 / 1024)  # the origin is rounded
        assert_equal_where_finite({name: sitk.GetArrayFromImage(actual)}, {name: sitk.GetArrayFromImage(expected)})


@settings(max_examples=30)
@given(draw_case())
def test_resegmented_edge_features_match_pyradiomics(case):
    image, mask, setting = case
    parameters = {"setting": setting, "imageType": {"Original": {}, "Wavelet": {}}}
    expected = create_stock_extractor(parameters).execute(image, mask)
    assume(np.isfinite(list(expected.values())).all())
    assert_equal_where_finite(
        radscore.extract(image, mask, Protocol(**parameters), engine="kernels").features, expected
    )


@settings(max_examples=6)
@given(draw_case())
def test_resegmented_edge_maps_match_pyradiomics(case):
    image, mask, setting = case
    assert_maps_equal(image, mask, {"setting": setting})


def test_real_tumor_maps_match_pyradiomics(data):
    image, mask = (sitk.ReadImage(data / f"pyradiomics_reference/breast1_{part}.nrrd") for part in ("image", "label"))
    assert_maps_equal(image, mask, {"setting": {"resampledPixelSpacing": [1, 1, 1]}})
