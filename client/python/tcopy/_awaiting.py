"""Waits in an asyncio loop. It imports asyncio, so import it only when something is awaited.

A loop has one poller for all its waits, and only while it has any. A traceback keeps its frames, so
none of these holds a result, or a poller's descriptors, once its wait is over.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from . import _core
from ._arguments import FOREVER, Deadline, to_milliseconds
from ._errors import Timeout

if TYPE_CHECKING:
    from ._channel import Channel
    from ._reader import Reader

_Result = TypeVar("_Result")

# How often an await tries while another call is taking the descriptor's wakes.
_RIVALLED_MS = 5


class _Waits:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.poller, self.fd = _core.poller_create()
        self.futures: dict[int, asyncio.Future[Any]] = {}
        loop.add_reader(self.fd, self._deliver)

    def _deliver(self) -> None:
        while event := _core.poller_next(self.poller):
            tag, outcome = event
            if not self.futures[tag].cancelled():
                self.futures[tag].set_result(outcome)


# A loop that is closed drops its reader, and with it the waits of the tasks that it never finished.
_by_loop = weakref.WeakValueDictionary[asyncio.AbstractEventLoop, _Waits]()
_tags = itertools.count()


async def wait(start: Callable[[_core.Poller, int], None]) -> Any:
    """Gives the outcome of the wait that `start` adds to a poller, under a tag."""
    loop, tag = asyncio.get_running_loop(), next(_tags)
    if (waits := _by_loop.get(loop)) is None:
        waits = _by_loop[loop] = _Waits(loop)
    try:
        waits.futures[tag] = loop.create_future()
        start(waits.poller, tag)
        outcome = await waits.futures[tag]
    finally:
        _core.poller_cancel(waits.poller, tag)
        waits.futures.pop(tag, None)
        if not waits.futures:
            _by_loop.pop(loop, None)
            loop.remove_reader(waits.fd)
            del waits.poller

    if not isinstance(outcome, Exception):
        return outcome
    try:
        raise outcome
    finally:
        del outcome


async def _await_readable(fd: int, ready: asyncio.Event, timeout_ms: int) -> None:
    """A loop has one reader for each descriptor, so each wait has a descriptor of its own."""
    loop, own = asyncio.get_running_loop(), os.dup(fd)
    timer = None if timeout_ms == FOREVER else loop.call_later(timeout_ms / 1000, ready.set)
    try:
        loop.add_reader(own, ready.set)
        await ready.wait()
    finally:
        if timer:
            timer.cancel()
        loop.remove_reader(own)
        os.close(own)


async def retry(
    end: Channel | Reader, attempt: Callable[[], _Result], timeout: float | None
) -> _Result:
    """Makes an attempt that does not wait, each time that the descriptor is readable."""
    timeout_ms = to_milliseconds(timeout, "timeout")
    deadline, loop, ready = Deadline(timeout_ms), asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        with contextlib.suppress(RuntimeError):  # the loop is closed
            loop.call_soon_threadsafe(ready.set)

    await asyncio.sleep(0)  # a stream that never runs dry must not starve the loop
    try:
        end._wakers.add(wake)
        while True:
            # A close must wake this, and so must not free the descriptor.
            _kept, fd = end._end, end.fileno()
            ready.clear()
            try:
                return attempt()
            except Timeout as error:
                if (left_ms := deadline.left_ms) == 0:
                    raise Timeout(
                        str(error).replace("within 0 ms", f"within {timeout_ms} ms")
                    ) from None
            if end._rivals and (left_ms == FOREVER or left_ms > _RIVALLED_MS):
                left_ms = _RIVALLED_MS
            await _await_readable(fd, ready, left_ms)
    finally:
        end._wakers.discard(wake)
