"""Selection of a phase, echo or b-value in a synthetic series."""

import numpy as np
import pytest
import SimpleITK as sitk

from radscore.imaging.dicom.series import read_series
from support.dicom import (
    create_box_outline,
    create_ct_slices,
    create_noise_image,
    create_references,
    create_referencing_rtstruct,
    read_roi,
    save_dataset,
    write_series,
)
from support.errors import get_codes, raises_error

VOXELS = sitk.GetArrayFromImage(create_noise_image())


def read_voxels(directory, series):
    return sitk.GetArrayFromImage(read_series(directory, series=series).image)


@pytest.mark.parametrize(
    ("keyword", "values", "choices"),
    [
        ("DiffusionBValue", (50.0, 1000.0), ["b=50", "b=1000"]),
        ("EchoNumbers", (1, 2), ["echo=1", "echo=2"]),
        ("TemporalPositionIdentifier", (1, 2), ["phase=1", "phase=2"]),
        ("AcquisitionNumber", (4, 7), ["acquisition=4", "acquisition=7"]),
        ("InstanceNumber", (1, 2), ["repeat=1", "repeat=2"]),
    ],
)
def test_series_option_selects_volume(tmp_path, keyword, values, choices):
    volumes = [
        create_ct_slices(create_noise_image() + 7 * i, SeriesNumber=5, **{keyword: value})
        for i, value in enumerate(values)
    ]
    write_series(volumes[0] + volumes[1], tmp_path)
    for series in (None, "b=3"):
        with raises_error("ambiguous_phase", choices=choices):
            read_series(tmp_path, series=series)
    np.testing.assert_array_equal(read_voxels(tmp_path, choices[0]), VOXELS)
    np.testing.assert_array_equal(read_voxels(tmp_path, f"5 {choices[1]}"), VOXELS + 7)


@pytest.mark.parametrize(
    ("manufacturer", "tag", "values"),
    [("SIEMENS", 0x0019100C, ["0", "800"]), ("GE MEDICAL SYSTEMS", 0x00431039, [[0, 8], [1_000_000_800, 8]])],
)
def test_private_b_values(tmp_path, manufacturer, tag, values):
    slices = [*create_ct_slices(create_noise_image()), *create_ct_slices(create_noise_image() + 7)]
    for index, dataset in enumerate(slices):
        dataset.Manufacturer = manufacturer
        dataset.add_new(tag, "IS", values[index // 6])
    np.testing.assert_array_equal(read_voxels(write_series(slices, tmp_path), "b=800"), VOXELS + 7)


def test_each_structure_selects_its_phase_and_series(tmp_path):
    volumes = [create_ct_slices(create_noise_image() + 7 * i, DiffusionBValue=500.0 * i) for i in range(2)]
    volumes.append(create_ct_slices(create_noise_image() + 14, SeriesInstanceUID="2.25.7"))
    slices = [dataset for volume in volumes for dataset in volume]
    write_series(slices, tmp_path)
    structures = {f"GTV{i}": [create_box_outline(1, 1, 5, 5, i)] for i in range(3)}
    dataset = create_referencing_rtstruct(create_noise_image(), structures, [volumes[i][i] for i in range(3)])
    study = dataset.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0]
    study.RTReferencedSeriesSequence[0].ContourImageSequence = create_references(slices)
    path = save_dataset(dataset, tmp_path / "RS")
    for i in range(3):
        masked_image = read_roi(tmp_path, path, segment=f"GTV{i}")
        np.testing.assert_array_equal(masked_image.roi_values, VOXELS[i, 1:5, 1:5].ravel() + 7 * i)
        assert "mask_from_other_series" not in get_codes(masked_image.notices)
    assert "mask_from_other_series" in get_codes(read_roi(tmp_path, path, segment="GTV0", series="b=500").notices)


def test_phases_at_offset_positions_are_not_merged(tmp_path):
    late = create_noise_image(shape=(8, 14, 11))
    late.SetOrigin((-20, 31.5, -139))
    slices = create_ct_slices(create_noise_image(), AcquisitionNumber=1) + create_ct_slices(late, AcquisitionNumber=2)
    with raises_error("ambiguous_phase", choices=["acquisition=1", "acquisition=2"]):
        read_series(write_series(slices, tmp_path))


def test_untagged_phases_raise(tmp_path):
    with raises_error("duplicate_slice_positions"):
        read_series(
            write_series(
                create_ct_slices(create_noise_image()) + create_ct_slices(create_noise_image() + 7)[:4], tmp_path
            )
        )
