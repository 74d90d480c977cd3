"""The presence and versions of the libraries that determine feature values."""

from functools import cache
from importlib import import_module

import radscore

REFERENCE_VERSIONS = {"pyradiomics": "v3.1.4"}
"""The PyRadiomics release that the kernels reproduce. It is the assumed version if PyRadiomics is not installed."""

_MODULES = {"pyradiomics": "radiomics", "SimpleITK": "SimpleITK", "PyWavelets": "pywt", "numpy": "numpy"}


@cache
def can_import(module_name: str) -> bool:
    """Return whether `module_name` can be imported. A binary package may be incompatible with Slicer's NumPy."""
    try:
        import_module(module_name)
    except ImportError:
        return False
    return True


def get_library_versions() -> dict[str, str]:
    """Return the version of each installed library that determines feature values."""
    versions = {name: import_module(module).__version__ for name, module in _MODULES.items() if can_import(module)}
    return {"radscore": radscore.__version__, **versions}
