"""MR normalization, bias correction and brain segmentation."""

import numpy as np
import pytest
import SimpleITK as sitk

from radscore.features.protocol import Protocol
from radscore.imaging.grid import Grid, Volume
from radscore.imaging.loading import load_case
from radscore.imaging.mr_normalization import correct_bias_field, segment_brain
from support.scans import read_reference_case


def create_synthetic_head():
    """Create concentric spheres of brain, dark skull and bright scalp, with an enhancing lesion."""
    z, y, x = np.mgrid[-45:45, -45:45, -45:45] * 2.0
    radius = np.sqrt(x**2 + y**2 + z**2)
    brain, lesion = radius < 64, np.sqrt((x - 20) ** 2 + y**2 + z**2) < 12
    values = np.select([lesion, brain, radius < 72, radius < 80], [220, 100, 10, 250], 0.0)
    values += np.random.default_rng(0).normal(0, 3, values.shape)
    return values, brain, lesion, x, Grid((90, 90, 90), (2.0, 2.0, 2.0))


def test_z_score_uses_brain_mask_without_tumor(extract):
    values, brain, lesion, _, grid = create_synthetic_head()
    protocol = Protocol(
        preparation={"region": "brain"}, setting={"binWidth": 0.5}, featureClass={"firstorder": ["Mean"]}
    )
    extraction = extract(Volume(values, grid), Volume(lesion, grid), protocol, brain_mask=Volume(brain, grid))
    reference = values[brain & ~lesion]
    assert extraction.features["original_firstorder_Mean"] == pytest.approx(
        (values[lesion].mean() - reference.mean()) / reference.std()
    )
    assert extraction.notices == []


def test_n4_removes_known_bias_field():
    values, brain, lesion, x, grid = create_synthetic_head()
    biased = values * np.exp(x / 300)
    corrected = correct_bias_field(Volume(biased, grid), brain).array

    def compute_bias(array):
        return abs(np.log(array[brain & ~lesion & (x > 30)].mean() / array[brain & (x < -30)].mean()))

    assert compute_bias(corrected) < compute_bias(biased) / 5


def test_brain_segmentation_excludes_skull_and_scalp():
    values, brain, _, _, grid = create_synthetic_head()
    predicted = segment_brain(Volume(values, grid))
    assert 2 * (predicted & brain).sum() / (predicted.sum() + brain.sum()) > 0.93


@pytest.mark.parametrize("name", ["brain1", "brain2"])
def test_real_brain_segmentation_volume_and_fat_fraction(data, name):
    image, mask = read_reference_case(data, name)
    masked_image = load_case(image, mask).get_masked_image()
    predicted = segment_brain(masked_image.crop_image(masked_image.grid.box))
    assert 1000 < predicted.sum() * np.prod(masked_image.grid.spacing) / 1000 < 1900
    values = sitk.GetArrayFromImage(image)
    bright = values > 1.6 * np.median(values[predicted])
    assert bright[predicted].mean() < 0.02 < bright.sum() / predicted.sum()
