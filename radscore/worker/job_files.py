"""Job serialization: a pickle, with large arrays in a second file that is written in chunks.

Pickle's out-of-band buffers cover only contiguous arrays. A cropped or flipped view of an image would be copied in one
call, which blocks Slicer's main thread for hundreds of milliseconds.
"""

import math
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radscore.core.atomic_io import translate_write_errors
from radscore.worker.steps import Job

CHUNK_BYTES = 8 * 2**20  # about 10 ms of copying


def split_into_chunks(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Return consecutive views of `array` along its first axis, of about `CHUNK_BYTES` each."""
    step = max(CHUNK_BYTES * len(array) // max(array.nbytes, 1), 1)
    return (array[start : start + step] for start in range(0, len(array), step))


def write_job(path: Path, job: Job) -> Iterator[bool]:
    """Write `job` to `path`, yielding True before each chunk. A job without large arrays needs one iteration."""
    large_arrays: list[NDArray[Any]] = []

    class JobPickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> Any:
            if type(value) is not np.ndarray or value.nbytes <= CHUNK_BYTES or value.dtype.kind not in "biuf":
                return None
            large_arrays.append(value)
            return value.dtype.str, value.shape, sum(array.nbytes for array in large_arrays[:-1])

    with translate_write_errors(path):
        with path.open("wb") as file:
            JobPickler(file, pickle.HIGHEST_PROTOCOL).dump(job)
        for chunk in (chunk for array in large_arrays for chunk in split_into_chunks(array)):
            yield True
            with path.with_suffix(".arrays").open("ab") as file:
                file.write(np.ascontiguousarray(chunk).data)


def consume_job(path: Path) -> Job:
    """Read the job at `path` and delete its files."""

    class JobUnpickler(pickle.Unpickler):
        def persistent_load(self, persistent_id: Any) -> NDArray[Any]:
            dtype, shape, offset = persistent_id
            return np.fromfile(path.with_suffix(".arrays"), dtype, math.prod(shape), offset=offset).reshape(shape)

    try:
        with path.open("rb") as file:
            return JobUnpickler(file).load()
    finally:
        delete_job(path)


def delete_job(path: Path) -> None:
    """Delete the pickle at `path` and its array file."""
    for file in (path, path.with_suffix(".arrays")):
        file.unlink(missing_ok=True)
