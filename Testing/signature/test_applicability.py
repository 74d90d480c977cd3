"""Cases outside a signature's training distribution get no group."""

import numpy as np
import pytest
import SimpleITK as sitk

import radscore
from radscore.signature.applicability import estimate_limits
from support.errors import get_codes
from support.scans import create_image_like, get_voxels

for_each_signature = pytest.mark.parametrize("name", ["lung-nodule", "lung-nodule-slice"])


@pytest.fixture
def nodule(data):
    """A 23 mm nodule on slices of 2.5 mm, and its mask."""
    return [sitk.ReadImage(data / f"lidc_nodules/{part}/LIDC0001_n1.nii.gz") for part in ("images", "masks")]


def get_withheld_code(image, mask, name):
    result = radscore.score(image, mask, name)
    assert (result.group is None) == (result.probability is None) == (result.withheld is not None)
    return result.withheld and result.withheld.code


@for_each_signature
@pytest.mark.parametrize("level_hu", [-1000, -850])
def test_box_in_air_or_lung_has_no_group(data, name, level_hu):
    image = sitk.ReadImage(data / "ibsi/ct_phantom_image.nii.gz")
    means = get_voxels(sitk.BoxMean(image, [7, 7, 2]))[3:-3, 8:-8, 8:-8]
    z, y, x = np.unravel_index(np.abs(means - level_hu).argmin(), means.shape)
    box = np.zeros(image.GetSize()[::-1], np.uint8)
    box[z + 1 : z + 6, y + 1 : y + 16, x + 1 : x + 16] = 1
    assert get_withheld_code(image, create_image_like(image, box), name) == "outside_intensity_range"


@for_each_signature
@pytest.mark.parametrize("factors", [(0.1, 0.1, 0.1), (1, 1, 3)], ids=["centimeters", "thick-slices"])
def test_spacing_outside_training_has_no_group(nodule, name, factors):
    assert get_withheld_code(*nodule, name) is None
    for part in nodule:
        part.SetSpacing(np.multiply(part.GetSpacing(), factors).tolist())
    assert get_withheld_code(*nodule, name) == "outside_spacing_range"


def test_large_mass_has_no_group(nodule):
    for part in nodule:
        part.SetSpacing((3, 3, 5))
    assert get_withheld_code(*nodule, "lung-nodule") == "outside_size_range"


def test_slightly_thicker_slices_have_notice(nodule):
    for part in nodule:
        part.SetSpacing((0.7, 0.7, 3))
    result = radscore.score(*nodule, "lung-nodule")
    assert result.group and "slices_thicker_than_training" in get_codes(result.notices)


@pytest.mark.parametrize("name", ["lung-nodule", "nsclc-survival"])
def test_mask_at_image_edge_has_notice(nodule, name):
    assert "roi_at_image_edge" not in get_codes(radscore.score(*nodule, name).notices)
    assert "roi_at_image_edge" in get_codes(radscore.score(*(part[:, :, :6] for part in nodule), name).notices)


@pytest.mark.parametrize("distribution", ["normal", "lognormal"])
@pytest.mark.parametrize("case_count", [50, 400])
def test_limits_keep_synthetic_held_out_cases(distribution, case_count):
    sample = getattr(np.random.default_rng(0), distribution)
    limits = np.array([estimate_limits(sample(size=case_count), 12) for _ in range(20 * 12)]).reshape(20, 1, 12, 2)
    held_out = sample(size=(20, 500, 12))
    assert ((held_out < limits[..., 0]) | (held_out > limits[..., 1])).any(axis=2).mean() < 0.03
    assert limits[..., 0].min() > -12
