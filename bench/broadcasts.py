"""tcopy.distributed.broadcast between two daemons on loopback, beside Gloo alone."""

import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from measure import THREADS, Row

import tcopy
import tcopy.distributed

N_BYTES = 1 << 30
ROUNDS, WARM_UPS = 21, 3
Figures = dict[str, float]
Job = Callable[[int, tcopy.Client], Any]


def read_private_bytes() -> int:
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]) << 10


def read_wire_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def timed(run: Callable[[], object]) -> float:
    """Until both ranks are done."""
    dist.barrier()
    start = time.perf_counter()
    run()
    dist.barrier()
    return time.perf_counter() - start


def measure_stream(client: tcopy.Client, rank: int, count: int, plain: torch.Tensor) -> Figures:
    """Every byte of each version differs from the last. Publishing it is not timed."""
    n_each = N_BYTES // count // 4 * 4
    state = {f"layers.{n}.weight": part for n, part in enumerate(plain.split(n_each)[:count])}
    rounds = []
    for step in range(WARM_UPS + ROUNDS):
        if rank == 0:
            plain.fill_(step + count % 199)
            client.publish("m", state)
        ours = timed(lambda: tcopy.distributed.broadcast("m", client=client))
        rounds.append((ours, timed(lambda: dist.broadcast(plain[: n_each * count], 0))))
    check(client, state)

    before = read_wire_bytes()
    changed = {key: state[key].add_(1) for key in list(state)[::100]}
    if rank == 0:
        client.update("m", changed)
    update = timed(lambda: tcopy.distributed.broadcast("m", client=client))
    wire = read_wire_bytes() - before
    check(client, state)
    ours, theirs = (statistics.median(times) for times in zip(*rounds[WARM_UPS:], strict=True))
    return {"ours": ours, "theirs": theirs, "update": update, "wire": wire}


def check(client: tcopy.Client, state: dict[str, torch.Tensor]) -> None:
    with client.open("m") as bundle:
        assert list(bundle) == list(state)
        assert all(torch.equal(array, state[key]) for key, array in bundle.torch().items())


def measure_speed(rank: int, client: tcopy.Client) -> dict[int, Figures]:
    plain = torch.zeros(N_BYTES, dtype=torch.uint8)
    return {count: measure_stream(client, rank, count, plain) for count in (300, 30_000)}


def measure_memory(_rank: int, client: tcopy.Client) -> int:
    """The peak, sampled, while a name is broadcast whole and then again."""
    peak, is_done = [0], threading.Event()

    def sample() -> None:
        while not is_done.wait(0.001):
            peak[0] = max(peak[0], read_private_bytes())

    sampler = threading.Thread(target=sample)
    sampler.start()
    for _ in range(2):
        tcopy.distributed.broadcast("scattered", client=client)
    is_done.set()
    sampler.join()
    return peak[0]


def take_part(job: Job, rank: int, socket: str, store: str, results: Connection) -> None:
    before = read_private_bytes()
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    with tcopy.connect(socket) as client:
        results.send((before, job(rank, client)))
    dist.destroy_process_group()


def run_ranks(job: Job, sockets: list[str]) -> list[tuple[int, Any]]:
    """Each one's private memory after its imports, and its result."""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        ranks = []
        for rank, socket in enumerate(sockets):
            ours, theirs = context.Pipe()
            arguments = job, rank, socket, f"{folder}/store", theirs
            ranks.append((context.Process(target=take_part, args=arguments), ours))
            ranks[-1][0].start()
            theirs.close()
        results = [pipe.recv() for _, pipe in ranks]
        for process, _ in ranks:
            process.join()
    return results


def publish_scattered(socket: str) -> None:
    """Every other one of 60,000 tensors: the worst case, in which all are gathered."""
    with tcopy.connect(socket) as client:
        tensors = [client.zeros(N_BYTES // 30_000, "uint8") for _ in range(60_000)]
        client.publish("scattered", {str(n): t for n, t in enumerate(tensors[::2])})


def broadcasts() -> Iterator[Row]:
    options = "--threads", str(THREADS), "--memory-limit", "cpu=5G"
    with tcopy.start_daemon(*options) as source, tcopy.start_daemon(*options) as receiver:
        sockets = [source.socket, receiver.socket]
        figures = run_ranks(measure_speed, sockets)[0][1]
        for count, target in (300, 0.85), (30_000, 0.7):
            ours, theirs = figures[count]["ours"], figures[count]["theirs"]
            yield Row(f"{count:,} tensors", ours, theirs, target, N_BYTES)
            yield Row("After an update of 1%, beside all", figures[count]["update"], theirs)
            yield Row("Its bytes on the wire", figures[count]["wire"], N_BYTES, 50, is_size=True)

        publish_scattered(source.socket)
        growth = max(peak - before for before, peak in run_ranks(measure_memory, sockets))
        yield Row("A rank's private memory, beside the bound", growth, 128 << 20, 1, is_size=True)
