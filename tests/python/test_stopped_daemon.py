"""While the daemon is stopped, every call answers its time-out and Ctrl-C, and leaks nothing."""

import asyncio
import contextlib
import copy
import inspect
import os
import pickle
import signal
import threading
import time
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace

import numpy as np
import pytest
import torch  # noqa: F401 (so that no call spends its time on importing it)
from support import n_storages, run_python, wait_until

import tcopy

ANSWER_S = 1
WAIT_S = 0.15  # long enough for a call that waits for nothing to return
ONES = np.ones(2)


def hold_lock(client, **options):
    with client.lock("free", **options):
        pass


def close_while_copying(s, **options):
    s.t.copy_async(s.t)
    s.client.close(**options)


def refuse(convert, tensor):
    with pytest.raises(TypeError):
        convert(tensor)


def exit_while_copying(s):
    with s.client:
        s.t.copy_async(s.t)


async def first_of(frames):
    return await anext(aiter(frames))


async def await_it(awaitable):
    await awaitable


WAITING = {
    "check": lambda s: tcopy.check("host-round-trip"),
    "connect": lambda s: tcopy.connect(),
    "Client.__exit__": exit_while_copying,
    "Client.attach": lambda s: s.client.attach(s.token),
    "Client.bundle": lambda s: s.client.bundle(ONES),
    "Client.channels": lambda s: s.client.channels(),
    "Client.clients": lambda s: s.client.clients(),
    "Client.close": lambda s: close_while_copying(s, timeout=None),
    "Client.copy_many": lambda s: s.client.copy_many([(s.t, s.t)]),
    "Client.create_channel": lambda s: s.client.create_channel("new", slot_bytes=64),
    "Client.delete_all": lambda s: s.client.delete_all(),
    "Client.devices": lambda s: s.client.devices(),
    "Client.empty": lambda s: s.client.empty(1),
    "Client.evict": lambda s: s.client.evict("m", "cpu"),
    "Client.load": lambda s: s.client.load(s.path, "loaded"),
    "Client.lock": lambda s: hold_lock(s.client),
    "Client.metrics": lambda s: s.client.metrics(),
    "Client.names": lambda s: s.client.names(),
    "Client.open": lambda s: s.client.open("m"),
    "Client.open_async": lambda s: asyncio.run(s.client.open_async("m")),
    "Client.prefetch": lambda s: s.client.prefetch("m"),
    "Client.publish": lambda s: s.client.publish("m", s.t),
    "Client.put": lambda s: s.client.put(ONES),
    "Client.put_many": lambda s: s.client.put_many([ONES, ONES]),
    "Client.revoke": lambda s: s.client.revoke(s.token),
    "Client.revoke_all": lambda s: s.client.revoke_all(gone=True),
    "Client.status": lambda s: s.client.status(),
    "Client.subscribe": lambda s: s.client.subscribe("full"),
    "Client.unpublish": lambda s: s.client.unpublish("m"),
    "Client.update": lambda s: s.client.update("m", ONES),
    "Client.zeros": lambda s: s.client.zeros(1),
    "Bundle.__deepcopy__": lambda s: copy.deepcopy(s.bundle),
    "Bundle.__reduce__": lambda s: pickle.dumps(s.bundle),
    "Bundle.is_current": lambda s: s.bundle.is_current(),
    "Bundle.numpy": lambda s: s.bundle.numpy(),
    "Bundle.save": lambda s: s.bundle.save(s.path),
    "Bundle.share": lambda s: s.bundle.share(),
    "Bundle.torch": lambda s: s.bundle.torch(),
    "Channel.send": lambda s: s.full.send(ONES),
    "Channel.send_async": lambda s: asyncio.run(s.full.send_async(ONES)),
    "Channel.wait_for_readers": lambda s: s.full.wait_for_readers(2),
    "Channel.write": lambda s: s.full.write(2),
    "Channel.write_async": lambda s: asyncio.run(s.full.write_async(2)),
    "Reader.__aiter__": lambda s: asyncio.run(first_of(s.reader)),
    "Reader.__iter__": lambda s: next(iter(s.reader)),
    "Reader.receive": lambda s: s.reader.receive(),
    "Reader.receive_async": lambda s: asyncio.run(s.reader.receive_async()),
    "Fence.__await__": lambda s: asyncio.run(await_it(s.t.copy_async(s.t))),
    "Fence.wait": lambda s: s.t.copy_async(s.t).wait(),
    "Tensor.__array__": lambda s: s.t.__array__(),
    "Tensor.__deepcopy__": lambda s: copy.deepcopy(s.t),
    "Tensor.__dlpack__": lambda s: s.t.__dlpack__(),
    "Tensor.__getitem__": lambda s: s.t[0],
    "Tensor.__iter__": lambda s: list(s.t),
    "Tensor.__reduce__": lambda s: pickle.dumps(s.t),
    "Tensor.__setitem__": lambda s: s.t.__setitem__(..., ONES),
    "Tensor.conj": lambda s: s.t.conj(),
    "Tensor.copy_": lambda s: s.t.copy_(ONES),
    "Tensor.copy_to": lambda s: s.t.copy_to(np.empty(2)),
    "Tensor.neg": lambda s: s.t.neg(),
    "Tensor.numpy": lambda s: s.t.numpy(),
    "Tensor.refcount": lambda s: s.t.refcount(),
    "Tensor.reinterpret": lambda s: s.t.reinterpret(1),
    "Tensor.share": lambda s: s.t.share(),
    "Tensor.torch": lambda s: s.t.torch(),
    "Watch.__anext__": lambda s: asyncio.run(anext(s.client.watch("m"))),
    "Watch.__next__": lambda s: next(s.client.watch("m")),
    "a buffer": lambda s: memoryview(s.t),
    "sending": lambda s: ForkingPickler.dumps(s.t),
    "receiving": lambda s: pickle.loads(s.delivery),
}

