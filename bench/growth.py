"""Whether time and memory grow in proportion: each job at its usual size, and at ten times that.

A row compares a tenth of the large job with the usual one, so 1 is proportion.
"""

import re
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy
from measure import Row, daemon

import tcopy

MIB = 1 << 20
RUNS = 5
# The usual job has more of itself in the caches.
LEAST_RATIO = 1 / 1.5

Job = Callable[[], object]


def transpose(client: tcopy.Client, scale: int) -> Job:
    n_rows, n_columns = 4099 * scale, 4093
    source = client.zeros(n_rows * n_columns).reinterpret((n_rows, n_columns), (1, n_rows))
    destination = client.zeros((n_rows, n_columns))
    return lambda: destination.copy_(source)


def put(client: tcopy.Client, scale: int) -> Job:
    values = numpy.ones(scale * 64 * MIB, numpy.uint8)
    return lambda: client.put(values)


def batch(client: tcopy.Client, scale: int) -> Job:
    pairs = [(client.zeros(1024), client.zeros(1024)) for _ in range(scale * 1000)]
    return lambda: client.copy_many(pairs)


def bundle(client: tcopy.Client, scale: int) -> Job:
    client.publish("many", {str(i): numpy.ones(1024) for i in range(scale * 3000)})
    return lambda: client.open("many").numpy()


JOBS = {
    "Transpose 64 MiB": transpose,
    "Put 64 MiB": put,
    "Batch of 1,000 copies": batch,
    "Open and map 3,000 tensors": bundle,
}


def cost(prepare: Callable[[tcopy.Client, int], Job], scale: int) -> tuple[float, float]:
    """The median time, and the daemon's peak resident set, each divided by the scale."""
    with daemon() as client:
        job, times = prepare(client, scale), []
        for _ in range(RUNS):
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
        status = Path(f"/proc/{client.status()['pid']}/status").read_text()
    peak_bytes = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    return statistics.median(times) / scale, peak_bytes / scale


def tenfold() -> Iterator[Row]:
    for title, prepare in JOBS.items():
        costs = [(*cost(prepare, 10), *cost(prepare, 1)) for _ in range(3)]
        large_time, large_peak, usual_time, usual_peak = map(
            statistics.median, zip(*costs, strict=True)
        )
        yield Row(f"{title}: time", large_time, usual_time, LEAST_RATIO)
        yield Row(f"{title}: memory", large_peak, usual_peak, LEAST_RATIO, is_size=True)
