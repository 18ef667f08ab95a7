"""What the parts of `make bench` share: taking turns, and the rows of the table."""

import contextlib
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import tcopy

THREADS = 2
ROUNDS = 7
BURST_SECONDS = 0.06
# PyTorch's threads spin for a while after their work, and would take a core from the next burst.
SETTLE_SECONDS = 0.04


@dataclass
class Row:
    """Two times, in seconds. The ratio is the peer's over tcopy's, so more is better."""

    title: str
    ours: float
    theirs: float
    target: float | None = None
    n_bytes: int = 0  # read plus written, if the times are better shown as rates
    is_size: bool = False  # then the two are bytes

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def is_missed(self) -> bool:
        return self.target is not None and self.ratio < self.target

    def show(self, value: float) -> str:
        if self.is_size:
            return f"{value / 2**20:.0f} MiB"
        if self.n_bytes:
            return f"{self.n_bytes / value / 1e9:.1f} GB/s"
        if value < 1e-6:
            return f"{value * 1e9:.0f} ns"
        return f"{value * 1e6:.1f} µs" if value < 1e-3 else f"{value * 1e3:.2f} ms"


@contextlib.contextmanager
def daemon() -> Iterator[tcopy.Client]:
    with tcopy.start_daemon("--threads", str(THREADS)), tcopy.connect(threads=THREADS) as client:
        yield client


def take_turns(*contenders: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    """Each one's median time. They run in equal bursts, so that all meet the same noise."""
    times: list[list[float]] = [[] for _ in contenders]
    for run in contenders:
        run()
    for _ in range(rounds):
        for run, its_times in zip(contenders, times, strict=True):
            time.sleep(SETTLE_SECONDS)
            end = time.perf_counter() + BURST_SECONDS
            while (start := time.perf_counter()) < end:
                run()
                its_times.append(time.perf_counter() - start)
    return [statistics.median(its_times) for its_times in times]


def take_short_turns(*contenders: Callable[[], object], rounds: int) -> list[float]:
    """The same, call by call, for contenders that leave no thread spinning in each other's way."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for run, its_times in zip(contenders, times, strict=True):
            start = time.perf_counter()
            run()
            its_times.append(time.perf_counter() - start)
    return [statistics.median(its_times) for its_times in times]


def read_figures(*command: str) -> dict[str, float]:
    """Runs a program that prints "figure NAME VALUE UNIT". Gives seconds, for a run or a byte."""
    figures = {}
    for line in subprocess.check_output(command, text=True).splitlines():
        match line.split():
            case ["figure", name, value, "us"]:
                figures[name] = float(value) / 1e6
            case ["figure", name, value, "GB/s"]:
                figures[name] = 1e-9 / float(value)
    return figures
