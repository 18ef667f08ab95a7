"""Signals, threads, garbage collection, exit and limits."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PATIENCE_S, in_child, interrupt_soon, n_storages, run_python, wait_until

import tcopy


def test_ctrl_c_ends_a_wait_for_a_name(client):
    with interrupt_soon():
        client.open("m", timeout=PATIENCE_S)
    client.publish("m", np.ones(1))
    client.unpublish("m")
    assert n_storages(client) == 0


def test_ctrl_c_ends_a_wait_for_a_lock(client):
    with client.lock("m"), interrupt_soon(), client.lock("m", timeout=PATIENCE_S):
        pass
    with client.lock("m", timeout=0):
        pass


def test_ctrl_c_ends_a_load_or_save_and_leaves_nothing(client, tmp_path):
    def stall(done, total):
        wait_until(lambda: False)

    path = str(tmp_path / "t.npy")
    with client.bundle(np.ones(1 << 22)) as bundle:
        with interrupt_soon():
            bundle.save(path, progress=stall)
        assert os.listdir(tmp_path) == []
        bundle.save(path)
    with interrupt_soon():
        client.load(path, "m", progress=stall)
    assert (client.names(), n_storages(client)) == ([], 0)


@pytest.mark.parametrize("call", ["put", "zeros"])
def test_ctrl_c_during_an_allocation_leaks_nothing(client, call):
    source = np.ones(1 << 22) if call == "put" else 1 << 26
    with interrupt_soon():
        while True:
            getattr(client, call)(source)
    assert n_storages(client) == 0


def test_closing_a_client_ends_its_waits(client):
    def take_lock():
        with waiter.lock("m", timeout=PATIENCE_S):
            pass

    with client.lock("m"), tcopy.connect() as waiter, ThreadPoolExecutor() as pool:
        waits = [pool.submit(waiter.open, "m", timeout=PATIENCE_S), pool.submit(take_lock)]
        waiter.status()
        waiter.close()
        for wait in waits:
            assert isinstance(wait.exception(), tcopy.Disconnected)


def test_a_save_survives_the_closing_of_its_bundle(client, tmp_path):
    bundle = client.bundle(np.arange(3))
    bundle.save(tmp_path / "t.npy", progress=lambda done, total: bundle.close())
    assert np.load(tmp_path / "t.npy").tolist() == [0, 1, 2]


def one_of_everything():
    client = tcopy.connect()
    t, lock = client.zeros(4), client.lock("m", timeout=0)
    lock.__enter__()
    exports = [t.numpy(), np.from_dlpack(t), memoryview(t), t.__dlpack__()]
    return [client, t, client.bundle(t), t.copy_async(t), lock, *exports]


def test_objects_may_be_dropped_on_any_thread(client):
    for order in 1, -1:
        objects = one_of_everything()[::order]
        while objects:
            thread = threading.Thread(target=objects.pop)
            thread.start()
            thread.join()


def test_cycles_may_be_collected_in_the_middle_of_any_call(client):
    thresholds = gc.get_threshold()
    gc.set_threshold(1, 1, 1)
    try:
        for i in range(200):
            cycle = [client.put(np.full(2, i)), client.bundle({}), tcopy.connect().zeros(1)]
            cycle += [cycle, cycle[0].numpy()]
            assert cycle[-1].tolist() == [i, i]
    finally:
        gc.set_threshold(*thresholds)


@pytest.mark.parametrize("start", ["", "tcopy.start_daemon()"])
def test_a_program_may_exit_with_everything_alive(daemon, start):
    run_python(f"""
        import builtins, threading, numpy as np
        {start}
        client = tcopy.connect()
        t, lock = client.zeros(1 << 22), client.lock("m")
        lock.__enter__()
        builtins.kept = [t.numpy(), np.from_dlpack(t), t.__dlpack__(), client.bundle(t), t[1:]]
        kept.append(kept)

        def wait():
            try:
                client.open("absent", timeout=None)
            except tcopy.Disconnected:
                pass

        threading.Thread(target=wait, daemon=True).start()
        t.copy_async(np.ones(1 << 22))
        """)


def test_a_copy_that_is_running_at_exit_finishes(client):
    t = client.zeros(1 << 23)
    source = (
        "import numpy, sys; tcopy.connect().attach(sys.argv[1]).copy_async(numpy.ones(1 << 23))"
    )
    run_python(source, t.share())
    assert t.numpy().all()


def test_threads_and_a_forked_child_share_a_client(client):
    def work(seed):
        for i in range(seed * 1000, seed * 1000 + 1000):
            t = client.empty(4, "int32").copy_(np.int32(i))
            assert t.numpy().tolist() == [i] * 4
            t.delete()

    with ThreadPoolExecutor(8) as pool:
        results = pool.map(work, range(8))
        assert in_child(lambda: work(8))() == 0
        assert len(list(results)) == 8


def test_few_descriptors_hold_many_tensors(daemon):
    run_python("""
        import contextlib, os, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        client = tcopy.connect()
        views = [memoryview(client.put(i.to_bytes(16))) for i in range(10_000)]
        assert [int.from_bytes(view) for view in views] == list(range(10_000))

        big, spare = client.zeros(64 << 20, "uint8"), []
        with contextlib.suppress(OSError):
            while True:
                spare.append(os.dup(0))
        try:
            memoryview(big)
        except tcopy.LimitExceeded as error:
            assert "256" in str(error), error
        else:
            raise AssertionError("it was mapped with no descriptor")
        os.close(spare.pop())
        assert memoryview(big)[-1] == 0
        """)
