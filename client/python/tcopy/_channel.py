"""Channel."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from numbers import Number
from typing import TYPE_CHECKING, Any, Self

from . import _copies, _core
from ._arguments import (
    FOREVER,
    Dims,
    suggest,
    to_dims,
    to_dtype,
    to_int,
    to_milliseconds,
    to_stream,
    to_text,
    wrong_type,
)
from ._arrays import Array
from ._dtypes import SPELLINGS
from ._errors import Disconnected, Error, InvalidArgument
from ._frame import POLICIES, End, Frame, Settings

if TYPE_CHECKING:
    from ._client import Client

_DTYPE_NUMBERS = {name: number for number, name in enumerate(_core.dtype_names())}
# By NumPy's dtypes, once they have been met. 0 is for those that take the long way.
_plain_dtypes: dict[Any, int] = {}


def to_policy(on_full: str) -> int:
    spelled = to_text(on_full, "on_full").strip().lower().replace("-", "_").replace(" ", "_")
    if spelled not in POLICIES:
        raise InvalidArgument(
            f"on_full is 'block' or 'drop_oldest', not {on_full!r}{suggest(spelled, POLICIES)}"
        )
    return POLICIES.index(spelled)


def _to_tag(tag: Any) -> bytes:
    if not isinstance(tag, bytes | bytearray | memoryview):
        raise wrong_type("tag", "bytes", tag)
    return bytes(tag)


def _to_keyed_tensor(key: str, value: Any, dtype: Any) -> tuple[str | None, str, tuple[int, ...]]:
    """A pair whose second is no size is a shape and a dtype."""
    if (
        isinstance(value, tuple | list)
        and len(value) == 2
        and not hasattr(type(value[1]), "__index__")
    ):
        value, dtype = value
    return to_text(key, "each key"), to_dtype(dtype), to_dims(value, "shape")


def _number_plain_dtype(dtype: Any) -> int:
    is_plain = dtype.isnative and dtype.name in SPELLINGS and SPELLINGS[dtype.name].buffer
    return _plain_dtypes.setdefault(dtype, _DTYPE_NUMBERS[dtype.name] if is_plain else 0)


class Channel(End):
    """The writer's end of a channel, from `Client.create_channel`. Any thread may use it.

    `close`, or the end of its `with`, ends the stream. If an exception ends the `with`, or it is
    dropped, the readers wait for another writer, as after its death.
    """

    _writes = True

    def __init__(self, client: Client, name: str, channel: _core.Channel) -> None:
        super().__init__(client, name, channel)
        self._channel: _core.Channel | None = channel
        # GPU arrays that a stream has yet to copy, by their frames' sequence numbers.
        self._being_sent = dict[int, list[Array]]()

    def write(
        self,
        shape: Dims | Mapping[str, Any],
        dtype: Any = "float32",
        tag: bytes = b"",
        timeout: float | None = None,
        *,
        stream: Any = None,
    ) -> Frame:
        """Give a frame to fill, in a `with` whose end commits it. An exception discards it.

        For several arrays, `shape` maps each key to a shape, or to a pair of a shape and a dtype.
        The frame has whatever its slot last had. On a GPU the commit follows `stream`.
        """
        if isinstance(shape, Mapping):
            tensors = [_to_keyed_tensor(key, value, dtype) for key, value in shape.items()]
        else:
            tensors = [(None, to_dtype(dtype), to_dims(shape, "shape"))]
        timeout_ms = to_milliseconds(timeout, "timeout")
        return _core.channel_write(
            self._end, tensors, _to_tag(tag), to_stream(stream), timeout_ms, Frame, self
        )

    def send(
        self, value: Any, tag: bytes = b"", timeout: float | None = None, *, stream: Any = None
    ) -> int:
        """Copy an array, or a mapping of them, into a frame, commit that, and give its sequence.

        The copy of a GPU array is queued in its stream, if the slots are on that GPU or pinned.
        A Timeout names the reader that is in the way.
        """
        timeout_ms = FOREVER if timeout is None else to_milliseconds(timeout, "timeout")
        channel, kind = self._channel or self._end, type(value)
        if type(tag) is not bytes:
            tag = _to_tag(tag)

        if kind is bytes:
            dtype = _DTYPE_NUMBERS["uint8"]
        elif kind is getattr(sys.modules.get("numpy"), "ndarray", None):
            dtype = _plain_dtypes.get(value.dtype) or _number_plain_dtype(value.dtype)
        else:
            dtype = 0
        if dtype and self._is_on_host:
            sequence = _core.channel_send_plain(channel, value, dtype, tag, timeout_ms)
            if sequence is not None:
                return sequence
        return self._send_any(channel, value, tag, timeout_ms, stream)

    async def write_async(
        self,
        shape: Dims | Mapping[str, Any],
        dtype: Any = "float32",
        tag: bytes = b"",
        timeout: float | None = None,
        *,
        stream: Any = None,
    ) -> Frame:
        """As `write`, but it waits for the slot in an asyncio loop."""
        from . import _awaiting

        return await _awaiting.retry(
            self, lambda: self.write(shape, dtype, tag, 0, stream=stream), timeout
        )

    async def send_async(
        self, value: Any, tag: bytes = b"", timeout: float | None = None, *, stream: Any = None
    ) -> int:
        """As `send`, but it waits for the slot in an asyncio loop. A cancel sends nothing."""
        from . import _awaiting

        return await _awaiting.retry(self, lambda: self.send(value, tag, 0, stream=stream), timeout)

    def wait_for_readers(self, count: int = 1, timeout: float | None = None) -> int:
        """Wait until so many have subscribed, and will get the next frame. Gives how many have."""
        timeout_ms, call = to_milliseconds(timeout, "timeout"), object()
        try:
            self._rivals.add(call)
            self._wake_awaits()
            return _core.channel_await_readers(self._end, to_int(count, "count", 0), timeout_ms)
        finally:
            self._rivals.discard(call)
            self._wake_awaits()

    @property
    def n_readers(self) -> int:
        """How many readers will get the next frame."""
        return self.wait_for_readers(0)

    def fileno(self) -> int:
        """A descriptor that is readable once a call that has timed out is worth another try."""
        fd = _core.channel_fd(self._end)
        if fd < 0:
            self.wait_for_readers(0)  # which says why
        return fd

    def close(self) -> None:
        """End the stream: readers get what is left. It waits for frames that follow a stream."""
        self._leave(ends_stream=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        is_orderly = isinstance(exception, GeneratorExit) or (
            isinstance(exception, SystemExit) and not exception.code
        )
        self._leave(ends_stream=exception is None or is_orderly)

    def _leave(self, ends_stream: bool) -> None:
        if (channel := self._channel) is not None:
            _core.channel_close(channel, ends_stream)
            self._channel = None
            self._being_sent.clear()

    @property
    def _end(self) -> _core.Channel:
        if (channel := self._channel) is None:
            raise Disconnected(f"the channel {self._name!r} is closed")
        return channel

    def _wake_awaits(self) -> None:
        for wake in list(self._wakers):
            wake()

    def _send_any(
        self, channel: _core.Channel, value: Any, tag: bytes, timeout_ms: int, stream: Any
    ) -> int:
        if isinstance(value, Frame):
            tag = tag or value.tag
            if isinstance(value.dtype, dict):
                value = value.numpy() if value._owner._is_on_host else value.torch()
        elif isinstance(value, tuple | list) and not all(isinstance(v, Number) for v in value):
            raise wrong_type("a frame", "an array, or a dict with a key for each", value)
        keys = [to_text(key, "each key") for key in value] if isinstance(value, Mapping) else None
        operands = _copies.Operands(self._client, stream)
        for key in [None] if keys is None else keys:
            try:
                operands.add(value if key is None else value[key])
            except Error as error:
                raise error if key is None else type(error)(f"{key!r}: {error}") from None

        # A C call takes one stream, and each array may have its own.
        on_gpus = [
            item for item in operands.items if isinstance(item, Array) and item.device != "cpu"
        ]
        streams = {array.stream for array in on_gpus if array.stream} or {operands.stream}
        if len(streams) > 1:
            operands.wait_for_streams()
        sequence = _core.channel_send(channel, operands.items, keys, tag, streams.pop(), timeout_ms)
        self._keep_until_sent(channel, sequence, on_gpus)
        return sequence

    def _keep_until_sent(self, channel: _core.Channel, sequence: int, arrays: list[Array]) -> None:
        if arrays:
            self._being_sent[sequence] = arrays
        if self._being_sent:
            n_sent = Settings._make(_core.channel_describe(channel)).n_frames
            for sent in [each for each in list(self._being_sent) if each < n_sent]:
                self._being_sent.pop(sent, None)
