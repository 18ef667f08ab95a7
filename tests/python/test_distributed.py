"""broadcast between real processes on loopback, with a daemon for each machine."""

import contextlib
import gc
import os
import random
import re
import signal
import socket
import subprocess

import numpy as np
import pytest
import torch
import torch.distributed as dist
from ranks import nursery
from support import n_storages, wait_until

import tcopy
import tcopy.distributed

MIB = 1 << 20
DRIVER = {"LD_LIBRARY_PATH": os.environ.get("STANDIN_DIR", "")}
needs_standin = pytest.mark.skipif("STANDIN_DIR" not in os.environ, reason="built without CUDA")


@pytest.fixture(scope="module")
def new_rank(tmp_path_factory):
    with nursery(tmp_path_factory.mktemp("ranks"), **DRIVER) as make:
        yield make


class Cluster:
    """`homes` has each rank's machine."""

    def __init__(self, stack, new_rank, homes, options):
        self.machines = []
        for number in range(max(homes) + 1):
            arguments = options.get(number, ("--memory-limit", "cpu=1G"))
            daemon = stack.enter_context(tcopy.start_daemon(*arguments))
            self.machines.append(stack.enter_context(tcopy.connect(daemon.socket)))
        self.store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        self.ranks = [new_rank() for _ in homes]
        for number, (rank, home) in enumerate(zip(self.ranks, homes, strict=True)):
            stack.callback(rank.kill)
            place = self.store.port, number, len(homes), self.machines[home].socket
            rank.start("join(*place)", place=place)
        assert self.finish() == [None] * len(homes)

    def start(self, source, but=()):
        for number, rank in enumerate(self.ranks):
            if number not in but:
                rank.start(source, rank=number)

    def finish(self, but=()):
        return [rank.finish() for number, rank in enumerate(self.ranks) if number not in but]

    def run(self, source, but=()):
        self.start(source)
        return self.finish(but)

    def broadcast(self, arguments="'m'"):
        """Gives the sizes of each rank's pieces."""
        results = self.run(f"pieces.clear()\nbroadcast({arguments})")
        assert all(isinstance(version, int) for version in results), results
        return self.run("pieces")

    def check_alike(self, name="m"):
        first, *others = [describe(client, name) for client in self.machines]
        assert all(other == first for other in others)

    def check_only_names_are_held(self):
        gc.collect()
        for client in self.machines:
            for row in client.names():
                client.unpublish(row["name"])
            wait_until(lambda client=client: n_storages(client) == 0, client.clients)


