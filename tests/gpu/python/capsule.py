"""A DLPack producer for a row-major int32 matrix at a bare address."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

# From dlpack.h.
CUDA = 2
SIGNED_INTEGER = 0

Deleter = ctypes.CFUNCTYPE(None, c_void_p)
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)

# A consumer may look at what it was given, and call its deleter, at any later time.
_exported = []


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("dtype_code", c_uint8),
        ("dtype_bits", c_uint8),
        ("dtype_lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Managed(ctypes.Structure):
    NAME = b"dltensor"
    _fields_ = (("tensor", Tensor), ("context", c_void_p), ("deleter", Deleter))


class ManagedVersioned(ctypes.Structure):
    NAME = b"dltensor_versioned"
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", Deleter),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


class Matrix:
    """No work may be pending on the memory: a consumer's stream is not made to wait."""

    def __init__(self, address, shape, device_type=CUDA):
        self.capsule_name = None
        self.n_holders = 0
        self._tensor = Tensor(
            data=address,
            device_type=device_type,
            rank=2,
            dtype_code=SIGNED_INTEGER,
            dtype_bits=32,
            dtype_lanes=1,
            shape=(c_int64 * 2)(*shape),
            strides=(c_int64 * 2)(shape[1], 1),
        )

    def __dlpack_device__(self):
        return self._tensor.device_type, self._tensor.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("the matrix is exported only in place")

        fields = {"tensor": self._tensor, "deleter": Deleter(self._release)}
        versioned = max_version is not None and max_version[0] >= 1
        managed = ManagedVersioned(major=1, **fields) if versioned else Managed(**fields)
        _exported.append(managed)
        self.capsule_name = managed.NAME.decode()
        self.n_holders += 1
        return new_capsule(ctypes.addressof(managed), managed.NAME, None)

    def _release(self, _managed):
        self.n_holders -= 1