TIMED = {
    "connect": lambda s: tcopy.connect(timeout=WAIT_S),
    "Client.close": lambda s: close_while_copying(s, timeout=WAIT_S),
    "Client.lock": lambda s: hold_lock(s.client, timeout=WAIT_S),
    "Client.open": lambda s: s.client.open("m", timeout=WAIT_S),
    "Client.open_async": lambda s: asyncio.run(s.client.open_async("m", timeout=WAIT_S)),
    "Client.subscribe": lambda s: s.client.subscribe("full", timeout=WAIT_S),
    "Channel.send": lambda s: s.full.send(ONES, timeout=WAIT_S),
    "Channel.send_async": lambda s: asyncio.run(s.full.send_async(ONES, timeout=WAIT_S)),
    "Channel.wait_for_readers": lambda s: s.full.wait_for_readers(2, WAIT_S),
    "Channel.write": lambda s: s.full.write(2, timeout=WAIT_S),
    "Channel.write_async": lambda s: asyncio.run(s.full.write_async(2, timeout=WAIT_S)),
    "Reader.receive": lambda s: s.reader.receive(WAIT_S),
    "Reader.receive_async": lambda s: asyncio.run(s.reader.receive_async(WAIT_S)),
    "Client.watch": lambda s: next(s.client.watch("m", timeout=WAIT_S)),
    "Fence.wait": lambda s: s.t.copy_async(s.t).wait(WAIT_S),
}

PROMPT = {
    "keep_parked": lambda s: tcopy.keep_parked()(int)(),
    "unpark": lambda s: tcopy.unpark(),
    "Bundle.__contains__": lambda s: "tensor" in s.bundle,
    "Bundle.__copy__": lambda s: copy.copy(s.bundle),
    "Bundle.__enter__": lambda s: s.bundle.__enter__(),
    "Bundle.__exit__": lambda s: s.bundle.__exit__(),
    "Bundle.__getitem__": lambda s: s.bundle["tensor"],
    "Bundle.__iter__": lambda s: list(s.bundle),
    "Bundle.__len__": lambda s: len(s.bundle),
    "Bundle.__repr__": lambda s: repr(s.bundle),
    "Bundle.close": lambda s: s.bundle.close(),
    "Bundle.get": lambda s: s.bundle.get("tensor"),
    "Channel.__enter__": lambda s: s.full.__enter__(),
    "Channel.__exit__": lambda s: s.full.__exit__(None, None, None),
    "Channel.close": lambda s: s.full.close(),
    "Channel.fileno": lambda s: s.full.fileno(),
    "Client.__enter__": lambda s: s.client.__enter__(),
    "Client.__reduce__": lambda s: pickle.dumps(s.client),
    "Client.__repr__": lambda s: repr(s.client),
    "Client.copy_many_async": lambda s: s.client.copy_many_async([(s.t, s.t)]),
    "Client.watch": lambda s: s.client.watch("m"),
    "Daemon.__enter__": lambda s: s.daemon.__enter__(),
    "Daemon.__repr__": lambda s: repr(s.daemon),
    "Fence.__repr__": lambda s: repr(s.t.copy_async(s.t)),
    "Fence.done": lambda s: s.t.copy_async(s.t).done(),
    "Frame.__array__": lambda s: s.frame.__array__(),
    "Frame.__dlpack__": lambda s: s.frame.__dlpack__(max_version=(1, 0)),
    "Frame.__dlpack_device__": lambda s: s.frame.__dlpack_device__(),
    "Frame.__reduce__": lambda s: refuse(pickle.dumps, s.frame),
    "Frame.__repr__": lambda s: repr(s.frame),
    "Frame.commit": lambda s: s.empty.write(2).commit(),
    "Frame.numpy": lambda s: s.frame.numpy(),
    "Frame.torch": lambda s: s.frame.torch(),
    "Reader.__aenter__": lambda s: asyncio.run(s.reader.__aenter__()),
    "Reader.__aexit__": lambda s: asyncio.run(s.reader.__aexit__()),
    "Reader.__enter__": lambda s: s.reader.__enter__(),
    "Reader.__exit__": lambda s: s.reader.__exit__(),
    "Reader.close": lambda s: s.reader.close(),
    "Reader.fileno": lambda s: s.reader.fileno(),
    "Tensor.__bool__": lambda s: refuse(bool, s.t),
    "Tensor.__copy__": lambda s: copy.copy(s.t),
    "Tensor.__dlpack_device__": lambda s: s.t.__dlpack_device__(),
    "Tensor.__eq__": lambda s: s.t == s.t,
    "Tensor.__float__": lambda s: refuse(float, s.t),
    "Tensor.__int__": lambda s: refuse(int, s.t),
    "Tensor.__len__": lambda s: len(s.t),
    "Tensor.__repr__": lambda s: repr(s.t),
    "Tensor.copy_async": lambda s: s.t.copy_async(s.t),
    "Tensor.delete": lambda s: s.t.delete(),
    "Watch.__aiter__": lambda s: aiter(s.client.watch("m")),
    "Watch.__iter__": lambda s: iter(s.client.watch("m")),
    "Watch.__repr__": lambda s: repr(s.client.watch("m")),
}

