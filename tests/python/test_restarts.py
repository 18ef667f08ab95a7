"""A client, its arrays and its waits through a restart of the daemon."""

import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import wait_until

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


def test_deliveries_resume_and_those_on_their_way_are_lost(client):
    lost = pickle.dumps(client.zeros(1))
    pickle.loads(pickle.dumps(client.zeros(1)))
    crash(client)

    with pytest.raises(tcopy.NotFound, match="token"):
        pickle.loads(lost)
    assert pickle.loads(pickle.dumps(client.put(np.arange(2)))).numpy().tolist() == [0, 1]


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
