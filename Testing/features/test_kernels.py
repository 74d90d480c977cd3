"""The kernels against PyRadiomics' feature classes, on synthetic edge cases."""

from itertools import product

import numpy as np
import pytest
import radiomics
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from radiomics import cShape
from radiomics.imageoperations import getBinEdges
from scipy import ndimage

from radscore.features import kernels
from radscore.features.filtered_roi import FilteredRoi
from radscore.features.kernels import mesh
from radscore.features.kernels.binning import compute_bin_edges
from radscore.features.names import CLASSES, DEPRECATED, RETIRED
from support.stock_classes import (
    TEXTURE_CLASSES,
    assert_equal_where_finite,
    compute_stock_features,
    compute_stock_maps,
    list_default_features,
)

UNIT_SPACING = (1.0, 1.0, 1.0)


def create_hollow_mask(rng, shape):
    return ~ndimage.binary_erosion(np.ones(shape, bool))


def create_thin_mask(rng, shape):
    z, y, x = np.indices(shape)
    return [z == y, z == 0, (z == y) & (y == x), x + y + z == 3][rng.integers(4)]


MASKS = {
    "solid": lambda rng, shape: np.ones(shape, bool),
    "ragged": lambda rng, shape: rng.random(shape) < 0.75,
    "disconnected": lambda rng, shape: rng.random(shape) < 0.15,
    "hollow": create_hollow_mask,
    "thin": create_thin_mask,
}
TEXTURES = {
    "one level": lambda rng, shape: np.full(shape, rng.normal(0, 100)),
    "two levels": lambda rng, shape: rng.uniform(-20, 20, shape),
    "noise": lambda rng, shape: rng.normal(40, 90, shape),
    "smooth": lambda rng, shape: ndimage.gaussian_filter(rng.normal(0, 400, shape), 1),
    "on bin edges": lambda rng, shape: rng.choice([-50.0, 0, 25, 250], shape),
}
SETTINGS = st.builds(
    lambda *groups: {key: value for group in groups for key, value in group.items()},
    st.sampled_from([{"binWidth": 25}, {"binWidth": 12.3}, {"binCount": 8}, {"binCount": 32}]),
    st.sampled_from([{}, {}, {}, *({"force2D": True, "force2Ddimension": axis} for axis in range(3))]),
    st.sampled_from([{}, {}, {"distances": [1, 2]}, {"distances": [2]}, {"gldm_a": 2, "voxelArrayShift": 1000}]),
)


@st.composite
def draw_roi(draw, max_length, extra_settings=({},)):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (draw(st.sampled_from([1, 2, 4, max_length])), *map(int, rng.integers(3, max_length + 1, 2)))
    mask = MASKS[draw(st.sampled_from(list(MASKS)))](rng, shape)
    values = TEXTURES[draw(st.sampled_from(list(TEXTURES)))](rng, shape)
    assume(mask.sum() > 1)
    box = ndimage.find_objects(mask.astype(int))[0]
    values = values[box].astype(draw(st.sampled_from([np.int32, np.float32, np.float64])))
    spacing = draw(st.sampled_from([UNIT_SPACING, (0.6, 0.8, 5.0)]))
    return FilteredRoi(values, mask[box], spacing, draw(SETTINGS) | draw(st.sampled_from(extra_settings)))


def create_full_roi(values, **settings):
    return FilteredRoi(values, np.ones(values.shape, bool), UNIT_SPACING, settings)


def compute_expected(compute_stock, roi, feature_class):
    """Return `compute_stock` of `roi`, with the skewness and kurtosis of a constant ROI at PyRadiomics' nominal 0."""
    try:
        expected = compute_stock(roi, feature_class)
    except RuntimeError:  # the settings leave `roi` no direction
        assume(False)
    if feature_class == "firstorder" and not np.ptp(roi.values):
        expected |= {name: expected[name] * 0 for name in ("Skewness", "Kurtosis")}
    return expected


def compute_features(roi, feature_class, names):
    return kernels.compute_features(roi, {feature_class: list(names)})[feature_class]


