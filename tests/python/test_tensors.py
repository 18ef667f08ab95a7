"""Making, describing, viewing, copying and deleting tensors."""

import copy
import os
import weakref
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
from support import n_storages, values, wait_until

import tcopy


def test_a_tensor_describes_itself(client):
    t = client.zeros((2, 3), dtype="int16", strides=(8, 2))
    assert (t.shape, t.strides, t.offset) == ((2, 3), (8, 2), 0)
    assert (t.dtype, t.device, t.writable) == ("int16", "cpu", True)
    assert (t.ndim, t.size, t.itemsize, t.nbytes, len(t)) == (2, 6, 2, 12, 2)
    assert values(t) == [[0] * 3] * 2
    assert client.empty(np.int64(4)).shape == (4,)
    assert client.empty([4]).dtype == "float32"


@pytest.mark.parametrize("shape", [(0,), (3, 0, 2), ()])
def test_degenerate_shapes_are_ordinary(client, shape):
    t = client.attach(client.put(np.ones(shape, "int8")).share())
    t.copy_(client.zeros(shape))
    for array in t.numpy(), np.from_dlpack(t), np.asarray(memoryview(t)):
        np.testing.assert_array_equal(array, np.zeros(shape, "int8"), strict=True)


@pytest.mark.parametrize("dtype", ["float64", " Float64", np.float64, np.dtype("f8"), float])
def test_a_dtype_has_many_spellings(client, dtype):
    assert client.empty(1, dtype).dtype == "float64"


def test_reinterpret_counts_new_elements_past_the_first(client):
    t = client.put(np.arange(8, dtype="int32"))
    v = t[2:].reinterpret((2, 2), strides=(1, 2), offset=1)
    assert (values(v), v.offset, v.storage_id) == ([[3, 5], [4, 6]], 3, t.storage_id)
    assert values(t[1:].reinterpret(2, (4,), offset=4, dtype="uint8")) == [2, 3]
    with pytest.raises(tcopy.InvalidArgument, match="bounds"):
        t.reinterpret(8, offset=1)


def test_lazy_flags_apply_in_copies_and_cancel(client):
    t = client.put(np.array([2 + 5j]))
    assert t.conj().copy_to(np.empty(1, complex)) == 2 - 5j
    assert t.neg()[0:].copy_to(np.empty(1, complex)) == -2 - 5j
    assert values(t.conj().conj()) == values(t.neg().neg()) == [2 + 5j]


def test_copies_broadcast_convert_and_reshape(client):
    t = client.zeros((2, 3), "int32")
    assert t.copy_(np.array([1.5, 2.5, 3.5])) is t
    t[1, 1:] = np.int8(9)
    assert [values(row) for row in t] == [[1, 2, 3], [1, 9, 9]]
    assert t.copy_to(np.empty(6), reshape=True).tolist() == [1, 2, 3, 1, 9, 9]
    assert values(t.copy_(np.arange(6), reshape=True)) == [[0, 1, 2], [3, 4, 5]]


def test_a_batch_runs_in_order_or_not_at_all(client):
    a, b, out = client.zeros(2), client.zeros(2), np.zeros(2)
    client.copy_many(iter([(a, np.array([1, 2])), (b, a), (out, b)]))
    assert out.tolist() == [1, 2]
    for bad in np.ones(3), "text":
        with pytest.raises(tcopy.InvalidArgument, match=r"^pair 1"):
            client.copy_many([(a, np.zeros(2)), (b, bad)])
    assert values(a) == [1, 2]
    client.copy_many([])


def test_an_asynchronous_copy_lets_go_of_its_source_unasked(client):
    t, source = client.zeros(1 << 22), np.full(1 << 22, 7.0)
    watch = weakref.ref(source)
    fence = t.copy_async(source)
    del source
    wait_until(lambda: watch() is None)
    assert (t.numpy() == 7).all()
    assert fence.done()
    fence.wait(0)


def test_an_asynchronous_copy_outlives_its_source_tensor(client):
    t, source = client.zeros(1 << 20), client.put(np.ones(1 << 20))
    fence = t.copy_async(source)
    source.delete()
    fence.wait()
    assert t.numpy().all()


def test_a_storage_goes_with_its_last_view(client):
    t = client.zeros(4)
    view = t[1:]
    t.delete()
    assert n_storages(client) == 1
    del view
    assert n_storages(client) == 0


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_delete_all_leaves_names_arrays_and_the_client(client):
    client.publish("m", np.ones(2))
    lone, exported, bundle = client.zeros(4), client.put(np.arange(3)), client.open("m")
    array = exported.numpy()
    client.delete_all()
    assert n_storages(client) == 2
    assert repr(exported).endswith(" deleted>")
    assert repr(bundle).endswith(" closed>")
    for use in (lone.refcount, lambda: exported.shape, bundle.numpy, bundle.is_current):
        with pytest.raises(tcopy.NotFound):
            use()
    assert array.tolist() == [0, 1, 2]
    assert values(client.open("m").tensor) == [1, 1]


