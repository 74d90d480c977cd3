"""Scores of the IBSI lung tumor as DICOM with an RTSTRUCT, as NIfTI and as a saved scene."""

import zipfile

import pytest
import SimpleITK as sitk

import radscore
from support.dicom import read_segment_image

SIGNATURES = ["nsclc-survival", "nsclc-pdl1-50"]


@pytest.fixture(scope="module")
def ibsi_case(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ibsi")
    zipfile.ZipFile(data / "dicom_ct_rtstruct/ct_rtstruct.zip").extractall(directory / "study")
    return directory, data / "ibsi/ct_phantom_image.nii.gz", data / "ibsi/ct_phantom_mask.nii.gz"


@pytest.mark.parametrize("signature", SIGNATURES)
def test_dicom_and_nifti_differ_only_by_rasterization(ibsi_case, signature):
    directory, image, ibsi_mask = ibsi_case
    dicom_score = radscore.score(directory / "study", directory / "study/mask", signature).radscore
    rasterized_mask = read_segment_image(directory / "study/mask", sitk.ReadImage(image))
    assert radscore.score(image, rasterized_mask, signature).radscore == pytest.approx(dicom_score, abs=1e-6)
    assert radscore.score(image, ibsi_mask, signature).radscore == pytest.approx(dicom_score, abs=1e-3)


def test_scene_and_files_produce_same_score(ibsi_case):
    pytest.importorskip("slicer")
    from radscore.slicer_ext.mrml.session import get_main_scene, list_nodes_of_class, suppress_vtk_messages
    from support.scenes import save_case

    directory, image, mask = ibsi_case
    path = save_case(directory / "scene.mrb", image, {"GTV": mask})
    with suppress_vtk_messages():
        assert get_main_scene().ReadFromMRB(str(path), True)
        nodes = list_nodes_of_class("vtkMRMLScalarVolumeNode") + list_nodes_of_class("vtkMRMLSegmentationNode")
        scores = [radscore.score(*nodes, signature).radscore for signature in SIGNATURES]
        get_main_scene().Clear(0)
    assert scores == pytest.approx([radscore.score(image, mask, name).radscore for name in SIGNATURES], abs=1e-6)
