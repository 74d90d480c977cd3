"""Reading of DICOM SEG and RTSTRUCT files."""

import zipfile

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from scipy.ndimage import binary_erosion
from scipy.spatial.transform import Rotation

from radscore.imaging.dicom.outlines import rasterize_outlines
from radscore.imaging.dicom.series import read_series
from support.dicom import (
    create_box_outline,
    create_ct_slices,
    create_noise_image,
    create_referencing_rtstruct,
    create_rtstruct,
    read_roi,
    read_segment_image,
    resample_to_array,
    save_dataset,
    write_seg,
    write_series,
)
from support.errors import get_codes, raises_error

OBLIQUE = Rotation.from_euler("xyz", (20, -10, 35), degrees=True).as_matrix()


def read_outlines(directory, outlines, image=None, source_image=None):
    """Save `outlines`, in indices of `source_image`, as an RTSTRUCT and read it back on the grid of `image`."""
    image = create_noise_image() if image is None else image
    path = save_dataset(
        create_rtstruct(image if source_image is None else source_image, {"GTV": outlines}), directory / "RS"
    )
    return resample_to_array(read_segment_image(path, image), image)


@pytest.mark.parametrize("direction", [np.eye(3), np.diag([-1, 1, -1]), OBLIQUE])
def test_structure_keeps_first_and_last_slice(tmp_path, direction):
    expected = np.zeros((6, 14, 11), bool)
    expected[:, 3:9, 0:4] = True
    np.testing.assert_array_equal(
        read_outlines(tmp_path, [create_box_outline(0, 3, 4, 9, z) for z in range(6)], create_noise_image(direction)),
        expected,
    )


def test_holes_islands_overlaps_and_duplicates(tmp_path):
    hole_first = [
        create_box_outline(2, 2, 8, 8, 0),
        create_box_outline(0, 0, 10, 10, 0),
        create_box_outline(4, 4, 6, 6, 0),
    ]
    overlapping, duplicates = (
        [create_box_outline(0, 0, 5, 5, 1), create_box_outline(3, 3, 9, 9, 1)],
        [create_box_outline(1, 1, 4, 4, 2)] * 2,
    )
    keyhole = (
        create_box_outline(0, 0, 9, 9, 3)
        + create_box_outline(0, 0, 9, 9, 3)[:1]
        + create_box_outline(3, 3, 6, 6, 3)
        + create_box_outline(3, 3, 6, 6, 3)[:1]
    )
    expected = np.zeros((6, 14, 11), bool)
    expected[0, :10, :10] = expected[3, :9, :9] = True
    expected[0, 2:8, 2:8] = expected[3, 3:6, 3:6] = False
    expected[0, 4:6, 4:6] = expected[1, :5, :5] = expected[1, 3:9, 3:9] = expected[2, 1:4, 1:4] = True
    np.testing.assert_array_equal(read_outlines(tmp_path, [*hole_first, *overlapping, *duplicates, keyhole]), expected)


def test_xor_outlines_cancel_in_overlap(tmp_path):
    dataset = create_rtstruct(
        create_noise_image(), {"GTV": [create_box_outline(0, 0, 5, 5, 1), create_box_outline(3, 3, 9, 9, 1)]}
    )
    for contour in dataset.ROIContourSequence[0].ContourSequence:
        contour.ContourGeometricType = "CLOSEDPLANAR_XOR"
    assert (
        resample_to_array(
            read_segment_image(save_dataset(dataset, tmp_path / "RS"), create_noise_image()), create_noise_image()
        ).sum()
        == 25 + 36 - 2 * 4
    )


@given(st.integers(0, 2**32), st.integers(3, 30))
def test_polygon_fill_matches_matplotlib(seed, corners):
    points = np.random.default_rng(seed).uniform(0, 19, (corners, 2)).round(4)
    image = sitk.Image(20, 20, 1, sitk.sitkUInt8)
    centers = np.mgrid[:20, :20][::-1].reshape(2, -1).T + 1e-8
    mask = rasterize_outlines([np.column_stack([points, np.zeros(corners)])], image, "test polygon")
    np.testing.assert_array_equal(resample_to_array(mask, image).ravel(), Polygon(points).contains_points(centers))


