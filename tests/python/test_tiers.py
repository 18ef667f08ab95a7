"""Names that move to disk and back, and persistent ones."""

import asyncio
import contextlib
import os
import pty
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import interrupt_soon, values, wait_until

import tcopy
import tcopy.torch

MODEL_BYTES = 8 << 20
ROOM_FOR_TWO = "--memory-limit", "cpu=22M"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "the state"


@pytest.fixture
def small(state):
    with tcopy.start_daemon(*ROOM_FOR_TWO, state_dir=state), tcopy.connect() as client:
        yield client


def model(value):
    return np.full(MODEL_BYTES, value, np.uint8)


def check(bundle, value):
    with bundle:
        assert (bundle["tensor"].numpy() == value).all()


def rows(client, field):
    return {row["name"]: row[field] for row in client.names()}


def metric(client, sample):
    found = re.search(rf"^tcopy_{re.escape(sample)} (\d+)$", client.metrics(), re.MULTILINE)
    return int(found[1]) if found else 0


@contextlib.contextmanager
def stalled(state):
    """The daemon of `evicted` reads nothing meanwhile."""
    (gate := state.with_name("gate")).touch()
    try:
        yield
    finally:
        gate.unlink()


@pytest.fixture
def evicted(state):
    build = Path(shutil.which("tcopyd")).parents[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(build / "tests/service/ctl/.libs/slow_disk.so"))
        patch.setenv("SLOW_DISK_GATE", str(state.with_name("gate")))
        daemon = tcopy.start_daemon(*ROOM_FOR_TWO, state_dir=state)
    with daemon, tcopy.connect() as client:
        client.publish("m", model(7))
        client.evict("m")
        yield client


def test_more_names_than_fit_take_turns(small):
    for value in range(4):
        small.publish(f"m{value}", model(value), evict="spill")
    assert rows(small, "tier") == {"m0": "disk", "m1": "disk", "m2": "cpu", "m3": "cpu"}
    for value in range(4):
        check(small.open(f"m{value}"), value)


def test_a_cache_is_deleted_and_a_plain_name_stays(small):
    small.publish("plain", model(0))
    small.publish("first", model(1), evict="cache")
    small.publish("second", model(2), evict="cache")
    assert rows(small, "evict") == {"plain": "never", "second": "cache"}


def test_persistent_names_outlast_the_daemon(state, tmp_path):
    np.save(tmp_path / "t.npy", np.arange(3))
    line = torch.nn.Linear(2, 2)
    with tcopy.start_daemon(*ROOM_FOR_TWO, state_dir=state), tcopy.connect() as client:
        client.publish("published", np.ones(2), persistent=True)
        client.publish("plain", np.ones(2))
        client.load(tmp_path / "t.npy", "loaded", evict="spill", persistent=np.True_)
        tcopy.torch.publish("module", line, client, evict="cache", persistent=True)
        tcopy.torch.publish("moved", line, client, move=True, evict="spill", persistent=True)

    with tcopy.start_daemon(*ROOM_FOR_TWO, state_dir=state), tcopy.connect() as client:
        policies = {"published": "never", "loaded": "spill", "module": "cache", "moved": "spill"}
        assert rows(client, "evict") == policies
        assert set(rows(client, "tier").values()) == {"disk"}
        assert values(client.open("loaded")["tensor"]) == [0, 1, 2]
        for name in "module", "moved":
            served = torch.nn.Linear(2, 2, device="meta")
            tcopy.torch.attach(served, name, client)
            assert torch.equal(served.weight, line.weight)


def test_a_held_name_is_not_evicted_and_a_prefetch_brings_one_back(small):
    small.publish("m", model(1))
    with small.open("m"), pytest.raises(tcopy.Conflict):
        small.evict("m")
    small.evict("m", " CPU ")
    assert rows(small, "tier") == {"m": "cpu"}
    small.evict("m", to="DISK")
    assert rows(small, "tier") == {"m": "disk"}

    small.prefetch("m")
    wait_until(lambda: rows(small, "tier") == {"m": "cpu"})
    for call in small.prefetch, small.evict:
        with pytest.raises(tcopy.NotFound):
            call("absent")


