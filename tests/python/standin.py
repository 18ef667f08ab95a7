"""A small GPU array library on the stand-in driver, for programs that have it on their path."""

import contextlib
import ctypes

driver = ctypes.CDLL("libcuda.so.1")
Pointer, Size = ctypes.c_void_p, ctypes.c_size_t


class IpcHandle(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 64),)


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


def make(name, *arguments):
    """For the calls that give a handle or an address first."""
    result = Pointer()
    call(name, ctypes.byref(result), *arguments)
    return result.value


def read(address, count):
    result = (ctypes.c_uint8 * count)()
    call("cuMemcpyDtoH_v2", result, Pointer(address), Size(count))
    return list(result)


def open_ipc_handle(handle):
    return make("cuIpcOpenMemHandle_v2", IpcHandle.from_buffer_copy(handle), 1)


class Stream:
    """Nothing orders it with the default stream, and its work runs only once waited for."""

    def __init__(self):
        self.ptr = make("cuStreamCreate", 1)

    def __del__(self):
        call("cuStreamDestroy_v2", Pointer(self.ptr))

    def fill(self, address, value, count):
        call("cuMemsetD8Async", Pointer(address), value, Size(count), Pointer(self.ptr))

    @contextlib.contextmanager
    def held(self):
        driver.standin_hold(Pointer(self.ptr))
        try:
            yield
        finally:
            driver.standin_release(Pointer(self.ptr))


class Array:
    """Bytes in memory from cuMemAlloc."""

    def __init__(self, values, **fields):
        data = bytes(values)
        self.address = make("cuMemAlloc_v2", Size(len(data)))
        call("cuMemcpyHtoD_v2", Pointer(self.address), data, Size(len(data)))
        call("cuCtxSynchronize")
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": (len(data),),
            "typestr": "|u1",
            "data": (self.address, False),
        } | fields

    def __del__(self):
        call("cuCtxSetCurrent", context)  # on whichever thread drops it
        call("cuMemFree_v2", Pointer(self.address))


call("cuInit", 0)
context = Pointer(make("cuDevicePrimaryCtxRetain", 0))
call("cuCtxSetCurrent", context)
