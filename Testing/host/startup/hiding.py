"""Hides packages from `import` and from `importlib.metadata`. The host's worker processes load this too."""

import json
import sys
from importlib.machinery import PathFinder
from importlib.metadata import MetadataPathFinder
from pathlib import Path


class HidingFinder(PathFinder):
    modules, distributions = set(), set()

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name.partition(".")[0] in cls.modules else PathFinder.find_spec(name, path, target)

    @classmethod
    def find_distributions(cls, *arguments, **keywords):
        distributions = MetadataPathFinder.find_distributions(*arguments, **keywords)
        return (each for each in distributions if each.name not in cls.distributions)


def hide_packages(listing):
    HidingFinder.modules, HidingFinder.distributions = map(set, json.loads(Path(listing).read_text("utf-8")))
    # On Python 3.11, Dask imports a backport whose own finder would list every package again.
    finders = [finder for finder in sys.meta_path if type(finder).__module__ != "importlib_metadata"]
    sys.meta_path[:] = [HidingFinder if finder is PathFinder else finder for finder in finders]


def reveal_packages():
    HidingFinder.modules, HidingFinder.distributions = set(), set()
