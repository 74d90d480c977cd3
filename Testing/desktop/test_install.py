"""Installation requires confirmation, uses wheels, preserves bundled packages and reports the cause of a failure."""

import socket
import subprocess
import sys
import zipfile
from importlib.metadata import version

import pytest

slicer = pytest.importorskip("slicer")
pytest.importorskip("PySide6.QtWidgets", exc_type=ImportError)

import radscore  # noqa: E402
from host.desktop import Desktop  # noqa: E402
from support.errors import raises_error  # noqa: E402
from support.predictor import PYTHON, add_case, create_synthetic_signature  # noqa: E402


@pytest.fixture
def application(tmp_path):
    """A new Slicer for each test."""
    with Desktop(tmp_path) as desktop:
        yield desktop


def click_install(desktop):
    widget = desktop.open("RadscorePredictor")
    desktop.click(widget.installButton)
    return widget


def write_wheel(directory, name, requirement=None):
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n" + f"Requires-Dist: {requirement}\n" * bool(
        requirement
    )
    with zipfile.ZipFile(directory / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}-1.dist-info/METADATA", metadata)
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")


def capture_pip_failure(*arguments):
    command = [PYTHON, "-m", "pip", "--isolated", "install", "--dry-run", "--only-binary", ":all:", *arguments]
    environment = {"PIP_CONFIG_FILE": "/dev/null"}
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)
    assert result.returncode != 0
    return result.stdout.splitlines()


def test_declining_installs_nothing(desktop):
    widget = desktop.open("RadscorePredictor")
    assert "pydantic" in widget.installLabel.text and not widget.form.enabled and not desktop.messages
    desktop.answers += [False, False]
    assert click_install(desktop).installError.code == "install_declined"
    with raises_error("install_declined"):
        widget.logic.loadSampleCase()
    assert not widget.panel and not desktop.packages.pip_calls


def test_testing_mode_skips_self_test_without_installing(desktop, monkeypatch):
    monkeypatch.delenv("RADSCORE_TEST_INSTALL", raising=False)
    slicer.app._q._is_testing = True
    logic = desktop.open("RadscorePredictor").logic
    with raises_error("install_declined"):
        logic.installPackages()
    assert len(sys.modules["RadscorePredictor"].RadscorePredictorTest("test_sampleCase").run().skipped) == 1
    assert not desktop.packages.pip_calls


def test_install_uses_wheels_and_pins_bundled_packages(desktop):
    assert click_install(desktop).panel
    [(arguments, constraints)] = desktop.packages.pip_calls
    assert arguments[1:3] == ["--only-binary", ":all:"] and "radiomics" not in " ".join(arguments)
    assert {f"{name}=={version(name)}" for name in ("numpy", "scipy", "simpleitk", "pydicom", "vtk")} <= set(
        constraints
    )


def test_private_installation_isolates_numba_from_slicer(desktop, monkeypatch, tmp_path):
    from radscore.slicer_ext.qt import packages

    monkeypatch.setenv("RADSCORE_WORKER_PACKAGES", str(tmp_path / "private"))
    packages.install_requirements(packages.list_missing_requirements())
    (shared, _), (private, _) = desktop.packages.pip_calls
    assert not any(argument.startswith("numba") for argument in shared) and "numba==0.62.1" in private
    assert list((tmp_path / "private").iterdir()) == [packages.get_private_directory()]
    assert packages.list_missing_requirements() == []


def test_delegated_api_matches_in_process_result(desktop, monkeypatch):
    from RadscorePredictorLib import api_delegation

    desktop.packages.install_requirements()
    volume, segmentation = add_case()
    expected = radscore.score(volume, segmentation, create_synthetic_signature())
    for name in (*api_delegation.CASE_FUNCTIONS, *api_delegation.COHORT_FUNCTIONS):
        monkeypatch.setitem(vars(radscore), name, None)  # deleted on teardown
    api_delegation.delegate_api_to_worker()
    assert (
        radscore.score(volume, mask=segmentation, signature=create_synthetic_signature(), segment="Tumour") == expected
    )
    assert slicer.util.getModuleLogic("RadscorePredictor").worker.process_id


def test_unreachable_index_is_reported(desktop):
    with socket.socket() as closed_port:  # bound but not listening
        closed_port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        desktop.packages.pip_output = capture_pip_failure("--index-url", url, "--retries", "1", "synthetic")
    assert click_install(desktop).installError.code == "install_network_failed"


def test_source_only_package_is_reported(desktop, tmp_path):
    (tmp_path / "synthetic-1.tar.gz").touch()
    desktop.packages.pip_output = capture_pip_failure("--no-index", "--find-links", tmp_path, "synthetic")
    widget = click_install(desktop)
    assert widget.installError.code == "install_wheel_missing" and "synthetic" in widget.installLabel.text


def test_version_conflict_is_reported(desktop, tmp_path):
    write_wheel(tmp_path, "synthetic", "bundled<1")
    write_wheel(tmp_path, "bundled")
    (tmp_path / "pins.txt").write_text("bundled==1")
    options = "--no-index", "--find-links", tmp_path, "--constraint", tmp_path / "pins.txt"
    desktop.packages.pip_output = capture_pip_failure(*options, "synthetic")
    assert click_install(desktop).installError.code == "install_version_conflict"


@pytest.mark.parametrize(
    ("os_error", "code"),
    [
        (OSError(28, "No space left on device"), "install_disk_full"),
        (OSError(13, "Permission denied", "site-packages"), "install_permission_denied"),
        (OSError(5, "Input/output error"), "install_failed"),
    ],
)
def test_file_system_error_is_reported(desktop, os_error, code):
    from pip._internal.commands.install import create_os_error_message

    desktop.packages.pip_output = f"ERROR: {create_os_error_message(os_error, False, False)}".splitlines()
    widget = click_install(desktop)
    assert widget.installError.code == code and os_error.strerror in widget.installLabel.text


def test_broken_package_fails_self_check(desktop, monkeypatch, tmp_path):
    (tmp_path / "pywt.py").write_text("raise ImportError('built for another NumPy')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    widget = click_install(desktop)
    assert widget.installError.code == "self_check_failed" and "another NumPy" in widget.installLabel.text
    desktop.exit_module()
    assert not desktop.open("RadscorePredictor").panel
