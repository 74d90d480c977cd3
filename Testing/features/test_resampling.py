"""Resampling from a crop equals PyRadiomics' resampling of the full synthetic image at every voxel."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from radiomics.imageoperations import resampleImage
from scipy.spatial.transform import Rotation

from radscore.features import resampling
from radscore.features.preprocessing import preprocess_image
from radscore.features.protocol import Protocol
from radscore.imaging.grid import Grid, Volume
from radscore.imaging.loading import load_case

OBLIQUE = tuple(Rotation.from_euler("xz", [0.1, 0.2]).as_matrix().round(6).ravel())
SAGITTAL = (0.0, 0.0, -1.0, 1.0, 0.0, 0.0, 0.0, -1.0, 0.0)
AXIAL = tuple(np.eye(3).ravel())


def create_volumes(spacing, direction=AXIAL, shape=(70, 75, 80)):
    """Return an image and a corner mask, so that most voxels are cropped and the output grid exceeds the image."""
    values = np.random.default_rng(0).integers(-1000, 1000, shape).astype(np.int32)
    roi = np.zeros(shape, bool)
    roi[-6:, -9:-2, -8:] = True
    grid = Grid(shape[::-1], spacing, (-123.456, -200.1, 777.7), direction)
    return Volume(values, grid), Volume(roi, grid)


def resample_with_stock(image, mask, interpolator="sitkBSpline"):
    """Return `image` as resampled by this library and by PyRadiomics, after comparing the resampled masks."""
    setting = {"resampledPixelSpacing": [1, 1, 1], "interpolator": interpolator}
    expected, expected_mask = map(sitk.GetArrayFromImage, resampleImage(image.to_image(), mask.to_image(), **setting))
    actual = preprocess_image(
        load_case(image, mask).get_masked_image(), Protocol(setting=setting, orientation="as-stored"), ["Original"]
    )
    np.testing.assert_array_equal(actual.mask, expected_mask)
    return actual.volume.array, expected


@given(
    pixel_spacing=st.sampled_from([0.5, 0.6, 0.68, 0.703125, 0.9766, 1.0]),
    thickness=st.sampled_from([0.6, 1.25, 2.5, 3.0, 5.0]),
    direction=st.sampled_from([AXIAL, SAGITTAL, OBLIQUE]),
    slice_count=st.sampled_from([3, 18, 19, 70]),
    interpolator=st.sampled_from(["sitkBSpline", "sitkBSpline", "sitkLinear", "sitkNearestNeighbor"]),
)
def test_integer_image_matches_pyradiomics(pixel_spacing, thickness, direction, slice_count, interpolator):
    np.testing.assert_array_equal(
        *resample_with_stock(
            *create_volumes((pixel_spacing, pixel_spacing, thickness), direction, (slice_count, 75, 80)), interpolator
        )
    )


@pytest.mark.parametrize(("spacing", "direction"), [((0.6, 0.6, 5.0), AXIAL), ((1.0, 1.0, 3.0), OBLIQUE)])
def test_coincident_grid_rounding_matches_pyradiomics(spacing, direction):
    np.testing.assert_array_equal(*resample_with_stock(*create_volumes(spacing, direction)))


@pytest.mark.parametrize("level", [-1024, 25.5])
def test_constant_area_rounding_matches_pyradiomics(level):
    image, mask = create_volumes((0.7, 0.7, 3.0))
    array = image.array.astype(np.asarray(level).dtype if level % 1 else np.int32)
    array[35:, 30:, 35:] = level
    actual, expected = resample_with_stock(Volume(array, image.grid), mask)
    np.testing.assert_array_equal(actual[5:, 5:, 5:], expected[5:, 5:, 5:])


@pytest.mark.parametrize("scale", [1, 0.37])
def test_typical_image_skips_itk_spline(scale, monkeypatch):
    interpolators, resample_with_itk = [], resampling._resample_with_itk
    monkeypatch.setattr(
        resampling,
        "_resample_with_itk",
        lambda *arguments: interpolators.append(arguments[-1]) or resample_with_itk(*arguments),
    )
    image, mask = create_volumes((0.703125, 0.703125, 2.5), OBLIQUE)
    np.testing.assert_allclose(*resample_with_stock(Volume(image.array * scale, image.grid), mask), rtol=0, atol=1e-8)
    assert interpolators == [sitk.sitkNearestNeighbor]
