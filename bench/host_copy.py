"""Host copies beside PyTorch's copy_, and beside tcopy's own dense copy. Each is a whole call."""

import dataclasses
import functools
import itertools
import math
import multiprocessing
import os
import statistics
import sys
from collections.abc import Iterator

import torch
from kinds import DENSE, KINDS, ROWS, TRANSPOSE, Kind
from measure import ROUNDS, THREADS, Row, daemon, take_short_turns, take_turns

import tcopy

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
USUAL_BYTES = 64 * MIB
SIZES = {"4 KiB": 4 * KIB, "256 KiB": 256 * KIB, "2 MiB": 2 * MIB, "16 MiB": 16 * MIB, "1 GiB": GIB}
SIZED_KINDS = "Transpose float32", "float32 to bfloat16"
WIDE_DTYPES = "float16", "bfloat16", "float32", "float64", "int16", "int32", "int64"
PATTERN_LENGTH = 100_003


def random_values(count: int, dtype: torch.dtype) -> torch.Tensor:
    """Their period is a prime, so an element out of place shows."""
    pattern = torch.randn(PATTERN_LENGTH, generator=torch.Generator().manual_seed(0)) * 50
    pattern = pattern.to(dtype) if dtype.is_floating_point else pattern.long().to(dtype)
    return pattern.repeat(count // PATTERN_LENGTH + 1)[:count]


def same_view(base: tcopy.Tensor, view: torch.Tensor) -> tcopy.Tensor:
    return base.reinterpret(tuple(view.shape), view.stride(), int(view.storage_offset()))


class Copy:
    """`n_bytes` is of the wider side. An odd copy has odd sizes, and starts one element in.

    PyTorch uses its own memory, unless tcopy `lends` it huge pages.
    """

    def __init__(
        self,
        client: tcopy.Client,
        kind: Kind,
        n_bytes: int,
        is_odd: bool = False,
        lends: bool = False,
    ) -> None:
        count = n_bytes // max(kind.source.itemsize, kind.destination.itemsize)
        shape = kind.form.shape(count, lambda size: size - size // 24 | 1 if is_odd else size)
        values = random_values(math.prod(shape) + is_odd, kind.source)
        base = client.put(values)
        self.kind = kind
        self.view = kind.form.view((base.torch() if lends else values)[is_odd:].view(shape))
        room = self.view.numel() + is_odd, kind.destination
        expected = client.empty(*room).torch() if lends else torch.empty(room[0], dtype=room[1])
        self.expected = expected[is_odd:].view(self.view.shape)
        self.ours = functools.partial(
            (destination := same_view(client.zeros(*room), self.expected)).copy_,
            same_view(base, self.view),
        )
        self.theirs = functools.partial(self.expected.copy_, self.view)
        self.destination = destination
        self.n_moved = self.expected.nbytes + (0 if kind.form is ROWS else self.view.nbytes)

    def check(self) -> None:
        self.theirs()
        ours, theirs = self.destination.torch(), self.expected
        if not torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8)):
            sys.exit(f"{self.kind.title}: tcopy's result differs from PyTorch's")


def measure(
    client: tcopy.Client, kind: Kind, n_bytes: int, is_odd: bool = False, lends: bool = False
) -> Row:
    copy = Copy(client, kind, n_bytes, is_odd, lends)
    ours, theirs = take_turns(copy.ours, copy.theirs, rounds=3 if n_bytes > USUAL_BYTES else ROUNDS)
    copy.check()
    return Row(kind.title, ours, theirs, n_bytes=copy.n_moved)


def all_kinds(is_odd: bool = False, lends: bool = False) -> Iterator[Row]:
    rows = []
    with daemon() as client:
        for kind in KINDS:
            rows.append(row := measure(client, kind, USUAL_BYTES, is_odd, lends))
            row.target = 0.95
            yield row
    yield geometric_mean(rows, 2.5)


def geometric_mean(rows: list[Row], target: float) -> Row:
    ours = statistics.geometric_mean(row.ours for row in rows)
    theirs = statistics.geometric_mean(row.theirs for row in rows)
    return Row("Geometric mean", ours, theirs, target)


def odd_kinds() -> Iterator[Row]:
    return all_kinds(is_odd=True)


def without_targets(rows: Iterator[Row]) -> Iterator[Row]:
    return (dataclasses.replace(row, target=None) for row in rows)


def _list_kinds() -> list[Row]:
    torch.set_num_threads(THREADS)
    return list(without_targets(all_kinds()))


def avx2_kinds() -> Iterator[Row]:
    """In a new process, since one chooses its kernels once. PyTorch keeps its best."""
    os.environ["TCOPY_HOST_KERNELS"] = "avx2"
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        rows = pool.apply(_list_kinds)
    del os.environ["TCOPY_HOST_KERNELS"]
    yield from rows


def kinds_on_huge_pages() -> Iterator[Row]:
    return without_targets(all_kinds(lends=True))


def sizes() -> Iterator[Row]:
    with daemon() as client:
        for kind in (kind for kind in KINDS if kind.title in SIZED_KINDS):
            for name, n_bytes in SIZES.items():
                row = measure(client, kind, n_bytes)
                yield Row(f"{kind.title}, {name}", row.ours, row.theirs)


def dense_sizes() -> Iterator[Row]:
    """Each is 4% short of its power of two."""
    rows = []
    with daemon() as client:
        for n_bytes in (KIB << power for power in range(16)):
            row = measure(client, KINDS[0], n_bytes, is_odd=True)
            name = f"{n_bytes // MIB} MiB" if n_bytes >= MIB else f"{n_bytes // KIB} KiB"
            rows.append(Row(name, row.ours, row.theirs, 0.7))
            yield rows[-1]
    yield geometric_mean(rows, 1)


def beside_dense(kinds: list[Kind], target: float) -> Iterator[Row]:
    """The dense copy moves as many bytes, so that the cache holds as large a part of both."""
    with daemon() as client:
        for kind in kinds:
            copy = Copy(client, kind, USUAL_BYTES)
            dense = Copy(client, KINDS[0], copy.n_moved // 2)
            ours, theirs = take_short_turns(copy.ours, dense.ours, rounds=101)
            copy.check()
            yield Row(kind.title, ours, theirs, target, copy.n_moved)


def conversions() -> Iterator[Row]:
    kinds = [
        Kind(f"{source} to {to}", DENSE, getattr(torch, source), getattr(torch, to))
        for source, to in itertools.permutations(WIDE_DTYPES, 2)
    ]
    return beside_dense(kinds, 0.8)


def transposes() -> Iterator[Row]:
    kinds = [
        kind
        for kind in KINDS
        if kind.form is TRANSPOSE and kind.source == kind.destination != torch.uint8
    ]
    return beside_dense(kinds, 0.5)


def puts() -> Iterator[Row]:
    """Both sides keep all 1,000 results, and then drop them."""
    with daemon() as client:
        for count in 16, 256, 1024:
            arrays = [torch.full([count], float(i)) for i in range(1000)]
            times = take_turns(
                functools.partial(client.put_many, arrays),
                lambda arrays=arrays: [array.clone() for array in arrays],  # type: ignore[misc]
            )
            for ours, theirs in zip(client.put_many(arrays), arrays, strict=True):
                if not torch.equal(ours.torch(), theirs):
                    sys.exit("a put's result differs from its input")
            yield Row(f"1,000 arrays of {4 * count:,} bytes", times[0], times[1], 0.5)
