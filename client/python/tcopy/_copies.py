"""Copies: turning their operands, of any library or client, into a call."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _arrays, _core, _tensor
from ._arguments import to_stream
from ._arrays import Array
from ._errors import Error, InvalidArgument, NotFound, OutOfMemory, PermissionDenied, Unsupported
from ._fence import Fence
from ._keeper import keeper

if TYPE_CHECKING:
    from ._client import Client
    from ._tensor import Tensor

# A copy that fails in one of these ways has written nothing.
_REFUSALS = InvalidArgument, NotFound, OutOfMemory, PermissionDenied, Unsupported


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


def _write(pairs: Sequence[tuple[Any, Any]], call: Callable[..., Any], *arguments: Any) -> Any:
    """Autograd must learn that a tensor which it has saved is changed, as after PyTorch's copy_."""
    is_refused = False
    try:
        return call(*arguments)
    except _REFUSALS:
        is_refused = True
        raise
    finally:
        if (torch := sys.modules.get("torch")) and not is_refused:
            for destination, _ in pairs:
                if isinstance(destination, torch.Tensor):
                    torch.autograd.graph.increment_version(destination)


def copy(client: "Client", pairs: Sequence[tuple[Any, Any]], reshape: bool, stream: Any) -> None:
    operands = _gather(client, pairs, stream)
    operands.wait_for_streams()
    _write(pairs, _core.copy, client._core, operands.items, reshape, operands.stream)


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
    arguments = connection, operands.items, reshape, after, keeper.copied, held
    try:
        return Fence(_write(pairs, _core.copy_async, *arguments))
    finally:
        keeper.watch()
