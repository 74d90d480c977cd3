"""Conversion of PET series to body-weight SUV."""

import zipfile

import numpy as np
import pytest
import SimpleITK as sitk

from radscore.imaging.dicom.series import read_series
from support.dicom import create_noise_image, read_roi, write_pet_series
from support.errors import raises_error

REFERENCE_OBJECTS = "0_0 1_0 2_0 2_1 2_2 2_3 2_4 2_5 3_0 3_1 3_2 3_3 3_4 4_0 4_1 4_2 5_0".split()  # noqa: SIM905


@pytest.mark.parametrize("name", REFERENCE_OBJECTS)
def test_reference_objects(data, tmp_path, name):
    with zipfile.ZipFile(data / "suv_reference/dro.zip") as archive:
        archive.extractall(tmp_path, [member for member in archive.namelist() if f"DRO_{name}/" in member])
    values = read_roi(tmp_path / f"DRO_{name}/PT", tmp_path / f"DRO_{name}/RS").roi_values
    # The BSA object stores 0.05, 0.26 and 1.05 in steps of 0.01, which no factor maps to within 1% of the reference.
    half_step = 0.005 * 3.79 if name == "2_3" else 0
    assert np.quantile(values, [0, 0.5, 1]) == pytest.approx([0.2, 1, 4], rel=0.01, abs=half_step)


def test_real_series(data, tmp_path):
    zipfile.ZipFile(data / "sarcoma_pet/STS_001_pet_dicom.zip").extractall(tmp_path)
    masked_image = read_roi(tmp_path, tmp_path / "rtstruct", segment="GTV_Mass")
    values = masked_image.roi_values
    assert [round(values.max(), 3), round(values.mean(), 3), round(masked_image.volume_ml, 1)] == [7.911, 2.555, 366.1]


@pytest.mark.parametrize(
    ("tracer_elements", "elements"),
    [
        ({}, {}),
        ({}, {"PatientWeight": 80_000}),
        ({"RadiopharmaceuticalStartDateTime": "20240301090000+0100"}, {}),
        ({"RadiopharmaceuticalStartDateTime": "20200102100000", "RadionuclideHalfLife": 72 * 3600}, {}),
        (
            {},
            {
                "Manufacturer": "GE MEDICAL",
                "SeriesTime": "1500",
                "AcquisitionTime": "1004",
                "FrameReferenceTime": 240e3,
            },
        ),
    ],
    ids=["plain", "grams", "shifted date", "long half-life", "overwritten series time"],
)
def test_synthetic_series(tmp_path, tracer_elements, elements):
    image = read_series(write_pet_series(tmp_path, tracer_elements, **elements)).image
    np.testing.assert_allclose(
        sitk.GetArrayFromImage(image), (sitk.GetArrayFromImage(create_noise_image()) + 2048) / 2000
    )


@pytest.mark.parametrize(
    ("tracer_elements", "elements", "keyword"),
    [
        ({}, {"PatientWeight": None}, "PatientWeight"),
        ({}, {"PatientWeight": 0}, "PatientWeight"),
        ({"RadionuclideTotalDose": None}, {}, "RadionuclideTotalDose"),
        ({"RadionuclideHalfLife": None}, {}, "RadionuclideHalfLife"),
        ({"RadiopharmaceuticalStartTime": None}, {}, "RadiopharmaceuticalStartTime"),
        ({"RadiopharmaceuticalStartTime": "110000"}, {}, "RadiopharmaceuticalStartTime"),
        ({"RadionuclideHalfLife": 72 * 3600}, {}, "RadiopharmaceuticalStartDateTime"),
        ({}, {"Units": "PROPCNTS"}, "Units"),
        ({}, {"DecayCorrection": None}, "DecayCorrection"),
        ({}, {"CorrectedImage": ["DECY", "SCAT"]}, "CorrectedImage"),
        ({}, {"Units": "GML", "SUVType": "LBM"}, "PatientSize"),
    ],
)
def test_invalid_tag_is_named(tmp_path, tracer_elements, elements, keyword):
    with raises_error("invalid_suv_tag", keyword=keyword):
        read_series(write_pet_series(tmp_path, tracer_elements, **elements))
