"""Files of format version 1, which every later release must open. All their data is synthetic.

Never edit or regenerate `version-1`. For a new format version, add a directory.
"""

import json
import shutil
from pathlib import Path

import pytest

import radscore
from radscore.cohort.store.repository import CohortRepository
from radscore.tables import read_table
from radscore.training.recipe import load_recipe

VERSION_1 = Path(__file__).parent / "version-1"
RECORDED = json.loads((VERSION_1 / "recorded.json").read_text("utf-8"))


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("RADSCORE_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(VERSION_1, tmp_path / "saved")


def test_protocol(directory):
    table = read_table(directory / "cohort/cohort.csv")
    features = radscore.extract(
        table.get_paths("image")[0], table.get_paths("mask")[0], directory / "protocol.yaml"
    ).features
    assert features == pytest.approx(RECORDED["features"], rel=1e-6)


def test_recipe():
    recipe = load_recipe(VERSION_1 / "recipe.yaml")
    assert [step.step for step in recipe.steps] == RECORDED["steps"]
    assert (recipe.model.kind, Path(recipe.protocol).name) == ("blend", "protocol.yaml")


def test_signature_and_feature_table(directory):
    radscore.score_cohort(directory / "features.csv", directory / "signature.json", directory / "scores.csv", jobs=1)
    scores = read_table(directory / "scores.csv")
    assert scores.get_numbers("radscore") == pytest.approx(RECORDED["radscores"], rel=1e-9)
    assert not any(scores.get_text("group"))  # the signature has a no-signal caveat
    signature = radscore.load_signature(directory / "signature.json")
    is_positive = [group == signature.groups.positive for group in RECORDED["groups"]]
    assert (scores.get_numbers("radscore") >= signature.cutoff).tolist() == is_positive


def test_cohort(directory):
    cohort = CohortRepository(directory / "cohort")
    assert {case_id: row["outcome"] for case_id, row in cohort.rows.items()} == {"000": "0", "001": "1"}
    assert all(map(cohort.get_metadata, cohort.rows))
    radscore.score_cohort(
        cohort.table_path, directory / "signature.json", directory / "scores.csv", engine="pyradiomics", jobs=1
    )
    assert read_table(directory / "scores.csv").get_numbers("radscore") == pytest.approx(
        RECORDED["radscores"][:2], rel=1e-6
    )


def test_scene_result(directory):
    pytest.importorskip("slicer")
    from radscore.slicer_ext.mrml.results import StoredResult
    from radscore.slicer_ext.mrml.session import get_main_scene, list_nodes_of_class, suppress_vtk_messages

    try:
        with suppress_vtk_messages():
            assert get_main_scene().ReadFromMRB(str(directory / "scene.mrb"), True)
        [node] = [node for node in list_nodes_of_class("vtkMRMLScriptedModuleNode") if node.GetParameter("record")]
        stored = StoredResult.model_validate_json(node.GetParameter("record")).result
        nodes = node.GetNodeReference("volume"), node.GetNodeReference("segmentation")
        rescored = radscore.score(*nodes, directory / "signature.json", segment=node.GetParameter("segment"))
        assert [stored.radscore, rescored.radscore] == pytest.approx(RECORDED["radscores"][:1] * 2, rel=1e-6)
    finally:
        with suppress_vtk_messages():
            get_main_scene().Clear(0)