# These need a GPU, JAX or a daemon of their own: see test_gpu.py, and below.
TESTED_APART = {
    "Client.adopt",
    "Client.stop_daemon",
    "Frame.follow",
    "Tensor.__jax_array__",
    "Tensor.ipc_handle",
    "Daemon.stop",
    "Daemon.__exit__",
    "start_daemon",
}


def list_functions():
    functions = {}
    for name in tcopy.__all__:
        value = getattr(tcopy, name)
        if not isinstance(value, type):
            functions[name] = value
            continue
        for member, item in vars(value).items():
            is_public = member.endswith("__") or not member.startswith("_")
            if inspect.isfunction(item) and is_public and member != "__init__":
                functions[f"{name}.{member}"] = item
    return functions


@contextlib.contextmanager
def stopped(pid):
    def is_stopped(thread):
        with (
            contextlib.suppress(FileNotFoundError),
            open(f"/proc/{pid}/task/{thread}/stat") as stat,
        ):
            return stat.read().rpartition(") ")[2].startswith("T")
        return True

    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: all(map(is_stopped, os.listdir(f"/proc/{pid}/task"))))
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def rescued(pid):
    """A call that ignores its time-out or Ctrl-C fails the test, and does not hang it."""
    rescue = threading.Timer(3 * ANSWER_S, os.kill, [pid, signal.SIGCONT])
    rescue.start()
    try:
        yield
    finally:
        rescue.cancel()


def seconds_to_answer_ctrl_c(call):
    pressed = []

    def press():
        pressed.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    finger = threading.Timer(WAIT_S, press)
    try:
        with pytest.raises(KeyboardInterrupt):
            finger.start()
            call()
            time.sleep(0)  # an exception that was put off is raised here
        return time.monotonic() - pressed[0]
    finally:
        finger.cancel()
        signal.signal(signal.SIGINT, handler)


@contextlib.contextmanager
def channels(s):
    """`full` has no slot to write in, and `reader` has no frame to read from `empty`."""
    with (
        s.client.create_channel("full", slots=1, slot_bytes=64) as s.full,
        s.client.create_channel("empty", slots=1, slot_bytes=64) as s.empty,
        s.client.subscribe("full") as holder,
        s.client.subscribe("empty") as s.reader,
    ):
        s.full.send(ONES)
        s.frame = holder.receive()
        yield


@pytest.fixture
def scene(client, daemon, tmp_path):
    """Its client has mapped no tensor yet, so that every use of one has to ask the daemon."""
    np.save(tmp_path / "t.npy", ONES)
    client.publish("m", ONES)
    own, sent = tcopy.connect(), client.zeros(1)
    s = SimpleNamespace(client=own, daemon=daemon, path=tmp_path / "t.npy")
    s.t, s.bundle = own.zeros(2, "float64"), own.open("m")
    s.token, s.delivery = sent.share(), ForkingPickler.dumps(sent)
    client.attach(s.token), pickle.loads(s.delivery)  # so that the tokens hold nothing
    pid = client.status()["pid"]
    with channels(s), stopped(pid), rescued(pid):
        yield s
    vars(s).clear()
    del sent
    for name in client.names():
        client.unpublish(name["name"])
    # The client that gave up is still connected.
    wait_until(lambda: n_storages(client) == 0, client.clients)
    own.close()