def test_copy_shares_and_deepcopy_copies(client):
    t = client.put(np.arange(3))
    shallow, deep = copy.copy(t), copy.deepcopy(t)
    t[0] = np.int8(9)
    t.delete()
    assert (values(shallow), values(deep)) == ([9, 1, 2], [0, 1, 2])


def test_tensors_of_other_clients_and_daemons_are_operands(client):
    t = client.zeros(2)
    with tcopy.connect() as other:
        assert values(t.copy_(other.put(np.array([1, 2])))) == [1, 2]
    with tcopy.start_daemon(), tcopy.connect() as stranger:
        far = stranger.put(t.neg())
        assert values(t.copy_(far)) == [-1, -2]
        t.neg().copy_to(far)
        assert values(far) == [1, 2]
        with pytest.raises(tcopy.PermissionDenied):
            t.copy_to(stranger.attach(far.share(writable=False)))


def test_a_tensor_tells_all_that_c_can_ask(client):
    tensor = client.zeros((2, 3), "complex64", mode=0o640, sharing="auto")
    view = tensor[1].conj()
    assert (view.conjugated, view.negated, tensor.neg().negated) == (True, False, True)
    assert (view.owner, view.group, view.mode) == (os.getuid(), os.getgid(), 0o640)
    assert (view.storage_bytes, view.sharing) == (48, "memfd")
    assert not view.pinned and not view.borrowed
    assert tensor.refcount() == 2
    assert client.devices()[0]["bytes_used"] == 48
    assert "tcopy_storages 1\n" in client.metrics()


def test_a_batch_runs_behind_a_fence_and_keeps_its_arrays(client):
    first, second, out = client.zeros(3), client.zeros(3), np.zeros(3)
    client.copy_many_async([(first, np.arange(3.0)), (second, first), (out, second)]).wait()
    assert out.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda client: tcopy.Client("/run/tcopy.sock"), r"tcopy.connect\(\)"),
        (lambda client: client.put([1, 2]), r"numpy.asarray\(\)"),
        (lambda client: client.put({"a": b"x"}), "put_many"),
        (lambda client: client.publish("m", b"x", metdata={}), "unknown option 'metdata'"),
        (lambda client: client.publish("m", b"x", dtpye="f16"), "did you mean 'dtype'"),
        (lambda client: client.open("m", 5), "positional"),
        (lambda client: client.zeros(1).share(False), "positional"),
        (lambda client: int(client.put(b"7")[0]), "not a value"),
        (lambda client: float(client.put(b"7")[0]), "not a value"),
        (lambda client: bool(client.zeros(())), "not a value"),
        (lambda client: 0 in client.zeros(2), "not a value"),
    ],
)
def test_a_first_mistake_is_told_its_remedy(client, mistake, remedy):
    with pytest.raises(TypeError, match=remedy):
        mistake(client)


@pytest.mark.parametrize("road", ["another client", "a delivery", "read-only"])
def test_a_source_that_is_its_destination_by_another_road_is_read_first(client, road):
    grid = np.arange(300 * 300, dtype="float32").reshape(300, 300)
    t = client.put(grid)
    with tcopy.connect() as other:
        if road == "a delivery":
            same = ForkingPickler.loads(ForkingPickler.dumps(t))
        else:
            same = other.attach(t.share(writable=road != "read-only"))
        t.copy_(same.numpy().T)
    np.testing.assert_array_equal(t.numpy(), grid.T)


@pytest.mark.parametrize("use", ["publish", "share", "bundle", "send", "save"])
def test_a_reader_sees_the_copy_that_was_started_before(client, tmp_path, use):
    t, path = client.zeros(1 << 24, "uint8"), tmp_path / "t.npy"
    with tcopy.connect() as reader:
        early, bundle = reader.attach(t.share()).numpy(), client.bundle(t)
        t.copy_async(np.ones(1 << 24))
        {
            "publish": lambda: client.publish("m", t),
            "share": lambda: t.share(ttl=0),
            "bundle": lambda: bundle.share(ttl=0),
            "send": lambda: ForkingPickler.loads(ForkingPickler.dumps(t)),
            "save": lambda: bundle.save(path),
        }[use]()
        assert early[-1] == 1 and early.all()
    assert use != "save" or np.load(path).all()


def test_a_batch_that_runs_out_of_memory_writes_nothing():
    with tcopy.start_daemon("--memory-limit", "cpu=24M"), tcopy.connect() as client:
        small, large = client.zeros(2), client.zeros((2048, 2048))
        turned = large.reinterpret(large.shape, large.strides[::-1])
        with pytest.raises(tcopy.OutOfMemory, match="pair 1"):
            client.copy_many([(small, client.put(np.ones(2))), (large, turned)])
        assert values(small) == [0, 0]
