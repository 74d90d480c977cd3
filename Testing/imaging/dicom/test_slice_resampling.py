"""Synthetic series with a gantry tilt, uneven spacing, gaps or doubled slices."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from radscore.imaging.dicom.series import read_series
from support.dicom import (
    create_box_outline,
    create_ct_slices,
    create_noise_image,
    create_rtstruct,
    format_decimals,
    read_roi,
    save_dataset,
    write_seg,
    write_series,
)
from support.errors import get_codes, raises_error

IMAGE = create_noise_image(shape=(24, 14, 11))
VOXELS = sitk.GetArrayFromImage(IMAGE)
UNEVEN_INDICES = [*range(10), *range(11, 24, 2)]


def write_slices(directory, indices, image=IMAGE):
    slices = create_ct_slices(image)
    return write_series([slices[index] for index in indices], directory)


def write_rtstruct(directory, indices):
    return save_dataset(
        create_rtstruct(IMAGE, {"GTV": [create_box_outline(1, 1, 5, 5, z) for z in indices]}), directory / "RS"
    )


def test_uneven_slices_are_interpolated(tmp_path):
    series = read_series(write_slices(tmp_path, UNEVEN_INDICES))
    expected = VOXELS.copy()
    expected[10::2] = np.rint((VOXELS[9:-1:2] + VOXELS[11::2]) / 2)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(series.image), expected)
    assert (series.image.GetOrigin(), series.image.GetSpacing()) == (IMAGE.GetOrigin(), IMAGE.GetSpacing())
    assert get_codes(series.notices) == ["uneven_slice_spacing"]


@pytest.mark.parametrize("kind", ["RTSTRUCT", "SEG"])
@pytest.mark.parametrize(("indices", "thickness_mm"), [([2, 3, 4], 7.5), ([13, 15, 17], 15)])
def test_mask_on_uneven_slices_keeps_thickness(tmp_path, kind, indices, thickness_mm):
    if kind == "SEG":
        path = write_seg(tmp_path / "SEG", IMAGE[1:5, 1:5, :], indices, np.ones((3, 4, 4), bool), "BINARY")
    else:
        path = write_rtstruct(tmp_path, indices)
    masked_image = read_roi(write_slices(tmp_path, UNEVEN_INDICES), path, segment="GTV")
    assert masked_image.volume_ml == pytest.approx(2 * 3 * thickness_mm / 1000)
    assert masked_image.roi.box[0].start == indices[0] and masked_image.roi.box[1:] == (slice(1, 5), slice(1, 5))


@pytest.mark.parametrize("missing_indices", [[1], [17], [17, 19], [16, 17, 18], [22]])
def test_distant_gap_keeps_values(tmp_path, missing_indices):
    write_slices(tmp_path, [z for z in range(24) if z not in missing_indices])
    masked_image = read_roi(tmp_path, write_rtstruct(tmp_path, range(6, 10)))
    np.testing.assert_array_equal(masked_image.roi_values, VOXELS[6:10, 1:5, 1:5].ravel())
    assert masked_image.grid.size == IMAGE.GetSize()


@pytest.mark.parametrize("indices", [[8, 9, 11], [7, 8, 9]])
def test_gap_at_roi_raises(tmp_path, indices):
    write_slices(tmp_path, [z for z in range(24) if z != 10])
    with raises_error("missing_slices", gap_mm=5):
        read_roi(tmp_path, write_rtstruct(tmp_path, indices))


@pytest.mark.parametrize(
    ("indices", "offset", "codes"), [([3], 0, []), (range(24), 0, []), ([3], 8, ["doubled_slices"])]
)
def test_doubled_slices(tmp_path, indices, offset, codes):
    write_slices(tmp_path / "first", range(24))
    write_slices(tmp_path / "second", indices, IMAGE + offset)
    series, expected = read_series(tmp_path), VOXELS.copy()
    expected[list(indices)] += offset // 2
    np.testing.assert_array_equal(sitk.GetArrayFromImage(series.image), expected)
    assert get_codes(series.notices) == codes


@pytest.mark.parametrize("kind", ["RTSTRUCT", "SEG"])
def test_gantry_tilt_keeps_true_positions(tmp_path, kind):
    z, y, x = np.indices((6, 14, 11))
    shift = 0.7  # pixels per slice, which is a tilt of 11.86°
    ramp = sitk.GetImageFromArray((10 * x + 50 * (y + shift * z) - 900).round().astype(np.int16))
    ramp.CopyInformation(create_noise_image())
    slices = create_ct_slices(ramp)
    for index, dataset in enumerate(slices):
        position = ramp.TransformContinuousIndexToPhysicalPoint((0, shift * index, index))
        dataset.ImagePositionPatient = format_decimals(position)
    if kind == "SEG":
        mask = pydicom.dcmread(write_seg(tmp_path / "mask", ramp, range(6), (abs(y - 6) < 2) & (x == 3), "BINARY"))
        for group, dataset in zip(mask.PerFrameFunctionalGroupsSequence, slices, strict=True):
            group.PlanePositionSequence[0].ImagePositionPatient = dataset.ImagePositionPatient
    else:
        mask = create_rtstruct(
            ramp, {"GTV": [create_box_outline(3, 5 + shift * i, 4, 8 + shift * i, i) for i in range(6)]}
        )
    masked_image = read_roi(write_series(slices, tmp_path), save_dataset(mask, tmp_path / "mask"), segment="GTV")
    expected = [30 + 50 * (row + round(shift * i - 1e-3)) - 900 for i in range(6) for row in (5, 6, 7)]
    np.testing.assert_array_equal(masked_image.roi_values[:15], expected[:15])  # the last slice is a tie
    assert masked_image.notices[0].parameters == {"tilt_degrees": pytest.approx(11.86, abs=0.01)}
