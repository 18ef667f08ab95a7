"""Whether time and memory grow in proportion: each job at its usual size, and at ten times that.

A row compares a tenth of the large job with the usual one, so 1 is proportion. Memory is how far
the resident sets of the daemon and of the client peak above where they began.
"""

import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy
from measure import Row, daemon, take_turns

import tcopy

MIB = 1 << 20
ROUNDS = 3
RUNS = 5
# The usual job has more of itself in the caches.
LEAST_RATIO = 1 / 1.5

# What is timed, and what says whether its result is right.
Job = tuple[Callable[[], Any], Callable[[Any], object]]


def transpose(client: tcopy.Client, scale: int) -> Job:
    n_rows, n_columns = 4099 * scale, 4093
    source = client.put(numpy.arange(n_rows * n_columns, dtype=numpy.int32))
    source = source.reinterpret((n_rows, n_columns), (1, n_rows))
    destination = client.zeros(source.shape, "int32")
    return (
        lambda: destination.copy_(source),
        lambda done: numpy.array_equal(done.numpy()[::97], source.numpy()[::97]),
    )


def put(client: tcopy.Client, scale: int) -> Job:
    values = numpy.arange(scale * 8 * MIB)
    return lambda: client.put(values), lambda done: numpy.array_equal(done.numpy(), values)


def batch(client: tcopy.Client, scale: int) -> Job:
    pairs = [(client.zeros(1024), client.put(numpy.ones(1024, "f"))) for _ in range(scale * 1000)]
    return lambda: client.copy_many(pairs), lambda _: all(to.numpy().all() for to, _ in pairs)


def bundle(client: tcopy.Client, scale: int) -> Job:
    client.publish("many", {str(i): numpy.full(1024, i) for i in range(scale * 3000)})
    return (
        lambda: client.open("many").numpy(),
        lambda done: all(array[-1] == int(key) for key, array in done.items()),
    )


JOBS = {
    "Transpose 64 MiB": transpose,
    "Put 64 MiB": put,
    "Batch of 1,000 copies": batch,
    "Open and map 3,000 tensors": bundle,
}


def peak_bytes(*pids: object) -> int:
    texts = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return sum(1024 * int(re.findall(r"VmHWM:\s*(\d+)", text)[0]) for text in texts)


def cost(title: str, scale: int) -> tuple[float, float]:
    """The median time and the memory, each divided by the scale. It needs a process of its own."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the parent's peak
    with daemon() as client:
        pids = "self", client.status()["pid"]
        before, times = peak_bytes(*pids), []
        run, is_right = JOBS[title](client, scale)
        for _ in range(RUNS):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        n_bytes = peak_bytes(*pids) - before
        if not is_right(run()):
            raise ValueError(f"{title}: the result is wrong")
    return statistics.median(times) / scale, n_bytes / scale


def tenfold() -> Iterator[Row]:
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for title in JOBS:
            costs = [
                pool.apply(cost, (title, 10)) + pool.apply(cost, (title, 1)) for _ in range(ROUNDS)
            ]
            large_time, large_size, usual_time, usual_size = map(
                statistics.median, zip(*costs, strict=True)
            )
            yield Row(f"{title}: time", large_time, usual_time, LEAST_RATIO)
            yield Row(f"{title}: memory", large_size, usual_size, LEAST_RATIO, is_size=True)


def one_of_many() -> Iterator[Row]:
    def open_and_map(name: str) -> None:
        if client.open(name)["299"].numpy()[0] != 299:
            raise ValueError(f"{name}: the result is wrong")

    with daemon() as client:
        for count in 300, 200_000:
            client.publish(str(count), {str(i): numpy.full(16, i) for i in range(count)})
        large, small = take_turns(lambda: open_and_map("200000"), lambda: open_and_map("300"))
    yield Row("Open, and map one tensor", large, small, 0.5)
