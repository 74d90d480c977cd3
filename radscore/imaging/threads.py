"""Control of ITK's thread count."""

from collections.abc import Iterator
from contextlib import contextmanager

import SimpleITK as sitk


@contextmanager
def limit_itk_threads() -> Iterator[None]:
    """Limit ITK to one thread in the block, so that filter results do not depend on the machine's core count."""
    thread_count = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(thread_count)
