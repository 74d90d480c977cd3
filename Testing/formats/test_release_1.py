"""Everything that the first release stored must open whole and give that release's scores. All data is synthetic.

`generate_release_1.py` wrote `release-1`. Never edit or regenerate it.
"""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

import radscore
from host.fixtures import application, desktop  # noqa: F401
from radscore.api.runs import list_runs
from radscore.training.recipe import load_recipe
from support.cli import invoke
from support.cohorts import read_rows

RELEASE = Path(__file__).parent / "release-1"
RECORDED = json.loads((RELEASE / "recorded.json").read_text("utf-8"))


@pytest.fixture
def release_copy(tmp_path):
    return shutil.copytree(RELEASE, tmp_path / "release")


def assert_contains(actual, expected, key_path="document"):
    """Assert that `actual` has every key and value of `expected`. Later releases may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{key_path}.{key}"
            assert_contains(actual[key], value, f"{key_path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), key_path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{key_path}[{index}]")
    else:
        assert actual == expected, key_path


def load_with_groups(path):
    """Load a signature without the rule that withholds its groups for lack of signal, which release 1 did not have."""
    signature = radscore.load_signature(path)
    return signature.model_copy(
        update={"applicability": signature.applicability.model_copy(update={"no_signal": False})}
    )


def assert_scores_match(table, signature, expected_rows, output_directory, rel=1e-9):
    """Assert that scoring `table` gives each case's recorded radscore, probability and group, blank or not."""
    radscore.score_cohort(table, load_with_groups(signature), output_directory / "scores.csv", jobs=1)
    rows = {row["case_id"]: row for row in read_rows(output_directory / "scores.csv")}
    assert list(rows) == list(expected_rows)
    for case_id, (*numbers, group) in expected_rows.items():
        actual = [float(rows[case_id][column] or "nan") for column in ("radscore", "probability")]
        assert actual == pytest.approx([float(cell or "nan") for cell in numbers], rel=rel, nan_ok=True), case_id
        assert rows[case_id]["group"] == group, case_id


@pytest.mark.parametrize("path", sorted(RELEASE.glob("signatures/*.json")), ids=lambda path: path.stem)
def test_signature_loads_every_key(path):
    expected = json.loads(path.read_text("utf-8")) | {"version": 2}  # loading migrates it
    assert_contains(radscore.load_signature(path).model_dump(mode="json"), expected)


@pytest.mark.parametrize("name", RECORDED["tables"])
def test_signature_scores_feature_table(name, tmp_path):
    recorded = RECORDED["tables"][name]
    assert_scores_match(RELEASE / recorded["table"], RELEASE / f"signatures/{name}.json", recorded["rows"], tmp_path)


def test_stored_no_signal_caveat_withholds_group():
    scores = radscore.score_cohort(RELEASE / "features.csv", RELEASE / "signatures/z-score.json").to_frame()
    assert scores["radscore"].notna().all() and scores["group"].isna().all()


@pytest.mark.parametrize("name", RECORDED["images"])
def test_signature_scores_image(name):
    expected = RECORDED["images"][name]
    result = radscore.score(
        RELEASE / "image.nrrd", RELEASE / "mask.nrrd", load_with_groups(RELEASE / f"signatures/{name}.json")
    )
    assert result.features == pytest.approx(expected["features"], rel=1e-6)
    assert [result.radscore, result.probability] == pytest.approx([expected["radscore"], expected["probability"]])
    assert result.group == expected["group"]


@pytest.mark.parametrize("name", ["nsclc-pdl1-1", "no-protocol"])
def test_tables_only_signature_rejects_image(name):
    with pytest.raises(radscore.RadscoreError):
        radscore.score(RELEASE / "image.nrrd", RELEASE / "mask.nrrd", RELEASE / f"signatures/{name}.json")


@pytest.mark.parametrize(
    ("name", "withheld_id", "grouped_id"),
    [
        ("ct", "wrong-modality", "000"),
        ("ct", "no-voxel-size", "000"),
        ("mr", "000", "wrong-modality"),
        ("lifex", "air", "000"),
    ],
)
def test_stored_notice_withholds_group(name, withheld_id, grouped_id, tmp_path):
    expected_rows = RECORDED["notices"][name]
    assert expected_rows[withheld_id][0] and expected_rows[withheld_id][1:] == ["", ""]
    assert all(expected_rows[grouped_id])
    assert_scores_match(RELEASE / f"notices-{name}.csv", RELEASE / f"notices-{name}.json", expected_rows, tmp_path)


def test_provenance_supplies_protocol(tmp_path):
    recipe = RELEASE / "recipes/test-z-score.yaml"
    radscore.train(RELEASE / "features.csv", "outcome", tmp_path / "run", recipe=recipe, jobs=1)
    signature = tmp_path / "run/signature.json"
    assert (
        radscore.load_signature(signature).protocol
        == radscore.load_signature(RELEASE / "signatures/z-score.json").protocol
    )
    assert_scores_match(RELEASE / "features.csv", signature, RECORDED["tables"]["z-score"]["rows"], tmp_path, rel=1e-6)


