"""Plain pickles, which carry the values. Files name the two loaders, so those never change."""

import math
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _core, _state_dicts
from ._arrays import Array
from ._errors import InvalidArgument

if TYPE_CHECKING:
    from ._bundle import Bundle
    from ._client import Client
    from ._tensor import Tensor

# The dtype, shape and device, and the elements in row-major order.
Values: TypeAlias = tuple[str, tuple[int, ...], str, list[bytes]]

# torch.save uses a protocol that has no bytes of 4 GiB.
_PIECE_BYTES = 1 << 30


def reduce_tensor(tensor: "Tensor") -> tuple[Any, ...]:
    return load_tensor, _read(tensor)


def reduce_bundle(bundle: "Bundle") -> tuple[Any, ...]:
    """Keys with the very same elements stay tied."""
    bundle._check()
    indices: dict[object, int] = {}
    keys, values = {}, list[Values]()
    for key, tensor in bundle.items():
        info = tensor._info
        layout = info.dtype, info.shape, info.strides, info.offset, info.conjugate, info.negate
        keys[key] = indices.setdefault((info.storage, layout), len(values))
        if keys[key] == len(values):
            values.append(_read(tensor))
    return load_bundle, (keys, values, bundle.metadata, bundle._metadata)


def load_tensor(dtype: str, shape: tuple[int, ...], device: str, pieces: list[bytes]) -> "Tensor":
    tensor, data = _default_client().empty(shape, dtype, device), b"".join(pieces)
    if len(data) != math.prod(shape) * tensor.itemsize:
        raise InvalidArgument(f"the pickle is damaged: it has {len(data)} bytes for {tensor!r}")
    return tensor.copy_(_describe(data, tensor))


def load_bundle(
    keys: dict[str, int], values: list[Values], metadata: dict[str, str], state_metadata: Any
) -> "Bundle":
    tensors, state = [load_tensor(*each) for each in values], _state_dicts.new_dict(state_metadata)
    state.update((key, tensors[index]) for key, index in keys.items())
    return _default_client().bundle(state, metadata)


def _default_client() -> "Client":
    from ._connecting import shared_client

    return shared_client(None)


def _describe(data: bytes | bytearray, like: "Tensor") -> Array:
    is_writable = isinstance(data, bytearray)
    return Array(data, _core.address(data), like.dtype, like.shape, None, "cpu", is_writable)


def _read(tensor: "Tensor") -> Values:
    data = bytearray(tensor.nbytes)
    tensor.copy_to(_describe(data, tensor))
    view = memoryview(data)
    pieces = [bytes(view[at : at + _PIECE_BYTES]) for at in range(0, len(data), _PIECE_BYTES)]
    return tensor.dtype, tensor.shape, tensor.device, pieces
