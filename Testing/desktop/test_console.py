"""The examples of docs/console.md, run unmodified."""

import re
import shutil
from pathlib import Path

import pytest

from radscore.tables import read_table
from support.errors import raises_error
from support.predictor import CLINICAL, add_case, create_synthetic_signature

slicer = pytest.importorskip("slicer")


def test_documented_calls_agree(desktop, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    manual = (Path(__file__).parents[2] / "docs" / "console.md").read_text(encoding="utf-8")
    namespace = {"slicer": slicer}
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, namespace)
    directory, radscore = namespace["folder"], namespace["result"].radscore
    batch_scores = [
        read_table(directory / f"{kind}-scores.csv").get_numbers("radscore")[0] for kind in ("scene", "cohort")
    ]
    assert [*batch_scores, namespace["same"].radscore, float(namespace["table"].GetCellText(0, 1))] == pytest.approx(
        [radscore] * 4, rel=1e-9
    )
    assert repr(radscore) in (directory / "case.html").read_text(encoding="utf-8")
    assert len(desktop.packages.pip_calls) == 1


def test_scene_batch_lists_failures_and_keeps_files(desktop, tmp_path):
    logic = slicer.util.getModuleLogic("RadscorePredictor")
    nodes = add_case()
    slicer.util.saveScene(tmp_path / "good.mrb")
    shutil.copy(__file__, tmp_path / "damaged.mrb")
    before, out = slicer.mrmlScene.GetNumberOfNodes(), tmp_path / "scores.csv"
    batch = logic.scoreScenes(tmp_path, create_synthetic_signature(), out, jobs=1)
    assert slicer.mrmlScene.GetNumberOfNodes() == before
    table = read_table(out)
    assert table.get_text("case_id") == ["damaged", "good"] and list(batch.failed) == [str(tmp_path / "damaged.mrb")]
    assert "damaged.mrb" in table.get_text("error")[0]
    assert table.get_numbers("radscore")[1] == pytest.approx(
        logic.score(*nodes, create_synthetic_signature()).radscore, rel=1e-9
    )
    with raises_error("output_exists"):
        logic.scoreScenes(tmp_path, create_synthetic_signature(), out)
    with raises_error("scenes_lack_clinical_values"):
        logic.scoreScenes(tmp_path, create_synthetic_signature(clinical=CLINICAL), tmp_path / "other.csv")


def test_event_loop_runs_during_blocking_call(desktop):
    import qt

    logic, timer, busy_samples = slicer.util.getModuleLogic("RadscorePredictor"), qt.QTimer(), []
    timer.connect("timeout()", lambda: busy_samples.append(logic.worker.is_busy))
    timer.start(0)
    logic.interval(*add_case(), create_synthetic_signature())
    timer.stop()
    assert sum(busy_samples) > 2
