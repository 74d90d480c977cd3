"""Truncated, corrupt and unsupported files are rejected, and no file runs code or writes outside its directory."""

import json
import pickle
import zipfile

import numpy as np
import pytest
import SimpleITK as sitk

import radscore
from radscore import RadscoreError
from radscore.imaging.reading import read_image
from radscore.training.recipe import load_recipe
from support.confined import linux_only, run_failing_command, start_command, wait_for_exit
from support.dicom import create_noise_image, read_segment_image, run_tool
from support.errors import raises_error


@pytest.mark.parametrize("pixel_type", [sitk.sitkInt16, sitk.sitkVectorFloat32], ids=["scalar", "vector"])
@pytest.mark.parametrize(
    ("name", "voxel_file", "compressed"),
    [
        *((name, name, False) for name in ("ct.nrrd", "ct.nii", "ct.mha")),
        *((name, name, True) for name in ("ct.nrrd", "ct.nii.gz", "ct.mha")),
        ("ct.nhdr", "ct.raw.gz", True),
        ("ct.mhd", "ct.zraw", True),
        ("ct.hdr", "ct.img", False),
        ("ct.vtk", "ct.vtk", False),
    ],
)
def test_truncated_or_corrupt_image_is_rejected(tmp_path, name, voxel_file, compressed, pixel_type):
    image = create_noise_image(shape=(12, 48, 64))
    image = image if pixel_type == sitk.sitkInt16 else sitk.Cast(sitk.Compose(image, image + 1), pixel_type)
    sitk.WriteImage(image, tmp_path / name, compressed)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(read_image(tmp_path / name)), sitk.GetArrayFromImage(image))
    original = (tmp_path / voxel_file).read_bytes()
    for offset in (int(len(original) * fraction) for fraction in (0, 0.1, 0.6, 0.97)):
        flipped = original[:offset] + bytes([original[offset] ^ 4]) + original[offset + 1 :]
        for content in [original[:offset], flipped] if compressed and offset else [original[:offset]]:
            (tmp_path / voxel_file).write_bytes(content)
            with raises_error("invalid_image_file", path=tmp_path / name):
                read_image(tmp_path / name)


@pytest.mark.parametrize("syntax", ["+te", "+ti", "+te -e"])
def test_truncated_rtstruct_is_rejected(input_directory, syntax):
    path, image = input_directory / "RS.dcm", sitk.ReadImage(input_directory / "ct.nrrd")
    run_tool("dcmconv", *syntax.split(), input_directory / "study/RS.dcm", path).check_returncode()
    content = path.read_bytes()
    for length in range(0, len(content) - 20, 7):
        path.write_bytes(content[:length])
        with pytest.raises(RadscoreError):
            read_segment_image(path, image, "GTV")


@linux_only
@pytest.mark.parametrize("tool", ["dcmcjpeg", "dcmcjpls", "dcmcrle"])
def test_truncated_compressed_slice_is_rejected(input_directory, tool):
    path = input_directory / "study/CT/IM5"
    run_tool(tool, path, path).check_returncode()
    path.write_bytes(path.read_bytes()[:-300])
    code, parameters = run_failing_command(
        "score", "study", "mask.nrrd", "--signature", "signature.json", cwd=input_directory
    )
    assert code == "invalid_dicom_file" and parameters["path"].endswith("IM5")


def test_corrupt_signature_is_rejected(input_directory):
    path = input_directory / "signature.json"
    content = json.loads(path.read_text("utf-8"))
    content["model"]["coefficients"].pop()
    for text, code in [
        (path.read_text("utf-8")[:-40], "document_unreadable"),
        (json.dumps(content), "document_invalid"),
    ]:
        path.write_text(text)
        with raises_error(code):
            radscore.load_signature(path)


for_each_loader = pytest.mark.parametrize("load", [radscore.load_signature, radscore.load_protocol, load_recipe])


@for_each_loader
def test_later_version_is_rejected(tmp_path, load):
    (tmp_path / "later").write_text('{"version": 99, "new": 1}')
    with raises_error("document_version_unsupported", version=99):
        load(tmp_path / "later")


@for_each_loader
def test_document_cannot_run_code(tmp_path, load):
    marker = tmp_path / "ran"

    class Marker:
        def __reduce__(self):
            return marker.mkdir, ()

    for content in (pickle.dumps(Marker()), f"name: !!python/object/apply:os.mkdir ['{marker}']".encode()):
        (tmp_path / "document").write_bytes(content)
        with pytest.raises(RadscoreError):
            load(tmp_path / "document")
    assert not marker.exists()


@linux_only
def test_scene_cannot_write_outside_its_directory(input_directory):
    pytest.importorskip("slicer")
    (input_directory / "temporary").mkdir()
    with zipfile.ZipFile(input_directory / "scene.mrb", "w") as archive:
        archive.writestr("scene/scene.mrml", "<MRML/>")
        for name in ("../../terms.csv", str(input_directory / "terms.csv"), "../new"):
            archive.writestr(name, "overwritten")
    expected_text, prelude = (
        (input_directory / "terms.csv").read_text("utf-8"),
        "import tempfile; tempfile.tempdir = 'temporary'",
    )
    arguments = ["cohort", "scene.mrb", "--segment", "GTV", "--out", "out"]
    _, stderr = wait_for_exit(start_command(*arguments, cwd=input_directory, prelude=prelude), 2)
    assert (input_directory / "terms.csv").read_text("utf-8") == expected_text and not list(
        (input_directory / "temporary").iterdir()
    )
    assert "scene.mrb" in stderr


@linux_only
@pytest.mark.parametrize(
    "command",
    [
        "score study study/RS.dcm --segment GTV --signature signature.json --report case.html",
        "validate features.csv --signature signature.json --outcome outcome --out out",
    ],
)
def test_command_uses_no_network(input_directory, command):
    """An audit hook exits the process with code 99 on the first name lookup, connection or datagram."""
    events = ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo", "socket.gethostbyname")
    prelude = f"import os; sys.addaudithook(lambda event, _: event in {events} and os._exit(99))"
    wait_for_exit(start_command(*command.split(), cwd=input_directory, prelude=prelude), 0)