@pytest.fixture
def cluster(new_rank, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", DRIVER["LD_LIBRARY_PATH"])
    made = []
    with contextlib.ExitStack() as stack:

        def make(*homes, options=None):
            made.append(Cluster(stack, new_rank, homes, options or {}))
            return made[-1]

        yield make
        for each in made:
            each.check_only_names_are_held()


def describe(client, name):
    """All that a reader can tell, but for the device."""
    with client.open(name) as bundle:
        numbers, rows = {}, []
        for key, t in bundle.items():
            number = numbers.setdefault(t.storage_id, len(numbers))
            layout = t.dtype, t.shape, t.strides, t.offset, t.conjugated, t.negated
            plain = t.conj() if t.conjugated else t.neg() if t.negated else t
            whole = plain.reinterpret(t.storage_bytes, dtype="uint8", offset=-t.offset * t.itemsize)
            rows.append((key, layout, number, bytes(whole.copy_to(bytearray(t.storage_bytes)))))
        return rows, bundle._texts


def noise(seed, n_bytes):
    return np.random.default_rng(seed).integers(0, 256, n_bytes, "uint8")


def model(seed, count=10, n_bytes=MIB):
    return {f"w{n}": noise([seed, n], n_bytes) for n in range(count)}


def test_everything_arrives_as_it_was(cluster):
    three = cluster(0, 1, 2)
    source = three.machines[0]
    flat = source.put(np.arange(1000, dtype="float32"))
    shared = source.put(torch.randn(300, 7, dtype=torch.bfloat16))
    complex_ = source.put(torch.randn(5, dtype=torch.complex64))
    tensors = {
        "z": shared,
        "tied": shared,
        "slice": flat[10:500:3],
        "as bytes": flat.reinterpret((3, 5), dtype="uint8", offset=7),
        "channels last": torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
        "scalar": np.float64(3),
        "empty": np.zeros((0, 4), "int16"),
        "empty view": source.put(noise(1, 999))[5:5],
        "conjugated": complex_.conj(),
        "negated": source.put(torch.ones(3)).neg(),
        "broadcast": source.put(np.arange(4)).reinterpret((9, 4), strides=(0, 1)),
        "large é": noise(2, 70 * MIB + 1),
    }
    source.publish("m", tensors, {"step": "7", "": "ü\n"}, keep_strides=True)
    del flat, shared, complex_, tensors

    three.broadcast()
    three.check_alike()
    assert three.broadcast() == [[], [], []]
    three.check_alike()


def test_each_machine_counts_its_own_versions_and_its_watchers_wake(cluster):
    two = cluster(0, 1)
    source, receiver = two.machines
    for n in range(5):
        source.publish("m", {"w": np.full(3, n)})
    receiver.publish("m", {})
    versions = receiver.watch("m", timeout=0)
    assert next(versions).version == 1

    assert two.run("broadcast('m')") == [5, 2]
    assert next(versions).numpy()["w"].tolist() == [4, 4, 4]
    assert two.run("broadcast('m')") == [5, 2]
    assert receiver.names()[0]["source"] == {"machine": socket.gethostname(), "version": 5}
    listed = subprocess.check_output(["tcopyctl", "--socket", receiver.socket, "ls", "-l"])
    assert listed.decode().rstrip().endswith(f"{socket.gethostname()}, version 5")

    source.publish("m", {})
    assert two.run("broadcast('m')") == [6, 3]
    assert len(receiver.open("m")) == 0


@pytest.mark.parametrize("is_scattered", [False, True])
def test_many_tensors_take_few_pieces(cluster, is_scattered):
    two = cluster(0, 1)
    source, sizes = two.machines[0], random.Random(1).choices([4, 700, 3000, 20_000], k=6000)
    tensors = source.put_many({f"w{n}": noise(n, size) for n, size in enumerate(sizes)})
    source.publish("m", dict(list(tensors.items())[:: 2 if is_scattered else 1]))
    del tensors

    sent, received = two.broadcast()
    assert sent == received
    assert len(sent) <= 12
    two.check_alike()


def test_one_rank_of_each_daemon_receives(cluster):
    five = cluster(1, 0, 1, 0, 2)
    five.machines[0].publish("m", model(1))
    five.machines[0].publish("m", model(2))

    pieces = five.broadcast("'m', src=3")
    assert [sum(sizes) // MIB for sizes in pieces] == [10, 0, 0, 10, 10]
    assert five.run("broadcast('m', 3)") == [1, 2, 1, 2, 1]
    five.check_alike()


def test_ranks_of_one_daemon_have_nothing_to_do(cluster):
    two = cluster(0, 0)
    two.machines[0].publish("m", model(1, 1))
    assert two.run("broadcast('m', 1), pieces") == [(1, []), (1, [])]


def test_a_group_of_some_ranks(cluster):
    three = cluster(0, 1, 2)
    three.machines[2].publish("m", model(1))
    outside, *inside = three.run("broadcast('m', 2, dist.new_group([1, 2]))")
    assert inside == [1, 1]
    assert "of which this rank is a member" in str(outside)
    assert three.machines[0].names() == []
    assert describe(three.machines[1], "m") == describe(three.machines[2], "m")


def test_each_machine_gets_only_what_it_lacks(cluster):
    three = cluster(0, 1, 2)
    source = three.machines[0]
    source.publish("m", model(1))
    three.broadcast()

    source.update("m", {"w3": noise(9, MIB)})
    assert three.broadcast() == [[MIB]] * 3
    three.check_alike()

    three.machines[2].unpublish("m")
    source.publish("m", model(1) | {"w3": noise(9, MIB), "new": noise(8, 2 * MIB)})
    assert [sum(sizes) // MIB for sizes in three.broadcast()] == [14, 2, 12]
    three.check_alike()


@pytest.mark.parametrize("changed", [0, 1])
def test_a_change_in_place_is_never_skipped(cluster, changed):
    two = cluster(0, 1)
    two.machines[0].publish("m", model(1, 3, 9 * MIB))
    two.broadcast()
    with two.machines[changed].open("m", writable=True) as bundle:
        arrays = bundle.numpy()

    # The receiver's other tensors stay the same memory from version to version.
    for key, index in ("w0", 0), ("w1", 1234567), ("w2", 9 * MIB - 1):
        arrays[key][index] ^= 1
        assert two.broadcast() == [[9 * MIB]] * 2
        two.check_alike()


def test_a_publisher_that_keeps_its_tensors_sends_only_its_changes(cluster):
    two = cluster(0, 1)
    tensors = two.machines[0].put_many(model(1))
    two.machines[0].publish("m", tensors)
    two.broadcast()
    array = tensors["w4"].numpy()
    array[: MIB // 2], array[MIB // 2 :] = array[MIB // 2 :].copy(), array[: MIB // 2].copy()
    assert two.broadcast() == [[MIB]] * 2
    two.check_alike()


def test_any_series_of_versions_arrives(cluster):
    """Few values, so that many storages are equal, and tied or laid out otherwise than before."""
    three, chance = cluster(0, 1, 2), random.Random(20)

    def publish(client):
        pool = [
            client.put(np.full(chance.choice([0, 8, 8, 600]), chance.randrange(2))) for _ in "abc"
        ]
        views = [
            lambda t: t,
            lambda t: t,
            lambda t: t[1:],
            lambda t: t.reinterpret(t.shape, dtype="float64"),
        ]
        keys = chance.sample("abcde", chance.randrange(6))
        tensors = {key: chance.choice(views)(chance.choice(pool)) for key in keys}
        client.publish("m", tensors, {"n": chance.choice("01")})

    for client in three.machines:
        publish(client)
    for _ in range(150):
        publish(chance.choice(three.machines))
        source = chance.randrange(3)
        before = describe(three.machines[source], "m")
        three.broadcast(f"'m', {source}")
        assert [describe(client, "m") for client in three.machines] == [before] * 3


def test_receivers_choose_the_mode_and_the_policies(cluster, tmp_path):
    options = "--memory-limit", "cpu=1G", "--state-dir", str(tmp_path / "state")
    two = cluster(0, 1, options={1: options})
    source, receiver = two.machines
    source.publish("m", model(1, 2), mode=0o644)
    two.broadcast()
    assert receiver.open("m")["w0"].mode == 0o600

    two.broadcast("'m', mode=0o640, evict='spill', persistent=True")
    assert receiver.open("m")["w0"].mode == 0o640
    assert [(row["evict"], row["persistent"]) for row in receiver.names()] == [("spill", True)]
    wait_until(lambda: receiver.names()[0]["readers"] == 0)
    receiver.evict("m")
    assert two.broadcast("'m', mode=0o640") == [[], []]
    assert [(row["evict"], row["persistent"]) for row in receiver.names()] == [("never", False)]
    two.check_alike()


@needs_standin
@pytest.mark.parametrize("sharing", ["vmm", "ipc"])
def test_gpu_tensors_go_to_gpus_and_to_hosts(cluster, sharing):
    options = "--memory-limit", "cpu=1G", "--cuda-sharing", sharing
    three = cluster(0, 1, 2, options=dict.fromkeys(range(3), options))
    source = three.machines[0]
    arrays = model(1, 40, 1000) | {"large": noise(1, 33 * MIB)}
    source.publish("m", {key: noise(2, 5) for key in "ab"})
    source.update("m", arrays, device=source.devices()[-1]["uuid"])
    arguments = "'m', device=[None, None, 'cpu'][rank]"

    three.broadcast(arguments)
    three.check_alike()
    devices = [
        [client.open("m")[key]._info.device for key in ("a", "w0")] for client in three.machines
    ]
    assert [[device[:3] for device in pair] for pair in devices] == [["cpu", "GPU"]] * 2 + [
        ["cpu"] * 2
    ]

    with three.machines[1].open("m", writable=True) as bundle:
        bundle["large"][5 * MIB : 5 * MIB + 1] = ~arrays["large"][5 * MIB : 5 * MIB + 1]
    assert [sum(sizes) for sizes in three.broadcast(arguments)] == [33 * MIB, 33 * MIB, 0]
    three.check_alike()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        ("broadcast('absent')", tcopy.NotFound, "cannot broadcast 'absent': rank 0 on "),
        ("broadcast('m' if rank else 'n')", tcopy.InvalidArgument, "not given the same name"),
        ("broadcast('m', src=rank)", tcopy.InvalidArgument, "not given the same src"),
        ("broadcast('m', src=2)", tcopy.InvalidArgument, "src is 2, and the group has no such"),
        ("broadcast(7 if rank else 'm')", tcopy.InvalidArgument, ": name must be a str"),
        ("broadcast('m', timeout=-1 if rank else 9)", tcopy.InvalidArgument, "cannot be -1"),
        ("broadcast('m', device='tpu')", tcopy.InvalidArgument, "rank 1 on "),
        ("broadcast('m', persistent=True)", tcopy.Unsupported, "--state-dir"),
    ],
)
def test_a_mistake_is_every_ranks_error_and_the_group_goes_on(cluster, call, kind, words):
    two = cluster(0, 1)
    for name in "mn":
        for client in two.machines:
            client.publish(name, model(client.status()["pid"], 1))
    for error in two.run(call):
        assert isinstance(error, kind)
        assert words in str(error)
    assert [row["version"] for row in two.machines[1].names()] == [1, 1]
    two.broadcast()
    two.check_alike()


def test_there_must_be_a_group():
    with pytest.raises(tcopy.InvalidArgument, match="init_process_group"):
        tcopy.distributed.broadcast("m")


def test_no_room_on_one_machine_changes_none(cluster):
    three = cluster(0, 1, 2, options={2: ("--memory-limit", "cpu=32M")})
    three.machines[0].publish("m", model(1, 2))
    three.broadcast()
    before = describe(three.machines[0], "m")
    three.machines[0].publish("m", model(2, 40))

    for error in three.run("broadcast('m')"):
        assert isinstance(error, tcopy.OutOfMemory)
        assert str(error).startswith("cannot broadcast 'm': rank 2 on ")
    for client in three.machines[1:]:
        assert describe(client, "m") == before
        wait_until(lambda client=client: n_storages(client) == 2)
    three.machines[0].publish("m", model(3, 2))
    three.broadcast()
    three.check_alike()


def test_a_damaged_description_is_refused(cluster):
    two = cluster(0, 1)
    two.machines[0].publish("m", model(1, 3, 100), {"k": "v"})
    two.ranks[0].run("""
        from tcopy._transfer import Transfer
        offer, damage = Transfer.offer, []
        def offer_damaged(*arguments):
            transfer = offer(*arguments)
            transfer.description = damage.pop()(transfer.description)
            return transfer
        setattr(Transfer, "offer", offer_damaged)
    """)
    for damage, words in [
        ("lambda d: b'\\x80\\x04' + d[2:]", "no description of a version"),
        ("lambda d: d[:8] + b'\\2' + d[9:]", "in format 2, and this tcopy in format 1"),
        ("lambda d: d[:12] + b'\\xff\\xff\\xff' + d[15:]", "damaged in its header"),
        ("lambda d: d[:-1]", "the manifest is damaged"),
        ("lambda d: d.replace(b'w1\\0', b'w0\\0')", "the manifest is damaged"),
        ("lambda d: b''", "description_bytes must be"),
    ]:
        two.ranks[0].run(f"damage.append({damage})")
        assert all(words in str(error) for error in two.run("broadcast('m')"))
    assert two.machines[1].names() == []


@pytest.mark.parametrize("victim", [0, 2])
@pytest.mark.parametrize(
    ("blow", "kind", "words"),
    [
        (signal.SIGKILL, tcopy.Disconnected, "no answer from rank {} on {}: dead"),
        (signal.SIGSTOP, (tcopy.Timeout, tcopy.Disconnected), "no answer from rank {} on {}: dead"),
        (signal.SIGINT, tcopy.Disconnected, "rank {} on {} has given up: KeyboardInterrupt"),
    ],
)
def test_a_rank_that_fails_in_mid_transfer_is_named(cluster, victim, blow, kind, words):
    three = cluster(0, 1, 2)
    three.machines[0].publish("m", model(1, 2))
    three.broadcast()
    before = describe(three.machines[0], "m")
    three.machines[0].publish("m", {f"w{n}": three.machines[0].zeros(4 * MIB) for n in range(6)})

    three.ranks[victim].run(f"at_piece(2, lambda: os.kill(os.getpid(), {int(blow)}))")
    for error in three.run("broadcast('m', timeout=5)", but=[victim]):
        assert isinstance(error, kind)
        assert words.format(victim, socket.gethostname()) in str(error)
    assert describe(three.machines[1], "m") == describe(three.machines[2], "m") == before
    wait_until(lambda: n_storages(three.machines[1]) == 2)
    with pytest.raises(tcopy.Disconnected, match="make a new process group"):
        three.ranks[1].run("broadcast('m')")
    if blow == signal.SIGSTOP:
        three.ranks[victim].kill()


@pytest.mark.parametrize("has_come_before", [False, True])
@pytest.mark.parametrize("absent", [0, 2])
def test_a_rank_that_never_comes_is_named(cluster, absent, has_come_before):
    three = cluster(0, 1, 2)
    three.machines[0].publish("m", model(1, 1))
    if has_come_before:
        three.broadcast()
    three.start("broadcast('m', timeout=3)", but=[absent])
    for error in three.finish(but=[absent]):
        assert re.search(rf"no answer from rank {absent}( on \S+)?: dead", str(error))


def test_ranks_that_need_nothing_outwait_a_transfer_that_is_longer_than_the_time_out(cluster):
    three = cluster(0, 1, 2)
    source = three.machines[0]
    source.publish("m", {f"w{n}": source.zeros(3 * MIB) for n in range(12)})
    three.broadcast()
    three.machines[2].unpublish("m")

    three.ranks[0].run("import time\n[at_piece(n, lambda: time.sleep(0.7)) for n in range(12)]")
    assert [len(sizes) for sizes in three.broadcast("'m', timeout=8")] == [12, 0, 12]
    three.check_alike()


def test_a_copy_is_passed_on_with_its_origin(cluster):
    three = cluster(0, 1, 2)
    for n in range(5):
        three.machines[0].publish("m", model(n, 1))
    three.run("group = dist.new_group([0, 1])\nrank == 2 or broadcast('m', 0, group)")
    assert three.run("group = dist.new_group([1, 2])\nrank and broadcast('m', 1, group)") == [
        0,
        1,
        1,
    ]
    assert three.machines[2].names()[0]["source"]["version"] == 5


def test_a_lost_store_is_named(cluster):
    two = cluster(0, 1)
    two.machines[0].publish("m", model(1, 1))
    two.broadcast()
    two.ranks[0].kill()
    del two.store
    with pytest.raises(tcopy.Disconnected, match=r"store's is gone, which is usually rank 0"):
        two.ranks[1].run("broadcast('m')")


def test_a_daemon_that_restarts_in_mid_transfer_keeps_its_version(cluster):
    two = cluster(0, 1)
    source, receiver = two.machines
    source.publish("m", model(1, 2))
    two.broadcast()
    before = describe(source, "m")
    source.publish("m", model(2, 40))

    pid = receiver.status()["pid"]
    two.ranks[1].run(f"at_piece(0, lambda: os.kill({pid}, signal.SIGKILL))")
    for error in two.run("broadcast('m')"):
        assert isinstance(error, tcopy.Error)
        assert "rank 1 on " in str(error)
    assert describe(receiver, "m") == before
    two.broadcast()
    two.check_alike()
