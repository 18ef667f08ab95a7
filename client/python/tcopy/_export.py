"""A Tensor as other libraries' arrays. Each export holds a mapping, and so its memory.

On the host, each export of a read-only tensor is copy-on-write, as PyTorch writes to whatever it is
given, a read-only NumPy array included.

A Bundle exports thousands, so what depends only on a tensor's dtype, device and flags is worked out
apart, as an Export.
"""

import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._arguments import to_int
from ._dtypes import DL_CPU, DL_CUDA, SPELLINGS
from ._errors import InvalidArgument, NotExportable, NotFound, Unsupported

if TYPE_CHECKING:
    from ._client import Client
    from ._tensor import Info, Tensor

_BYTE_ORDER = "<" if sys.byteorder == "little" else ">"


class Export(NamedTuple):
    """`_core` reads the fields in this order."""

    format: str  # of the Memory's elements, for a consumer of its buffer
    convert: Callable[[_core.Memory], Any]

    def apply(self, tensor: "Tensor") -> Any:
        return self.convert(_core.map(tensor._client._core, tensor._id, self.format))


def _refuse_lazy(info: "Info", way: str) -> None:
    if info.conjugate or info.negate:
        flag = "conjugated" if info.conjugate else "negated"
        raise NotExportable(
            f"{way} cannot say that the tensor is lazily {flag}: "
            "resolve that with client.put(tensor, copy=True)"
        )


def _refuse_dtype(dtype: str, way: str) -> NotExportable:
    other_way = "" if dtype.startswith("q") else ", or use torch()"  # which has no scale for it
    return NotExportable(f"{way} has no {dtype}: reinterpret it as integers{other_way}")


def _spell_as_integer(itemsize: int) -> Any:
    return SPELLINGS[f"int{8 * itemsize}"]


def _check_on_host(info: "Info", way: str) -> None:
    _refuse_lazy(info, way)
    if info.device != "cpu":
        raise NotExportable(
            f"{way} needs host memory, and the tensor is on a GPU: "
            'copy it with client.put(tensor, device="cpu")'
        )


def to_buffer(tensor: "Tensor", has_shape: bool) -> _core.Memory:
    """torch.asarray asks for plain bytes, and would give those for the tensor's values."""
    if not has_shape:
        raise NotExportable("a Tensor is not plain bytes: for those, pass memoryview(tensor)")
    element_format = SPELLINGS[tensor.dtype].buffer
    if not element_format:
        raise _refuse_dtype(tensor.dtype, "the buffer protocol")
    _check_on_host(tensor._info, "the buffer protocol")
    return _core.map(tensor._client._core, tensor._id, element_format)


def _find_in_ml_dtypes(name: str) -> Any:
    try:
        dtype = getattr(importlib.import_module("ml_dtypes"), name, None)
    except ModuleNotFoundError as error:
        raise NotExportable(f"NumPy has {name} only with the package ml_dtypes") from error
    if dtype is None:
        raise _refuse_dtype(name, "NumPy")
    return dtype


def to_numpy(client: "Client", info: "Info") -> Export:
    asarray = importlib.import_module("numpy").asarray
    element_format = SPELLINGS[info.dtype].buffer
    dtype = None if element_format else _find_in_ml_dtypes(info.dtype)
    _check_on_host(info, "NumPy")
    if element_format:
        return Export(element_format, asarray)
    integers = _spell_as_integer(info.itemsize).buffer
    return Export(integers, lambda memory: asarray(memory).view(dtype))


def dlpack_device(client: "Client", device: str) -> tuple[int, int]:
    if device == "cpu":
        return DL_CPU, 0
    name = client._name_device(device)
    backend, _, ordinal = name.partition(":")
    if backend != "cuda":
        raise BufferError(f"tcopy has no DLPack device type for {name}")
    return DL_CUDA, int(ordinal)


def _check_reachable(client: "Client", device: str) -> None:
    try:
        client._name_device(device)
    except (NotFound, Unsupported) as error:
        raise NotExportable(str(error)) from None


def _locate(tensor: "Tensor") -> tuple[int, int]:
    _check_reachable(tensor._client, tensor._info.device)
    return tensor.__dlpack_device__()


