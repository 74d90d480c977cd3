"""Input that exceeds a limit is rejected with that limit, within 1.5 GB of address space and 15 CPU seconds."""

import gzip
import struct
import zipfile

import pydicom
import pytest
import SimpleITK as sitk

from support.confined import linux_only, run_failing_command, start_command, wait_for_exit

pytestmark = linux_only


def run_confined(directory, command):
    """Return the code and parameters of the error that `command` ends with."""
    return run_failing_command(*command.split(), cwd=directory, limits={"AS": int(1.5 * 2**30), "CPU": 15})


def assert_limit_exceeded(directory, command, limit):
    code, parameters = run_confined(directory, command)
    assert (code, parameters["limit"]) == ("limit_exceeded", limit)


@pytest.mark.parametrize("files", ["huge.nrrd mask.nrrd", "ct.nrrd huge.nrrd"])
def test_image_voxel_count(input_directory, files):
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 2048 2048 2048\nendian: little\nencoding: gzip\n\n"
    (input_directory / "huge.nrrd").write_bytes(header.encode() + gzip.compress(bytes(1000)))
    assert_limit_exceeded(input_directory, f"score {files} --signature signature.json", 1_073_741_824)


def test_dicom_voxel_count(input_directory):
    for path in (input_directory / "study/CT").iterdir():
        dataset = pydicom.dcmread(path)
        dataset.Rows = dataset.Columns = 20_000
        dataset.save_as(path)
    assert_limit_exceeded(input_directory, "score study mask.nrrd --signature signature.json", 1_073_741_824)


def test_resampled_voxel_count(input_directory):
    (input_directory / "fine.yaml").write_text("setting: {resampledPixelSpacing: [0.001, 0.001, 0.001]}")
    assert_limit_exceeded(input_directory, "extract ct.nrrd mask.nrrd --protocol fine.yaml", 1_073_741_824)


def test_gray_level_count(input_directory):
    sitk.WriteImage(
        sitk.Cast(sitk.ReadImage(input_directory / "ct.nrrd"), sitk.sitkInt32) * 100_000, input_directory / "ct.nrrd"
    )
    _, parameters = run_confined(input_directory, "score ct.nrrd mask.nrrd --signature signature.json")
    assert "2048" in str(parameters).replace(",", "")


def test_rtstruct_point_count(input_directory):
    dataset = pydicom.dcmread(input_directory / "study/RS.dcm")
    points = b"1\\2\\3\\" * 2_000_001 + b"1\\2\\3 "
    raw = pydicom.dataelem.RawDataElement(pydicom.tag.Tag("ContourData"), "UN", len(points), points, 0, False, True)
    dataset.ROIContourSequence[1].ContourSequence[0]["ContourData"] = raw
    dataset.save_as(input_directory / "RS.dcm")
    assert_limit_exceeded(input_directory, "score ct.nrrd RS.dcm --segment GTV --signature signature.json", 2_000_000)


@pytest.mark.parametrize(
    ("chunk", "megabytes", "limit"),
    [
        (b"a", 600, 134_217_728),
        (b" " * 99_999 + b"\n", 600, 536_870_912),
        (b"1," * 511 + b"1\n", 100, 50_000_000),
        (b"1,2\n", 5, 1_048_576),
        (b"a,", 1, 100_000),
    ],
    ids=["line", "bytes", "cells", "rows", "columns"],
)
def test_table_size(input_directory, chunk, megabytes, limit):
    (input_directory / "table.csv.gz").write_bytes(gzip.compress(chunk * (2**20 // len(chunk)), 1) * megabytes)
    assert_limit_exceeded(
        input_directory, "score --cohort table.csv.gz --signature signature.json --out scores.csv", limit
    )


def write_oversized_archive(path, gigabytes):
    """Write a small ZIP file whose directory declares an unpacked size of `gigabytes`."""
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(gigabytes):
            archive.writestr(f"scene/{number}.mrml", "12345")
    path.write_bytes(path.read_bytes().replace(struct.pack("<II", 5, 5), struct.pack("<II", 5, 2**30)))


def test_workbook_unpacked_size(input_directory):
    write_oversized_archive(input_directory / "terms.xlsx", 1)
    assert_limit_exceeded(input_directory, "formula terms.xlsx --protocol ct --out new.json", 536_870_912)


def test_scene_unpacked_size(input_directory):
    pytest.importorskip("slicer")
    write_oversized_archive(input_directory / "scene.mrb", 17)
    arguments, limits = ["cohort", "scene.mrb", "--segment", "GTV", "--out", "out"], {"AS": 3 * 2**30, "CPU": 15}
    _, stderr = wait_for_exit(start_command(*arguments, cwd=input_directory, limits=limits), 2)
    assert "17,179,869,184" in stderr  # a failed scene is listed before the command's own error


@pytest.mark.parametrize(
    "create_content",
    [lambda: '{"name": "' + "a" * 2**28 + '"}', lambda: '{"model": ' + "[" * 30 + "]" * 30 + "}", lambda: "[" * 10**6],
    ids=["size", "nesting", "unclosed nesting"],
)
def test_signature_size_and_nesting(input_directory, create_content):
    (input_directory / "signature.json").write_text(create_content())
    assert (
        run_confined(input_directory, "score ct.nrrd mask.nrrd --signature signature.json")[0] == "document_unreadable"
    )


@pytest.mark.parametrize(
    "content",
    [
        "# " + "a" * 2**18,
        "k0: &k0 [1]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(12)),
        "[" * 100_000,
    ],
    ids=["size", "aliases", "unclosed nesting"],
)
def test_protocol_size_and_aliases(input_directory, content):
    (input_directory / "protocol.yaml").write_text(content)
    assert (
        run_confined(input_directory, "extract ct.nrrd mask.nrrd --protocol protocol.yaml")[0] == "document_unreadable"
    )
