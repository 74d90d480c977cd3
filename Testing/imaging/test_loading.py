"""Loading of images and masks: the resulting ROI, notices and errors."""

import numpy as np
import pytest
import SimpleITK as sitk

import radscore
from radscore.imaging.loading import load_case
from support.errors import get_codes, raises_error
from support.scans import create_image_like, get_small_case, get_voxels, keep_largest_slice


def load_masked_image(image, mask, **options):
    return load_case(image, mask, **options).get_masked_image()


def get_roi_array(masked_image):
    return masked_image.roi.pad_to_box(masked_image.grid.box)


def translate_image(image, offset_mm):
    copy = sitk.Image(image)
    copy.SetOrigin(np.add(image.GetOrigin(), offset_mm))
    return copy


def test_offset_mask_is_resampled_with_notice():
    image, mask = get_small_case()
    masked_image = load_masked_image(image, translate_image(mask, (3 * 0.875 + 0.2, 0, 0)))
    assert np.array_equal(get_roi_array(masked_image), np.roll(get_voxels(mask), 3, axis=2))
    assert get_codes(masked_image.notices) == ["mask_resampled"]


def test_finer_mask_is_resampled():
    image, mask = get_small_case()
    finer = sitk.Expand(mask, [3, 3, 3], sitk.sitkNearestNeighbor)
    assert np.array_equal(get_roi_array(load_masked_image(image, finer)), get_voxels(mask))


def test_mask_outside_image_raises():
    image, mask = get_small_case()
    outside_fraction = get_voxels(mask)[10:].sum() / get_voxels(mask).sum()
    with raises_error("mask_outside_image", percentage=pytest.approx(100 * outside_fraction)):
        load_masked_image(image[:, :, :10], mask)
    with raises_error("mask_outside_image", percentage=100):
        load_masked_image(image, translate_image(mask, (500, 0, 0)))


def test_multiple_labels_require_segment():
    image, mask = get_small_case()
    labels = get_voxels(mask) * 7
    labels[:2, :5, :5] = 2
    with raises_error("segment_required", choices=["2", "7"]):
        load_masked_image(image, create_image_like(mask, labels))
    assert np.array_equal(
        get_roi_array(load_masked_image(image, create_image_like(mask, labels), segment="7")), get_voxels(mask)
    )
    assert get_roi_array(load_masked_image(image, create_image_like(mask, labels), default_label=2)).sum() == 50
    with raises_error("segment_not_found", segment=3):
        load_masked_image(image, create_image_like(mask, labels), segment=3)


@pytest.mark.parametrize("segment", [None, 1])
def test_swapped_image_and_mask_raise(segment):
    image, mask = get_small_case()
    with raises_error("not_a_label_map"):
        load_masked_image(mask, image, segment=segment)


def test_overlapping_segments_are_selected_by_name(data):
    image, path = data / "slicer_files/CTChest4.nrrd", data / "slicer_files/SegmentationOverlapping.seg.nrrd"
    layers = get_voxels(sitk.ReadImage(path))
    sphere, ribs = (load_masked_image(image, path, segment=name) for name in (" Overlapping Sphere", "ribs"))
    assert get_roi_array(sphere).sum() == np.count_nonzero(layers[..., 1])
    assert get_roi_array(ribs).sum() == np.count_nonzero(layers[..., 0] == 1)
    assert (get_roi_array(sphere) & get_roi_array(ribs)).any()
    with raises_error("segment_required") as raised:
        load_masked_image(image, path)
    assert raised.value.parameters["choices"][0].startswith("ribs")
    with raises_error("ambiguous_segment", segment=1) as raised:
        load_masked_image(image, path, segment=1)
    assert len(raised.value.parameters["choices"]) == 2


def test_empty_and_tiny_masks_raise(extract):
    image, mask = get_small_case()
    labels = np.zeros_like(get_voxels(mask))
    with raises_error("empty_mask"):
        load_masked_image(image, create_image_like(mask, labels))
    labels[5, 9, 9] = 1
    with raises_error("roi_too_small", voxel_count=1):
        extract(image, create_image_like(mask, labels), "ct")
    labels[5:7, 9:11, 9:11] = 1
    with raises_error("roi_too_small"):
        extract(image + 1000, create_image_like(mask, labels), "mr")


def test_only_identical_channels_are_merged():
    image, mask = get_small_case()
    grayscale = load_masked_image(sitk.Compose([image] * 3), mask)
    assert np.array_equal(grayscale.voxels.array, get_voxels(image))
    assert [(notice.code, notice.parameters) for notice in grayscale.notices] == [
        ("identical_channels", {"channel_count": 3})
    ]
    for multichannel_image in (sitk.Compose([image, image + 1]), sitk.JoinSeries([image, image + 1])):
        with raises_error("multiple_channels", channel_count=2):
            load_masked_image(multichannel_image, mask)
    with raises_error("unsupported_image", pixel_type="complex64"):
        load_masked_image(sitk.Cast(sitk.Cast(image, sitk.sitkFloat32), sitk.sitkComplexFloat32), mask)


def test_bitmap_has_no_voxel_size_notice(extract, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (30, 30), np.uint8)
    sitk.WriteImage(sitk.GetImageFromArray(pixels), tmp_path / "image.png")
    sitk.WriteImage(sitk.GetImageFromArray(np.pad(np.full((10, 10), 255, np.uint8), 10)), tmp_path / "mask.png")
    extraction = extract(tmp_path / "image.png", tmp_path / "mask.png", "ct-slice")
    assert extraction.features["original_firstorder_Mean"] == pytest.approx(pixels[10:20, 10:20].mean())
    assert "no_voxel_size" in get_codes(extraction.notices)


def test_volume_signature_rejects_wide_single_slice(extract):
    image, mask = get_small_case()
    with raises_error("roi_not_volumetric", slice_count=1, thickness_mm=2):
        radscore.score(image, keep_largest_slice(mask), "nsclc-survival")
    small_lesion = np.zeros_like(get_voxels(mask))
    small_lesion[9, 30:35, 20:25] = 1
    assert extract(image, create_image_like(mask, small_lesion), "ct").features["original_shape_VoxelVolume"] > 0


def test_largest_slice_ignores_axis_order(extract):
    image, mask = get_small_case()
    reoriented = [sitk.DICOMOrient(part, "PSL") for part in (image, mask)]
    features = extract(*reoriented, "ct-slice").features
    assert features == extract(image, keep_largest_slice(mask), "ct-slice").features


@pytest.mark.parametrize("segment", ["1,2", " 2, 1", [1, 2]])
def test_several_labels_are_merged(segment):
    image, mask = get_small_case()
    labels = get_voxels(mask)
    labels[10:] *= 2
    labels[0, :3, :3] = 3
    assert np.array_equal(
        get_roi_array(load_masked_image(image, create_image_like(mask, labels), segment=segment)), get_voxels(mask)
    )
    with raises_error("segment_not_found", segment="4"):
        load_masked_image(image, create_image_like(mask, labels), segment="1,4")
