"""Tensors and bundles in other processes: by pickle, and by fork."""

import multiprocessing
import os
import pickle
import signal

import numpy as np
import pytest
import workers
from support import PATIENCE_S, in_child, n_storages, run_python, values, wait_until

import tcopy


@pytest.fixture(params=["fork", "forkserver", "spawn"])
def context(request, daemon):
    return multiprocessing.get_context(request.param)


def test_a_pool_takes_and_returns_tensors_bundles_and_clients(client, context):
    tensors = client.put_many([np.array([i]) for i in range(20)])
    version = client.publish("m", {"b": b"1", "a": b"2"}, {"k": "v"})
    with context.Pool(2) as pool:
        returned = pool.map_async(workers.double, tensors).get(PATIENCE_S)
        described = pool.apply_async(workers.describe, [client.open("m")]).get(PATIENCE_S)
        made = pool.apply_async(workers.make, [client, b"new"]).get(PATIENCE_S)
    assert [values(t) for t in tensors] == [[2 * i] for i in range(20)]
    assert [t.storage_id for t in returned] == [t.storage_id for t in tensors]
    assert described == (version, {"k": "v"}, [("b", b"1"), ("a", b"2")])
    assert bytes(made) == b"new"


@pytest.mark.parametrize("way", ["queue", "pipe"])
def test_the_sender_may_exit_before_the_receiver_reads(context, way):
    if way == "queue":
        queue = context.Queue()
        sender, receive = context.Process(target=workers.put_and_exit, args=[queue]), queue.get
    else:
        ours, theirs = context.Pipe()
        sender, receive = context.Process(target=workers.write_and_exit, args=[theirs]), ours.recv
    sender.start()
    sender.join()
    assert sender.exitcode == 0
    tensor, bundle = receive()
    assert (bytes(tensor), bytes(bundle["k"])) == (b"one", b"two")


def test_a_data_loader_reads_and_yields_tensors(client, context):
    from torch.utils import data

    table = client.put(np.arange(8).reshape(4, 2))
    loader = data.DataLoader(
        workers.Rows(client, table),
        batch_size=2,
        collate_fn=list,
        num_workers=1,
        multiprocessing_context=context,
    )
    rows, negated = zip(*[item for batch in loader for item in batch], strict=True)
    assert {row.storage_id for row in rows} == {table.storage_id}
    assert [values(row) for row in negated] == (-table.numpy()).tolist()


def test_a_pickle_is_a_small_delivery_that_names_its_daemon(client):
    t = client.attach(client.zeros(1 << 20).share(writable=False))
    message = pickle.dumps(t)
    assert len(message) < 300
    source = "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1])))"
    shown = run_python(source, message.hex(), TCOPY_SOCKET="/nowhere")
    assert shown == "<tcopy.Tensor float32[1048576] on cpu, read-only>"
    t.delete()
    wait_until(lambda: n_storages(client) == 0)
    with pytest.raises(tcopy.NotFound, match="token"):
        pickle.loads(message)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_childs_end_leaves_its_parent_everything(client, is_killed):
    t, bundle = client.put(np.arange(3)), client.bundle(np.ones(1))
    client.publish("m", {}, ephemeral=True)

    def child():
        t[0] = np.int8(9)
        t.delete()
        bundle.close()
        lock.__exit__(None, None, None)
        client.close()
        if is_killed:
            os.kill(os.getpid(), signal.SIGKILL)

    lock = client.lock("m")
    with lock:
        assert in_child(child)() == (-signal.SIGKILL if is_killed else 0)
        with pytest.raises(tcopy.Timeout), client.lock("m", timeout=0):
            pass
    assert (values(t), values(bundle.tensor), len(client.open("m"))) == ([9, 1, 2], [1], 0)


def test_a_child_keeps_what_its_parent_lets_go_of(client):
    parent = tcopy.connect()
    t, arrays = parent.put(np.arange(3)), [parent.put(np.arange(4)).numpy()]

    def child():
        parent.open("go", timeout=PATIENCE_S)
        assert (values(t), arrays[0].tolist()) == ([0, 1, 2], [0, 1, 2, 3])

    status = in_child(child)
    arrays.clear()
    parent.close()
    client.publish("go", {str(i): np.full(4, -1) for i in range(100)})
    assert status() == 0


def test_a_child_makes_asynchronous_copies_of_its_own(client):
    t = client.zeros(1 << 22)
    fence = t.copy_async(np.ones(1 << 22))

    def child():
        mine = client.zeros(2)
        mine.copy_async(np.ones(2))
        wait_until(lambda: values(mine) == [1, 1])

    assert in_child(child)() == 0
    fence.wait()
    assert t.numpy().all()
