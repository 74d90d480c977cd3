"""Run `slicer_scenarios.py` in desktop Slicer: `python Testing/desktop/run_in_slicer.py /path/to/Slicer`.

The exit status is 1 if a scenario fails, or if Slicer logs an error at any time from start-up to exit.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Slicer sometimes logs an empty line from standard error while it starts, before any module is loaded.
ERROR_LINE = re.compile(r"^(?!\[CRITICAL\]\[FD\].*\(unknown:0\) - ?$)\[(?:ERROR|CRITICAL|FATAL)\].*", re.MULTILINE)
TIMEOUT_SECONDS = 3600


def run_scenarios(slicer_path, script_path=ROOT / "Testing" / "desktop" / "slicer_scenarios.py"):
    """Run `script_path` in the Slicer at `slicer_path`, and return a description of each failure."""
    command = [slicer_path, "--no-splash", "--testing", "--python-script", script_path, "--additional-module-paths"]
    command += [ROOT / "RadscorePredictor", ROOT / "RadscoreTrainer"]
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        command = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1600x1000x24", *command]
    with tempfile.TemporaryDirectory() as directory:
        summary_path = Path(directory, "summary.json")
        variables = {
            "RADSCORE_TEST_INSTALL": "1",
            "RADSCORE_TEST_SUMMARY": str(summary_path),
            "RADSCORE_CACHE": directory,
        }
        exit_code = subprocess.run(command, env=os.environ | variables, timeout=TIMEOUT_SECONDS).returncode
        if not summary_path.exists():
            return [f"Slicer exited with status {exit_code} before the scenarios finished."]
        summary = json.loads(summary_path.read_text("utf-8"))
    log_text = Path(summary["log_path"]).read_text("utf-8", errors="replace")
    print(f"Ran {summary['test_count']} scenarios. Slicer's log is {summary['log_path']}")
    exit_failures = [f"Slicer exited with status {exit_code}."] if exit_code else []
    return summary["failures"] + ERROR_LINE.findall(log_text) + exit_failures


if __name__ == "__main__":
    sys.exit("\n".join(run_scenarios(*sys.argv[1:])) or 0)
