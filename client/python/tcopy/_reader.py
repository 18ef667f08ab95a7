"""Reader."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Self

from . import _core
from ._arguments import FOREVER, to_milliseconds
from ._errors import Disconnected
from ._frame import End, Frame

if TYPE_CHECKING:
    from ._client import Client


class Reader(End):
    """A place in a channel, from `Client.subscribe`. Any thread may use it, but no forked child.

    `for frame in reader`, or `async for`, closes each frame when the next is wanted, and ends with
    the stream.
    """

    def __init__(self, client: Client, name: str, reader: _core.Reader) -> None:
        super().__init__(client, name, reader)
        self._reader: _core.Reader | None = reader

    def receive(self, timeout: float | None = None) -> Frame:
        """Give the next frame, for a `with`. It waits through the writer's death, for another.

        It raises Disconnected at the end of the stream, and Timeout after `timeout` seconds.
        """
        timeout_ms = FOREVER if timeout is None else to_milliseconds(timeout, "timeout")
        return _core.reader_receive(self._reader or self._end, timeout_ms, Frame, self)

    async def receive_async(self, timeout: float | None = None) -> Frame:
        """As `receive`, in an asyncio loop. If it is cancelled, no frame is lost."""
        from . import _awaiting

        return await _awaiting.retry(self, lambda: self.receive(0), timeout)

    def fileno(self) -> int:
        """A descriptor for `select` and the like: once it is readable, try `receive(0)`."""
        return _core.reader_fd(self._end)

    @property
    def has_writer(self) -> bool:
        """Whether the channel has a writer that lives, and has not closed it."""
        return self._reader is not None and _core.reader_state(self._reader)[0]

    def close(self) -> None:
        """Stop reading, in other threads too. Its open frames and their arrays stay valid."""
        reader, self._reader = self._reader, None
        if reader is not None:
            _core.reader_close(reader)

    def __iter__(self) -> Iterator[Frame]:
        while True:
            try:
                frame = self.receive()
            except Disconnected:
                if self._has_ended():
                    return
                raise
            yield frame
            frame.close()

    async def __aiter__(self) -> AsyncIterator[Frame]:
        while True:
            try:
                frame = await self.receive_async()
            except Disconnected:
                if self._has_ended():
                    return
                raise
            yield frame
            frame.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    @property
    def _end(self) -> _core.Reader:
        if (reader := self._reader) is None:
            raise Disconnected(f"this reader of the channel {self._name!r} is closed")
        return reader

    def _has_ended(self) -> bool:
        return self._reader is None or _core.reader_state(self._reader)[1]
