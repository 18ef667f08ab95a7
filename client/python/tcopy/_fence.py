"""Fences, and the arrays that must outlive the work behind them."""

import atexit
import os
import threading
import time

from . import _core
from ._arguments import FOREVER, to_milliseconds
from ._errors import Error, Timeout

_SLICE_MS = 50


class Fence:
    """The end of an asynchronous copy. Dropping it neither waits for the copy nor stops it."""

    __slots__ = ("__weakref__", "_fence")

    def __init__(self, fence: "_core.Fence") -> None:
        self._fence = fence

    def done(self) -> bool:
        """Whether the copy has ended. If it failed, `wait` says why."""
        return self._has_ended(0)

    def wait(self, timeout: float | None = None) -> None:
        """Wait for the copy, and raise its error if it failed, or Timeout after `timeout` s."""
        if not self._ends_within(to_milliseconds(timeout, "timeout")):
            raise Timeout(f"the copy is not done after {timeout} s")
        _core.fence_wait(self._fence, 0)

    def __repr__(self) -> str:
        return f"<tcopy.Fence {'done' if self.done() else 'pending'}>"

    def _has_ended(self, timeout_ms: int) -> bool:
        try:
            has_ended = _core.fence_wait(self._fence, timeout_ms)
        except Error:
            has_ended = True
        if has_ended:
            keeper.release(self)
        return has_ended

    def _ends_within(self, timeout_ms: int) -> bool:
        """In slices, between which Python runs its signal handlers."""
        left_ms = timeout_ms if timeout_ms != FOREVER else 2**62
        deadline_ns = time.monotonic_ns() + left_ms * 1_000_000
        while not self._has_ended(min(left_ms, _SLICE_MS)):
            left_ms = -((time.monotonic_ns() - deadline_ns) // 1_000_000)
            if left_ms <= 0:
                return False
        return True


class Keeper:
    """Holds arrays until their fences end. Its thread runs only while it holds any."""

    def __init__(self) -> None:
        self._copied: dict[Fence, object] = {}
        self._lent: dict[Fence, object] = {}
        self._inherited: list[object] = []
        self._is_watching = threading.Lock()
        atexit.register(self._finish_copies)
        os.register_at_fork(after_in_child=self._forget)

    def keep(self, fence: Fence, array: object, *, is_lent: bool = False) -> None:
        (self._lent if is_lent else self._copied)[fence] = array
        if self._is_watching.acquire(blocking=False):
            threading.Thread(target=self._watch, name="tcopy-keeper", daemon=True).start()

    def release(self, fence: Fence) -> None:
        self._copied.pop(fence, None)
        self._lent.pop(fence, None)

    def _sweep(self) -> None:
        for fence in [*self._copied, *self._lent]:
            fence.done()

    def _watch(self) -> None:
        _core.keep_parked(True)
        while True:
            time.sleep(_SLICE_MS / 1000)
            self._sweep()
            self._is_watching.release()
            if not (self._copied or self._lent) or not self._is_watching.acquire(blocking=False):
                return

    def _finish_copies(self) -> None:
        """The interpreter is about to free the arrays, whatever holds them."""
        for fence in list(self._copied):
            fence._ends_within(FOREVER)

    def _forget(self) -> None:
        """The fences are the parent's. Freeing a GPU array here would call CUDA, which fails."""
        self._is_watching = threading.Lock()
        self._inherited += [*self._copied.values(), *self._lent.values()]
        self._copied.clear()
        self._lent.clear()


keeper = Keeper()
