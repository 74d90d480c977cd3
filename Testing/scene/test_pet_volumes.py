"""The units of PET volume nodes."""

import numpy as np
import pytest
import SimpleITK as sitk

import radscore
from support.errors import raises_error

slicer = pytest.importorskip("slicer")

from support.scenes import add_segmentation, load_volume  # noqa: E402


@pytest.fixture
def extract_nodes(tmp_path):
    def extract_synthetic_pet(scale, modality, units):
        image = sitk.GetImageFromArray(np.arange(512.0).reshape(8, 8, 8) / 100 * scale)
        image.SetSpacing((3, 3, 3))
        sitk.WriteImage(image, tmp_path / "pet.nrrd")
        sitk.WriteImage(image > 3 * scale, tmp_path / "mask.nrrd")
        volume = load_volume(tmp_path / "pet.nrrd", "PET", modality=modality)
        if units:
            code = slicer.vtkCodedEntry()
            code.SetValueSchemeMeaning(units, "UCUM", units)
            volume.SetVoxelValueUnits(code)
        segmentation = add_segmentation(volume, {"GTV": tmp_path / "mask.nrrd"})
        return radscore.extract(volume, segmentation, "pet").features

    yield extract_synthetic_pet
    slicer.mrmlScene.Clear(0)


@pytest.mark.parametrize(("modality", "units"), [("PT", "{SUVbw}g/ml"), ("RWV", "g/ml{SUVbw}"), ("", None)])
def test_suv_volume_is_extracted(extract_nodes, modality, units):
    assert extract_nodes(1, modality, units)["original_pet_SUVmax"] == pytest.approx(5.11)


@pytest.mark.parametrize(
    ("scale", "modality", "units", "code"),
    [
        (1, "PT", None, "volume_not_suv"),
        (1, "PT", "{SUVlbm}g/ml", "volume_not_suv"),
        (1, "", "Bq/ml", "volume_not_suv"),
        (3600, "", None, "not_suv"),
    ],
)
def test_other_units_raise(extract_nodes, scale, modality, units, code):
    with raises_error(code):
        extract_nodes(scale, modality, units)
