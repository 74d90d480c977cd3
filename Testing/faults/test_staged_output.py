"""`stage_output_directory` either replaces a run as a whole or changes nothing."""

import errno
import json
from pathlib import Path

import pandas as pd
import pytest

from radscore.core.atomic_io import check_output_path, stage_output_directory, write_text
from support.errors import raises_error

OLD_NAMES = ["report.html", "figures/roc.png", "figures/survival.png"]
NEW_NAMES = ["report.html", "figures/roc.png", "tables/performance.csv"]
USER_FILES = {"notes.txt": "user", "figures/own.png": "user"}


def create_run(text, names):
    """Return the text of each file of a run, by its name."""
    return dict.fromkeys(names, text) | {"results.json": json.dumps({"format": "radscore-results", "files": names})}


def write_files(directory, files):
    for name, text in files.items():
        write_text(directory / name, text)


def read_files(directory):
    return {path.relative_to(directory).as_posix(): path.read_text() for path in directory.rglob("*") if path.is_file()}


def write_new_run(output_directory, force, inputs=()):
    with stage_output_directory(output_directory, force, inputs) as staging_directory:
        write_files(staging_directory, create_run("new", NEW_NAMES))


@pytest.fixture
def old_files(tmp_path):
    files = create_run("old", OLD_NAMES) | USER_FILES
    write_files(tmp_path, files)
    return files


def test_first_run_keeps_user_files(tmp_path):
    write_files(tmp_path, USER_FILES | {".radscore-staging/left-by-killed-run": ""})
    write_new_run(tmp_path, force=False)
    assert read_files(tmp_path) == create_run("new", NEW_NAMES) | USER_FILES
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", [*NEW_NAMES, "results.json"])
def test_every_name_is_checked_without_force(tmp_path, name):
    write_text(tmp_path / name, "user")
    with raises_error("output_exists", path=tmp_path / name):
        write_new_run(tmp_path, force=False)
    assert read_files(tmp_path) == {name: "user"}


def test_known_names_are_checked_before_block(tmp_path, old_files):
    with raises_error("output_exists"), stage_output_directory(tmp_path, False, file_names=["report.html"]):
        pytest.fail("the block ran")


def test_force_removes_only_listed_files(tmp_path, old_files):
    write_new_run(tmp_path, force=True)
    assert read_files(tmp_path) == create_run("new", NEW_NAMES) | USER_FILES
    assert not list(tmp_path.glob(".*"))


def test_manifest_cannot_remove_outside_files(tmp_path):
    write_files(tmp_path, {"scan.nii": "user", "run/figures/own.png": "user"})
    names = ["../scan.nii", str(tmp_path / "scan.nii"), "figures", ""]
    write_text(tmp_path / "run/results.json", create_run("old", names)["results.json"])
    write_new_run(tmp_path / "run", force=True)
    assert {"scan.nii", "run/figures/own.png"} <= read_files(tmp_path).keys()


@pytest.mark.parametrize(
    "manifest", ['{"files": ["notes.txt"]}', '{"format": "x", "files": ["notes.txt"]}', "[1", "[]"]
)
def test_unrecognized_manifest_removes_no_files(tmp_path, manifest):
    write_files(tmp_path, USER_FILES | {"results.json": manifest})
    write_new_run(tmp_path, force=True)
    assert read_files(tmp_path) == create_run("new", NEW_NAMES) | USER_FILES


def test_interrupted_block_keeps_old_run(tmp_path, old_files):
    with pytest.raises(KeyboardInterrupt), stage_output_directory(tmp_path, True) as staging_directory:
        write_files(staging_directory, create_run("new", NEW_NAMES))
        raise KeyboardInterrupt
    assert read_files(tmp_path) == old_files


@pytest.mark.parametrize("move_index", range(8))  # four files leave and four arrive
@pytest.mark.parametrize("is_disk_full", [True, False], ids=["full disk", "interrupt after move"])
def test_failed_move_restores_old_run(tmp_path, old_files, monkeypatch, move_index, is_disk_full):
    replace, targets = Path.replace, []

    def replace_or_fail(source, target):
        targets.append(target)
        if len(targets) == move_index + 1 and is_disk_full:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)
        if len(targets) == move_index + 1:
            raise KeyboardInterrupt

    with (
        raises_error("write_failed", path=tmp_path) if is_disk_full else pytest.raises(KeyboardInterrupt),
        stage_output_directory(tmp_path, True) as staging_directory,
    ):
        write_files(staging_directory, create_run("new", NEW_NAMES))
        monkeypatch.setattr(Path, "replace", replace_or_fail)
    assert read_files(tmp_path) == old_files


def test_directory_is_never_replaced(tmp_path):
    write_text(tmp_path / "report.html/notes.txt", "user")
    with raises_error("write_failed"):
        write_new_run(tmp_path, force=True)
    assert read_files(tmp_path) == {"report.html/notes.txt": "user"}


def test_input_is_never_replaced(tmp_path, old_files, monkeypatch):
    monkeypatch.chdir(tmp_path / "figures")
    with raises_error("output_is_input", path=tmp_path / "report.html"):
        write_new_run(tmp_path, force=True, inputs=[pd.DataFrame(), None, "lung-nodule", "../report.html"])
    with raises_error("output_is_input"):
        check_output_path("roc.png", force=True, inputs=[tmp_path / "figures/roc.png"])
    assert read_files(tmp_path) == old_files


def test_listed_input_is_never_removed(tmp_path, old_files):
    write_new_run(tmp_path, force=True, inputs=[tmp_path / "figures/survival.png"])
    assert read_files(tmp_path)["figures/survival.png"] == "old"


def test_concurrent_run_is_rejected(tmp_path):
    with stage_output_directory(tmp_path, True) as staging_directory:
        write_text(staging_directory / "report.html", "first")
        with raises_error("output_locked", path=tmp_path):
            write_new_run(tmp_path, force=True)
    assert read_files(tmp_path) == {"report.html": "first"}