def compute_maps(roi, feature_class, names):
    maps = {name: np.full(roi.mask.shape, np.nan) for name in names}
    for name, values in maps.items():
        values[roi.mask] = kernels.compute_map(roi, feature_class, name, roi.mask)
    return maps


@pytest.fixture
def tumor():
    rng = np.random.default_rng(0)
    mask = np.linalg.norm(np.indices((9, 9, 9)) - 4, axis=0) < 4.5
    values = ndimage.gaussian_filter(rng.normal(0, 500, mask.shape), 0.8)
    return FilteredRoi(values, mask, (1.0, 1.0, 2.0), {"binWidth": 25})


@pytest.mark.parametrize("feature_class", [*TEXTURE_CLASSES, "shape"])
@settings(max_examples=120)
@given(roi=draw_roi(max_length=12))
def test_edge_case_features_match_pyradiomics(feature_class, roi):
    expected = compute_expected(compute_stock_features, roi, feature_class)
    expected = {name: value for name, value in expected.items() if np.isfinite(value)}
    assume(expected)
    assert_equal_where_finite(compute_features(roi, feature_class, expected), expected)


@pytest.mark.parametrize("feature_class", TEXTURE_CLASSES)
@given(roi=draw_roi(max_length=6, extra_settings=({}, {}, {"kernelRadius": 2}, {"maskedKernel": False})))
def test_edge_case_maps_match_pyradiomics(feature_class, roi):
    expected = compute_expected(compute_stock_maps, roi, feature_class)
    assert_equal_where_finite(compute_maps(roi, feature_class, expected), expected)


@pytest.mark.parametrize("feature_class", CLASSES)
def test_feature_names_match_pyradiomics(feature_class):
    listed = radiomics.getFeatureClasses()[feature_class].getFeatureNames()
    expected = [(name, deprecated) for name, deprecated in listed.items() if (feature_class, name) not in RETIRED]
    assert [(name, name in DEPRECATED) for name in CLASSES[feature_class]] == expected


@pytest.mark.parametrize("spacing", [(1.1, 1.7, 0.6), (5.0, 0.7, 0.9)])
def test_mesh_matches_pyradiomics_for_all_cubes(spacing):
    """Each cube is compared at the origin, and moved by one voxel along each axis."""
    spacing, offsets = np.array(spacing), np.vstack([np.zeros(3, int), np.eye(3, dtype=int)])
    areas, volume_terms = mesh.compute_cube_areas(spacing), mesh.compute_volume_terms()
    for corners, offset in product(product((False, True), repeat=8), offsets):
        block = np.pad(np.reshape(corners, (2, 2, 2)), [(width, 0) for width in offset])
        codes = mesh.compute_cube_codes(block).ravel()
        positions = np.vstack([np.ones(len(codes)), np.indices(offset + 1).reshape(3, -1)])
        actual = areas[codes].sum(), (volume_terms[:, codes] * positions).sum() * spacing.prod()
        assert actual == pytest.approx(cShape.calculate_coefficients(block, spacing)[:2], abs=1e-12)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("density", [0.2, 0.6, 1])
def test_shape_2d_matches_pyradiomics(axis, density):
    mask = np.expand_dims(np.random.default_rng(axis).random((11, 14)) < density, axis)
    roi = FilteredRoi(mask.astype(float), mask, (0.6, 0.8, 5.0), {"force2D": True, "force2Ddimension": axis})
    expected = compute_stock_features(roi, "shape2D", CLASSES["shape2D"])
    expected = {name: float(np.real(value)) for name, value in expected.items()}
    assert compute_features(roi, "shape2D", expected) == pytest.approx(expected, rel=1e-12)


@settings(max_examples=300)
@given(
    seed=st.integers(0, 2**32),
    scale=st.sampled_from([0, 0.1, 3, 400]),
    dtype=st.sampled_from([np.int32, np.float32, np.float64]),
    setting=st.sampled_from([{}, {"binWidth": 0.15}, {"binWidth": 10.0}, {"binCount": 1}, {"binCount": 30}]),
)
def test_bin_edges_match_pyradiomics(seed, scale, dtype, setting):
    """Bin edges and the adjacent values of `dtype` are the inputs that expose rounding differences."""
    extremes = np.sort(np.random.default_rng(seed).normal(0.7, scale, 2)).astype(dtype)
    expected_edges = getBinEdges(extremes, **setting)
    values = np.asarray(expected_edges).astype(dtype)
    values = np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)]).clip(*extremes)
    np.testing.assert_array_equal(
        np.digitize(values, compute_bin_edges(extremes, setting)), np.digitize(values, expected_edges)
    )


