"""Simulate Slicer's Python: unbundled packages are hidden until `run_pip` marks them installed, without downloading."""

import json
import shlex
import sys
import tomllib
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from host.startup import hiding
from radscore.features.versions import can_import

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"
BUNDLED_PATH = PYPROJECT.with_name("radscore") / "slicer_ext" / "qt" / "bundled_packages.txt"


def load_requirements(path):
    return [Requirement(line) for line in path.read_text("utf-8").splitlines() if not line.startswith("#")]


def load_pyproject_dependencies(path):
    return [Requirement(line) for line in tomllib.loads(path.read_text("utf-8"))["project"]["dependencies"]]


def resolve_dependencies(requirements, known, leaves=()):
    """Return the names of `requirements` and their dependencies in `known`. Those of `leaves` are not followed."""
    names, pending = set(), list(requirements)
    while pending:
        requirement = Requirement(str(pending.pop()))
        name = canonicalize_name(requirement.name)
        if (
            name in known
            and name not in names
            and (not requirement.marker or requirement.marker.evaluate({"extra": ""}))
        ):
            names.add(name)
            pending += [] if name in leaves else known[name].requires or []
    return names


@cache
def scan_distributions():
    """Return the installed distributions, and the top-level modules of those that Slicer does not bundle."""
    known = {canonicalize_name(each.name): each for each in metadata.distributions()}
    project = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]
    required = resolve_dependencies(
        [*project["dependencies"], *project["optional-dependencies"]["cluster"], "trimesh", "pyradiomics-bhklab"], known
    )
    modules = {}
    for name in required - resolve_dependencies(load_requirements(BUNDLED_PATH), known, leaves=["vtk"]):
        records = known[name].read_text("RECORD").splitlines()
        modules[name] = {line.split(",")[0].split("/")[0].partition(".")[0] for line in records if ".py," in line} - {
            ""
        }
    return known, modules


class Packages:
    def __init__(self, directory):
        self.known, self.modules = scan_distributions()
        self.hidden, self.stashed_modules, self.pip_calls = set(self.modules), {}, []
        self.pip_output = []
        self.listing = directory / "hidden.json"
        # Like PythonSlicer, a launcher that stays alive as the parent of the real interpreter.
        self.launcher = directory / "PythonSlicer"
        self.launcher.write_text(
            f"#!/bin/sh\nexport RADSCORE_HIDDEN_PACKAGES={shlex.quote(str(self.listing))}\n"
            f'export PYTHONPATH={shlex.quote(str(Path(hiding.__file__).parent))}:"$PYTHONPATH"\n'
            f'{shlex.quote(sys.executable)} "$@"\nexit $?\n'
        )
        self.launcher.chmod(0o700)
        self._update_hidden_modules()

    def install(self, requirements):
        self.hidden -= resolve_dependencies(requirements, self.known)
        self._update_hidden_modules()

    def install_requirements(self):
        self.install(load_pyproject_dependencies(PYPROJECT))

    def close(self):
        hiding.reveal_packages()
        can_import.cache_clear()
        sys.modules.update(self.stashed_modules)

    def pip_check(self, req, _seen=None):
        return self._is_satisfied(req)

    def run_pip(self, module, args, blocking, logCallback, completedCallback):
        """Replace `slicer.util.executePythonModule`: record the call, then install or replay `pip_output`."""
        constraints = Path(args[-1]).read_text("utf-8").split() if "--constraint" in args else []
        self.pip_calls.append((args, constraints))
        for line in self.pip_output:
            logCallback(line)
        if not self.pip_output and "--target" in args:
            Path(args[args.index("--target") + 1]).mkdir(parents=True)
        elif not self.pip_output:
            self.install(argument for argument in args[4:-2])
        completedCallback(1 if self.pip_output else 0)

    def _is_satisfied(self, requirement):
        name = canonicalize_name(requirement.name)
        if requirement.marker and not requirement.marker.evaluate():
            return True
        return name in self.known and name not in self.hidden and self.known[name].version in requirement.specifier

    def _update_hidden_modules(self):
        modules = {module for name in self.hidden for module in self.modules[name]}
        self.listing.write_text(json.dumps([sorted(modules), [self.known[name].name for name in self.hidden]]))
        hiding.hide_packages(self.listing)
        can_import.cache_clear()
        sys.modules.update(self.stashed_modules)  # another test may have imported what is now hidden
        self.stashed_modules = {
            name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in modules
        }
