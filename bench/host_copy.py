"""Host copies through the daemon, beside PyTorch and memcpy. `make bench` runs this.

Each contender runs in equal bursts that take turns, so that all meet the same noise. Its figure
is the median of all its runs. tcopy's time is a whole copy_() call: request, copy and reply.
"""

import statistics
import sys
import time
from collections.abc import Callable

import numpy
import torch

import tcopy

SIDE = 4096  # 64 MiB of float32
THREADS = 2
BURSTS = 7
BURST_SECONDS = 0.4
# PyTorch's threads spin for a while after their work, and would take a core from the next burst.
SETTLE_SECONDS = 0.2


def median_seconds(*contenders: Callable[[], object]) -> list[float]:
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(BURSTS):
        for run, its_times in zip(contenders, times, strict=True):
            time.sleep(SETTLE_SECONDS)
            end = time.perf_counter() + BURST_SECONDS
            while (start := time.perf_counter()) < end:
                run()
                its_times.append(time.perf_counter() - start)
    return [statistics.median(its_times) for its_times in times]


def measure(client: tcopy.Client, title: str, dtype: torch.dtype, transpose: bool) -> None:
    values = torch.randn(SIDE, SIDE)
    source = client.put(values)
    destination = client.empty((SIDE, SIDE), dtype)
    if transpose:
        source, values = source.reinterpret((SIDE, SIDE), strides=(1, SIDE)), values.t()
    expected = torch.empty(SIDE, SIDE, dtype=dtype)

    contenders: dict[str, Callable[[], object]] = {
        "tcopy": lambda: destination.copy_(source),
        "PyTorch": lambda: expected.copy_(values),
    }
    if not transpose and dtype == torch.float32:
        # NumPy makes this one call to memmove. It is on huge pages, as tcopy is.
        arrays = client.empty((SIDE, SIDE)).numpy(), source.numpy()
        contenders["memcpy"] = lambda: numpy.copyto(*arrays)

    seconds = dict(zip(contenders, median_seconds(*contenders.values()), strict=True))
    if not torch.equal(destination.torch(), expected):
        sys.exit(f"{title}: tcopy's result differs from PyTorch's")

    gigabytes = (values.nbytes + expected.nbytes) / 1e9
    ours = seconds.pop("tcopy")
    for peer, theirs in seconds.items():
        print(
            f"{title:<32} {gigabytes / ours:>6.1f}  {peer:<8} {gigabytes / theirs:>6.1f}"
            f" {theirs / ours:>6.2f}x"
        )


def main() -> None:
    torch.set_num_threads(THREADS)
    print(f"64 MiB, {THREADS} threads (memcpy: 1), PyTorch {torch.__version__}")
    print(f"{'GB/s read plus written':<32} {'tcopy':>6}  {'peer':<15} {'ratio':>7}")
    with tcopy.start_daemon("--threads", str(THREADS)), tcopy.connect() as client:
        measure(client, "dense float32", torch.float32, transpose=False)
        measure(client, "float32 to bfloat16", torch.bfloat16, transpose=False)
        measure(client, "transpose float32", torch.float32, transpose=True)
        measure(client, "transpose float32 to bfloat16", torch.bfloat16, transpose=True)


if __name__ == "__main__":
    main()
