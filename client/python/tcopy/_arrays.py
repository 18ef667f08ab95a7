"""Other libraries' arrays, described for the C API. No library is imported here."""

import functools
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from . import _core, _dtypes
from ._arguments import LEGACY_STREAM, to_dims, to_stream, to_strides, wrong_type
from ._errors import InvalidArgument, PermissionDenied, Unsupported

_OUR_BYTE_ORDERS = "@=|" + ("<" if sys.byteorder == "little" else ">!")
_BUFFER_KINDS = (
    {"?": "b", "c": "u", "Zf": "c", "Zd": "c"}
    | dict.fromkeys("bhilqn", "i")
    | dict.fromkeys("BHILQN", "u")
    | dict.fromkeys("efd", "f")
)


class Array(NamedTuple):
    """`_core` reads the fields in this order."""

    owner: object  # keeps the memory
    address: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    device: str
    writable: bool
    stream: int = 0  # that may have work on it; 0 for none
    conjugate: bool = False
    negate: bool = False


# Originals and their copies, by the original's elements: so that equal inputs stay tied.
Repacked: TypeAlias = dict[object, tuple[Any, Any]]


def describe(
    value: Any, stream: int = 0, *, is_written: bool = False, repacked: Repacked | None = None
) -> Array:
    """`stream` is the caller's choice, in place of the library's current one.

    A source that tcopy cannot read in place is copied into `repacked`, if that is given.
    """
    torch, numpy, jax = map(sys.modules.get, ("torch", "numpy", "jax"))
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        array = _from_numpy(numpy, value, None if is_written else repacked)
    elif isinstance(value, Array):
        array = value
    elif torch and isinstance(value, torch.Tensor):
        array = _from_torch(torch, value, stream)
    elif is_written and jax and isinstance(value, jax.Array):
        raise PermissionDenied("the destination is a JAX array, which must never change")
    elif hasattr(type(value), "__dlpack__"):
        array = _from_capsule(_ask_for_capsule(value, stream, is_written), stream)
    elif type(value).__name__ == "PyCapsule":
        array = _from_capsule(value, stream)
    elif hasattr(value, "__cuda_array_interface__"):
        array = _from_interface(value, stream)
    else:
        array = _from_buffer(value)

    if is_written and not array.writable:
        raise PermissionDenied(f"the destination, a {type(value).__qualname__}, is read-only")
    return array


def _check_dtype(name: str | None, spelled: object) -> str:
    if name is None or name not in _dtypes.SPELLINGS:
        raise Unsupported(f"tcopy has no dtype for {spelled}")
    return name


@functools.lru_cache
def _name_numpy_dtype(dtype: Any) -> str:
    return _check_dtype(dtype.name, f"NumPy's {dtype}")


@functools.lru_cache
def _name_torch_dtype(dtype: Any) -> str:
    return _check_dtype(str(dtype).removeprefix("torch."), dtype)