@pytest.mark.parametrize("feature_class", [*TEXTURE_CLASSES, "shape"])
def test_tumor_features_match_pyradiomics(feature_class, tumor):
    expected = {name: float(np.real(value)) for name, value in compute_stock_features(tumor, feature_class).items()}
    assert compute_features(tumor, feature_class, expected) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("feature_class", TEXTURE_CLASSES)
def test_feature_is_independent_of_selection(feature_class, tumor):
    names = list_default_features(feature_class)
    separate = {name: compute_features(tumor, feature_class, [name])[name] for name in names}
    assert separate == compute_features(tumor, feature_class, names)


def test_mcc_map_matches_pyradiomics(tumor):
    """One window that lacks a direction fails a whole batch in PyRadiomics, so the batch size is 1."""
    expected, actual = compute_stock_maps(tumor, "glcm", ["MCC"], batch_size=1), compute_maps(tumor, "glcm", ["MCC"])
    assert np.count_nonzero(expected["MCC"] < 0.99) > 20
    assert np.isfinite(actual["MCC"][tumor.mask]).all()
    assert_equal_where_finite(actual, expected)


@pytest.mark.parametrize("kernel_radius", [1, 2])
def test_two_level_maps_match_pyradiomics(kernel_radius):
    """In random two-level windows, the levels of some direction are often exactly independent."""
    values = np.random.default_rng(3).choice([0, 25], (8, 9, 10), p=[0.4, 0.6]).astype(np.int32)
    roi = create_full_roi(values, kernelRadius=kernel_radius)
    expected, actual = compute_stock_maps(roi, "glcm", ["Imc2", "MCC"]), compute_maps(roi, "glcm", ["Imc2", "MCC"])
    assert np.isfinite(list(expected.values())).all()
    assert_equal_where_finite(actual, expected)


@pytest.mark.parametrize("value", [0.1, 1 / 3, -1024.7])
def test_constant_values_have_zero_moments(value):
    names = ["Variance", "Skewness", "Kurtosis"]
    roi = create_full_roi(np.full((3, 5, 7), value))
    assert compute_features(roi, "firstorder", names) == dict.fromkeys(names, 0)
    assert not np.any(list(compute_maps(roi, "firstorder", names).values()))


def test_mcc_matches_pyradiomics_with_200_levels():
    values = ndimage.gaussian_filter(np.random.default_rng(1).normal(0, 1, (1, 150, 150)), 1.5)
    roi = create_full_roi(values, binCount=200)
    assert_equal_where_finite(compute_features(roi, "glcm", ["MCC"]), compute_stock_features(roi, "glcm", ["MCC"]))


@pytest.mark.parametrize("length", [60, 130])
def test_glcm_matches_pyradiomics_with_adjacent_outliers(length):
    """The outliers' probabilities are so small that PyRadiomics' epsilon affects the fifth digit or an earlier one."""
    values = np.random.default_rng(2).uniform(-20, 20, (length,) * 3)
    values[30, 30, 30:32] = 200, 300
    values[0, 0, :2] = 400, 500
    roi = create_full_roi(values, binWidth=25)
    expected = compute_stock_features(roi, "glcm")
    assert_equal_where_finite(compute_features(roi, "glcm", expected), expected)


def test_partial_map_equals_full_map(tumor):
    centers = tumor.mask & (np.indices(tumor.mask.shape)[0] == 3)
    expected = compute_maps(tumor, "glszm", ["ZoneEntropy"])["ZoneEntropy"][centers]
    np.testing.assert_array_equal(kernels.compute_map(tumor, "glszm", "ZoneEntropy", centers), expected)
