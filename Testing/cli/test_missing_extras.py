import subprocess
import sys


def test_scenes_without_slicer_core_produce_installation_steps(tmp_path):
    (tmp_path / "case.mrb").touch()
    script = "import sys; sys.modules['slicer'] = None; from radscore.cli.main import main; main()"
    command = [sys.executable, "-c", script, "cohort", tmp_path / "case.mrb", "--out", tmp_path / "out"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2 and ".[scene]" in result.stderr
