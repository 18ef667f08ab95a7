"""Handing tensors to another Python process, beside torch.multiprocessing.

Both go through the same pipe. A handover ends when the receiver has made PyTorch tensors of what
came, has read the last element of each, has dropped them, and has answered with the sum.
"""

import contextlib
import ctypes
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import torch
import torch.multiprocessing
from measure import ROUNDS, SETTLE_SECONDS, THREADS, Row, daemon, take_turns

import tcopy

N_TENSORS = 300
NEW_PROCESSES = 3
SMALL_ELEMENTS = (1 << 20) // 4
LARGE_ELEMENTS = (256 << 20) // 4

Send = Callable[[object, float], None]


def last_of(tensor: Any) -> float:
    """Indexing a PyTorch tensor takes longer than handing one over in a bundle does."""
    tensor = tensor.torch() if isinstance(tensor, tcopy.Tensor) else tensor
    if tensor.is_cuda:
        return float(tensor[-1])
    return ctypes.c_float.from_address(tensor.data_ptr() + tensor.nbytes - 4).value


def sum_of_lasts(message: Any) -> float:
    if isinstance(message, tcopy.Bundle):
        message = message.torch()
    return sum(map(last_of, message.values() if isinstance(message, dict) else [message]))


def receive(pipe: Connection, device: str) -> None:
    torch.set_num_threads(THREADS)
    last_of(torch.zeros(1, device=device))
    with contextlib.suppress(EOFError):
        while True:
            pipe.send(sum_of_lasts(pipe.recv()))


@contextlib.contextmanager
def receiver(device: str = "cpu") -> Iterator[Send]:
    """Gives a function that hands a message over, and checks the answer."""
    context = torch.multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=receive, args=(theirs, device))
    process.start()
    theirs.close()

    def send(message: object, expected: float) -> None:
        ours.send(message)
        if ours.recv() != expected:
            sys.exit("the receiver read a wrong value")

    with ours:
        send({}, 0)
        yield send
    process.join()


def numbered(device: str = "cpu") -> tuple[dict[str, torch.Tensor], float]:
    """A state dict, and its sum_of_lasts()."""
    state = {
        f"{i}": torch.full([SMALL_ELEMENTS], float(i), device=device) for i in range(N_TENSORS)
    }
    return state, sum(range(N_TENSORS))


def seconds_of(run: Callable[[], object]) -> float:
    time.sleep(SETTLE_SECONDS)
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def shared(send: Send) -> Iterator[Row]:
    theirs, total = numbered()
    with daemon() as client:
        ours = client.put_many(theirs)
        bundle = client.bundle(ours)
        for tensor in theirs.values():
            tensor.share_memory_()

        times = take_turns(lambda: send(ours["1"], 1), lambda: send(theirs["1"], 1))
        yield Row("One tensor, already shared", times[0], times[1], 4)
        times = take_turns(
            lambda: send(bundle, total), lambda: send(ours, total), lambda: send(theirs, total)
        )
        yield Row("300 shared tensors, as a bundle", times[0], times[2], 40)
        yield Row("300 shared tensors, as a dict", times[1], times[2], 4)


def new(send: Send) -> Iterator[Row]:
    """Making the private tensor is not timed. Sending one moves it, so each turn has its own."""

    def time_both(client: tcopy.Client, value: float) -> tuple[float, float]:
        private = torch.full([LARGE_ELEMENTS], value)
        # A virtual machine may have to fetch memory that has lain idle. This is freed at once.
        torch.ones(2 * LARGE_ELEMENTS)
        ours = seconds_of(lambda: send(client.put(private), value))
        return ours, seconds_of(lambda: send(private, value))

    firsts = []
    for turn in range(ROUNDS):
        with daemon() as client:
            send(client.zeros(1), 0)
            firsts.append(time_both(client, float(turn)))
    with daemon() as client:
        stream = [time_both(client, float(turn)) for turn in range(ROUNDS + 1)][1:]

    for title, times, target in ("in a stream", stream, 10), ("the first", firsts, 3):
        ours, theirs = map(statistics.median, zip(*times, strict=True))
        yield Row(f"A new 256 MiB tensor, {title}", ours, theirs, target)


def first_opening(client: tcopy.Client, device: str) -> Row:
    """Each round has a new receiver, which has started its device but has not connected."""
    theirs, total = numbered(device)
    ours = client.bundle(theirs)
    for tensor in theirs.values():
        tensor.share_memory_()

    def time_both() -> tuple[float, float]:
        with receiver(device) as send:
            return seconds_of(lambda: send(ours, total)), seconds_of(lambda: send(theirs, total))

    times = zip(*(time_both() for _ in range(NEW_PROCESSES)), strict=True)
    our_time, their_time = map(statistics.median, times)
    return Row("300 shared tensors, to a new process", our_time, their_time)


def handovers() -> Iterator[Row]:
    with receiver() as send:
        yield from shared(send)
        yield from new(send)
    with daemon() as client:
        yield first_opening(client, "cpu")
