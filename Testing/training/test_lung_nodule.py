"""The two signatures that scripts/lung_nodule/train.py trains."""

import runpy
from pathlib import Path

import pytest

import radscore
from benchmarks.invariance import measure_differences
from radscore.signature.schema import load_signature
from radscore.statistics.discrimination import compute_auc
from radscore.tables import read_table

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts/lung_nodule/train.py"))
for_each_signature = pytest.mark.parametrize("name", ["lung-nodule", "lung-nodule-slice"])


@for_each_signature
def test_signature_states_label_and_source(name):
    signature = load_signature(name)
    assert "not pathology" in signature.predicts and "not pathology" in signature.evidence.caveats[0]
    assert "LIDC-IDRI" in signature.evidence.citation
    assert all(feature.startswith("original_") for feature in signature.feature_names)


@for_each_signature
def test_scores_correlate_with_ratings(data, name):
    """These are training cases, so this checks the file and the extraction, and is not a validation."""
    table = read_table(data / "lidc_nodules/nodules.csv")
    cases = list(zip(table.get_paths("image"), table.get_paths("mask"), strict=True))[::15]
    scores = [radscore.score(image, mask, name).radscore for image, mask in cases]
    assert compute_auc(table.get_numbers("malignant")[::15], scores) > 0.9


@for_each_signature
@pytest.mark.parametrize("case", ["lung1", "lung2"])
def test_cropped_image_scores_match_full_image(data, name, case):
    full, cropped = SCRIPT["score_full_and_cropped"](name, data, case)
    assert cropped == pytest.approx(full, abs=0.35)  # a tenth of the radscores' SD


def test_storage_does_not_change_scores(data):
    differences = measure_differences(data, step=40)
    assert len(differences) >= 5
    assert {name: max(values) for name, values in differences.items() if max(values) > 1e-6} == {}
