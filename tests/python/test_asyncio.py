"""Watching names, and waiting in asyncio."""

import asyncio
import gc
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE_S, in_child, n_storages, run_python, values, wait_until

import tcopy


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE_S))


def count(what):
    return len(os.listdir(f"/proc/self/{what}"))


async def started(coroutine):
    """A task that has had time to reach the daemon."""
    task = asyncio.ensure_future(coroutine)
    await asyncio.sleep(0.02)
    return task


@pytest.mark.parametrize("step", [next, lambda watch: run(anext(watch))], ids=["for", "async for"])
def test_a_watch_gives_the_current_version_and_then_each_newest(client, step):
    watch = client.watch("m", timeout=0.01)
    with pytest.raises(tcopy.NotFound, match="no name 'm'"):
        step(watch)
    first = client.publish("m", np.zeros(1))
    assert step(watch).version == first
    with pytest.raises(tcopy.Timeout, match=f"not newer than {first}"):
        step(watch)

    client.unpublish("m")
    wait_until(lambda: n_storages(client) == 0)
    client.publish("m", np.ones(1))
    client.update("m", np.full(1, 2))
    assert values(step(watch).tensor) == [2]


def test_a_bad_argument_is_refused_before_any_step(client):
    with pytest.raises(tcopy.InvalidArgument, match="timeout"):
        client.watch("m", timeout=-1)
    with pytest.raises(tcopy.InvalidArgument, match="'a:b'"):
        run(client.open_async("a:b"))


def test_many_watchers_follow_another_thread_with_one_poller_and_no_thread(client):
    async def follow():
        async for bundle in client.watch("m"):
            if bundle.metadata["step"] == "20":
                return values(bundle.tensor)

    def train():
        for step in range(1, 21):
            client.update("m", np.full(1, step), metadata={"step": str(step)})

    async def main():
        n_threads, n_descriptors = count("task"), count("fd")
        followers = await started(asyncio.gather(*(follow() for _ in range(300))))
        assert count("task") <= n_threads and count("fd") <= n_descriptors + 3
        await asyncio.to_thread(train)
        assert await followers == [[20]] * 300

    client.publish("m", np.zeros(1), {"step": "0"})
    run(main())


@pytest.mark.parametrize("n_turns", range(1, 7))
def test_an_open_that_is_cancelled_at_any_step_leaves_nothing(client, n_turns):
    async def main():
        n_descriptors = count("fd")
        task = asyncio.ensure_future(client.open_async("m", timeout=None))
        for _ in range(n_turns):
            await asyncio.sleep(0)
            client.status()  # so that each request has been answered by the next turn
        if not task.cancel():
            task.result().close()
        ending = await asyncio.gather(task, return_exceptions=True)
        client.unpublish("m")
        wait_until(lambda: n_storages(client) == 0, lambda: ending)
        assert count("fd") <= n_descriptors

    client.publish("m", np.zeros(1))
    gc.disable()
    try:
        run(main())
    finally:
        gc.enable()


def test_the_loop_runs_while_the_daemon_is_stopped(client):
    async def main():
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: ") T" in Path(f"/proc/{pid}/stat").read_text())
        fences = copy.copy_async(ones), written.copy_async(np.ones(2))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(fences[0], 0.01)
        waits = await started(asyncio.gather(client.open_async("m"), *fences))
        assert not waits.done()
        os.kill(pid, signal.SIGCONT)
        assert (await waits)[0].name == "m"
        assert values(copy) == values(written) == [1, 1]
        await fences[0]

    pid, ones = client.status()["pid"], client.put(np.ones(2))
    copy, written = client.zeros(2), client.zeros(2)
    client.publish("m", ones)
    rescue = threading.Timer(PATIENCE_S / 4, os.kill, [pid, signal.SIGCONT])
    rescue.start()
    try:
        run(main())
    finally:
        rescue.cancel()
        os.kill(pid, signal.SIGCONT)


def test_closing_the_client_ends_its_waits(client):
    async def main():
        with tcopy.connect() as own:
            task = await started(anext(own.watch("m")))
        with pytest.raises(tcopy.Disconnected, match="closed"):
            await task
        wait_until(lambda: client.status()["clients"] <= n_clients)

    n_clients = client.status()["clients"]
    run(main())


def test_a_watch_outlasts_a_restart_and_a_fork():
    async def main(client):
        task = await started(anext(client.watch("m", newer_than=1)))
        pid = client.status()["pid"]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{pid}"))
        assert (await client.open_async("m", timeout=None)).version == 1

        def child():
            client.update("m", np.ones(1))
            assert run(client.open_async("m")).version == 2

        assert in_child(child)() == 0
        assert values((await task).tensor) == [1]

    options = "--log-level", "error", "--memory-limit", "cpu=64M"
    with tcopy.start_daemon(*options), tcopy.connect() as client:
        client.publish("m", np.zeros(1))
        run(main(client))


def test_asyncio_is_imported_only_by_those_who_await(daemon):
    source = """
        import sys
        client = tcopy.connect()
        client.publish("m", b"x")
        next(client.watch("m"))
        print("asyncio" in sys.modules)
        """
    assert run_python(source) == "False"
