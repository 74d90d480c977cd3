"""The PET protocol and its conventional features."""

import zipfile

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial import KDTree

import radscore
from radscore.features.extraction import extract_features
from radscore.features.maps import has_map
from radscore.features.names import find_feature_columns
from radscore.features.roi_cropping import crop_for_protocol
from radscore.imaging.loading import load_case
from radscore.signature.formula import create_formula_signature
from radscore.tables import parse_table
from support.errors import raises_error

PET_NAMES = [f"original_pet_{name}" for name in ("SUVmax", "SUVpeak", "SUVmean", "MTV", "TLG", "MTV40", "TLG40")]


def create_pet(spacing=(4.0, 3.0, 2.0), scale=1):
    """Return a synthetic lesion in SUV multiplied by `scale`, and a mask whose boundary intersects the lesion."""
    z, y, x = np.indices((40, 40, 40))
    values = 9 * np.exp(-((x - 20) ** 2 + (y - 20) ** 2 + (z - 20) ** 2) / 18) + np.random.default_rng(0).random(
        x.shape
    )
    inside = (abs(x - 18) < 3) & (abs(y - 20) < 5) & (abs(z - 20) < 5)
    images = sitk.GetImageFromArray(values * scale), sitk.GetImageFromArray(inside.astype(np.uint8))
    for image in images:
        image.SetSpacing(spacing)
    return images


def compute_expected_features(image, mask):
    values, inside = sitk.GetArrayFromImage(image).ravel(), sitk.GetArrayFromImage(mask).ravel() > 0
    points = np.indices(image.GetSize()[::-1]).reshape(3, -1).T * image.GetSpacing()[::-1]
    peak = max(values[indices].mean() for indices in KDTree(points).query_ball_point(points[inside], 6.2035))
    roi, voxel_ml = values[inside], np.prod(image.GetSpacing()) / 1000
    core = roi[roi >= 0.4 * roi.max()]
    volumes = [len(part) * voxel_ml * factor for part in (roi, core) for factor in (1, part.mean())]
    return dict(zip(PET_NAMES, [roi.max(), peak, roi.mean(), *volumes], strict=True))


def test_features_match_direct_computation():
    features = radscore.extract(*create_pet(), "pet", modality="PT", engine="pyradiomics").features
    assert {name: features[name] for name in PET_NAMES} == pytest.approx(compute_expected_features(*create_pet()))
    assert len(features) == 114


def test_cropping_keeps_peak_sphere():
    image, mask = create_pet((0.7, 0.7, 0.7))
    protocol = radscore.load_protocol({"modality": "PET"})
    case = crop_for_protocol(load_case(image, mask).get_masked_image(), protocol)
    assert extract_features(case, protocol, PET_NAMES).features == pytest.approx(compute_expected_features(image, mask))


def test_peak_matches_ibsi_phantom(data):
    case = load_case(*(data / f"ibsi/digital_phantom_{name}.nii.gz" for name in ("image", "mask"))).get_masked_image()
    features = extract_features(case, radscore.load_protocol("pet"), PET_NAMES).features
    assert features["original_pet_SUVpeak"] == pytest.approx(3.10, abs=0.005)


def test_real_dicom_matches_converted_image(data, tmp_path):
    directory = data / "sarcoma_pet"
    zipfile.ZipFile(directory / "STS_001_pet_dicom.zip").extractall(tmp_path)
    dicom = load_case(tmp_path, tmp_path / "rtstruct", segment="GTV_Mass")
    nifti = load_case(directory / "images/STS_001_pet.nii.gz", directory / "masks/STS_001_pet.nii.gz")
    protocol = radscore.load_protocol("pet")
    actual, expected = (extract_features(case.get_masked_image(), protocol, PET_NAMES) for case in (dicom, nifti))
    assert actual.features == pytest.approx(expected.features, rel=1e-3)


def test_signature_scores_image():
    terms = parse_table("feature,coefficient\noriginal_pet_SUVpeak,2\noriginal_pet_TLG,0.5\n")
    signature = create_formula_signature(terms, radscore.load_protocol("pet"), name="test", intercept=1)
    expected = compute_expected_features(*create_pet())
    expected_score = 1 + 2 * expected["original_pet_SUVpeak"] + 0.5 * expected["original_pet_TLG"]
    assert radscore.score(*create_pet(), signature).radscore == pytest.approx(expected_score)
    assert signature.provenance.reference_case


def test_features_are_table_columns_without_maps():
    assert find_feature_columns([*PET_NAMES, "pet_date", "suv_max"]) == PET_NAMES
    assert not has_map(radscore.load_protocol("pet"), PET_NAMES[0])


@pytest.mark.parametrize("modality", [None, "PET"])
@pytest.mark.parametrize("scale", [3600, 100, -1000])
def test_other_units_raise(scale, modality):
    with raises_error("not_suv"):
        radscore.extract(*create_pet(scale=scale), "pet", modality=modality)


def test_image_extent_changes_no_feature():
    image, mask = create_pet()
    features = [
        radscore.extract(part, mask, "pet", engine="pyradiomics").features for part in (image, image[1:, 2:, 1:])
    ]
    assert features[1] == pytest.approx(features[0], rel=1e-9)
