"""A processed model's tensors, moved into tcopy and mapped again. It imports nothing of vLLM.

What is shared is each storage, as bytes, beside a layout that says how the tensors view them. So
whatever vLLM's kernels have arranged stays: padded strides, overlapping views and packed dtypes.
"""

import dataclasses
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ._bundle import Bundle
from ._client import Client
from ._modules import give_back_freed_memory
from ._tensor import Tensor

_PIECE_BYTES = 128 << 20
_SEGMENT_BYTES = 2 << 20  # the daemon reserves multiples of this
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class View(NamedTuple):
    storage: str  # a key of the bundle
    dtype: str
    offset: int
    shape: list[int]
    strides: list[int]
    is_parameter: bool


@dataclasses.dataclass
class Layout:
    views: dict[str, View]
    gpu_bytes: int  # with the daemon's rounding

    def encode(self) -> str:
        return json.dumps([self.views, self.gpu_bytes], separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> Self:
        views, gpu_bytes = json.loads(text)
        return cls({key: View(*view) for key, view in views.items()}, gpu_bytes)


def _identify(tensor: torch.Tensor) -> int:
    """The same for all views of a storage, and different for two empty storages."""
    return int(tensor.untyped_storage()._cdata)


def _view_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def _split(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    piece: list[str] = []
    n_bytes = 0
    for key, size in sizes.items():
        if piece and n_bytes + size > _PIECE_BYTES:
            yield piece
            piece, n_bytes = [], 0
        piece.append(key)
        n_bytes += size
    if piece:
        yield piece


def _free(views: Iterable[torch.Tensor]) -> None:
    """By resizing, as a kernel's object or a closure may hold a further view."""
    for view in views:
        storage = view.untyped_storage()
        view.data = view.new_empty(0)
        if storage.resizable():
            storage.resize_(0)


def move(
    client: Client, tensors: Mapping[str, torch.Tensor], parameters: Collection[str]
) -> tuple[dict[str, Tensor], Layout]:
    """Moves the storages piece by piece, and leaves the parameters empty."""
    first_keys: dict[int, str] = {}
    groups: dict[str, list[str]] = {}
    layout = Layout({}, 0)
    for key, tensor in tensors.items():
        storage = first_keys.setdefault(_identify(tensor), key)
        groups.setdefault(storage, []).append(key)
        geometry = tensor.storage_offset(), list(tensor.shape), list(tensor.stride())
        dtype = str(tensor.dtype).removeprefix("torch.")
        layout.views[key] = View(storage, dtype, *geometry, key in parameters)

    moved: dict[str, Tensor] = {}
    sizes = {key: tensors[key].untyped_storage().nbytes() for key in groups}
    for piece in _split(sizes):
        moved |= client.put_many({key: _view_bytes(tensors[key]) for key in piece}, copy=True)
        gpu_bytes = sum(sizes[key] for key in piece if not tensors[key].is_cpu)
        layout.gpu_bytes += -(-gpu_bytes // _SEGMENT_BYTES) * _SEGMENT_BYTES
        # A buffer stays, as it may be a constant that the process keeps for its next model.
        _free(tensors[key] for storage in piece for key in groups[storage] if key in parameters)
        give_back_freed_memory()
    return moved, layout


class Mapped(TorchDispatchMode):  # type: ignore[misc]
    """A bundle's `tensors`. Those whose storage no parameter views are copies, and can be written.

    In a `with`, a PyTorch operation that would change a shared storage first makes it a copy too.
    """

    def __init__(self, bundle: Bundle, layout: Layout) -> None:
        super().__init__()
        weights = {view.storage for view in layout.views.values() if view.is_parameter}
        storages = {
            key: array if key in weights else array.clone() for key, array in bundle.torch().items()
        }
        self._shared = {_identify(storages[key]): storages[key] for key in weights}
        self.tensors: dict[str, torch.Tensor] = {}
        for key, view in layout.views.items():
            storage = storages[view.storage]
            tensor = torch.empty(0, dtype=getattr(torch, view.dtype), device=storage.device)
            self.tensors[key] = tensor.set_(
                storage.untyped_storage(), view.offset, view.shape, view.strides
            )

    def is_shared(self, tensor: object) -> bool:
        return (
            isinstance(tensor, torch.Tensor)
            and tensor.layout == torch.strided
            and _identify(tensor) in self._shared
        )

    def __torch_dispatch__(
        self, operation: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        options = options or {}
        for written in filter(self.is_shared, _list_written(operation, arguments, options)):
            if operation is torch.ops.aten.copy_.default and _has_same_bits(written, arguments[1]):
                return written
            shared = self._shared.pop(_identify(written))
            # Every view of the storage follows, and the mapping goes with the clone.
            shared.untyped_storage()._swap_data_ptr_(shared.clone().untyped_storage())
        return operation(*arguments, **options)


def _list_written(operation: Any, arguments: Any, options: Mapping[str, Any]) -> Iterator[Any]:
    if torch.Tag.inplace_view in operation.tags:
        return
    for at, formal in enumerate(operation._schema.arguments):
        if formal.alias_info is not None and formal.alias_info.is_write:
            value = arguments[at] if at < len(arguments) else options.get(formal.name)
            yield from value if isinstance(value, list | tuple) else [value]


def _has_same_bits(a: torch.Tensor, b: object) -> bool:
    """vLLM computes some weights from others again, and copies each over its equal."""
    integers = _INTEGERS.get(a.itemsize)
    return (
        integers is not None
        and isinstance(b, torch.Tensor)
        and (a.dtype, a.device) == (b.dtype, b.device)
        and bool(torch.equal(a.view(integers), b.view(integers)))
    )
