"""The arrays that must outlive the work behind a fence."""

import atexit
import os
import threading
import time
import warnings
import weakref
from typing import Any

from . import _core
from ._arguments import Deadline

_SWEEP_S = 0.05


class Keeper:
    """Holds arrays until their fences end. Its thread runs only while it holds any.

    `_core` makes the entries itself, so that no signal comes between the work's start and its
    entry. Its caller then calls `watch`, whatever has happened.
    """

    def __init__(self) -> None:
        self.copied: dict[_core.Fence, object] = {}
        self.lent: dict[_core.Fence, tuple[weakref.ref[Any], object]] = {}  # lender and array
        self._is_watching = threading.Lock()
        atexit.register(self._finish_copies)
        os.register_at_fork(after_in_child=self._forget)

    def watch(self) -> None:
        if (self.copied or self.lent) and self._is_watching.acquire(blocking=False):
            threading.Thread(target=self._sweep, name="tcopy-keeper", daemon=True).start()

    def ends_within(self, fence: "_core.Fence", timeout_ms: int) -> bool:
        if has_ended := _core.fence_ends_within(fence, timeout_ms):
            self.copied.pop(fence, None)
            self.lent.pop(fence, None)
        return has_ended

    def list_loans(self, lender: object) -> list["_core.Fence"]:
        return [fence for fence, (own, _) in self.lent.copy().items() if own() is lender]

    def _sweep(self) -> None:
        _core.keep_parked(True)
        while True:
            time.sleep(_SWEEP_S)
            for fence in [*self.copied, *self.lent]:
                self.ends_within(fence, 0)
            self._is_watching.release()
            if not (self.copied or self.lent) or not self._is_watching.acquire(blocking=False):
                return

    def _finish_copies(self) -> None:
        """The interpreter is about to free the arrays, so those still in use are never freed."""
        deadline = Deadline(_core.FAREWELL_MS)
        try:
            if not all(self.ends_within(fence, deadline.left_ms) for fence in list(self.copied)):
                message = "an asynchronous copy is not done at exit: wait for its fence"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        finally:
            _core.keep_for_ever(self.copied.copy())

    def _forget(self) -> None:
        """The fences are the parent's. Freeing a GPU array here would call CUDA, which fails."""
        self._is_watching = threading.Lock()
        _core.keep_for_ever([*self.copied.values(), *self.lent.values()])
        self.copied.clear()
        self.lent.clear()


keeper = Keeper()
