"""Host copies beside PyTorch's copy_. tcopy's time is a whole call: request, copy and reply."""

import dataclasses
import math
import os
import statistics
import sys
from collections.abc import Iterator

import torch
from kinds import KINDS, ROWS, TRANSPOSE, Kind
from measure import Row, daemon, take_turns

import tcopy

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
USUAL_BYTES = 64 * MIB
SIZES = {"4 KiB": 4 * KIB, "256 KiB": 256 * KIB, "2 MiB": 2 * MIB, "16 MiB": 16 * MIB, "1 GiB": GIB}
SIZED_KINDS = "Dense float32", "Transpose float32", "float32 to bfloat16"
PATTERN_LENGTH = 100_003


def random_values(count: int, dtype: torch.dtype) -> torch.Tensor:
    """Their period is a prime, so an element out of place shows."""
    pattern = torch.randn(PATTERN_LENGTH, generator=torch.Generator().manual_seed(0)) * 50
    pattern = pattern.to(dtype) if dtype.is_floating_point else pattern.long().to(dtype)
    return pattern.repeat(count // PATTERN_LENGTH + 1)[:count]


def same_view(base: tcopy.Tensor, view: torch.Tensor) -> tcopy.Tensor:
    return base.reinterpret(tuple(view.shape), view.stride(), int(view.storage_offset()))


def measure(
    client: tcopy.Client, kind: Kind, n_bytes: int, is_odd: bool = False, lends: bool = False
) -> Row:
    """`n_bytes` is of the wider side. An odd copy has odd sizes, and starts one element in.

    PyTorch uses its own memory, unless tcopy `lends` it huge pages.
    """
    count = n_bytes // max(kind.source.itemsize, kind.destination.itemsize)
    shape = kind.form.shape(count, lambda size: size - size // 24 | 1 if is_odd else size)
    values = random_values(math.prod(shape) + is_odd, kind.source)
    base = client.put(values)
    view = kind.form.view((base.torch() if lends else values)[is_odd:].view(shape))
    room = view.numel() + is_odd, kind.destination
    expected = client.empty(*room).torch() if lends else torch.empty(room[0], dtype=room[1])
    expected = expected[is_odd:].view(view.shape)
    source, destination = same_view(base, view), same_view(client.zeros(*room), expected)

    rounds = {"rounds": 3} if n_bytes > USUAL_BYTES else {}
    ours, theirs = take_turns(
        lambda: destination.copy_(source), lambda: expected.copy_(view), **rounds
    )
    if not torch.equal(destination.torch().view(torch.uint8), expected.view(torch.uint8)):
        sys.exit(f"{kind.title}: tcopy's result differs from PyTorch's")
    n_moved = expected.nbytes + (0 if kind.form is ROWS else view.numel() * view.itemsize)
    return Row(kind.title, ours, theirs, n_bytes=n_moved)


def all_kinds(is_odd: bool = False, lends: bool = False) -> Iterator[Row]:
    rows = []
    with daemon() as client:
        for kind in KINDS:
            rows.append(row := measure(client, kind, USUAL_BYTES, is_odd, lends))
            row.target = 3 if kind.form is TRANSPOSE else 0.8
            yield row
    ours = statistics.geometric_mean(row.ours for row in rows)
    yield Row("Geometric mean", ours, statistics.geometric_mean(row.theirs for row in rows), 2)


def odd_kinds() -> Iterator[Row]:
    return all_kinds(is_odd=True)


def without_targets(rows: Iterator[Row]) -> Iterator[Row]:
    return (dataclasses.replace(row, target=None) for row in rows)


def avx2_kinds() -> Iterator[Row]:
    """PyTorch keeps its best kernels."""
    os.environ["TCOPY_HOST_KERNELS"] = "avx2"
    yield from without_targets(all_kinds())
    del os.environ["TCOPY_HOST_KERNELS"]


def kinds_on_huge_pages() -> Iterator[Row]:
    return without_targets(all_kinds(lends=True))


def sizes() -> Iterator[Row]:
    with daemon() as client:
        for kind in (kind for kind in KINDS if kind.title in SIZED_KINDS):
            for name, n_bytes in SIZES.items():
                row = measure(client, kind, n_bytes)
                yield Row(f"{kind.title}, {name}", row.ours, row.theirs)
