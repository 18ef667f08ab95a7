"""A Tensor as other libraries' arrays. Each export holds a mapping, and so its memory."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from . import _core
from ._arguments import to_int
from ._dtypes import DL_CPU, DL_CUDA, SPELLINGS
from ._errors import InvalidArgument, NotExportable

if TYPE_CHECKING:
    from ._tensor import Tensor

_BYTE_ORDER = "<" if sys.byteorder == "little" else ">"


def _refuse_lazy(tensor: "Tensor", way: str) -> None:
    info = tensor._info
    if info.conjugate or info.negate:
        flag = "conjugated" if info.conjugate else "negated"
        raise NotExportable(
            f"{way} cannot say that the tensor is lazily {flag}: "
            "resolve that with client.put(tensor, copy=True)"
        )


def _refuse_dtype(tensor: "Tensor", way: str) -> NotExportable:
    return NotExportable(f"{way} has no {tensor.dtype}: reinterpret it as integers, or use torch()")


def _spell_as_integer(tensor: "Tensor") -> Any:
    return SPELLINGS[f"int{8 * tensor.itemsize}"]


def _map_on_host(tensor: "Tensor", way: str, element_format: str) -> _core.Memory:
    _refuse_lazy(tensor, way)
    if tensor._info.device != "cpu":
        raise NotExportable(
            f"{way} needs host memory, and the tensor is on a GPU: "
            'copy it with client.put(tensor, device="cpu")'
        )
    return _core.map(tensor._client._core, tensor._id, element_format)


def to_buffer(tensor: "Tensor") -> _core.Memory:
    element_format = SPELLINGS[tensor.dtype].buffer
    if not element_format:
        raise _refuse_dtype(tensor, "the buffer protocol")
    return _map_on_host(tensor, "the buffer protocol", element_format)


def to_numpy(tensor: "Tensor") -> Any:
    numpy = importlib.import_module("numpy")
    if element_format := SPELLINGS[tensor.dtype].buffer:
        return numpy.asarray(_map_on_host(tensor, "NumPy", element_format))

    try:
        dtype = getattr(importlib.import_module("ml_dtypes"), tensor.dtype, None)
    except ModuleNotFoundError as error:
        raise NotExportable(f"NumPy has {tensor.dtype} only with the package ml_dtypes") from error
    if dtype is None:
        raise _refuse_dtype(tensor, "NumPy")
    memory = _map_on_host(tensor, "NumPy", _spell_as_integer(tensor).buffer)
    return numpy.asarray(memory).view(dtype)


def dlpack_device(tensor: "Tensor") -> tuple[int, int]:
    name = tensor._client._name_device(tensor._info.device)
    return (DL_CPU, 0) if name == "cpu" else (DL_CUDA, int(name.removeprefix("cuda:")))


def _capsule(tensor: "Tensor", data_type: Any, is_versioned: bool, is_copied: bool) -> object:
    device = dlpack_device(tensor)
    return _core.dlpack_export(
        tensor._client._core, tensor._id, device, data_type, is_versioned, is_copied
    )


def to_capsule(
    tensor: "Tensor",
    stream: int | None,
    max_version: tuple[int, int] | None,
    device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """The consumer's stream has nothing to wait for: a copy that is done is done for all."""
    if stream is not None and to_int(stream, "stream", -1, 2**64 - 1) == 0:
        raise InvalidArgument("the stream 0 is ambiguous in DLPack: use 1 or 2")
    data_type = SPELLINGS[tensor.dtype].dlpack
    if not data_type:
        raise _refuse_dtype(tensor, "DLPack")

    target = None
    if device is not None and tuple(device) != dlpack_device(tensor):
        if device[0] not in (DL_CPU, DL_CUDA) or copy is False:
            raise NotExportable(f"the tensor is on {tensor.device}, not on DLPack's {device}")
        target, copy = "cpu" if device[0] == DL_CPU else f"cuda:{device[1]}", True
    if copy:
        tensor = tensor._client.put(tensor, device=target, copy=True)
    _refuse_lazy(tensor, "DLPack")
    return _capsule(tensor, data_type, max_version is not None and max_version[0] >= 1, bool(copy))


def to_torch(tensor: "Tensor") -> Any:
    """The rarer dtypes go as integers: more releases of PyTorch have them than import them."""
    torch = importlib.import_module("torch")
    info, spelling = tensor._info, SPELLINGS[tensor.dtype]
    dtype = getattr(torch, info.dtype, None)
    if dtype is None:
        raise NotExportable(f"PyTorch {torch.__version__} has no {info.dtype}")

    data_type = spelling.dlpack if spelling.buffer else _spell_as_integer(tensor).dlpack
    result = torch.from_dlpack(_capsule(tensor, data_type, False, False))
    if result.dtype != dtype:
        result = result.view(dtype)
    if info.conjugate:
        result = result.conj()
    return torch._neg_view(result) if info.negate else result


def to_interface(tensor: "Tensor") -> tuple[_core.Memory, dict[str, Any]]:
    """Gives the mapping too, which the caller must keep."""
    info, kind = tensor._info, SPELLINGS[tensor.dtype].interface
    _refuse_lazy(tensor, "__cuda_array_interface__")
    if not kind:
        raise _refuse_dtype(tensor, "__cuda_array_interface__")

    memory = _core.map(tensor._client._core, tensor._id, "B")
    return memory, {
        "version": 3,
        "shape": info.shape,
        "strides": tuple(stride * info.itemsize for stride in info.strides),
        "typestr": ("|" if info.itemsize == 1 else _BYTE_ORDER) + kind,
        "data": (_core.address(memory) if tensor.size else 0, not info.writable),
        "stream": None,
    }
