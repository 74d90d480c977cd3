"""Export of scores as DICOM SEG and structured reports."""

import zipfile
from xml.etree import ElementTree

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

import radscore
from radscore.api.export import export_dicom
from support.cli import invoke
from support.dicom import (
    create_multiframe,
    read_segment_image,
    resample_to_array,
    run_tool,
    save_dataset,
    write_phantom_study,
)
from support.errors import raises_error
from support.formulas import create_small_signature
from support.predictor import MEAN, create_named_signature


@pytest.fixture(scope="module")
def export_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    image, mask = write_phantom_study(directory / "study", SpecificCharacterSet="ISO_IR 100", PatientName="Phantôm^Ü")
    create_small_signature().save(directory / "signature.json")
    arguments = [
        "export",
        directory / "study",
        directory / "study/RS.dcm",
        "--segment",
        "GTV",
        "--out",
        directory / "out",
    ]
    arguments += ["--signature", directory / "signature.json"]
    run = invoke(*arguments)
    assert run.exit_code == 0, run.output
    return directory / "out", image, mask, arguments


def test_dcmtk_reads_tid_1500_report(export_run):
    output_directory, image, mask, _ = export_run
    expected = radscore.score(image, mask, create_small_signature())
    run = run_tool("dsr2xml", "+Wt", output_directory / "report.dcm")
    assert run.returncode == 0 and "E: " not in run.stderr, run.stderr
    report = ElementTree.fromstring(run.stdout)
    numbers = {item.findtext("concept/meaning"): float(item.findtext("value")) for item in report.iter("num")}
    texts = {item.findtext("concept/meaning"): item.findtext("value") for item in report.iter("text")}
    scores = {"Radscore": expected.radscore, "Probability": expected.probability, "Cut-off": 0}
    assert numbers == pytest.approx(scores | expected.features, rel=1e-9)
    assert texts["Group"] == expected.group and "research only" in texts["Intended use"]
    assert report.findtext("document/content/container/template/id") == "1500"
    assert report.findtext("patient/name/last") == "Phantôm"
    assert pydicom.dcmread(output_directory / "segmentation.dcm").SOPInstanceUID in run.stdout


@pytest.mark.parametrize("name", ["report.dcm", "segmentation.dcm"])
def test_dicom3tools_finds_no_error(export_run, name):
    run = run_tool("dciodvfy", export_run[0] / name)
    assert "Segmentation" in run.stderr or "EnhancedSR" in run.stderr
    assert [line for line in run.stderr.splitlines() if line.startswith("Error")] == []


def test_seg_matches_input_mask(export_run):
    output_directory, image, mask, _ = export_run
    np.testing.assert_array_equal(
        resample_to_array(read_segment_image(output_directory / "segmentation.dcm", image), image),
        resample_to_array(mask, image),
    )


def test_overwrite_requires_force(export_run):
    output_directory, *_, arguments = export_run
    original_bytes = (output_directory / "report.dcm").read_bytes()
    run = invoke(*arguments)
    assert run.exit_code == 2 and run.error.code == "output_exists"
    assert (output_directory / "report.dcm").read_bytes() == original_bytes


def test_largest_slice_export_from_enhanced_file(tmp_path):
    image, mask = write_phantom_study(tmp_path)
    depths = list(range(12))[::-1]
    enhanced = create_multiframe(uid.EnhancedCTImageStorage, "CT", image, depths, sitk.GetArrayFromImage(image)[depths])
    enhanced.update({"RescaleSlope": 1, "RescaleIntercept": 0})
    export_dicom(
        save_dataset(enhanced, tmp_path / "enhanced"), mask, create_small_signature("ct-slice"), tmp_path / "out"
    )
    inside = resample_to_array(read_segment_image(tmp_path / "out/segmentation.dcm", image), image)
    assert inside.sum(axis=(1, 2)).tolist() == [0] * 5 + [100] + [0] * 6


def test_non_dicom_image_raises(tmp_path):
    image, mask = write_phantom_study(tmp_path)
    sitk.WriteImage(image, tmp_path / "ct.nrrd")
    with raises_error("image_not_dicom", image=tmp_path / "ct.nrrd"):
        export_dicom(tmp_path / "ct.nrrd", mask, create_small_signature(), tmp_path / "out")


@pytest.mark.parametrize(
    ("archive", "mask", "protocol", "voxel_count"),
    [
        ("brain_t1c_dicom_seg/t1c_dicom.zip", "brain_t1c_dicom_seg/tumour_seg.dcm", "mr", 799),
        ("dicom_ct_rtstruct/ct_rtstruct.zip", "ibsi/ct_phantom_mask.nii.gz", "ct", 125_256),
    ],
)
def test_real_series_export(data, tmp_path, archive, mask, protocol, voxel_count):
    zipfile.ZipFile(data / archive).extractall(tmp_path / "study")
    export_dicom(tmp_path / "study", data / mask, create_small_signature(protocol), tmp_path / "out")
    assert hd.seg.segread(tmp_path / "out/segmentation.dcm").get_volume().array.sum() == voxel_count
    assert run_tool("dsrdump", tmp_path / "out/report.dcm").returncode == 0


def test_named_images_export_each_feature_under_its_region(tmp_path):
    _, mask = write_phantom_study(tmp_path / "pre")
    image, _ = write_phantom_study(tmp_path / "post", SeriesInstanceUID="2.25.77", StudyInstanceUID="2.25.78")
    sitk.WriteImage(mask, tmp_path / "mask.nrrd")
    names = {"Lesion pre habitat2": f"pre_habitat2_{MEAN}", "Lesion post ring3": f"post_ring3_{MEAN}"}
    create_named_signature([*names.values(), f"post-pre_{MEAN}"]).save(tmp_path / "signature.json")
    arguments = [item for name in ("pre", "post") for item in ("--image", f"{name}={tmp_path / name / 'CT'}")]
    arguments += [
        "--mask",
        tmp_path / "mask.nrrd",
        "--signature",
        tmp_path / "signature.json",
        "--out",
        tmp_path / "out",
    ]
    run = invoke("export", *arguments)
    assert run.exit_code == 0, run.output
    segs = {seg.SOPInstanceUID: seg for seg in map(hd.seg.segread, (tmp_path / "out").glob("segmentation-*.dcm"))}
    report = hd.sr.srread(tmp_path / "out/report.dcm")
    groups = {group.tracking_identifier: group for group in report.content.get_volumetric_roi_measurement_groups()}
    assert set(groups) == {"Lesion pre", "Lesion post", *names}
    assert [each.name.value for each in groups["Lesion post"].get_measurements()] == [f"post-pre_{MEAN}"]
    for label, name in names.items():
        [measurement] = groups[label].get_measurements()
        # highdicom's `referenced_segment` fails on a group that has a long code value.
        [reference] = (
            item.ReferencedSOPSequence[0] for item in groups[label][0].ContentSequence if item.name.value == "121191"
        )
        volume = segs[reference.ReferencedSOPInstanceUID].get_volume(
            segment_numbers=[reference.ReferencedSegmentNumber]
        )
        positions = volume.map_indices_to_reference(np.argwhere(volume.array[..., 0]))
        values = [image[image.TransformPhysicalPointToIndex(position.tolist())] for position in positions]
        assert (measurement.name.value, measurement.value) == (name, pytest.approx(np.mean(values), rel=1e-9))

    write_phantom_study(tmp_path / "other", PatientID="another patient")
    images = {"pre": tmp_path / "pre/CT", "post": tmp_path / "other/CT"}
    with raises_error("patients_differ"):
        export_dicom(images, mask, tmp_path / "signature.json", tmp_path / "refused")
