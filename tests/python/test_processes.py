"""Clients, tensors and bundles in a forked child."""

import os
import signal

import numpy as np
import pytest
from support import PATIENCE_S, in_child, values, wait_until

import tcopy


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
