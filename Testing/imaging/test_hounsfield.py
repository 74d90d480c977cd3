"""The check of Hounsfield units, on real CT and on altered copies of it."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk

import radscore
from radscore.imaging.loading import load_case
from radscore.imaging.modality import get_modality_notice
from support.errors import raises_error
from support.scans import create_image_like, get_small_case, get_voxels, read_reference_case


def add_padding(array, value):
    array = array.copy()
    array[:, :3] = value
    return array


ALTERATIONS = {
    "offset-1024": lambda array: array + 1024,
    "offset-1000": lambda array: array + 1000,
    "offset-padded": lambda array: add_padding(array + 1024, -2000),
    "offset-padded-as-air": lambda array: add_padding(array + 1024, -1024),
    "intercept-twice": lambda array: array - 1024,
    "soft-tissue-window": lambda array: array.clip(-160, 240),
    "lung-window": lambda array: array.clip(-1350, 50),
    "8-bit": lambda array: np.interp(array, [-1350, 150], [0, 255]).astype(np.uint8),
    "gray-levels": lambda array: np.interp(array, [-160, 240], [0, 255]),
    "z-scores": lambda array: (array - array.mean()) / array.std(),
}


def get_notice_code(image, mask, modality="CT"):
    notice = get_modality_notice(load_case(image, mask, modality=modality).get_masked_image(), "CT")
    return notice and notice.code


def read_nodules(data):
    with (data / "lidc_nodules/nodules.csv").open() as file:
        rows = list(csv.DictReader(file))
    return ([sitk.ReadImage(data / "lidc_nodules" / row[column]) for column in ("image", "mask")] for row in rows)


@pytest.mark.parametrize("modality", [None, "CT"])
@pytest.mark.parametrize("name", ALTERATIONS)
def test_altered_ct_is_rejected(data, name, modality):
    lung = [part[::2, ::2] for part in read_reference_case(data, "lung1")]
    for image, mask in (lung, next(read_nodules(data))):
        with raises_error("not_hounsfield"):
            radscore.score(
                create_image_like(image, ALTERATIONS[name](get_voxels(image))), mask, "lung-nodule", modality=modality
            )


def test_nodule_crops_are_accepted_only_without_offset(data):
    for image, mask in read_nodules(data):
        assert get_notice_code(image, mask, None) is None
        assert get_notice_code(image + 1024, mask) == "not_hounsfield"


@pytest.mark.parametrize("padding", [-1024, -2000, -3024])
def test_padded_ct_is_accepted(data, padding):
    image, mask = (sitk.ReadImage(data / f"ibsi/ct_phantom_{part}.nii.gz") for part in ("image", "mask"))
    assert get_notice_code(create_image_like(image, add_padding(get_voxels(image), padding)), mask, None) is None


def test_soft_tissue_crop_requires_stated_modality():
    image, mask = get_small_case()
    liver = create_image_like(image, np.random.default_rng(0).normal(100, 15, get_voxels(image).shape).astype(np.int16))
    assert get_notice_code(liver, mask, None) == "not_ct"
    assert get_notice_code(liver, mask, "CT") is None