@pytest.mark.parametrize("word", ["Cache", " spill ", "NEVER\n"])
def test_a_policy_may_be_typed_in_any_case(client, word):
    client.publish("m", np.ones(2), evict=word)
    assert rows(client, "evict") == {"m": word.strip().lower()}


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"evict": "spil"}, tcopy.InvalidArgument, "did you mean 'spill'"),
        ({"evict": "disk"}, tcopy.InvalidArgument, "'never', 'spill' or 'cache', not 'disk'"),
        ({"evict": True}, TypeError, "'never', 'spill' or 'cache', not bool"),
        ({"persistent": "false"}, TypeError, "True or False, not str"),
        ({"persistent": True}, tcopy.Unsupported, "--state-dir"),
    ],
)
def test_a_refused_policy_copies_nothing(client, tmp_path, options, kind, cause):
    np.save(tmp_path / "t.npy", model(1))
    line, n_creates = torch.nn.Linear(2, 2), metric(client, 'requests_total{request="create"}')
    for call in (
        lambda: client.publish("m", model(1), **options),
        lambda: client.load(tmp_path / "t.npy", "m", **options),
        lambda: tcopy.torch.publish("m", line, client, move=True, **options),
    ):
        with pytest.raises(kind, match=cause):
            call()
    assert metric(client, 'requests_total{request="create"}') == n_creates


def test_other_refusals_name_their_cause(client):
    client.publish("m", np.ones(2))
    with pytest.raises(tcopy.InvalidArgument, match="both ephemeral and persistent"):
        client.publish("m", np.ones(2), ephemeral=True, persistent=True)
    with pytest.raises(tcopy.InvalidArgument, match="keeps the name's own"):
        client.update("m", {}, evict="spill")
    with pytest.raises(tcopy.InvalidArgument, match="'cpu' or 'disk', not to 'ssd'"):
        client.evict("m", "ssd")
    with pytest.raises(tcopy.Unsupported, match="--state-dir"):
        client.evict("m")


def test_every_way_to_open_brings_a_name_back(evicted):
    for open_it in (
        lambda: asyncio.run(evicted.open_async("m")),
        lambda: asyncio.run(anext(evicted.watch("m"))),
        lambda: next(evicted.watch("m")),
    ):
        check(open_it(), 7)
        evicted.evict("m")
        assert rows(evicted, "tier") == {"m": "disk"}


def test_an_open_that_gives_up_leaves_no_wait_and_the_move_goes_on(evicted, state):
    async def cancel():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(evicted.open_async("m"), 0.1)

    with stalled(state):
        evicted.prefetch("m")
        with pytest.raises(tcopy.Timeout, match="'m' is still being brought back"):
            evicted.open("m", timeout=0.4)
        with interrupt_soon(after_s=0.3):
            evicted.open("m")
        with pytest.raises(tcopy.Timeout, match="still bringing 'm' back"):
            asyncio.run(evicted.open_async("m", timeout=0.1))
        asyncio.run(cancel())
        cancelled = 'errors_total{request="open",error="cancelled"}'
        wait_until(lambda: metric(evicted, cancelled) == 4, evicted.metrics)
        assert rows(evicted, "moving_to") == {"m": "cpu"}
    wait_until(lambda: rows(evicted, "tier") == {"m": "cpu"})
    assert rows(evicted, "readers") == {"m": 0}


def test_a_terminal_shows_a_long_return_and_no_other_wait(evicted, state, monkeypatch):
    master, slave = pty.openpty()
    with open(master, "rb", 0) as screen, open(slave, "w") as terminal, monkeypatch.context() as m:
        m.setattr("tcopy._progress._DELAY_S", 0)
        m.setattr(sys, "stderr", terminal)
        with pytest.raises(tcopy.NotFound):
            evicted.open("absent", timeout=0.3)
        with stalled(state), pytest.raises(tcopy.Timeout):
            evicted.open("m", timeout=0.8)
        os.write(slave, b"!")
        shown = b""
        while not shown.endswith(b"!"):
            shown += screen.read(4096)
    assert re.fullmatch(rb"(\rtcopy: fetching m: 0 of 8 MiB\x1b\[K)+\r\x1b\[K!", shown)


def test_a_module_replaces_a_name_whose_file_is_damaged(evicted, state):
    for path in state.rglob("*.data"):
        os.truncate(path, 100)
    assert tcopy.torch.publish("m", torch.nn.Linear(2, 2), evicted) == 2
