"""tcopy from C, beside the barest code that could do the job: requests.c and dense.c."""

import platform
from collections.abc import Iterator

from measure import Row, daemon, read_figures


def dense() -> Iterator[Row]:
    if platform.machine() == "x86_64":
        with daemon():
            figures = read_figures("dense-bench")
        yield Row("Dense, 64 MiB", figures["dense.tcopy"], figures["dense.loop"], 0.9, 128 << 20)


def requests() -> Iterator[Row]:
    with daemon():
        figures = read_figures("request-bench")
    bare = figures["round-trip.bare"]
    yield Row("Create and delete 4 KiB", figures["create.tcopy"], bare, 1 / 1.3)
    yield Row("Reinterpret and delete", figures["reinterpret.tcopy"], bare, 1 / 1.3)
    yield Row("Copy 4 KiB in the daemon", figures["copy-request.tcopy"], bare, 1 / 1.3)
    yield Row("Copy 4 KiB in the client", figures["copy.tcopy"], bare, 1 / 0.05)
    yield Row("One copy in a batch of 1,000", figures["batch-of-1000.tcopy"] / 1000, bare, 1 / 0.05)
