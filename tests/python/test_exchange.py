"""Tensors as other libraries' arrays, and DLPack both ways."""

import ctypes
import gc
import io
import weakref
import zlib

import numpy as np
import pytest
import torch
from support import n_storages, run_python, values

import tcopy
from tcopy._dtypes import SPELLINGS

ONLY_IN_TORCH = [name for name in SPELLINGS if name.startswith(("q", "bits", "float4"))]
GRID = np.arange(12, dtype="float32").reshape(3, 4)


class Header(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


def header_of(capsule):
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return Header.from_address(get_pointer(capsule, b"dltensor_versioned"))


class Legacy:
    """A producer from before DLPack 1."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Modern(Legacy):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def read_only(client, array):
    return client.attach(client.put(array).share(writable=False))


def patterned(client, dtype):
    """A view with gaps, and its bytes."""
    t = client.empty((3, 4), dtype)
    raw = t.reinterpret((3, 4, t.itemsize), dtype="uint8").numpy()
    raw.flat = np.arange(raw.size) % (2 if dtype == "bool" else 61)
    return t[1:, ::2], raw[1:, ::2]


@pytest.mark.parametrize("dtype", SPELLINGS)
def test_torch_has_every_dtype(client, dtype):
    t, raw = patterned(client, dtype)
    array = t.torch()
    assert (array.dtype, array.shape, array.stride()) == (getattr(torch, dtype), (2, 2), (4, 2))
    assert array.data_ptr() == raw.ctypes.data
    copied = client.put(array, copy=True)
    assert copied.dtype == dtype
    assert bytes(copied.reinterpret(t.nbytes, dtype="uint8")) == raw.tobytes()


@pytest.mark.parametrize("dtype", SPELLINGS)
def test_numpy_has_a_dtype_or_says_so(client, dtype):
    t, raw = patterned(client, dtype)
    if dtype in ONLY_IN_TORCH:
        with pytest.raises(tcopy.Unsupported, match=dtype):
            t.numpy()
        return
    for array in t.numpy(), np.asarray(t):
        assert (array.dtype.name, array.ctypes.data) == (dtype, raw.ctypes.data)
        np.testing.assert_array_equal(array.astype(complex), t.torch().to(torch.complex128))
    assert client.put(t.numpy().copy()).numpy().tobytes() == raw.tobytes()


@pytest.mark.parametrize("dtype", SPELLINGS)
def test_dlpack_names_dtypes_as_torch_does(client, dtype):
    t, _ = patterned(client, dtype)
    if dtype.startswith(("q", "bits")):
        with pytest.raises(BufferError, match=dtype):
            t.__dlpack__()
        return
    array = torch.from_dlpack(t)
    assert array.dtype == getattr(torch, dtype)
    assert client.put(Modern(array)).dtype == dtype


def test_numpy_torch_and_jax_read_one_tensor(client):
    client.publish("grid", GRID)
    # JAX's threads would make this process unsafe to fork.
    run_python(
        """
        import jax.numpy as jnp, pytest
        client = tcopy.connect()
        t = client.open("grid", writable=True).tensor
        array = jnp.from_dlpack(t)
        assert array.unsafe_buffer_pointer() == t.numpy().ctypes.data
        assert float(array.sum()) == 66
        assert client.put(array).storage_id == t.storage_id
        assert client.put(jnp.ones(2, jnp.bfloat16)).numpy().tolist() == [1, 1]
        for view in t, t[:, ::2], t.neg():
            assert jnp.asarray(view).tolist() == client.put(view, copy=True).numpy().tolist()
        assert client.empty(1, jnp.bfloat16).dtype == "bfloat16"
        with pytest.raises(tcopy.PermissionDenied, match="JAX"):
            t.copy_to(jnp.zeros((3, 4)))
        """,
        JAX_PLATFORMS="cpu",
    )
    t = client.open("grid", writable=True).tensor
    in_numpy, in_torch = np.from_dlpack(t), torch.from_dlpack(t)
    in_torch += 1
    assert in_numpy.sum() == 78


@pytest.mark.parametrize("producer", [Legacy, Modern])
def test_both_kinds_of_capsule_go_both_ways(client, producer):
    source = GRID.copy()
    watch = weakref.ref(source)
    t = client.put(producer(source[::-1].T))
    del source
    assert watch() is None
    assert np.from_dlpack(producer(t)).tolist() == GRID[::-1].T.tolist()
    out = np.zeros((4, 3))
    t.copy_to(producer(out))
    assert out.tolist() == values(t)


def test_a_capsule_has_the_version_that_was_asked_for(client):
    t = client.zeros(1)
    assert '"dltensor"' in repr(t.__dlpack__()) and '"dltensor"' in repr(
        t.__dlpack__(max_version=(0, 8))
    )
    capsule = t.__dlpack__(max_version=(2, 0))
    assert (header_of(capsule).major, header_of(capsule).flags) == (1, 0)


def test_dlpack_copies_on_request(client):
    t = read_only(client, GRID)
    capsule = t.__dlpack__(max_version=(1, 0), copy=True)
    assert header_of(capsule).flags == 2
    assert client.put(np.from_dlpack(t, copy=True)).storage_id != t.storage_id
    assert client.put(np.from_dlpack(t, device="cpu", copy=False)).storage_id == t.storage_id
    for options in {"dl_device": (2, 0), "copy": False}, {"dl_device": (10, 0)}:
        with pytest.raises(BufferError, match="on cpu"):
            t.__dlpack__(**options)


def test_dlpack_refuses_what_the_array_api_says(client):
    t = client.put(GRID)
    for device in (2, 99), (2, -1):
        with pytest.raises(BufferError, match=str(device[1])):
            t.__dlpack__(dl_device=device)
    for stream in -1, 1, 2:
        with pytest.raises(ValueError, match="must be None"):
            t.__dlpack__(stream=stream)


def test_jaxs_float4_is_taken_in_pairs(daemon):
    run_python(
        """
        import jax.numpy as jnp, pytest
        client = tcopy.connect()
        array = jnp.array([[0.5, 1, 1.5, 6], [2, 3, 4, -1]], jnp.float4_e2m1fn)
        t = client.put(array)
        assert (t.dtype, t.shape) == ("float4_e2m1fn_x2", (2, 2))
        assert bytes(t.reinterpret(4, dtype="uint8")).hex() == "217354a6"
        for odd in array[:, :3], array[0, 0]:
            with pytest.raises(tcopy.Unsupported, match="pairs"):
                client.put(odd)
        """,
        JAX_PLATFORMS="cpu",
    )


def test_padded_float4_is_refused(client):
    capsule = np.zeros(4, "uint8").__dlpack__(max_version=(1, 0))
    header = header_of(capsule)
    header.code, header.bits, header.flags = 17, 4, 4
    with pytest.raises(tcopy.Unsupported, match="packed"):
        client.put(capsule)


@pytest.mark.parametrize("dtype", [None, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("convert", [torch.asarray, torch.as_tensor, torch.tensor])
def test_pytorch_gets_the_values_or_an_error(client, convert, dtype):
    t = client.put(GRID)
    if convert is torch.asarray:
        with pytest.raises(RuntimeError, match="buffer"):
            convert(t, dtype=dtype)
    else:
        assert convert(t, dtype=dtype).tolist() == GRID.tolist()


def test_a_destination_is_never_a_producers_copy(client):
    class Copier(Legacy):
        def __dlpack__(self, copy=None, **options):
            return self.array.__dlpack__(copy=copy is not False, **options)

    out = np.zeros((3, 4))
    client.put(GRID).copy_to(Copier(out))
    assert out.tolist() == GRID.tolist()


def test_a_byte_offset_and_null_strides_are_honoured(client):
    capsule = GRID[:2].__dlpack__(max_version=(1, 0))
    header_of(capsule).byte_offset, header_of(capsule).strides = 16, None
    assert values(client.put(capsule)) == GRID[1:].tolist()
    with pytest.raises(tcopy.InvalidArgument, match="has been used"):
        client.put(capsule)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("major", 2, "DLPack 2"),
        ("device_type", 10, "device type 10"),
        ("lanes", 4, r"\(2, 32, 4\)"),
        ("rank", -1, "rank -1"),
        ("shape", None, "no shape"),
        ("data", None, "NULL"),
    ],
)
def test_a_strange_capsule_is_refused_and_freed(client, field, value, cause):
    source = GRID.copy()
    watch, capsule = weakref.ref(source), source.__dlpack__(max_version=(1, 0))
    setattr(header_of(capsule), field, value)
    with pytest.raises(tcopy.Error, match=cause):
        client.put(capsule)
    del source, capsule
    gc.collect()
    assert watch() is None


def test_unconsumed_capsules_leak_nothing(client):
    capsules = [client.zeros(4).__dlpack__(max_version=(i % 2, 0)) for i in range(1000)]
    assert n_storages(client) == 1000
    capsules.clear()
    assert n_storages(client) == 0


def test_a_buffer_is_what_its_consumer_asked_for(client):
    t = client.put(GRID)
    view = memoryview(t[:, ::2])
    assert (view.format, view.shape, view.strides) == ("f", (3, 2), (16, 8))
    assert view.tolist() == GRID[:, ::2].tolist()
    assert zlib.crc32(memoryview(t)) == zlib.crc32(GRID)
    with pytest.raises(BufferError, match=r"pass memoryview\(tensor\)"):
        zlib.crc32(t)
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(client.zeros(1, "bfloat16"))
    assert io.BytesIO(bytes(48)).readinto(memoryview(t)) == 48
    assert not t.numpy().any()
    assert not hasattr(t, "__cuda_array_interface__")


def test_the_array_method_honours_its_arguments(client):
    t = client.put(GRID)
    assert t.__array__("int8").dtype == "int8"
    assert np.shares_memory(t.__array__(), t.numpy())
    assert not np.shares_memory(t.__array__(copy=True), t.numpy())
    with pytest.raises(ValueError, match="without a copy"):
        t.__array__("int8", copy=False)


def test_a_read_only_handle_stays_so(client):
    t, zeros = read_only(client, GRID), client.zeros((3, 4))
    assert not (t.writable or t[1:].writable)
    assert not (t.numpy().flags.writeable or np.from_dlpack(t).flags.writeable)
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO(bytes(48)).readinto(memoryview(t))
    for destination in t, t.numpy(), memoryview(t), Modern(t):
        with pytest.raises(tcopy.PermissionDenied, match="read-only"):
            zeros.copy_to(destination)
    assert values(t) == GRID.tolist()


def test_a_destination_that_cannot_be_written_in_place_is_refused(client):
    with pytest.raises(tcopy.Unsupported, match="byte order"):
        client.zeros(2).copy_to(np.zeros(2, ">f4"))
    with pytest.raises(tcopy.PermissionDenied):
        client.zeros(()).copy_to(np.float32(1))


@pytest.mark.parametrize(("flag", "logical"), [("conj", 2 - 5j), ("neg", -2 - 5j)])
def test_a_lazy_flag_is_carried_applied_or_refused(client, tmp_path, flag, logical):
    t = getattr(client.put(np.array([2 + 5j])), flag)()
    for export in lambda t: t.__dlpack__(copy=False), np.asarray, memoryview, tcopy.Tensor.numpy:
        with pytest.raises(BufferError, match="lazily"):
            export(t)
    assert t.torch().item() == np.from_dlpack(t).item() == torch.from_dlpack(t).item() == logical
    capsule = t.__dlpack__(max_version=(1, 0))
    assert header_of(capsule).flags == 2
    client.bundle(t).save(tmp_path / "t.npy")
    assert np.load(tmp_path / "t.npy").item() == logical


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, tcopy.Tensor.torch, memoryview])
def test_an_export_outlives_its_tensor_and_client(client, export):
    with tcopy.connect() as first:
        t = first.put(GRID)
        array = export(t)
        t.delete()
    others = client.put_many([np.full((3, 4), -1, "float32") for _ in range(100)])
    assert array.tolist() == GRID.tolist()
    assert n_storages(client) == len(others) + 1


def test_every_name_of_a_dtype_in_torch_means_the_same_here(client):
    ours = {f"torch.{name}" for name in SPELLINGS}
    names = [name for name, value in vars(torch).items() if isinstance(value, torch.dtype)]
    aliases = [name for name in names if str(getattr(torch, name)) in ours - {f"torch.{name}"}]
    assert "float" in aliases
    for name in aliases:
        assert client.empty(1, f"torch.{name}").torch().dtype == getattr(torch, name)
