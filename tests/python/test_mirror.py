"""python -m tcopy.distributed on loopback: under torchrun, and with ranks started by hand."""

import contextlib
import socket
import subprocess
import sys

import machines
import numpy as np
import pytest
import tiny_models
import torch.distributed as dist
from ranks import nursery
from support import wait_until

import tcopy

MIRROR = """
    import runpy, sys
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    os.environ |= environment
    sys.argv[1:] = arguments
    del sys.modules["tcopy.distributed"]
    runpy.run_module("tcopy.distributed", run_name="__main__")
"""


def test_three_machines_under_torchrun(tmp_path):
    model = tiny_models.save("gpt2", tmp_path / "model", vocab_size=200_000)
    with contextlib.ExitStack() as stack:
        fleet = machines.run(stack, machines.Loopback(), model, tmp_path, timeout_s=60)
        assert all(machine.n_checked >= 3 for machine in fleet.machines.values())


@pytest.fixture(scope="module")
def new_rank(tmp_path_factory):
    with nursery(tmp_path_factory.mktemp("ranks")) as make:
        yield make


class Pair:
    """Two machines. The store outlasts their mirrors, as torchrun's does."""

    def __init__(self, stack, new_rank, folder):
        self._stack, self._new_rank, self._folder = stack, new_rank, folder
        self._store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        daemons = [tcopy.start_daemon("--memory-limit", f"cpu={n}M") for n in (256, 32)]
        sockets = [stack.enter_context(daemon).socket for daemon in daemons]
        self.first, self.second = (stack.enter_context(tcopy.connect(s)) for s in sockets)

    def start(self, *lines, clients=None):
        self.ranks = [self._new_rank() for _ in lines]
        for number, client in enumerate(clients or (self.first, self.second)):
            place = {"RANK": str(number), "WORLD_SIZE": "2", "TCOPY_SOCKET": client.socket}
            store = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(self._store.port)}
            environment = place | store | {"TORCHELASTIC_USE_AGENT_STORE": "True"}
            log, arguments = str(self._folder / f"log{number}"), lines[number].split()
            self._stack.callback(self.ranks[number].kill)
            self.ranks[number].start(MIRROR, log=log, environment=environment, arguments=arguments)

    def stop(self):
        for rank in self.ranks:
            rank.kill()

    def log(self, number):
        path = self._folder / f"log{number}"
        return path.read_text() if path.exists() else ""

    def await_log(self, number, words):
        wait_until(lambda: words in self.log(number), lambda: self.log(number))


@pytest.fixture
def pair(new_rank, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Pair(stack, new_rank, tmp_path)


def await_value(client, name, value):
    for bundle in client.watch(name, timeout=30):
        if bundle.tensor.numpy().flat[0] == value:
            return


def test_names_follow_the_source_whatever_becomes_of_them(pair):
    pair.first.publish("a", np.full(3, 1))
    pair.start("a b a", "a b --mode 640 --evict Spill")
    await_value(pair.second, "a", 1)
    assert (pair.second.open("a").tensor.mode, pair.second.names()[0]["evict"]) == (0o640, "spill")
    pair.await_log(1, "'b' is not published on rank 0")

    for n in range(200):
        pair.first.publish("b", np.full(3, n))
    await_value(pair.second, "b", 199)
    pair.second.unpublish("a")
    await_value(pair.second, "a", 1)
    pair.second.publish("b", np.full(3, -1))
    await_value(pair.second, "b", 199)

    pair.first.unpublish("a")
    pair.await_log(0, "'a' is not published on rank 0")
    await_value(pair.second, "a", 1)
    pair.first.publish("a", np.full(3, 2))
    await_value(pair.second, "a", 2)


def test_a_restart_on_a_used_store_sends_nothing_again(pair):
    pair.first.publish("a", np.ones(1 << 20))
    pair.start("a", "a")
    pair.await_log(1, "'a' version 1 is version 1 here, got 8,388,608 bytes")
    pair.ranks[0].kill()
    pair.await_log(1, f"no answer from rank 0 on {socket.gethostname()}")

    pair.start("a", "a")
    pair.await_log(1, "'a' version 1 is version 1 here, got 0 bytes")


def test_ranks_of_one_daemon_leave_its_name_alone(pair):
    pair.first.publish("a", np.ones(3))
    pair.start("a", "a", clients=(pair.first, pair.first))
    pair.await_log(0, "'a' version 1 sent 0 bytes")
    assert [(row["version"], row["source"]) for row in pair.first.names()] == [(1, None)]


def test_a_name_that_does_not_fit_holds_up_no_other(pair):
    pair.first.publish("large", np.ones(5 << 20))
    pair.start("large small", "large small")
    pair.await_log(0, "cannot mirror 'large': rank 1 on ")
    pair.first.publish("small", np.full(3, 7))
    await_value(pair.second, "small", 7)
    pair.first.publish("large", np.full(3, 8))
    await_value(pair.second, "large", 8)


def test_a_copy_replaces_its_original_only_when_told_to(pair):
    pair.second.publish("a", np.full(3, 1))
    pair.start("a", "a --source")
    await_value(pair.first, "a", 1)
    pair.stop()
    pair.second.publish("a", np.full(3, 2))

    pair.start("a", "a")
    pair.await_log(1, "has only a copy, and rank 1 on ")
    assert pair.second.open("a").version == 2
    pair.stop()
    pair.start("a --source", "a")
    await_value(pair.second, "a", 1)


def test_an_old_copy_does_not_replace_a_later_one(pair):
    for version, client in (5, pair.first), (9, pair.second):
        with tcopy.start_daemon("--memory-limit", "cpu=32M"), tcopy.connect() as trainer:
            for _ in range(version):
                trainer.publish("a", np.full(3, version))
            pair.start("a", "a", clients=(trainer, client))
            await_value(client, "a", version)
            pair.stop()

    pair.start("a", "a")
    pair.await_log(1, "may have a newer version")
    assert pair.second.open("a").tensor.numpy()[0] == 9


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (("a", "b"), "were not given the same names"),
        (("a --source", "a --source"), "were both given --source"),
        (("a", "a --socket /nowhere --timeout 8"), "cannot start: rank 1 on "),
        (("a:b", "a:b"), "cannot start: rank 0 on "),
    ],
)
def test_a_mistake_ends_every_rank(pair, lines, words):
    pair.start(*lines)
    for number, rank in enumerate(pair.ranks):
        pair.await_log(number, words)
        with pytest.raises(EOFError):
            rank.finish()


def test_it_says_that_it_needs_torchrun():
    command = [sys.executable, "-m", "tcopy.distributed", "model"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == 2
    assert "run it under torchrun" in result.stderr
