"""Through multiprocessing, Tensors, Bundles and PyTorch's views of them stay the same memory."""

import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
import workers
from support import PATIENCE_S, in_child, n_storages, run_python, values, wait_until
from torch.utils import data

import tcopy


class Marked(torch.Tensor):
    pass


@pytest.fixture(params=["fork", "forkserver", "spawn"])
def context(request, daemon):
    return multiprocessing.get_context(request.param)


def deliver(value):
    return pickle.loads(ForkingPickler.dumps(value))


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


def test_a_delivery_is_small_and_names_its_daemon(client):
    t = client.attach(client.zeros(1 << 20).share(writable=False))
    message = bytes(ForkingPickler.dumps(t))
    assert len(message) < 300
    source = "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1])))"
    shown = run_python(source, message.hex(), TCOPY_SOCKET="/nowhere")
    assert shown == "<tcopy.Tensor float32[1048576] on cpu, read-only>"


def test_what_is_queued_inside_a_with_arrives(context):
    queue = context.Queue()
    sender = context.Process(target=workers.put_many_and_close, args=[queue])
    sender.start()
    for i in range(50):
        tensor, bundle = queue.get(timeout=PATIENCE_S / 4)
        assert bytes(tensor) == bytes(bundle.tensor) == bytes([i])
    sender.join()


def test_an_executor_returns_what_a_closed_client_made(context):
    with ProcessPoolExecutor(1, context) as executor:
        assert bytes(executor.submit(workers.make_and_close, b"ab").result(PATIENCE_S)) == b"ab"


def test_a_closed_clients_tensor_can_be_sent_until_it_is_dropped(client):
    with tcopy.connect() as closed:
        t, _dropped = closed.put(b"a"), closed.zeros(1)
    del _dropped
    assert bytes(deliver(t)) == b"a"
    wait_until(lambda: n_storages(client) == 1)
    del t
    wait_until(lambda: n_storages(client) == 0)


def test_what_was_deleted_before_it_was_sent_says_so_to_its_receiver(client):
    t, bundle = client.zeros(1), client.bundle({})
    t.delete()
    bundle.close()
    for lost, use in zip(deliver([t, bundle]), (tcopy.Tensor.numpy, list), strict=True):
        with pytest.raises(tcopy.NotFound, match="before it was sent"):
            use(lost)


def test_a_pytorch_view_stays_in_tcopy_at_both_ends(client):
    t = client.zeros((2, 3))
    array = t.torch()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        returned = pool.apply_async(workers.add_one, [array.T[1:]]).get(PATIENCE_S)
    array[0] += 1
    returned[1] += 10
    assert values(t) == array.tolist() == [[1, 2, 12], [0, 1, 11]]


@pytest.mark.parametrize(
    "make",
    [
        lambda t: torch.nn.Parameter(t.torch()),
        lambda t: torch.nn.Parameter(t.torch(), requires_grad=False),
        lambda t: t.torch().requires_grad_(),
        lambda t: t.torch().conj(),
        lambda t: t.conj().torch(),
        lambda t: t.neg().torch()[1:],
        lambda t: t.torch().as_subclass(Marked),
        lambda t: torch.from_numpy(t.numpy()),
    ],
)
def test_any_form_of_view_arrives_as_it_was(client, make):
    t = client.put(np.array([1 + 2j, 3 + 4j]))
    array = make(t)
    received = deliver(array)
    t.copy_(np.array([5 + 6j, 7 + 8j]))
    assert (type(received), received.requires_grad) == (type(array), array.requires_grad)
    assert received.tolist() == array.tolist() == make(t).tolist()


def test_a_read_only_view_is_shared_until_it_is_written(client):
    t = client.zeros(2)
    array = client.attach(t.share(writable=False)).torch()
    shared, written = deliver(array), deliver(array)
    written += 5
    array += 1
    copied = deliver(array)
    array += 1
    t.copy_(np.float32(7))
    assert [each[0].item() for each in (shared, written, copied, array)] == [7, 5, 1, 2]


@pytest.mark.parametrize("written", [0, 1])
def test_read_only_arrays_that_are_tied_arrive_tied(client, written):
    t = client.zeros(2)
    array, apart = (client.attach(t.share(writable=False)).torch() for _ in range(2))
    if written:
        array += written
    first, second, third = deliver([array, torch.nn.Parameter(array), apart])
    first += 5
    assert [each[0].item() for each in (first, second, third)] == [written + 5, written + 5, 0]
    assert second.requires_grad and not first.requires_grad


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_other_arrays_travel_as_their_libraries_send_them(client):
    t, own = client.zeros(2), torch.zeros(2)
    deliver(own).add_(1)
    deliver(t.numpy()).fill(1)
    assert own.is_shared() and (own.tolist(), values(t)) == ([1, 1], [0, 0])
    assert deliver(torch.eye(2).to_sparse()).to_dense().tolist() == [[1, 0], [0, 1]]
    with pytest.raises(RuntimeError, match="non-leaf"):
        deliver(t.torch().requires_grad_()[1:])


def test_pytorch_may_be_imported_first_or_last(daemon):
    source = """
        import pickle, sys
        from multiprocessing.reduction import ForkingPickler
        assert "torch" not in sys.modules
        t = tcopy.connect().zeros(1)
        import torch
        pickle.loads(ForkingPickler.dumps(torch.from_dlpack(t))).add_(1)
        print(t.numpy()[0])
        """
    assert run_python(source) == "1.0"
    first = source.replace('assert "torch" not in sys.modules', "")
    assert run_python(first, imports="torch, tcopy") == "1.0"


def test_what_a_loaders_worker_sent_and_nobody_read_ends_with_it(client):
    loader = data.DataLoader(
        workers.Blocks(), collate_fn=list, num_workers=2, multiprocessing_context="fork"
    )
    for _ in range(5):
        for [block] in loader:
            wait_until(lambda: n_storages(client) > 2)
            assert not block.numpy().any()
            break
    del block
    wait_until(lambda: n_storages(client) == 0, client.clients)


def test_unread_items_outlast_their_sender_until_they_are_revoked(client):
    assert in_child(lambda: ForkingPickler.dumps(tcopy.connect().zeros(1)))() == 0
    ours = ForkingPickler.dumps(client.zeros(1))
    wait_until(lambda: any(not row["connected"] and row["tokens"] for row in client.clients()))
    assert n_storages(client) == 2
    assert (client.revoke_all(gone=True), n_storages(client)) == (1, 1)
    assert (client.revoke_all(pid=os.getpid()), n_storages(client)) == (1, 0)
    with pytest.raises(tcopy.NotFound, match="revoked"):
        pickle.loads(ours).numpy()
    for options in {}, {"gone": True, "pid": 1}, {"pid": 0}:
        with pytest.raises(tcopy.InvalidArgument, match="pid"):
            client.revoke_all(**options)