@pytest.mark.parametrize("orientation", ["RAI", "PSL", "IRA"])
def test_outline_through_centers_ignores_axis_order(tmp_path, orientation):
    path = save_dataset(
        create_rtstruct(create_noise_image(), {"GTV": [[(1, 1, 2), (9, 1, 2), (1, 9, 2)]]}), tmp_path / "RS"
    )
    masks = [
        resample_to_array(read_segment_image(path, image), create_noise_image())
        for image in (create_noise_image(), sitk.DICOMOrient(create_noise_image(), orientation))
    ]
    assert masks[0].sum() == 45
    np.testing.assert_array_equal(*masks)


def test_thick_slice_outlines_leave_no_gaps(tmp_path):
    fine = create_noise_image(shape=(20, 14, 11))
    fine.SetSpacing((0.5, 0.75, 0.9))
    inside = read_outlines(
        tmp_path, [create_box_outline(1, 1, 5, 5, z) for z in (1, 2, 3)], fine, source_image=create_noise_image()
    )  # from 1.25 to 8.75 mm
    assert np.flatnonzero(inside.any(axis=(1, 2))).tolist() == list(range(2, 10))


def test_structure_is_not_clipped_to_image(tmp_path):
    path = save_dataset(
        create_rtstruct(create_noise_image(), {"GTV": [create_box_outline(-2, 0, 2, 4, z) for z in (5, 6)]}),
        tmp_path / "RS",
    )
    assert sitk.GetArrayFromImage(read_segment_image(path, create_noise_image())).sum() == 32


@pytest.mark.parametrize(
    ("outlines", "code"),
    [
        ([create_box_outline(1, 1, 5, 5, z) for z in (0, 2, 4)], "outlines_skip_slices"),
        ([[(0, 0, 0), (9, 0, 2), (9, 9, 4)]], "outlines_not_parallel"),
        ([create_box_outline(0, 0, 90_000, 90_000, 1)], "limit_exceeded"),
        ([[(0, 0, 0), (9, 0, 0)]], "invalid_outline"),
    ],
)
def test_invalid_outlines_raise(tmp_path, outlines, code):
    with raises_error(code):
        read_outlines(tmp_path, outlines)


def test_structure_is_selected_by_name_or_number(tmp_path):
    structures = {
        "Isocentre": [[(1, 1, 1)]],
        "GTV-1": [create_box_outline(0, 0, 2, 2, 1)],
        "Lung": [create_box_outline(0, 0, 5, 5, 1)],
    }
    path = save_dataset(create_rtstruct(create_noise_image(), structures), tmp_path / "RS")
    assert [
        resample_to_array(read_segment_image(path, create_noise_image(), name), create_noise_image()).sum()
        for name in (" gtv-1", "3")
    ] == [
        4,
        25,
    ]
    with raises_error("segment_required", choices=["GTV-1 (2)", "Lung (3)"]):
        read_segment_image(path, create_noise_image())
    with raises_error("segment_not_found", segment="GTV1") as raised:
        read_segment_image(path, create_noise_image(), "GTV1")
    assert "GTV-1" in raised.value.parameters["suggestion"]


def test_unrelated_dicom_mask_raises(tmp_path):
    write_series(create_ct_slices(create_noise_image()), tmp_path)
    other = create_rtstruct(
        create_noise_image(),
        {"GTV": [create_box_outline(0, 0, 2, 2, 1)]},
        series_uid="2.25.77",
        frame_of_reference_uid="2.25.78",
    )
    with raises_error("frame_of_reference_mismatch"):
        read_roi(tmp_path, save_dataset(other, tmp_path / "RS"))
    with raises_error("not_a_dicom_mask", modality="CT"):
        read_roi(tmp_path, tmp_path / "IM0")


@pytest.mark.parametrize("has_top_level_sequence", [True, False])
def test_structure_has_own_frame_of_reference(tmp_path, has_top_level_sequence):
    write_series(create_ct_slices(create_noise_image()), tmp_path)
    dataset = create_rtstruct(
        create_noise_image(), {"GTV": [create_box_outline(0, 0, 2, 2, 1)], "Other": [create_box_outline(0, 0, 3, 3, 1)]}
    )
    for item, frame_uid in zip(dataset.StructureSetROISequence, ["2.25.2", "2.25.78"], strict=True):
        item.ReferencedFrameOfReferenceUID = frame_uid
    if not has_top_level_sequence:
        del dataset.ReferencedFrameOfReferenceSequence
    assert read_roi(tmp_path, save_dataset(dataset, tmp_path / "RS"), segment="GTV").roi.array.sum() == 4
    with raises_error("frame_of_reference_mismatch"):
        read_roi(tmp_path, tmp_path / "RS", segment="Other")


