"""The worker process and its client."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from radscore.worker.steps import Job, run_job
from support import worker_jobs
from support.errors import raises_error


@pytest.fixture
def worker(desktop, monkeypatch):
    from radscore.slicer_ext.qt.client import Worker

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    client = Worker()
    yield client
    client.close()


def call_in_worker(worker, function, *args, on_progress=lambda *_: None):
    from radscore.slicer_ext.qt.task import run_blocking

    return run_blocking(worker, run_job(function, *args), on_progress)


def is_running(process_id):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process_id)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def test_jobs_run_sequentially_in_one_process(desktop, worker):
    values = []
    for first in (np.arange(3), 10):
        worker.submit(Job(worker_jobs.add_values, (first, 1)), values.append, pytest.fail)
    assert worker.is_busy and not values
    desktop.wait_until(lambda: not worker.is_busy)
    assert values[0].tolist() == [1, 2, 3] and values[1] == 11
    assert call_in_worker(worker, worker_jobs.get_process_id) == worker.process_id != os.getpid()
    assert not list(worker._job_directory.iterdir())


def test_chunked_array_round_trip(worker):
    first = np.arange(6_000_000, dtype=np.int32).reshape(60, 100, 1000)[::-1, :, ::-1]
    assert np.array_equal(call_in_worker(worker, worker_jobs.add_values, first, first * 0.5), first * 1.5)
    assert not list(worker._job_directory.iterdir())


def test_progress_includes_first_and_last_step(worker):
    reports = []
    assert call_in_worker(worker, worker_jobs.count_steps, 20, on_progress=lambda *fields: reports.append(fields)) == 20
    assert reports[0] == ("Counting", 1, 20) and reports[-1] == ("Counting", 20, 20)


def test_errors_keep_code_and_parameters(worker):
    with raises_error("test_rejection", name="Lesion") as raised:
        call_in_worker(worker, worker_jobs.reject_input, "Lesion")
    assert "<segment>" in raised.value.notice.format_message("<{}>".format)
    with raises_error("unexpected_error", error_type="TypeError"):
        call_in_worker(worker, worker_jobs.add_values, 1, "a")


def test_crashed_process_is_replaced(desktop, worker):
    with raises_error("worker_crashed"):
        call_in_worker(worker, worker_jobs.kill_own_process)
    desktop.wait_until(lambda: worker.process_id)
    assert call_in_worker(worker, worker_jobs.add_values, 1, 2) == 3


def test_cancel_kills_subprocesses_and_clears_queue(desktop, worker):
    child_ids, errors = [], []
    worker.submit(Job(worker_jobs.hang_with_subprocess), pytest.fail, errors.append, lambda *f: child_ids.append(f[1]))
    worker.submit(Job(worker_jobs.add_values, (1, 2)), pytest.fail, errors.append)
    desktop.wait_until(lambda: child_ids)
    process_ids, job_directory = [worker.process_id, *child_ids], worker._job_directory
    assert all(map(is_running, process_ids))
    worker.cancel_jobs()
    assert [error.code for error in errors] == ["job_cancelled"] * 2
    assert not worker.is_busy and not job_directory.exists()
    desktop.wait_until(lambda: not any(map(is_running, process_ids)), timeout_seconds=10)
    assert call_in_worker(worker, worker_jobs.add_values, 1, 2) == 3


@pytest.mark.parametrize(
    ("job", "keeps_process"),
    [(Job(worker_jobs.count_steps, (10**5,)), True), (Job(worker_jobs.hang_with_subprocess), False)],
)
def test_abort_restarts_only_unresponsive_process(desktop, worker, job, keeps_process):
    reports = []
    handle = worker.submit(job, pytest.fail, pytest.fail, lambda *fields: reports.append(fields))
    desktop.wait_until(lambda: reports)
    original_id = worker.process_id
    worker.abort_job(handle)
    assert (call_in_worker(worker, worker_jobs.get_process_id) == original_id) is keeps_process


def test_missing_executable_is_reported(worker, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    with raises_error("worker_start_failed", executable=str(tmp_path / "absent")):
        call_in_worker(worker, worker_jobs.get_process_id)


def test_orphaned_worker_deletes_job_files(tmp_path):
    job_directory = tmp_path / "jobs"
    job_directory.mkdir()
    (job_directory / "1.job").write_bytes(b"voxels")
    subprocess.run([sys.executable, "-m", "radscore.worker", job_directory], input=b"", timeout=60, check=False)
    assert not job_directory.exists()


def test_worker_imports_only_installed_packages(desktop, worker):
    assert call_in_worker(worker, worker_jobs.locate_module, "pydicom")
    with raises_error("unexpected_error", error_type="ModuleNotFoundError"):
        call_in_worker(worker, worker_jobs.locate_module, "joblib")
    desktop.packages.install(["joblib"])
    worker.close()
    assert call_in_worker(worker, worker_jobs.locate_module, "joblib")


@pytest.mark.parametrize("function", [worker_jobs.locate_module, worker_jobs.locate_module_in_subprocess])
def test_private_directory_shadows_bundled_package(worker, function, monkeypatch, tmp_path):
    from radscore.slicer_ext.qt.packages import get_private_directory

    monkeypatch.setenv("RADSCORE_WORKER_PACKAGES", str(tmp_path))
    replacement = get_private_directory() / "pydicom.py"
    replacement.parent.mkdir()
    replacement.touch()
    assert call_in_worker(worker, function, "pydicom") == str(replacement)
