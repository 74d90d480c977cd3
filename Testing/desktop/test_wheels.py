"""No installation needs a compiler. These tests query the package index."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
BUNDLED_PACKAGES_PATH = ROOT / "radscore" / "slicer_ext" / "qt" / "bundled_packages.txt"
REQUIREMENTS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
WINDOWS, LINUX = "x86_64-pc-windows-msvc", "x86_64-manylinux_2_28"
INTEL_MAC, ARM_MAC = "x86_64-apple-darwin", "aarch64-apple-darwin"
PYTHON = sys.executable  # before a test host replaces it


def resolve_wheels(requirements, platform, python_version, *options):
    command = [find_uv_bin(), "pip", "compile", "-", "--only-binary", ":all:", "--no-header", "--no-annotate"]
    command += ["--python", PYTHON, "--python-platform", platform, "--python-version", python_version]
    command += ["--prerelease", "disallow", *options]
    return subprocess.run(command, input="\n".join(map(str, requirements)), capture_output=True, text=True, timeout=600)


@pytest.fixture(autouse=True)
def _macos_version(monkeypatch):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")


@pytest.mark.parametrize("platform", [WINDOWS, LINUX, ARM_MAC])
def test_requirements_resolve_in_slicer(platform):
    result = resolve_wheels(REQUIREMENTS, platform, "3.12", "--constraints", BUNDLED_PACKAGES_PATH)
    assert result.returncode == 0, result.stderr


def test_intel_mac_resolves_only_with_private_numba():
    pins = "--constraints", BUNDLED_PACKAGES_PATH
    assert resolve_wheels(REQUIREMENTS, INTEL_MAC, "3.12", *pins).returncode != 0
    shared = [requirement for requirement in REQUIREMENTS if Requirement(requirement).name != "numba"]
    shared_result = resolve_wheels(shared, INTEL_MAC, "3.12", *pins)
    assert shared_result.returncode == 0, shared_result.stderr
    # The worker combines those very versions with the private NumPy.
    versions = [line for line in shared_result.stdout.splitlines() if not line.startswith("numpy==")]
    worker_result = resolve_wheels([*versions, *REQUIREMENTS, "numba==0.62.1"], INTEL_MAC, "3.12")
    assert worker_result.returncode == 0, worker_result.stderr


@pytest.mark.parametrize("platform", [WINDOWS, LINUX, ARM_MAC])  # numba has no Intel Mac wheel after Python 3.13
def test_requirements_resolve_on_latest_python(platform):
    result = resolve_wheels(REQUIREMENTS, platform, "3.15")
    assert result.returncode == 0, result.stderr
