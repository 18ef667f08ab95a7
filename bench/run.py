"""`make bench`: run.py [PART]... writes bench.md and bench.svg, and exits 1 on a missed target."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import bare
import broadcasts
import chart
import gpu
import growth
import handover
import host_copy
import streams
import tiers
import torch
import updates
from measure import THREADS, Row

# Each part's subject, its peer, and what measures it.
PARTS: dict[str, tuple[str, str, Callable[[], Iterator[Row]]]] = {
    "copies": ("Host copies of 64 MiB", "PyTorch", host_copy.all_kinds),
    "odd": ("With odd sizes and offsets", "PyTorch", host_copy.odd_kinds),
    "avx2": ("With AVX2 alone", "PyTorch", host_copy.avx2_kinds),
    "pages": ("With PyTorch on huge pages too", "PyTorch", host_copy.kinds_on_huge_pages),
    "small": ("Dense float32, at odd sizes", "PyTorch", host_copy.dense_sizes),
    "casts": ("Conversions", "Its dense copy", host_copy.conversions),
    "transposes": ("Transposes", "Its dense copy", host_copy.transposes),
    "puts": ("put_many", "clone() of each", host_copy.puts),
    "sizes": ("From 4 KiB to 1 GiB", "PyTorch", host_copy.sizes),
    "dense": ("At the speed of memory", "A non-temporal loop", bare.dense),
    "handover": ("Handing to another process", "torch.multiprocessing", handover.handovers),
    "requests": ("Requests from C", "A bare round trip", bare.requests),
    "channels": ("Channels", "Peer", streams.streams),
    "tiers": ("1 GiB in the disk tier", "Peer", tiers.tiers),
    "machines": ("A broadcast of 1 GiB", "Gloo", broadcasts.broadcasts),
    "growth": ("A tenth of ten times the job", "The usual job", growth.tenfold),
    "open": ("A bundle of 200,000", "One of 300", growth.one_of_many),
    "update": ("An update", "Publishing all", updates.one_in_a_hundred),
    "gpu": ("On a GPU", "Peer", gpu.targets),
}
CHARTED = "copies", "handover"


def table_line(row: Row) -> str:
    target = "" if row.target is None else f"{row.target:.2g}{', MISSED' * row.is_missed}"
    cells = row.title, row.show(row.ours), row.show(row.theirs), f"{row.ratio:.2f}", target
    return "| {:<40} | {:>10} | {:>10} | {:>7} | {:<11} |".format(*cells)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(PARTS):
        sys.exit(f"there is no part {min(unknown)!r}: choose from {', '.join(PARTS)}")
    torch.set_num_threads(THREADS)
    results: dict[str, list[Row]] = {}

    with Path("bench.md").open("w") as table:

        def say(line: str) -> None:
            print(line, flush=True)
            print(line, file=table)

        say(f"{THREADS} threads, PyTorch {torch.__version__}")
        for name in names or PARTS:
            subject, peer, measure = PARTS[name]
            say(f"\n| {subject} | tcopy | {peer} | Speed-up | Target |\n{'| --- ' * 5}|")
            results[name] = []
            for row in measure():
                results[name].append(row)
                say(table_line(row))

    groups = {
        f"{PARTS[name][0]}, beside {PARTS[name][1]}": results[name]
        for name in CHARTED
        if name in results
    }
    Path("bench.svg").write_text(chart.draw(groups))
    return any(row.is_missed for rows in results.values() for row in rows)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