def test_other_series_emits_notice_and_other_patient_raises(tmp_path):
    write_series(create_ct_slices(create_noise_image()), tmp_path)
    dataset = create_rtstruct(create_noise_image(), {"GTV": [create_box_outline(0, 0, 2, 2, 1)]}, series_uid="2.25.77")
    assert "mask_from_other_series" in get_codes(read_roi(tmp_path, save_dataset(dataset, tmp_path / "RS")).notices)
    dataset.update({"PatientID": "1", "StudyInstanceUID": "2.25.76"})
    with raises_error("patient_mismatch"):
        read_roi(tmp_path, save_dataset(dataset, tmp_path / "RS"))


def test_outline_on_absent_instance_raises(tmp_path):
    slices = create_ct_slices(create_noise_image())
    dataset = create_referencing_rtstruct(
        create_noise_image(), {"GTV": [create_box_outline(0, 0, 2, 2, z) for z in (2, 3, 4)]}, slices
    )
    with raises_error("outline_slices_missing", missing_count=1):
        read_roi(write_series(slices[::2], tmp_path), save_dataset(dataset, tmp_path / "RS"))


@pytest.mark.parametrize("outline_count", [2, 5])
def test_outlines_from_thicker_series_keep_volume(tmp_path, outline_count):
    thin = create_noise_image(shape=(16, 14, 11))
    thin.SetSpacing((0.5, 0.75, 1.25))
    outlines = [create_box_outline(1, 1, 5, 5, z + 1) for z in range(outline_count)]
    path = save_dataset(create_rtstruct(create_noise_image(), {"GTV": outlines}, series_uid="2.25.77"), tmp_path / "RS")
    volume_ml = read_roi(write_series(create_ct_slices(thin), tmp_path), path).volume_ml
    assert volume_ml == pytest.approx(outline_count * 2 * 3 * 2.5 / 1000)
    with raises_error("outlines_skip_slices"):  # without DICOM, nothing shows that the series is another
        read_segment_image(path, thin)


def test_outlines_through_boundary_centers_restore_mask(tmp_path):
    z, y, x = np.indices((6, 14, 11))
    expected = ((x - 5) ** 2 + (y - 6) ** 2 <= 22 - 6 * z) & (z < 4)
    outlines = []
    for index, plane in enumerate(expected[:4]):
        rows, columns = np.nonzero(plane & ~binary_erosion(plane))
        order = np.argsort(np.arctan2(rows - 6, columns - 5))
        outlines.append([(int(columns[i]), int(rows[i]), index) for i in order])
    expected[4, 6, 4:7] = True  # a line of voxels has two points
    np.testing.assert_array_equal(read_outlines(tmp_path, [*outlines, [(4, 6, 4), (6, 6, 4)]]), expected)


def test_hole_may_cross_wall_but_shifted_copy_is_joined(tmp_path):
    outlines = [
        create_box_outline(0, 0, 30, 30, 0),
        create_box_outline(9, 5, 31, 25, 0),
        create_box_outline(0, 0, 30, 30, 1),
        create_box_outline(1, 0, 31, 30, 1),
    ]
    expected = np.zeros((2, 40, 40), bool)
    expected[0, :30, :30] = expected[1, :30, :31] = True
    expected[0, 5:25, 9:31] ^= True
    np.testing.assert_array_equal(read_outlines(tmp_path, outlines, create_noise_image(shape=(2, 40, 40))), expected)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("depths", [[4, 1, 2], [0, 3], [2]])
def test_cropped_seg_without_empty_frames(tmp_path, kind, depths):
    image, inside = create_noise_image(OBLIQUE), np.random.default_rng(2).random((len(depths), 7, 5)) < 0.5
    expected = np.zeros((6, 14, 11), bool)
    expected[depths, 3:10, 2:7] = inside
    path = write_seg(tmp_path / "SEG", image[2:7, 3:10, :], depths, inside, kind)
    np.testing.assert_array_equal(resample_to_array(read_segment_image(path, image, "gtv"), image), expected)


