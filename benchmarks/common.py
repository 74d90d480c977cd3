"""The data directory, timing functions and Markdown output of the benchmarks."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_dir

DATA = Path(os.environ.get("RADSCORE_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))

# Benchmarks override RADSCORE_CACHE to get an empty feature cache, which must not discard the compiled kernels.
os.environ.setdefault("NUMBA_CACHE_DIR", user_cache_dir("radscore", appauthor=False))


def limit_to_one_thread() -> None:
    """Limit this process and its subprocesses to one thread."""
    import SimpleITK as sitk
    from threadpoolctl import threadpool_limits

    for name in (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    ):
        os.environ[name] = "1"
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    threadpool_limits(1)


def measure_seconds(
    function: Callable[[], object], run_count: int = 3, clock: Callable[[], float] = time.perf_counter
) -> float:
    """Return the median duration of `run_count` calls of `function`, as measured by `clock`."""
    durations = []
    for _ in range(run_count):
        start = clock()
        function()
        durations.append(clock() - start)
    return statistics.median(durations)


def print_machine(*packages: str) -> None:
    """Print the CPU, the platform and the versions of Python, the core libraries and `packages`."""
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    cpu = next((line.partition(":")[2].strip() for line in lines if "model name" in line), platform.processor())
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "SimpleITK", "pyradiomics-bhklab", *packages))
    print(f"{cpu}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}, {versions}\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `header` and `rows` as a Markdown table, row by row, with three significant digits."""
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
