"""End-to-end scoring of DICOM cases."""

import tempfile

import pydicom
import pytest

import radscore
from radscore.imaging.loading import add_mask, load_case
from radscore.tables import read_table, write_table
from support.dicom import (
    create_box_outline,
    create_rtstruct,
    format_decimals,
    run_tool,
    save_dataset,
    write_phantom_study,
)
from support.errors import raises_error
from support.formulas import create_small_signature


def test_non_ascii_study_and_temporary_paths(tmp_path, monkeypatch):
    study, temporary_directory = tmp_path / "病例" / "Müller", tmp_path / "Jürgen 临时"
    image, mask = write_phantom_study(study)
    expected = radscore.score(image, mask, create_small_signature()).radscore
    assert radscore.score(study, study / "RS.dcm", create_small_signature(), segment="GTV").radscore == expected

    temporary_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    for path in (study / "CT").iterdir():
        run_tool("dcmcjpeg", path, path).check_returncode()  # decoding lossless JPEG needs a temporary file
    assert radscore.score(study, study / "RS.dcm", create_small_signature(), segment="GTV").radscore == expected


def test_cohort_selects_structures_and_reports_failures(tmp_path):
    image, mask = write_phantom_study(tmp_path / "study")
    rows = [(name, "study", "study\\RS.dcm", name) for name in ("gtv", "PTV")]
    write_table(tmp_path / "cohort.csv", ["case_id", "image", "mask", "segment"], rows)
    radscore.score_cohort(tmp_path / "cohort.csv", create_small_signature(), tmp_path / "scores.csv", jobs=1)
    scores = read_table(tmp_path / "scores.csv")
    assert scores.get_numbers("radscore")[0] == pytest.approx(
        radscore.score(image, mask, create_small_signature()).radscore
    )
    assert "'PTV'" in scores.get_text("error")[1]


def test_mask_directory_resolves_to_its_only_mask(tmp_path):
    image, mask = write_phantom_study(tmp_path)
    expected = radscore.score(image, mask, create_small_signature()).radscore
    assert radscore.score(tmp_path, tmp_path, create_small_signature(), segment="GTV").radscore == expected
    with raises_error("no_dicom_mask", path=tmp_path / "CT"):
        radscore.score(tmp_path, tmp_path / "CT", create_small_signature())


def test_series_modality_overrides_option(tmp_path):
    write_phantom_study(tmp_path, Modality="MR")
    with raises_error("modality_mismatch", actual="MR"):
        radscore.score(tmp_path, tmp_path / "RS.dcm", create_small_signature(), segment="GTV", modality="CT")


def test_added_dicom_mask_is_checked_against_loaded_series(tmp_path):
    image, mask = write_phantom_study(tmp_path / "study")
    case = load_case(tmp_path / "study", mask)
    body = add_mask(case, "body", tmp_path / "study/RS.dcm", segment="Body").get_masked_image(mask_name="body")
    assert body.roi.box == (slice(5, 6), slice(2, 44), slice(2, 60))
    unrelated = create_rtstruct(image, {"GTV": [create_box_outline(0, 0, 2, 2, 1)]}, "2.25.77", "2.25.78")
    with raises_error("frame_of_reference_mismatch"):
        add_mask(case, "reader2", save_dataset(unrelated, tmp_path / "RS"))


def test_tilted_series_exports_its_roi(tmp_path):
    _, mask = write_phantom_study(tmp_path)
    for path in (tmp_path / "CT").iterdir():
        dataset = pydicom.dcmread(path)
        x, y, z = dataset.ImagePositionPatient
        dataset.ImagePositionPatient = format_decimals([x, y + 0.124 * (z - mask.GetOrigin()[2]), z])
        dataset.save_as(path)
    result = radscore.export_dicom(tmp_path / "CT", mask, create_small_signature(), tmp_path / "out")
    exported_mask = tmp_path / "out/segmentation.dcm"
    assert radscore.score(tmp_path / "CT", exported_mask, create_small_signature()).radscore == result.radscore
