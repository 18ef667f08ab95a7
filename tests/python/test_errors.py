"""Bad input and dead objects are exceptions that name the cause."""

import copy
import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tcopy

ONES = np.ones(2)
BASES = {
    tcopy.InvalidArgument: ValueError,
    tcopy.NotFound: LookupError,
    tcopy.OutOfMemory: MemoryError,
    tcopy.PermissionDenied: PermissionError,
    tcopy.Timeout: TimeoutError,
    tcopy.Disconnected: ConnectionError,
    tcopy.SystemFailure: OSError,
} | dict.fromkeys(
    [tcopy.Conflict, tcopy.Unsupported, tcopy.DeviceError, tcopy.LimitExceeded], Exception
)

WRONG_TYPES = [
    ("shape", lambda c: c.empty(None)),
    ("shape", lambda c: c.empty((1.5,))),
    ("dtype", lambda c: c.empty(1, 4)),
    ("dtype", lambda c: c.empty(1, np.floating)),
    ("device", lambda c: c.empty(1, device=0)),
    ("mode", lambda c: c.empty(1, mode="0600")),
    ("sharing", lambda c: c.empty(1, sharing=True)),
    ("array", lambda c: c.put([1, 2])),
    ("array", lambda c: c.put(np.ndarray)),
    ("array", lambda c: c.zeros(1).copy_(None)),
    ("mapping or a sequence", lambda c: c.put_many(ONES)),
    ("pairs", lambda c: c.copy_many(None)),
    ("pair 0", lambda c: c.copy_many([c.zeros(2), ONES])),
    ("stream", lambda c: c.zeros(2).copy_(ONES, stream="default")),
    ("offset", lambda c: c.zeros(2).reinterpret(1, offset=0.5)),
    ("slice", lambda c: c.zeros(2)[0.5:]),
    ("slice", lambda c: c.zeros(2)[::"a"]),
    ("rank 0", lambda c: list(c.zeros(()))),
    ("ttl", lambda c: c.zeros(1).share(ttl="60")),
    ("token", lambda c: c.attach(b"tensor-0")),
    ("name", lambda c: c.open(None)),
    ("key", lambda c: c.publish("m", {1: ONES})),
    ("metadata 'step'", lambda c: c.publish("m", ONES, {"step": 1})),
    ("timeout", lambda c: c.open("m", timeout="1")),
    ("path", lambda c: c.load(3, "m")),
    ("progress", lambda c: c.load("m.npy", "m", progress=True)),
]

WRONG_VALUES = [
    ("negative", lambda c: c.empty(-1)),
    ("rank 33", lambda c: c.empty((1,) * 33)),
    ("rank 40", lambda c: c.put(np.ones((1,) * 40))),
    ("rank 40", lambda c: c.zeros(())[(None,) * 40]),
    ("shape", lambda c: c.empty(2**64)),
    ("differ in length", lambda c: c.empty((2, 2), strides=(1,))),
    ("float33", lambda c: c.empty(1, "float33")),
    ("tpu", lambda c: c.empty(1, device="tpu")),
    ("octal", lambda c: c.empty(1, mode=600)),
    ("octal", lambda c: c.empty(1, mode=444)),
    ("mode", lambda c: c.empty(1, mode=0)),
    ("smoke", lambda c: c.empty(1, sharing="smoke")),
    ("step", lambda c: c.zeros(2)[::-1]),
    ("step", lambda c: c.zeros(2)[::0]),
    ("bool", lambda c: c.zeros(2, bool).neg()),
    ("shared already", lambda c: c.adopt(c.zeros(1))),
    ("no token", lambda c: c.attach("x")),
    ("NUL", lambda c: c.publish("a\0b", ONES)),
    ("NUL", lambda c: c.load("a\0b", "m")),
    ("Unicode", lambda c: c.publish("m", {"\ud800": ONES})),
    ("':'", lambda c: c.publish("a:b", ONES)),
    ("if_version", lambda c: c.publish("m", ONES, if_version=-1)),
    ("timeout", lambda c: c.open("m", timeout=-1)),
    ("timeout", lambda c: c.open("m", timeout=math.nan)),
    ("empty", lambda c: tcopy.connect("")),
]

TENSOR_USES = [
    lambda t: t.shape,
    lambda t: t.device,
    lambda t: t[0],
    lambda t: t.reinterpret(1),
    lambda t: t.copy_(ONES),
    lambda t: t.copy_to(np.empty(2)),
    lambda t: t.copy_async(ONES).wait(),
    lambda t: t.share(ttl=0),
    lambda t: t.numpy(),
    np.asarray,
    np.from_dlpack,
    memoryview,
    copy.copy,
    copy.deepcopy,
]

