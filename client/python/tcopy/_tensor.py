"""Tensor."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import _copies, _core, _export, _indexing, _pickles
from ._arguments import SHARINGS, Dims, to_dims, to_int, to_optional_dtype, to_strides, to_ttl
from ._errors import Error, InvalidArgument, NotFound, PermissionDenied, WrongType
from ._fence import Fence


class Info(NamedTuple):
    """As `_core.describe` gives it."""

    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    device: str  # "cpu" or a UUID
    storage: int
    mode: int
    sharing: int
    pinned: bool
    writable: bool
    conjugate: bool
    negate: bool
    storage_bytes: int
    owner: int
    group: int
    borrowed: bool


def _refuse_as_number() -> WrongType:
    return WrongType("a Tensor is a handle, not a value: use its numpy() or torch()")


class Tensor(_core.Handle):
    """A handle on a tensor that the daemon owns. A Client makes them.

    NumPy, PyTorch, CuPy and JAX take one with no copy, and what they make of it keeps the memory.
    Through multiprocessing it stays the same memory. Any other pickle carries its values.
    """

    __slots__ = ("__weakref__",)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dimension."""
        return self._info.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """The step along each dimension, in elements."""
        return self._info.strides

    @property
    def offset(self) -> int:
        """Where the first element is in the storage, in elements."""
        return self._info.offset

    @property
    def dtype(self) -> str:
        """PyTorch's name for the elements' type, such as "bfloat16"."""
        return self._info.dtype

    @property
    def device(self) -> str:
        """Either "cpu", "cuda:N", or the UUID of a GPU that this process cannot use.

        Finding N starts CUDA, which a child that is forked later cannot use.
        """
        device = self._info.device
        try:
            return self._client._name_device(device)
        except Error:
            return device

    @property
    def writable(self) -> bool:
        """Whether this handle may write."""
        return self._info.writable

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._info.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements."""
        return self.size * self.itemsize

    @property
    def storage_id(self) -> int:
        """Equal, in all processes, for tensors that are views of one storage."""
        return self._info.storage

    @property
    def storage_bytes(self) -> int:
        """The size of its whole storage."""
        return self._info.storage_bytes

    @property
    def conjugated(self) -> bool:
        """Whether its values are the stored ones, conjugated."""
        return self._info.conjugate

    @property
    def negated(self) -> bool:
        """Whether its values are the stored ones, negated."""
        return self._info.negate

    @property
    def owner(self) -> int:
        """The uid of the user who made its memory."""
        return self._info.owner

    @property
    def group(self) -> int:
        """The gid of its memory's group."""
        return self._info.group

    @property
    def mode(self) -> int:
        """Who may open its memory, as for a file."""
        return self._info.mode

    @property
    def pinned(self) -> bool:
        """Whether it is host memory that the daemon's GPUs reach directly."""
        return self._info.pinned

    @property
    def borrowed(self) -> bool:
        """Whether its memory is a process's own: see `Client.adopt`."""
        return self._info.borrowed

    @property
    def sharing(self) -> str:
        """How its memory reaches other processes: "memfd", "vmm" or "ipc"."""
        return SHARINGS[self._info.sharing]

    def refcount(self) -> int:
        """How many handles, bundle entries and running copies hold its storage, anywhere."""
        return _core.refcount(self._client._core, self._id)

    def reinterpret(
        self, shape: Dims, strides: Dims | None = None, offset: int = 0, dtype: Any = None
    ) -> Tensor:
        """Make another tensor on this one's storage, anywhere inside it.

        `strides` are row-major by default, and `offset` counts new elements past this tensor's
        first. With `dtype`, the same bytes are read as that type.
        """
        dims = to_dims(shape, "shape")
        return self._view(
            dims, to_strides(strides, dims), to_int(offset, "offset"), to_optional_dtype(dtype)
        )

    def conj(self) -> Tensor:
        """A view with the conjugate values. Copies and `torch` apply the flag."""
        return self._view(self.shape, self.strides, conjugate=True)

    def neg(self) -> Tensor:
        """A view with the negated values. Copies and `torch` apply the flag."""
        return self._view(self.shape, self.strides, negate=True)

    def __getitem__(self, index: Any) -> Tensor:
        """A view, by integers, slices with a positive step, None and `...`."""
        return self._view(*_indexing.select(self.shape, self.strides, index))

    def __setitem__(self, index: Any, source: Any) -> None:
        """The same as `self[index].copy_(source)`."""
        self[index].copy_(source)

    def __len__(self) -> int:
        if not self.shape:
            raise WrongType("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        raise _refuse_as_number()

    # Without these, Python would parse its bytes as text.
    def __int__(self) -> int:
        raise _refuse_as_number()

    def __float__(self) -> float:
        raise _refuse_as_number()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float | complex):
            raise _refuse_as_number()
        return self is other or NotImplemented

    __hash__ = object.__hash__

    def copy_(self, source: Any, *, reshape: bool = False, stream: Any = None) -> Tensor:
        """Fill this tensor from a Tensor or any array, on any device, and return it.

        The source is broadcast and converted. With `reshape`, any shape with as many elements is
        read in row-major order. The copy starts after the work so far in `stream`, which for an
        array is by default its library's current one.
        """
        if reshape or stream is not None or not _core.quick_copy(self, source):
            _copies.copy(self._client, [(self, source)], reshape, stream)
        return self

    def copy_to(self, array: Any, *, reshape: bool = False, stream: Any = None) -> Any:
        """The reverse of `copy_`: fill the caller's own array, and return it."""
        if reshape or stream is not None or not _core.quick_copy(array, self):
            _copies.copy(self._client, [(array, self)], reshape, stream)
        return array

    def copy_async(self, source: Any, *, reshape: bool = False, stream: Any = None) -> Fence:
        """Start `copy_`. The source is kept alive, but must not change, until the fence is done."""
        return _copies.copy_async(self._client, [(self, source)], reshape, stream)

    def numpy(self) -> Any:
        """The same memory as a NumPy array. bfloat16 and float8 need the package ml_dtypes."""
        if (numpy := sys.modules.get("numpy")) and (memory := _core.quick_memory(self)):
            return numpy.asarray(memory)
        return _export.to_numpy(self._client, self._info).apply(self)

    def torch(self) -> Any:
        """The same memory as a PyTorch tensor.

        A read-only tensor on the host is copy-on-write: a write changes this array alone.
        """
        if (array := _core.quick_torch(self)) is not None:
            return array
        return _export.to_torch(self._client, self._info).apply(self)

    def ipc_handle(self) -> tuple[bytes, int]:
        """The 64 bytes for cudaIpcOpenMemHandle, and the first element's offset in bytes.

        The tensor must be made with sharing="ipc", and kept until the other program closes it.
        """
        return _core.ipc_handle(self._client._core, self._id)

    def share(self, *, ttl: float | None = 600, writable: bool | None = None) -> str:
        """Make a token for `Client.attach`, good for `ttl` seconds. By default it grants what this
        handle does. It keeps the tensor alive until it is first attached.
        """
        if writable and not self.writable:
            raise PermissionDenied("a read-only tensor cannot be shared as writable")
        return _core.share(
            self._client._core, self._id, to_ttl(ttl), False, writable is not None and not writable
        )

    def delete(self) -> None:
        """Drop this handle, as garbage collection does. Views and exported arrays stay valid."""
        if not self._drop():
            raise NotFound("the tensor was deleted already")

    def __copy__(self) -> Tensor:
        _core.retain(self._client._core, handle := self._id)
        return Tensor(self._client, handle)

    def __deepcopy__(self, memo: object) -> Tensor:
        info = self._info
        sharing = SHARINGS[info.sharing] if info.device != "cpu" else None
        return self._client.put(
            self, copy=True, mode=info.mode, sharing=sharing, pinned=info.pinned
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickles.reduce_tensor(self)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        return _export.to_capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _export.dlpack_device(self._client, self._info.device)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.numpy()
        if copy is False and dtype is not None and array.dtype != dtype:
            raise InvalidArgument(f"{self.dtype} cannot become {dtype} without a copy")
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __jax_array__(self) -> Any:
        return _export.to_jax(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Its consumers hold this object alone, so that keeps the mapping, even past `delete`."""
        if self._info.device == "cpu":
            raise AttributeError("a tensor on the host has no __cuda_array_interface__")
        if not self._interface:
            name = self._client._name_device(self._info.device)
            if not name.startswith("cuda:"):
                raise AttributeError(f"a tensor on {name} has no __cuda_array_interface__")
            self._interface = _export.to_interface(self)
        return dict(self._interface[1])

    def __repr__(self) -> str:
        try:
            info = self._info
        except NotFound:
            return "<tcopy.Tensor, deleted>"
        except Error:
            return "<tcopy.Tensor of a closed client>"
        device = self._client._device_names.get(info.device, info.device)
        notes = {
            "read-only": not info.writable,
            "conjugated": info.conjugate,
            "negated": info.negate,
        }
        shown = "".join(f", {note}" for note, applies in notes.items() if applies)
        return f"<tcopy.Tensor {info.dtype}{list(info.shape)} on {device}{shown}>"

    @property
    def _id(self) -> int:
        handle = self._handle
        if not handle or self._generation != self._client._generation:
            raise NotFound("the tensor was deleted")
        self._client._check()
        return handle

    @property
    def _info(self) -> Info:
        handle = self._id
        if not self._described:
            self._described = Info._make(_core.describe(self._client._core, handle))
        return self._described

    def _view(
        self,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None,
        offset: int = 0,
        dtype: str | None = None,
        conjugate: bool = False,
        negate: bool = False,
    ) -> Tensor:
        view = _core.reinterpret(
            self._client._core, self._id, shape, strides, offset, dtype, conjugate, negate
        )
        return Tensor(self._client, view)

    def _deliver(self, ttl_ms: int) -> str:
        """It works after the client is closed, too."""
        connection, handle = self._connection, self._handle
        if connection is None or not handle or self._generation != self._client._generation:
            raise NotFound("the tensor was deleted before it was sent")
        return _core.share(connection, handle, ttl_ms, True, False)

    def _drop_if_borrowed(self) -> None:
        connection = self._connection
        if connection and Info._make(_core.describe(connection, self._handle)).borrowed:
            self._drop()

    def _buffer(self, has_shape: bool) -> _core.Memory:
        return _export.to_buffer(self, has_shape)
