"""GPU memory whose arrays have been dropped, and on which kernels may still be queued."""

import contextlib
from collections.abc import Iterator

from . import _core
from ._arguments import FOREVER


def unpark() -> None:
    """Wait for the GPUs, and give back the memory of dropped arrays now, not at the next call."""
    _core.unpark(FOREVER)


@contextlib.contextmanager
def keep_parked() -> Iterator[None]:
    """In this `with`, this thread's calls do not wait for a GPU to give back dropped arrays.

    Such a wait would ruin the capture of a CUDA graph, whichever thread is capturing it.
    """
    before = _core.keep_parked(True)
    try:
        yield
    finally:
        _core.keep_parked(before)