BUNDLE_USES = [
    lambda b: b["tensor"],
    lambda b: b.tensor,
    lambda b: b.numpy(),
    lambda b: b.is_current(),
    lambda b: b.share(ttl=0),
    copy.copy,
    copy.deepcopy,
]

CLIENT_USES = [
    lambda c: c.empty(1),
    lambda c: c.put(ONES),
    lambda c: c.put_many([]),
    lambda c: c.copy_many([(c.zeros(2), ONES)]),
    lambda c: c.publish("m", ONES),
    lambda c: c.open("m"),
    lambda c: c.bundle(ONES),
    lambda c: c.lock("m").__enter__(),
    lambda c: c.status(),
]


@pytest.mark.parametrize("kind", BASES)
def test_an_error_has_its_bases_and_pickles(kind):
    error = pickle.loads(pickle.dumps(kind("the cause")))
    assert (type(error), str(error)) == (kind, "the cause")
    assert isinstance(error, tcopy.Error) and isinstance(error, BASES[kind])


@pytest.mark.parametrize(
    ("base", "cause", "call"),
    [(TypeError, *case) for case in WRONG_TYPES] + [(ValueError, *case) for case in WRONG_VALUES],
)
def test_a_bad_argument_is_named(client, base, cause, call):
    with pytest.raises(tcopy.InvalidArgument, match=cause) as caught:
        call(client)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), base)
    assert client.names() == []


def test_each_failure_has_its_class(client, tmp_path):
    with pytest.raises(tcopy.OutOfMemory, match="PiB"):
        client.empty(2**50)
    with pytest.raises(tcopy.Unsupported, match="host memory"):
        client.adopt(ONES)
    with pytest.raises(tcopy.Unsupported, match="no IPC handle"):
        client.zeros(1).ipc_handle()
    with pytest.raises(tcopy.Disconnected, match="absent"):
        tcopy.connect(tmp_path / "absent")


def test_a_deleted_tensor_says_so(client):
    t = client.zeros(2)
    t.numpy()
    t.delete()
    for use in [*TENSOR_USES, pickle.dumps, client.put, client.zeros(2).copy_, tcopy.Tensor.delete]:
        with pytest.raises(tcopy.NotFound, match="deleted"):
            use(t)


def test_a_closed_bundle_says_so(client, tmp_path):
    with client.bundle(ONES) as bundle:
        bundle.close()
    for use in [*BUNDLE_USES, pickle.dumps, client.bundle, lambda b: b.save(tmp_path / "b.npy")]:
        with pytest.raises(tcopy.NotFound, match="closed"):
            use(bundle)


def test_a_closed_client_says_so(daemon):
    with tcopy.connect() as client:
        t, bundle = client.zeros(2), client.bundle(ONES)
        client.close()
    for subject, uses in (client, CLIENT_USES), (t, TENSOR_USES), (bundle, BUNDLE_USES):
        for use in [*uses, pickle.dumps]:
            with pytest.raises(tcopy.Disconnected, match="closed"):
                use(subject)


def test_a_stopped_daemon_leaves_arrays_readable():
    with tcopy.start_daemon():
        client = tcopy.connect()
        array = client.put(ONES).numpy()
    with client, pytest.raises(tcopy.Disconnected):
        client.zeros(1)
    assert array.tolist() == [1, 1]


@pytest.mark.parametrize("victim", ["client", "tensor", "bundle"])
def test_another_thread_may_close_what_is_in_use(daemon, victim):
    def use_until_refused(subject, uses, started):
        started.wait()
        with pytest.raises((tcopy.NotFound, tcopy.Disconnected), match=r"closed|deleted"):
            while True:
                for use in uses:
                    use(subject)

    with ThreadPoolExecutor(3) as pool:
        for round_ in range(30):
            with tcopy.connect() as client:
                t, bundle, started = client.zeros(2), client.bundle(ONES), threading.Barrier(4)
                subject, uses, end = {
                    "client": (client, CLIENT_USES, client.close),
                    "tensor": (t, TENSOR_USES, t.delete),
                    "bundle": (bundle, BUNDLE_USES, bundle.close),
                }[victim]
                users = [pool.submit(use_until_refused, subject, uses, started) for _ in range(3)]
                started.wait()
                for _ in range(round_):
                    client.status()
                end()
                for user in users:
                    user.result()
