import os
import sys
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings
from platformdirs import user_cache_dir

import radscore

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# Tests override RADSCORE_CACHE, which would otherwise make each of them compile the kernels again.
os.environ.setdefault("NUMBA_CACHE_DIR", user_cache_dir("radscore", appauthor=False))

DATA = Path(os.environ.get("RADSCORE_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The directory of real images and tables, which is outside the repository."""
    if not DATA.is_dir():
        pytest.skip("the real data is not in ../shared/data; set RADSCORE_DATA to its directory")
    return DATA


@pytest.fixture(params=["kernels", "pyradiomics"])
def extract(request):
    """`radscore.extract`, parametrized by engine."""
    return partial(radscore.extract, engine=request.param)


@pytest.fixture(scope="session", autouse=True)
def _isolated_cache(tmp_path_factory):
    """A temporary RADSCORE_CACHE, so that tests never read or write the user's feature cache."""
    os.environ["RADSCORE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


# These have no wheel for the latest Python, so only the Python 3.12 run has them.
_EXPECTED_SKIPS = ("could not import 'slicer'", "could not import 'skimage'") if sys.version_info >= (3, 14) else ()


def _fail_unexpected_skip(report):
    """Mark a skipped `report` as failed under CI, unless its reason is in `_EXPECTED_SKIPS`."""
    if os.environ.get("CI") and report.skipped and not any(text in str(report.longrepr) for text in _EXPECTED_SKIPS):
        report.outcome, report.longrepr = "failed", f"Unexpected skip under CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_unexpected_skip((yield))
