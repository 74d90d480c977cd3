"""`Case`: named images and masks, and the content hash. All images are synthetic."""

import numpy as np
import pytest
import SimpleITK as sitk

from radscore.imaging.case import MAX_HASHED_VOXELS, Case
from radscore.imaging.grid import Grid, Volume
from radscore.imaging.loading import add_mask, load_case
from support.errors import get_codes, raises_error
from support.scans import create_image_like, get_small_case, get_voxels


def get_roi(case, **names):
    masked_image = case.get_masked_image(**names)
    return masked_image.roi.pad_to_box(masked_image.grid.box)


def compute_hash(image):
    return load_case(image, Volume(np.ones((1, 1, 1), bool), Grid((1, 1, 1), (1, 1, 1)))).compute_content_hash()


def create_large_image(array_type=np.int16):
    array = np.random.default_rng(0).integers(-1000, 1000, (50, 210, 220)).astype(array_type)
    assert array.size > MAX_HASHED_VOXELS
    return sitk.GetImageFromArray(array)


def test_load_case_names_image_and_masks():
    image, mask = get_small_case()
    case = load_case(image, mask, brain_mask=image > -500, case_id="c1", patient_id="p1")
    assert (case.case_id, case.patient_id) == ("c1", "p1")
    assert (set(case.images), set(case.masks)) == ({"image"}, {"tumor", "brain"})
    assert np.array_equal(get_roi(case), get_voxels(mask))
    assert case.get_masked_image().brain.array.sum() == (get_voxels(image) > -500).sum()


def test_add_mask_reuses_loaded_image(tmp_path):
    image, mask = get_small_case()
    sitk.WriteImage(image, tmp_path / "image.nrrd")
    case = load_case(tmp_path / "image.nrrd", mask)
    (tmp_path / "image.nrrd").unlink()
    reader_array = np.roll(get_voxels(mask), 2, axis=2)
    extended_case = add_mask(case, "reader2", create_image_like(mask, reader_array * 5), segment=5)
    assert np.array_equal(get_roi(extended_case, mask_name="reader2"), reader_array)
    assert np.array_equal(get_roi(extended_case), get_voxels(mask))
    assert list(case.masks) == ["tumor"]


def test_each_image_keeps_its_grid():
    image, mask = get_small_case()
    fine_image = sitk.Expand(image, [3, 3, 1], sitk.sitkNearestNeighbor)
    coarse_case, fine_case = load_case(image, mask), load_case(fine_image, mask)
    case = Case({"coarse": coarse_case.get_image(), "fine": fine_case.get_image()}, coarse_case.masks)
    assert np.array_equal(get_roi(case, image_name="fine"), get_voxels(mask).repeat(3, 1).repeat(3, 2))
    assert get_codes(case.get_masked_image("fine").notices) == ["mask_resampled"]
    assert case.get_masked_image("coarse").notices == ()


def test_empty_brain_mask_raises():
    image, mask = get_small_case()
    with raises_error("empty_brain_mask"):
        load_case(image, mask, brain_mask=mask * 0).get_masked_image()


@pytest.mark.parametrize("suffix", ["nrrd", "nii.gz", "mha"])
def test_hash_ignores_format_and_non_finite_values(suffix, tmp_path):
    image = sitk.Cast(get_small_case()[0], sitk.sitkFloat32) / 3
    image[0, 0, 0] = np.nan
    sitk.WriteImage(sitk.Cast(image, sitk.sitkFloat32), tmp_path / f"image.{suffix}")
    assert compute_hash(tmp_path / f"image.{suffix}") == compute_hash(image)


@pytest.mark.parametrize(("array_type", "orientation"), [(np.int32, "RAS"), (np.float32, "PSL"), (np.float64, "IRP")])
def test_hash_ignores_pixel_type_and_axis_order(array_type, orientation):
    reoriented_image = sitk.DICOMOrient(create_large_image(array_type), orientation)
    assert compute_hash(reoriented_image) == compute_hash(create_large_image())


def test_hash_distinguishes_images():
    image = create_large_image()
    images = [image, image + 1, image[:, :, 1:]]
    for value in (1, 2):  # constant except for one voxel, which the subsample skips
        images.append(image * 0)
        images[-1][1, 1, 1] = value
    assert len({compute_hash(image) for image in images}) == 5