def test_label_map_background_is_padding_value(tmp_path):
    inside = np.random.default_rng(2).random((6, 14, 11)) < 0.2
    dataset = pydicom.dcmread(write_seg(tmp_path / "SEG", create_noise_image(), range(6), inside, "LABELMAP"))
    dataset.SegmentSequence[0].SegmentNumber = 0
    dataset.PixelData = np.where(inside, 0, 2).astype(np.uint8).tobytes()
    dataset.add_new("PixelPaddingValue", "US", 2)
    mask = read_segment_image(save_dataset(dataset, tmp_path / "SEG"), create_noise_image())
    np.testing.assert_array_equal(resample_to_array(mask, create_noise_image()), inside)


def test_fractional_seg_with_small_values(tmp_path):
    inside = np.random.default_rng(2).random((6, 14, 11)) < 0.2
    dataset = pydicom.dcmread(write_seg(tmp_path / "SEG", create_noise_image(), range(6), inside, "FRACTIONAL"))
    dataset.PixelData = inside.astype(np.uint8).tobytes()
    mask = read_segment_image(save_dataset(dataset, tmp_path / "SEG"), create_noise_image(), "GTV")
    np.testing.assert_array_equal(resample_to_array(mask, create_noise_image()), inside)
    dataset.PixelData = (inside * 9).astype(np.uint8).tobytes()
    with raises_error("fractional_segment_below_half", largest_value=9, max_value=255):
        read_segment_image(save_dataset(dataset, tmp_path / "SEG"), create_noise_image(), "GTV")


@pytest.mark.parametrize("encoding", ["rle", "deflate"])
@pytest.mark.parametrize("name", ["liver", "liver_nonbyte_aligned"])
def test_real_compressed_binary_seg(data, name, encoding):
    image, directory = read_series(data / "dicom_seg_overlapping/ct-3slice").image, data / "dicom_seg_compressed"
    dataset = pydicom.dcmread(directory / f"{name}.dcm")
    expected = pydicom.pixels.unpack_bits(dataset.PixelData)[: 3 * dataset.Rows * dataset.Columns]
    mask = read_segment_image(directory / f"{name}_{encoding}.dcm", image)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(mask).ravel(), expected)


@pytest.mark.parametrize("name", ["noppv", "ppv5"])
def test_real_label_map_seg(data, name):
    directory = data / "dicom_seg_labelmap"
    assert read_roi(directory / "image", directory / f"sparse-labelmap-{name}.dcm").roi.array.sum() == 630


def test_empty_segment_raises(tmp_path):
    with raises_error("empty_dicom_segment", source=f"'Liver' in '{tmp_path / 'SEG'}'"):
        read_segment_image(
            write_seg(tmp_path / "SEG", create_noise_image(), [1], np.ones((1, 14, 11), bool), "BINARY"),
            create_noise_image(),
            "Liver",
        )


def test_real_rtstruct_matches_ibsi_mask(data, tmp_path):
    zipfile.ZipFile(data / "dicom_ct_rtstruct/ct_rtstruct.zip").extractall(tmp_path)
    image = read_series(tmp_path).image
    mask = resample_to_array(read_segment_image(next((tmp_path / "mask").iterdir()), image, "GTV-1"), image)
    expected = resample_to_array(sitk.ReadImage(data / "ibsi/ct_phantom_mask.nii.gz"), image)
    assert expected.sum() == 125_256
    assert (mask != expected).sum() <= 1  # one voxel center lies within 4 nm of the outline


def test_real_seg_on_oblique_image(data):
    expected = sitk.ReadImage(data / "brain_t1c_dicom_seg/tumour_mask.nrrd")
    mask = resample_to_array(
        read_segment_image(data / "brain_t1c_dicom_seg/tumour_seg.dcm", expected, "Glioma"), expected
    )
    assert mask.sum() == 799
    np.testing.assert_array_equal(mask, sitk.GetArrayFromImage(expected) > 0)


@pytest.mark.parametrize(
    ("name", "layer", "label"),
    [("GREEN", 1, 1), ("ORANGE", 2, 2), ("PURPLE", 3, 3), ("LIGHT_BLUE", 1, 4), ("DARK_BLUE", 1, 5)],
)
def test_real_overlapping_segments_match_dcmqi(data, name, layer, label):
    directory = data / "dicom_seg_overlapping"
    image = read_series(directory, mask_path=directory / "partial_overlaps.dcm").image
    expected = resample_to_array(sitk.ReadImage(directory / f"partial_overlaps-{layer}.nrrd") == label, image)
    assert expected.any()
    np.testing.assert_array_equal(
        resample_to_array(read_segment_image(directory / "partial_overlaps.dcm", image, name), image), expected
    )
