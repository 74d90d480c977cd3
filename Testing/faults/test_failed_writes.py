"""A run that cannot write or is interrupted reports the cause and leaves existing files unchanged."""

import os
import shutil
import signal
import time

import pytest

from radscore.core.atomic_io import lock_output_directory
from radscore.tables import read_table, write_table
from support.confined import linux_only, run_failing_command, start_command, wait_for_exit

pytestmark = linux_only

# Each command, and one of the files that it writes
OUTPUT_NAME_BY_COMMAND = {
    "formula terms.csv --protocol ct --out out/new.json": "new.json",
    "map ct.nrrd mask.nrrd --protocol plain.yaml --feature original_firstorder_Mean --engine pyradiomics "
    "--out out/map.nrrd": "map.nrrd",
    "score ct.nrrd mask.nrrd --signature signature.json --report out/case.html": "case.html",
    "score --cohort features.csv --signature signature.json --out out/scores.csv": "scores.csv",
    "extract --cohort cohort.csv --protocol plain.yaml --engine pyradiomics --jobs 1 --out out/table.csv": "table.csv",
    "export study mask.nrrd --signature signature.json --out out": "report.dcm",
    "validate features.csv --signature signature.json --outcome outcome --out out": "scores.csv",
    "train features.csv --outcome outcome --recipe quick.yaml --jobs 1 --out out": "signature.json",
}


def parametrize_commands(*names):
    """Parametrize a test with the commands that start with `names`, or with all commands."""
    commands = [command for command in OUTPUT_NAME_BY_COMMAND if not names or command.startswith(names)]
    return pytest.mark.parametrize("command", commands, ids=lambda command: " ".join(command.split()[:2]))


@pytest.fixture
def output_directory(input_directory):
    (input_directory / "quick.yaml").write_text("model: {kind: logistic}\nvalidation: {folds: 2, inner_folds: 2}")
    (input_directory / "out").mkdir()
    return input_directory / "out"


def read_files(output_directory):
    return {path.name: path.read_bytes() for path in output_directory.iterdir()}


@parametrize_commands()
def test_full_disk_keeps_existing_output(input_directory, output_directory, command):
    (output_directory / OUTPUT_NAME_BY_COMMAND[command]).write_bytes(b"earlier")
    code, _ = run_failing_command(*command.split(), "--force", cwd=input_directory, limits={"FSIZE": 200})
    assert code == "write_failed"
    assert read_files(output_directory) == {OUTPUT_NAME_BY_COMMAND[command]: b"earlier"}


@parametrize_commands("formula", "extract", "train")
def test_read_only_directory_is_reported(input_directory, output_directory, command):
    launcher = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []  # root may write anywhere
    if launcher and not shutil.which("setpriv"):
        pytest.skip("root ignores file permissions without setpriv")
    output_directory.chmod(0o555)
    assert run_failing_command(*command.split(), cwd=input_directory, launcher=launcher)[0] == "write_failed"
    assert read_files(output_directory) == {}


@parametrize_commands("train")
def test_concurrent_run_is_rejected(input_directory, output_directory, command):
    with lock_output_directory(output_directory, [], force=False):
        assert run_failing_command(*command.split(), "--force", cwd=input_directory)[0] == "output_locked"
    assert read_files(output_directory) == {}


def test_interrupt_keeps_existing_output_and_releases_lock(input_directory, output_directory):
    write_table(
        input_directory / "cohort.csv", ["case_id", "image", "mask"], [(n, "study", "mask.nrrd") for n in range(20_000)]
    )
    (output_directory / "table.csv").write_bytes(b"earlier")
    command = "extract --cohort cohort.csv --protocol plain.yaml --engine pyradiomics --out out/table.csv --force"
    process = start_command(*command.split(), "--jobs", 2, cwd=input_directory)
    try:
        deadline = time.monotonic() + 120
        while not list(input_directory.glob("cache/features/*/*.json")) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert run_failing_command(*command.split(), cwd=input_directory)[0] == "output_locked"
    finally:
        os.killpg(process.pid, signal.SIGINT)  # a terminal signals the workers too
    wait_for_exit(process, 130)
    assert read_files(output_directory) == {"table.csv": b"earlier"}

    write_table(input_directory / "cohort.csv", ["case_id", "image", "mask"], [(0, "study", "mask.nrrd")])
    wait_for_exit(start_command(*command.split(), "--jobs", 1, cwd=input_directory), 0)
    assert read_table(output_directory / "table.csv").get_text("error") == [""]