def to_capsule(
    tensor: "Tensor",
    stream: int | None,
    max_version: tuple[int, int] | None,
    device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """The consumer's stream has nothing to wait for: a copy that is done is done for all."""
    info, data_type = tensor._info, SPELLINGS[tensor.dtype].dlpack
    if stream is not None and to_int(stream, "stream", -1, 2**64 - 1) == 0:
        raise InvalidArgument("the stream 0 is ambiguous in DLPack: use 1 or 2")
    if stream is not None and info.device == "cpu" and (device is None or device[0] == DL_CPU):
        raise InvalidArgument(f"the host has no streams, so stream must be None, not {stream}")
    if not data_type:
        raise _refuse_dtype(tensor.dtype, "DLPack")

    target = None
    if device is not None and tuple(device) != _locate(tensor):
        if device[0] not in (DL_CPU, DL_CUDA) or device[1] < 0 or copy is False:
            raise NotExportable(f"the tensor is on {tensor.device}, not on DLPack's {device}")
        target, copy = "cpu" if device[0] == DL_CPU else f"cuda:{device[1]}", True
        _check_reachable(tensor._client, target)
    if copy is None and (info.conjugate or info.negate):
        copy = True
    if copy:
        tensor = tensor._client.put(tensor, device=target, copy=True)
    _refuse_lazy(tensor._info, "DLPack")
    is_versioned = max_version is not None and max_version[0] >= 1
    place = _locate(tensor)
    capsule_of = _core.dlpack_exporter(place, data_type, is_versioned, bool(copy))
    return Export("B", capsule_of).apply(tensor)


def to_jax(tensor: "Tensor") -> Any:
    """JAX takes fewer layouts by DLPack than from NumPy."""
    jnp = importlib.import_module("jax.numpy")
    is_plain = tensor.device == "cpu" and not tensor.conjugated and not tensor.negated
    return jnp.asarray(tensor.numpy()) if is_plain else jnp.from_dlpack(tensor)


@functools.cache
def _way_to_torch(name: str, itemsize: int) -> tuple[Any, tuple[int, int, int], Any]:
    """PyTorch, the type to export, and the dtype to view that as, if it is another.

    The rarer dtypes go as integers: more releases of PyTorch have them than import them.
    """
    torch = importlib.import_module("torch")
    if not hasattr(torch, name):
        raise NotExportable(f"PyTorch {torch.__version__} has no {name}")
    spelling = SPELLINGS[name]
    if spelling.dlpack and (spelling.buffer or name == "bfloat16"):
        return torch, spelling.dlpack, None
    return torch, _spell_as_integer(itemsize).dlpack, getattr(torch, name)


def to_torch(client: "Client", info: "Info") -> Export:
    torch, data_type, dtype = _way_to_torch(info.dtype, info.itemsize)
    place, from_dlpack = dlpack_device(client, info.device), torch.from_dlpack
    capsule_of = _core.dlpack_exporter(place, data_type, False, False)

    def convert(memory: _core.Memory) -> Any:
        return from_dlpack(capsule_of(memory))

    def convert_and_adjust(memory: _core.Memory) -> Any:
        result = convert(memory) if dtype is None else convert(memory).view(dtype)
        result = result.conj() if info.conjugate else result
        return torch._neg_view(result) if info.negate else result

    is_plain = dtype is None and not info.conjugate and not info.negate
    return Export("B", convert if is_plain else convert_and_adjust)


def to_parameter(client: "Client", info: "Info") -> Export:
    parameter, convert = (
        importlib.import_module("torch").nn.Parameter,
        to_torch(client, info).convert,
    )
    return Export("B", lambda memory: parameter(convert(memory), requires_grad=False))


class _ReadOnlyData(tuple[int, bool]):
    """The interface's (address, read-only) of a read-only tensor.

    PyTorch has no read-only tensors. It ignores that flag in DLPack, but here refuses the array
    for it. It reads the tuple's slots from C, so they say False, and all other readers get True.
    """

    def __iter__(self) -> Iterator[Any]:
        return iter((super().__getitem__(0), True))

    def __getitem__(self, index: Any) -> Any:
        return (*self,)[index]

    def __eq__(self, other: object) -> bool:
        return (*self,) == other

    def __ne__(self, other: object) -> bool:
        return (*self,) != other

    def __hash__(self) -> int:
        return hash((*self,))

    def __repr__(self) -> str:
        return repr((*self,))


def to_interface(tensor: "Tensor") -> tuple[_core.Memory, dict[str, Any]]:
    """Gives the mapping too, which the caller must keep."""
    info, kind = tensor._info, SPELLINGS[tensor.dtype].interface
    _refuse_lazy(info, "__cuda_array_interface__")
    if not kind:
        raise _refuse_dtype(info.dtype, "__cuda_array_interface__")

    memory = _core.map(tensor._client._core, tensor._id, "B")
    data = (_core.address(memory) if tensor.size else 0, False)
    return memory, {
        "version": 3,
        "shape": info.shape,
        "strides": tuple(stride * info.itemsize for stride in info.strides),
        "typestr": ("|" if info.itemsize == 1 else _BYTE_ORDER) + kind,
        "data": data if info.writable else _ReadOnlyData(data),
        "stream": None,
    }
