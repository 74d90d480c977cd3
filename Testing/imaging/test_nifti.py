"""NIfTI files that ITK rejects or misreads. nibabel writes them from a synthetic case."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import radscore
from radscore.imaging.loading import load_case
from radscore.imaging.reading import read_image
from support.errors import get_codes, raises_error
from support.scans import get_small_case, get_voxels

IMAGE, MASK = map(get_voxels, get_small_case())
AFFINE = nibabel.affines.from_matvec(np.diag([-0.875, 0.875, 2.0]), [10.0, -20.0, 5.0])
MOVED = AFFINE + np.outer([6, 0, 0, 0], [0, 0, 0, 1])
PROTOCOL = {"featureClass": {"shape": ["VoxelVolume"], "firstorder": ["Mean"]}}
EXPECTED = pytest.approx([MASK.sum() * 0.875**2 * 2, IMAGE[MASK > 0].mean()])


def write_nifti(path, array, sform=AFFINE, qform=None, image_class=nibabel.Nifti1Image, sform_code=2, **options):
    nifti = image_class(array.T, None, **options)
    nifti.header.set_zooms((0.875, 0.875, 2.0))
    nifti.set_sform(sform, sform_code if sform is not None else 0)
    nifti.set_qform(qform, 1 if qform is not None else 0)
    nibabel.save(nifti, path)
    return path


def extract_values(image, mask, **options):
    return list(radscore.extract(image, mask, PROTOCOL, **options).features.values())


@pytest.mark.parametrize("name", ["image.nii", "image.nii.gz", "image.hdr"])
@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_non_finite_voxels_are_kept(tmp_path, name, byte_order):
    array = IMAGE.astype(np.float32)
    array[tuple(np.argwhere(MASK)[:3].T)] = np.nan, np.inf, -np.inf
    header = nibabel.Nifti1Header(endianness=byte_order)
    path = write_nifti(tmp_path / name, array, header=header)
    np.testing.assert_array_equal(get_voxels(read_image(path)), array)
    with raises_error("roi_not_finite", voxel_count=3):
        extract_values(path, write_nifti(tmp_path / "mask.nii", MASK))


def test_public_files_match_nibabel(data):
    assert np.isnan(get_voxels(read_image(data / "nifti_variants/resampled_anat_moved.nii"))).sum() == 153
    path = data / "nifti_variants/example_nifti2.nii.gz"
    np.testing.assert_array_equal(get_voxels(read_image(path)), nibabel.load(path).get_fdata().transpose(2, 1, 0, 3))


def test_nan_in_mask_is_background(tmp_path):
    mask = write_nifti(tmp_path / "mask.nii", np.where(MASK, 1, np.nan).astype(np.float32))
    assert extract_values(write_nifti(tmp_path / "image.nii", IMAGE), mask) == EXPECTED


@pytest.mark.parametrize("sform_code", [1, 2])
@pytest.mark.parametrize("mask_forms", [(MOVED, None), (None, AFFINE), (MOVED, MOVED), (MOVED, AFFINE)])
def test_mask_that_shares_one_form_overlays_image(tmp_path, mask_forms, sform_code):
    image = write_nifti(tmp_path / "image.nii", IMAGE, MOVED, AFFINE, sform_code=sform_code)
    assert extract_values(image, write_nifti(tmp_path / "mask.nii", MASK, *mask_forms)) == EXPECTED


def test_conflicting_forms_without_shared_grid_raise(tmp_path):
    image = write_nifti(tmp_path / "image.nii", IMAGE, MOVED, AFFINE)
    with raises_error("nifti_forms_conflict", role="image"):
        load_case(image, write_nifti(tmp_path / "mask.nii", MASK[:-1], MOVED))


@pytest.mark.parametrize("name", ["image.nii", "image.nii.gz"])
def test_nifti_2_is_read(tmp_path, name):
    image = write_nifti(tmp_path / name, IMAGE, image_class=nibabel.Nifti2Image)
    assert extract_values(image, write_nifti(tmp_path / "mask.nii", MASK)) == EXPECTED
    image.write_bytes(image.read_bytes()[:-4])
    with raises_error("invalid_image_file"):
        read_image(image)


def test_only_slight_shear_is_accepted(tmp_path):
    def write_sheared_case(degrees):
        sform = AFFINE.copy()
        sform[1:3, 2] = 2 * np.sin(np.radians(degrees)), 2 * np.cos(np.radians(degrees))
        return write_nifti(tmp_path / "image.nii", IMAGE, sform), write_nifti(tmp_path / "mask.nii", MASK, sform)

    assert extract_values(*write_sheared_case(0.05)) == EXPECTED
    with raises_error("sheared_image", angle=pytest.approx(15)):
        extract_values(*write_sheared_case(15))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_scaled_labels_are_rounded(tmp_path, dtype):
    labels = MASK.astype(float)
    labels[0, :3, :3] = 2
    mask = write_nifti(tmp_path / "mask.nii", labels, dtype=dtype)
    assert 1 not in nibabel.load(mask).get_fdata()
    assert extract_values(write_nifti(tmp_path / "image.nii", IMAGE), mask, segment=1) == EXPECTED


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha", ".nii"])
def test_bare_array_has_no_voxel_size(tmp_path, suffix):
    paths = tmp_path / f"image{suffix}", tmp_path / f"mask{suffix}"
    for path, array in zip(paths, (IMAGE, MASK), strict=True):
        if suffix == ".nii":
            nibabel.save(nibabel.Nifti1Image(array.T, np.eye(4)), path)
        else:
            sitk.WriteImage(sitk.GetImageFromArray(array), path)
    assert "no_voxel_size" in get_codes(radscore.extract(*paths, PROTOCOL).notices)
    with raises_error("no_voxel_size"):
        radscore.score(*paths, "lung-nodule")
