"""Copies and puts: turning their operands, of any library or client, into a call."""

import contextlib
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _arrays, _core, _tensor
from ._arguments import Place, to_stream
from ._arrays import Array
from ._errors import Error, NotFound, PermissionDenied
from ._fence import Fence
from ._keeper import keeper

if TYPE_CHECKING:
    from ._client import Client
    from ._tensor import Tensor

_ANYWHERE = Place(None, 0, 0)
_COPYING = {None: 0, True: 1, False: 2}


class Operands:
    """Holds what its items stand for."""

    def __init__(self, client: "Client", stream: Any = None) -> None:
        self.client = client
        self.stream = to_stream(stream)
        self.items: list[int | Array] = []
        self._tensors: list[Tensor] = []
        self._repacked: _arrays.Repacked = {}

    def add(self, value: Any, *, is_written: bool = False) -> None:
        if isinstance(value, _tensor.Tensor):
            self.items.append(self._take_tensor(value, is_written))
        else:
            self.items.append(
                _arrays.describe(value, self.stream, is_written=is_written, repacked=self._repacked)
            )

    def wait_for_streams(self) -> None:
        """A C call takes one stream, and each array may have its own."""
        arrays = [item for item in self.items if isinstance(item, Array) and item.stream]
        for device, stream in {(array.device, array.stream) for array in arrays}:
            _core.stream_wait(self.client._core, device, stream)

    def _take_tensor(self, tensor: "Tensor", is_written: bool) -> int | Array:
        if tensor._client is not self.client:
            token = tensor.share()
            try:
                ours = _tensor.Tensor(self.client, _core.attach(self.client._core, token))
            except NotFound:
                return _describe_foreign(tensor, is_written)
            finally:
                with contextlib.suppress(Error):
                    tensor._client.revoke(token)
            tensor = ours
        self._tensors.append(tensor)
        return tensor._id


def _describe_foreign(tensor: "Tensor", is_written: bool) -> Array:
    """Another daemon's tensor is, to this one, the caller's own memory."""
    info = tensor._info
    if is_written and not info.writable:
        raise PermissionDenied("the destination is read-only")
    memory = _core.map(tensor._client._core, tensor._id, "B")
    layout = info.dtype, info.shape, info.strides, info.device
    return Array(memory, _core.address(memory), *layout, True, 0, info.conjugate, info.negate)


def _gather(client: "Client", pairs: Sequence[tuple[Any, Any]], stream: Any) -> Operands:
    operands = Operands(client, stream)
    for number, (destination, source) in enumerate(pairs):
        try:
            operands.add(destination, is_written=True)
            operands.add(source)
        except Error as error:
            if len(pairs) > 1:
                error.args = (f"pair {number}: {error}",)
            raise
    return operands


def copy(client: "Client", pairs: Sequence[tuple[Any, Any]], reshape: bool, stream: Any) -> None:
    operands = _gather(client, pairs, stream)
    operands.wait_for_streams()
    _core.copy(client._core, operands.items, reshape, operands.stream)


def copy_async(
    client: "Client", pairs: Sequence[tuple[Any, Any]], reshape: bool, stream: Any
) -> Fence:
    operands = _gather(client, pairs, stream)
    arrays = [item for item in operands.items if isinstance(item, Array)]
    streams = {array.stream for array in arrays} - {0}
    if len(streams) > 1:
        operands.wait_for_streams()
    after = operands.stream or (streams.pop() if len(streams) == 1 else 0)
    connection = client._core
    held = (connection, arrays) if arrays else None  # disconnecting could cancel the copy
    try:
        return Fence(
            _core.copy_async(connection, operands.items, reshape, after, keeper.copied, held)
        )
    finally:
        keeper.watch()


def put(
    client: "Client",
    values: Sequence[Any],
    labels: Sequence[object] | None,
    *,
    dtype: str | None = None,
    place: Place = _ANYWHERE,
    pinned: bool = False,
    copy: bool | None = None,
    stream: Any = None,
) -> list["Tensor"]:
    """With `labels`, only floating values are cast, and an error says whose it is."""
    changes_nothing = dtype is None and place == _ANYWHERE and not pinned and not copy
    operands = Operands(client, stream)
    results: dict[int, Tensor] = {}
    sent: list[int] = []
    at = None
    try:
        for at, value in enumerate(values):
            if changes_nothing and isinstance(value, _tensor.Tensor) and value._client is client:
                results[at] = value.__copy__()
            else:
                operands.add(value)
                sent.append(at)
        at = sent[0] if len(sent) == 1 else None

        operands.wait_for_streams()
        if operands.stream:
            _wait_for_tensors(client, values, operands.stream)
        copying = _COPYING[copy if copy is None else bool(copy)]
        options = place, pinned, dtype, labels is not None, copying, operands.stream
        ids = _core.put(client._core, operands.items, *options)
    except Error as error:
        _label(error, labels, sent, at)
        raise

    results.update((at, _tensor.Tensor(client, id_)) for at, id_ in zip(sent, ids, strict=True))
    return [results[at] for at in range(len(values))]


def _wait_for_tensors(client: "Client", values: Sequence[Any], stream: int) -> None:
    """The caller's stream may be writing a tensor that is shared, which no copy waits for."""
    devices = {value._info.device for value in values if isinstance(value, _tensor.Tensor)}
    for device in devices - {"cpu"}:
        _core.stream_wait(client._core, device, stream)


def _label(error: Error, labels: Sequence[object] | None, sent: list[int], at: int | None) -> None:
    message = str(error)
    if match := re.match(r"input (\d+): ", message):
        at, message = sent[int(match[1])], message[match.end() :]
    if labels is not None and at is not None:
        message = f"input {labels[at]!r}: {message}"
    error.args = (message,)
