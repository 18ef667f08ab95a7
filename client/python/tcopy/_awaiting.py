"""Waits in an asyncio loop. It imports asyncio, so import it only when something is awaited.

A loop has one poller for all its waits, and only while it has any. A traceback keeps its frames, so
none of these holds a result, or a poller's descriptors, once its wait is over.
"""

from __future__ import annotations

import asyncio
import itertools
import weakref
from collections.abc import Callable
from typing import Any

from . import _core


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
