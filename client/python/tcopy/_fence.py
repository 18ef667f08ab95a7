"""Fence."""

from collections.abc import Generator
from typing import Any

from . import _core
from ._arguments import to_milliseconds
from ._errors import Timeout
from ._keeper import keeper


class Fence:
    """The end of an asynchronous copy. Dropping it neither waits for the copy nor stops it."""

    __slots__ = ("__weakref__", "_fence")

    def __init__(self, fence: "_core.Fence") -> None:
        self._fence = fence

    def done(self) -> bool:
        """Whether the copy has ended. If it failed, `wait` says why."""
        return keeper.ends_within(self._fence, 0)

    def wait(self, timeout: float | None = None) -> None:
        """Wait for the copy, and raise its error if it failed, or Timeout after `timeout` s."""
        if not keeper.ends_within(self._fence, to_milliseconds(timeout, "timeout")):
            raise Timeout(f"the copy is not done after {timeout} s")
        _core.fence_check(self._fence)

    def __await__(self) -> Generator[Any, None, None]:
        """As `wait`, for asyncio. Cancelling it does not stop the copy."""
        if not self.done():
            from . import _awaiting

            yield from _awaiting.wait(
                lambda poller, tag: _core.poller_add_fence(poller, tag, self._fence)
            ).__await__()
        self.wait(0)

    def __repr__(self) -> str:
        return f"<tcopy.Fence {'done' if self.done() else 'pending'}>"
