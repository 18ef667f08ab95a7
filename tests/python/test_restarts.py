"""A client, its arrays and its waits through a restart of the daemon."""

import multiprocessing
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
import workers
from support import PATIENCE_S, wait_until

import tcopy


@pytest.fixture
def client():
    with tcopy.start_daemon("--log-level", "error"), tcopy.connect() as connected:
        yield connected


def crash(client):
    pid = client.status()["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{pid}"))


def test_the_next_call_works_and_old_tensors_can_only_be_read(client):
    client.publish("model", {"w": np.arange(3)}, metadata={"step": "7"})
    bundle = client.open("model", writable=True)
    array = bundle["w"].numpy()
    crash(client)

    assert bundle.is_current()
    with pytest.raises(tcopy.Disconnected, match="restarted"):
        bundle["w"].copy_(np.ones(3))
    with pytest.raises(tcopy.Disconnected, match="restarted"):
        bundle.share()

    again = client.open("model", writable=True)
    assert (again.version, again.metadata) == (1, {"step": "7"})
    again["w"][0] = np.int64(9)
    assert array.tolist() == [9, 1, 2]


def test_a_wait_goes_on(client):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.open, "late", timeout=60)
        crash(client)
        crash(client)
        client.publish("late", np.ones(1))
        assert waiting.result().tensor.numpy().tolist() == [1]


def test_deliveries_resume_and_those_on_their_way_raise_when_used(client):
    old = client.zeros(1)
    sent = [ForkingPickler.dumps(each) for each in (old, client.bundle(old), old.torch())]
    pickle.loads(ForkingPickler.dumps(old))
    crash(client)

    tensor, bundle, array = map(pickle.loads, sent)
    uses = [tensor.numpy, lambda: len(bundle), lambda: array.sum(), lambda: array * 2]
    uses += [lambda: torch.stack([array]), lambda: client.put(tensor), lambda: np.asarray(tensor)]
    uses += [lambda: pickle.loads(ForkingPickler.dumps(tensor)).shape]
    for use in uses:
        with pytest.raises(tcopy.NotFound, match=r"lost on its way.*token"):
            use()
    with pytest.raises(tcopy.Disconnected, match="restarted"):
        pickle.loads(ForkingPickler.dumps(old)).numpy()
    assert pickle.loads(ForkingPickler.dumps(client.put(b"a"))).numpy().tolist() == [97]


def test_an_array_from_before_travels_by_value(client):
    client.publish("m", np.arange(2))
    array = client.open("m", writable=True).tensor.torch()
    crash(client)
    received = pickle.loads(ForkingPickler.dumps(array))
    array += 1
    assert (received.tolist(), client.open("m").tensor.numpy().tolist()) == ([0, 1], [1, 2])


@pytest.mark.parametrize("ending", ["restart", "stop"])
def test_a_pool_with_tensors_queued_returns_or_raises(client, ending):
    context = multiprocessing.get_context("fork")
    gate = context.Event()
    tensors = client.put_many([np.array([i]) for i in range(8)])
    with context.Pool(1, gate.wait) as pool:
        result = pool.map_async(workers.double, tensors, 1)
        made = pool.apply_async(workers.make, [client, b"new"])
        wait_until(lambda: sum(row["tokens"] for row in client.clients()) == 8)
        if ending == "restart":
            crash(client)
        else:
            client.stop_daemon()
        gate.set()
        with pytest.raises(tcopy.Error, match="lost on its way"):
            result.get(PATIENCE_S / 4)
        made.wait(PATIENCE_S / 4)
        assert made.ready() and made.successful() == (ending == "restart")


def test_the_end_of_a_lock_that_was_lost_is_a_conflict(client):
    with pytest.raises(tcopy.Conflict, match="lock on 'm' ended"), client.lock("m"):
        crash(client)
        with tcopy.connect() as other, other.lock("m", timeout=0):
            other.publish("m", np.ones(1))
        with pytest.raises(tcopy.Conflict, match="lock"):
            client.publish("m", np.zeros(1))
    assert client.open("m").tensor.numpy().tolist() == [1]


def test_a_lost_lock_hides_no_other_exception(client):
    with pytest.raises(ZeroDivisionError), client.lock("m"):
        crash(client)
        raise ZeroDivisionError
    with client.lock("m", timeout=0):
        client.publish("m", {})