def test_every_function_is_listed():
    functions = list_functions()
    assert functions.keys() - WAITING.keys() - PROMPT.keys() == TESTED_APART
    timed = {
        name for name, each in functions.items() if "timeout" in inspect.signature(each).parameters
    }
    assert timed == TIMED.keys()


@pytest.mark.parametrize("name", WAITING)
def test_ctrl_c_ends_a_call(scene, name):
    assert seconds_to_answer_ctrl_c(lambda: WAITING[name](scene)) < ANSWER_S


@pytest.mark.parametrize("name", TIMED)
def test_a_time_out_ends_a_call(scene, name):
    start = time.monotonic()
    with pytest.raises(tcopy.Timeout):
        TIMED[name](scene)
    assert time.monotonic() - start < WAIT_S + ANSWER_S


@pytest.mark.parametrize("name", PROMPT)
def test_a_call_waits_for_nothing(scene, name):
    start = time.monotonic()
    PROMPT[name](scene)
    assert time.monotonic() - start < ANSWER_S


def test_a_handler_that_returns_leaves_the_call_running(client):
    pid = client.status()["pid"]
    handler = signal.signal(signal.SIGUSR1, lambda *_: os.kill(pid, signal.SIGCONT))
    try:
        with stopped(pid):
            threading.Timer(WAIT_S, os.kill, [os.getpid(), signal.SIGUSR1]).start()
            assert client.put(ONES).numpy().tolist() == [1, 1]
    finally:
        signal.signal(signal.SIGUSR1, handler)


@pytest.mark.parametrize("ending", ["drop a client", "leave a lock", "fail in a lock"])
def test_letting_go_swallows_no_ctrl_c(client, ending):
    held = [tcopy.connect()]
    held += [held[0].zeros(1), held[0].lock("m")]
    if ending != "drop a client":
        held[2].__enter__()

    def let_go():
        if ending == "drop a client":
            held[1].copy_async(held[1])
            held.clear()
        else:
            held[2].__exit__(*[None] * 3 if ending == "leave a lock" else (OSError, None, None))

    pid = client.status()["pid"]
    with stopped(pid), rescued(pid):
        assert seconds_to_answer_ctrl_c(let_go) < ANSWER_S
    held.clear()
    with client.lock("m", timeout=60):
        pass


def test_a_program_ends_though_its_copies_never_do(client):
    source = """
        import os, signal, sys, warnings, numpy
        client = tcopy.connect()
        t = client.zeros(2)
        os.kill(client.status()["pid"], signal.SIGSTOP)
        t.copy_async(numpy.ones(2))
        warnings.showwarning = lambda message, *_: print(message)
        """
    pid = client.status()["pid"]
    try:
        assert "not done at exit" in run_python(source)
    finally:
        os.kill(pid, signal.SIGCONT)


def test_ctrl_c_ends_the_stopping_of_a_daemon():
    with tcopy.start_daemon(), tcopy.connect() as client:
        pid = client.status()["pid"]
        with stopped(pid), rescued(pid):
            assert seconds_to_answer_ctrl_c(client.stop_daemon) < ANSWER_S


def test_ctrl_c_ends_an_export_to_jax(client):
    source = """
        import jax.numpy, os, signal
        from support import interrupt_soon, wait_until
        client = tcopy.connect()
        t, pid = client.zeros(1), client.status()["pid"]
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: ") T" in open(f"/proc/{pid}/stat").read())
        with interrupt_soon(after_s=0.2):
            t.__jax_array__()
        """
    pid = client.status()["pid"]
    try:
        run_python(source, JAX_PLATFORMS="cpu")
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("end", [tcopy.Daemon.stop, tcopy.Daemon.__exit__])
def test_a_private_daemon_that_is_stopped_ends_all_the_same(end):
    with tcopy.start_daemon() as daemon, tcopy.connect() as client:
        pid = client.status()["pid"]
        with stopped(pid), rescued(pid):
            start = time.monotonic()
            end(daemon)
            assert time.monotonic() - start < ANSWER_S
        assert os.environ.get("TCOPY_SOCKET") != daemon.socket
    wait_until(lambda: not os.path.exists(f"/proc/{pid}"))