def _in_elements(shape: tuple[int, ...], strides: tuple[int, ...], size: int) -> tuple[int, ...]:
    if any(stride % size and count > 1 for count, stride in zip(shape, strides, strict=True)):
        raise Unsupported(f"the strides {strides} are not whole elements of {size} bytes")
    return tuple([stride // size for stride in strides])


def _from_numpy(numpy: Any, value: Any, repacked: Repacked | None) -> Array:
    if hasattr(value, "mask"):
        raise Unsupported("a masked array would lose its mask: pass array.filled()")
    dtype = value.dtype
    name = _name_numpy_dtype(dtype)
    array = numpy.asarray(value)
    try:
        if not dtype.isnative:
            raise Unsupported(f"the array's dtype {dtype.str} has another machine's byte order")
        strides = _in_elements(array.shape, array.strides, dtype.itemsize)
    except Unsupported:
        if repacked is None:
            raise
        key = array.__array_interface__["data"][0], dtype, array.shape, array.strides
        if key not in repacked:
            repacked[key] = array, array.astype(dtype.newbyteorder("="), order="C")
        array, strides = repacked[key][1], None

    address, read_only = array.__array_interface__["data"]
    writable = not read_only and isinstance(value, numpy.ndarray)
    return Array(array, address, name, array.shape, strides, "cpu", writable)


def _from_torch(torch: Any, value: Any, stream: int) -> Array:
    """DLPack would refuse a parameter, and silently drop a lazy negation."""
    if value.is_nested:
        raise Unsupported("a nested tensor has no one shape: pass its parts")
    if value.is_quantized:
        raise Unsupported(
            "a quantised tensor would lose its scale and zero point: store int_repr(), q_scale() "
            "and q_zero_point(), or their per-channel forms, under keys of their own"
        )
    if value.layout != torch.strided:
        raise Unsupported(f"a tensor with the layout {value.layout} is not dense: use to_dense()")
    if not value.is_cpu and not value.is_cuda:
        raise Unsupported(f"the tensor is on the device {value.device}, not on cpu or cuda")
    name = _name_torch_dtype(value.dtype)
    owner, address = _find_torch_memory(value)

    if value.is_cuda:
        device = str(value.device)
        stream = stream or to_stream(torch.cuda.current_stream(value.device))
    else:
        device, stream = "cpu", 0
    shape, strides = tuple(value.shape), value.stride()
    flags = value.is_conj(), value.is_neg()
    return Array(owner, address, name, shape, strides, device, True, stream, *flags)


def _find_torch_memory(value: Any) -> tuple[object, int]:
    """The owner is the storage, because an optimiser or a move can give the tensor another."""
    if not value.numel():
        return None, 0
    try:
        storage = value.untyped_storage()
        base = value.data_ptr() and storage.data_ptr()
    except RuntimeError:
        base = 0

    # Sharded training shrinks the storage under a parameter that is not in use.
    last = sum([(n - 1) * stride for n, stride in zip(value.shape, value.stride(), strict=True)])
    if not base or (value.storage_offset() + last + 1) * value.element_size() > storage.nbytes():
        raise Unsupported(f"this {type(value).__qualname__} has no memory behind its elements")
    return storage, base + value.storage_offset() * value.element_size()


def _ask_for_capsule(value: Any, stream: int, is_written: bool) -> object:
    """The producer makes our stream wait for its own. Writing to a copy would be lost."""
    options = {}
    if value.__dlpack_device__()[0] in (_dtypes.DL_CUDA, _dtypes.DL_CUDA_MANAGED):
        options["stream"] = stream or LEGACY_STREAM
    try:
        return value.__dlpack__(max_version=(1, 1), copy=False if is_written else None, **options)
    except TypeError:
        return value.__dlpack__(**options)


def _from_capsule(capsule: object, stream: int) -> Array:
    owner, address, place, data_type, shape, strides, flags = _core.dlpack_import(capsule)
    if data_type == _dtypes.DL_FLOAT4:
        data_type, shape, strides = _dtypes.DL_FLOAT4_PAIR, *_pair_up(shape, strides, flags)
    name = _check_dtype(_dtypes.BY_DLPACK.get(data_type), f"DLPack's type {data_type}")
    if place[0] in (_dtypes.DL_CPU, _dtypes.DL_CUDA_HOST):
        device, stream = "cpu", 0
    elif place[0] in (_dtypes.DL_CUDA, _dtypes.DL_CUDA_MANAGED):
        device, stream = f"cuda:{place[1]}", stream or LEGACY_STREAM
    else:
        raise Unsupported(f"DLPack's device type {place[0]} is neither the host nor CUDA")
    writable = not flags & _dtypes.DL_READ_ONLY
    return Array(owner, address, name, shape, strides, device, writable, stream)


def _pair_up(
    shape: tuple[int, ...], strides: tuple[int, ...] | None, flags: int
) -> tuple[tuple[int, ...], tuple[int, ...] | None]:
    """DLPack packs float4 two to a byte. As in PyTorch, that byte is an element here."""
    rows = [] if strides is None else list(zip(shape[:-1], strides[:-1], strict=True))
    if (
        flags & _dtypes.DL_PADDED
        or not shape
        or shape[-1] % 2
        or (strides is not None and strides[-1] != 1)
        or any(count > 1 and stride % 2 for count, stride in rows)
    ):
        raise Unsupported(
            f"float4 is held in packed pairs along the last dimension, and this array of shape "
            f"{shape} is not: give it whole pairs, or convert it to a float8"
        )
    halved = None if strides is None else (*[stride // 2 for _, stride in rows], 1)
    return (*shape[:-1], shape[-1] // 2), halved


def _from_interface(value: Any, stream: int) -> Array:
    fields = value.__cuda_array_interface__
    if missing := {"data", "shape", "typestr"} - fields.keys():
        raise InvalidArgument(f"the __cuda_array_interface__ has no {min(missing)!r}")
    if fields.get("mask") is not None:
        raise Unsupported("a masked array would lose its mask")

    order, kind = fields["typestr"][:1], fields["typestr"][1:]
    name = _dtypes.BY_INTERFACE.get(kind) if order in _OUR_BYTE_ORDERS else None
    name = _check_dtype(name, f"the type {fields['typestr']!r}")
    shape = to_dims(fields["shape"], "shape")
    strides = to_strides(fields.get("strides"), shape)
    if strides is not None:
        strides = _in_elements(shape, strides, int(kind[1:]))

    address, read_only = fields["data"]
    device = _core.locate(address) if address else "cuda"
    stream = stream or to_stream(fields.get("stream"))
    return Array(value, address, name, shape, strides, device, not read_only, stream)


def _from_buffer(value: Any) -> Array:
    try:
        view = memoryview(value)
    except TypeError:
        wanted = "a Tensor, or have DLPack, __cuda_array_interface__ or the buffer protocol"
        error = wrong_type("an array", wanted, value)
        if isinstance(value, Mapping):
            error.args = (f"{error}: put_many, publish and send take a flat one",)
        elif hasattr(value, "state_dict"):
            error.args = (f"{error}: pass its state_dict() to publish or put_many",)
        elif isinstance(value, list | tuple | int | float | complex):
            error.args = (f"{error}: wrap it in numpy.asarray()",)
        raise error from None

    kind = _BUFFER_KINDS.get(view.format.lstrip(_OUR_BYTE_ORDERS))
    name = _dtypes.BY_INTERFACE.get(f"{kind}{view.itemsize}")
    name = _check_dtype(name, f"the buffer format {view.format!r}")
    if view.suboffsets:
        raise Unsupported("the buffer is made of pointers to its rows")
    shape = view.shape or ()
    strides = _in_elements(shape, view.strides or (), view.itemsize)
    return Array(view, _core.address(view), name, shape, strides, "cpu", not view.readonly)
