"""Protocols with `grid: roi`: agreement with SciPy and PyRadiomics, and independence of the image's extent."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import radscore
from radscore.features.preprocessing import preprocess_image
from radscore.imaging.loading import load_case
from radscore.imaging.synthetic import synthetic_case
from support.errors import raises_error
from support.scans import create_image_like, get_small_case, get_voxels
from support.stock import approximate_features, extract_stock_features


def create_tied_case():
    """Return a synthetic case in which 1 mm positions fall halfway between voxels."""
    return synthetic_case(size=(80, 64, 24), radius_mm=9, spacing=(0.7, 0.7, 2.5))


def set_geometry(parts, **geometry):
    copies = [sitk.Image(part) for part in parts]
    for copy in copies:
        copy.SetSpacing(geometry.get("spacing", copy.GetSpacing()))
        copy.SetOrigin(geometry.get("origin", copy.GetOrigin()))
    return copies


@pytest.mark.parametrize(("interpolator", "order"), [("sitkBSpline", 3), ("sitkLinear", 1)])
def test_values_equal_scipy_on_centered_grid(interpolator, order):
    image, mask = create_tied_case()
    protocol = {"grid": "roi", "setting": {"resampledPixelSpacing": [1, 1, 1], "interpolator": interpolator}}
    actual = preprocess_image(load_case(image, mask).get_masked_image(), radscore.load_protocol(protocol), ["Original"])
    indices, axes = np.nonzero(get_voxels(mask)), []
    for axis_indices, spacing in zip(indices, (2.5, 0.7, 0.7), strict=True):
        count = int((np.ptp(axis_indices) + 1) * spacing + 0.501) + 10
        axes.append((axis_indices.min() + axis_indices.max()) / 2 + (np.arange(count) - (count - 1) / 2) / spacing)
    points = np.array(np.meshgrid(*axes, indexing="ij"))
    expected_mask = ndimage.map_coordinates(get_voxels(mask), points + 1e-6, order=0) > 0
    expected = ndimage.map_coordinates(get_voxels(image).astype(float), points, order=order)
    np.testing.assert_array_equal(actual.mask, expected_mask)
    np.testing.assert_allclose(actual.volume.array[actual.mask], expected[expected_mask], atol=0.1)
    first_point = image.TransformContinuousIndexToPhysicalPoint([axis[0] for axis in axes[::-1]])
    assert actual.volume.grid.origin == pytest.approx(first_point, abs=1e-3)


def test_unresampled_features_match_pyradiomics(extract):
    parameters = {"setting": {"preCrop": True}, "imageType": {"Original": {}, "Wavelet": {}}}
    expected = extract_stock_features(*get_small_case(), parameters)
    assert extract(*get_small_case(), {"grid": "roi", **parameters}).features == approximate_features(expected)


@pytest.mark.parametrize("protocol", ["ct", "ct-slice", "mr"])
def test_features_are_invariant_to_extent_origin_and_distant_voxels(protocol):
    image, mask = create_tied_case()
    if protocol == "mr":
        image = create_image_like(
            image, np.pad(get_voxels(image)[1:-1, 1:-1, 1:-1] + 1100, 1)
        )  # with an empty background
    fractional = get_voxels(image).astype(np.float32)
    fractional[0, 0, 0] -= 0.5
    variants = {
        "more slices": (sitk.ZeroFluxNeumannPad(image, [3, 0, 1], [0, 2, 1]), mask),
        "origin": set_geometry((image, mask), origin=(-166.3, 12.345678, -120.2)),
        "corner voxel": (create_image_like(image, fractional), mask),
    }
    expected = radscore.extract(image, mask, protocol).features
    for name, case in variants.items():
        assert radscore.extract(*case, protocol).features == approximate_features(expected), name


def test_edge_voxels_are_repeated():
    image, mask = create_tied_case()
    slice_indices = np.nonzero(get_voxels(mask))[0]
    crop = image[:, :, int(slice_indices.min()) : int(slice_indices.max()) + 1]
    padded = sitk.ZeroFluxNeumannPad(crop, [0, 0, 1], [0, 0, 9])
    assert radscore.extract(padded, mask, "ct").features == radscore.extract(crop, mask, "ct").features


@pytest.mark.parametrize("protocol", ["ct", "gastric-her2", {"setting": {"resampledPixelSpacing": [1, 1, 1]}}])
def test_features_are_invariant_to_geometry_rounding(protocol, tmp_path):
    case = set_geometry(create_tied_case(), origin=(-166.3, -171.7, -302.9))
    names = [name for name in radscore.load_protocol(protocol).list_feature_names() if name.startswith("original")]
    variants = [set_geometry(case, spacing=(0.7, 0.7, np.nextafter(2.5, limit))) for limit in (0, 9)]
    for orientation in ("LPS", "LAS"):
        variants.append([tmp_path / f"{orientation}-{role}.nii" for role in ("image", "mask")])
        for part, path in zip(case, variants[-1], strict=True):
            sitk.WriteImage(sitk.DICOMOrient(part, orientation), path)
    expected = radscore.extract(*case, protocol, features=names).features
    for variant in variants:
        assert radscore.extract(*variant, protocol, features=names).features == expected


@pytest.mark.parametrize("protocol", ["ct", {"setting": {"resampledPixelSpacing": [1, 1, 1]}}])
def test_implausible_spacing_raises(protocol):
    case = set_geometry(synthetic_case(radius_mm=25), spacing=(8.75, 8.75, 20))
    with raises_error("implausible_voxel_size", spacing=[8.75, 8.75, 20]):
        radscore.extract(*case, protocol)