@pytest.mark.parametrize("name", RECORDED["protocols"])
def test_protocol_loads_every_key(name):
    protocol = radscore.load_protocol(RELEASE / f"protocols/{name}.yaml")
    assert_contains(protocol.model_dump(mode="json"), RECORDED["protocols"][name])


@pytest.mark.parametrize("name", RECORDED["recipes"])
def test_recipe_loads_every_key(name):
    assert_contains(load_recipe(RELEASE / f"recipes/{name}.yaml").model_dump(mode="json"), RECORDED["recipes"][name])


def test_cohort_scores(release_copy):
    table, signature = release_copy / "cohort/cohort.csv", RELEASE / "signatures/formula.json"
    assert_scores_match(table, signature, RECORDED["cohort"], release_copy, rel=1e-6)


def test_runs_are_listed(release_copy):
    runs = {run.name: run for run in list_runs(release_copy / "cohort")}
    assert {name: {"headline": run.headline, "features": run.features} for name, run in runs.items()} == RECORDED[
        "runs"
    ]
    assert all(run.report.exists() and run.signature.exists() and run.details for run in runs.values())


def restore_scene_identity(release_copy):
    """Make the copied scenes the cohort's sources. The cohort hashes each path and stamps its modification time."""
    index_path = release_copy / "cohort/cohort.json"
    index = json.loads(index_path.read_text("utf-8"))
    for path in release_copy.glob("scenes/*.mrb"):
        os.utime(path, ns=(RECORDED["scene_mtime_ns"],) * 2)
        for metadata in index["contours"].values():
            if metadata["patient"] == f"P{path.stem}":
                metadata["source"] = hashlib.sha256(repr(str(path)).encode()).hexdigest()[:12]
    index_path.write_text(json.dumps(index), "utf-8")


@pytest.mark.parametrize("extra_options", [[], ["--repeat", "Absent"]], ids=["same_selection", "new_selection"])
def test_reimport_keeps_corrected_mask_and_typed_values(release_copy, extra_options):
    pytest.importorskip("slicer")
    restore_scene_identity(release_copy)
    cohort = release_copy / "cohort"
    options = ["--segment", "Tumour", "--reader", "Reader B", "--jobs", 1, *extra_options]
    assert invoke("cohort", release_copy / "scenes", "--out", cohort, *options).exit_code == 0
    expected_rows = read_rows(RELEASE / "cohort/cohort.csv")
    assert_contains(read_rows(cohort / "cohort.csv"), expected_rows)
    assert all(
        (cohort / row["mask"]).read_bytes() == (RELEASE / "cohort" / row["mask"]).read_bytes() for row in expected_rows
    )


def test_moved_scene_matches_stored_image_hash(release_copy):
    pytest.importorskip("slicer")
    cohort = release_copy / "cohort"
    assert invoke("cohort", release_copy / "scenes/001.mrb", "--out", cohort, "--segment", "Tumour").exit_code == 0
    assert [(row["case_id"], row["age"]) for row in read_rows(cohort / "cohort.csv")] == [
        ("P000", "50"),
        ("P001", "64"),
    ]


def test_scene_result_loads():
    pytest.importorskip("slicer")
    from radscore.slicer_ext.mrml.results import StoredResult
    from radscore.slicer_ext.mrml.session import get_main_scene, list_nodes_of_class, suppress_vtk_messages

    with suppress_vtk_messages():
        assert get_main_scene().ReadFromMRB(str(RELEASE / "predictor.mrb"), True)
        [text] = filter(
            None, (node.GetParameter("record") for node in list_nodes_of_class("vtkMRMLScriptedModuleNode"))
        )
        get_main_scene().Clear(0)
    record = StoredResult.model_validate_json(text)
    assert_contains(record.model_dump(mode="json"), json.loads(text))
    assert [record.interval.low, record.interval.high] == RECORDED["scene"]["interval"]


def test_scene_restores_predictor(desktop):  # noqa: F811
    import slicer.util

    desktop.packages.install_requirements()
    widget = desktop.open("RadscorePredictor")
    slicer.util.loadScene(str(RELEASE / "predictor.mrb"))
    desktop.wait_until(lambda: widget.panel.live.result is not None and not widget.panel.is_busy)
    result = widget.panel.live.result
    assert widget.panel.signatures.signature.applicability.no_signal  # so the group of release 1 is withheld
    assert (result.radscore, result.group) == (pytest.approx(RECORDED["scene"]["radscore"]), None)
    assert (widget.panel.live.feature, widget.panel.live.opacity) == ("original_glcm_Contrast", 0.35)
