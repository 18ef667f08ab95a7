"""Just enough of the CUDA driver, through ctypes, to share int32 values on the first GPU."""

import array
import ctypes
import os
from ctypes import byref, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p

from step import fail

# From cuda.h.
ALLOCATION_TYPE_PINNED = 1
HANDLE_TYPE_POSIX_FILE_DESCRIPTOR = 1
LOCATION_TYPE_DEVICE = 1
ACCESS_READ_WRITE = 3
GRANULARITY_MINIMUM = 0
IPC_LAZY_ENABLE_PEER_ACCESS = 1
POINTER_IS_LEGACY_IPC_CAPABLE = 10

NO_FLAGS = c_uint64(0)


class Location(ctypes.Structure):
    _fields_ = (("type", c_int), ("id", c_int))


class AllocationProperties(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        ("handle_types", c_int),
        ("location", Location),
        ("win32_metadata", c_void_p),
        ("flags", c_ubyte * 8),
    )


class Access(ctypes.Structure):
    _fields_ = (("location", Location), ("flags", c_int))


class IpcHandle(ctypes.Structure):
    _fields_ = (("bytes", c_ubyte * 64),)


class Gpu:
    """Makes the primary context, which the frameworks use too, current on this thread."""

    def __init__(self):
        self._library = ctypes.CDLL("libcuda.so.1")
        device, context = c_int(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self._location = Location(LOCATION_TYPE_DEVICE, device.value)

    def call(self, name, *arguments):
        """Plain ints pass as C's int, so anything wider must come wrapped."""
        result = getattr(self._library, name)(*arguments)
        if result != 0:
            meaning = c_char_p()
            self._library.cuGetErrorName(result, byref(meaning))
            fail(f"{name} failed: {(meaning.value or b'error').decode()} ({result})")

    def write(self, address, values):
        data = array.array("i", values).tobytes()
        self.call("cuMemcpyHtoD_v2", c_uint64(address), data, c_size_t(len(data)))
        self.call("cuCtxSynchronize")

    def read(self, address, n_values):
        data = (ctypes.c_int32 * n_values)()
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", data, c_uint64(address), c_size_t(ctypes.sizeof(data)))
        return data[:]

    def can_lend(self, address):
        capable = c_uint64()  # cuda.h says "a boolean", and not how wide
        attribute = POINTER_IS_LEGACY_IPC_CAPABLE
        self.call("cuPointerGetAttribute", byref(capable), attribute, c_uint64(address))
        return bool(capable)

    def lend(self, address):
        """Describes any address in cuMemAlloc's memory, for open()."""
        base, n_bytes, handle = c_uint64(), c_size_t(), IpcHandle()
        self.call("cuMemGetAddressRange_v2", byref(base), byref(n_bytes), c_uint64(address))
        self.call("cuIpcGetMemHandle", byref(handle), base)
        return {"handle": bytes(handle).hex(), "offset": address - base.value}

    def allocate(self, way, n_bytes):
        """Returns an address, and a description for open(). The memory is never freed."""
        if way == "vmm":
            return self._allocate_vmm(n_bytes)
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(n_bytes))
        return address.value, self.lend(address.value)

    def open(self, description):
        """Maps another process's memory, and returns the address that it described."""
        if "fd" in description:
            handle, fd = c_uint64(), c_void_p(description["fd"])
            kind = HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
            self.call("cuMemImportFromShareableHandle", byref(handle), fd, kind)
            os.close(description["fd"])
            return self._map(handle, c_size_t(description["n_bytes"]))

        base = c_uint64()
        handle = IpcHandle.from_buffer_copy(bytes.fromhex(description["handle"]))
        self.call("cuIpcOpenMemHandle_v2", byref(base), handle, c_uint(IPC_LAZY_ENABLE_PEER_ACCESS))
        return base.value + description["offset"]

    def close(self, address, description):
        self.call("cuCtxSynchronize")
        if "fd" in description:
            for name in "cuMemUnmap", "cuMemAddressFree":
                self.call(name, c_uint64(address), c_size_t(description["n_bytes"]))
        else:
            self.call("cuIpcCloseMemHandle", c_uint64(address - description["offset"]))

    def _allocate_vmm(self, n_bytes):
        kind = HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
        properties = byref(AllocationProperties(ALLOCATION_TYPE_PINNED, kind, self._location))
        granule, handle, fd = c_size_t(), c_uint64(), c_int()
        self.call("cuMemGetAllocationGranularity", byref(granule), properties, GRANULARITY_MINIMUM)
        size = c_size_t(n_bytes + -n_bytes % granule.value)
        self.call("cuMemCreate", byref(handle), size, properties, NO_FLAGS)
        self.call("cuMemExportToShareableHandle", byref(fd), handle, kind, NO_FLAGS)
        return self._map(handle, size), {"fd": fd.value, "n_bytes": size.value}

    def _map(self, handle, size):
        address, access = c_uint64(), Access(self._location, ACCESS_READ_WRITE)
        self.call("cuMemAddressReserve", byref(address), size, c_size_t(0), c_uint64(0), NO_FLAGS)
        self.call("cuMemMap", address, size, c_size_t(0), handle, NO_FLAGS)
        self.call("cuMemSetAccess", address, size, byref(access), c_size_t(1))
        self.call("cuMemRelease", handle)
        return address.value
