"""Channels, beside what their users would otherwise pick or build. channels.c is the part in C."""

import contextlib
import ctypes
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path
from typing import Any

import numpy
import torch
from measure import Row, daemon, read_figures
from torch.utils.data import DataLoader

import tcopy.torch

ROUNDS = 7
N_TRIPS = 2000
MESSAGE = numpy.arange(64, dtype="uint8")
IMAGE_SHAPE = 1080, 1920, 3
N_SLOTS, N_READERS, N_IMAGES = 8, 3, 300
N_BATCHES, BATCH_SIZE, N_WORKERS = 60, 64, 2
IDLE_S = 10

# Opens one side's ends, and gives its functions to send a message, and to receive one's last byte.
Side = Callable[[bool], tuple[Callable[[], object], Callable[[], int]]]


@contextlib.contextmanager
def running(count: int, function: Callable[..., None], *arguments: Any) -> Iterator[list[int]]:
    """Each process gets its number first."""
    processes = [
        multiprocessing.Process(target=function, args=(number, *arguments))
        for number in range(count)
    ]
    for process in processes:
        process.start()
    try:
        yield [process.pid or 0 for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.join()


def alternate(*contenders: Callable[[], float]) -> list[float]:
    """Each one's median, of the times that it gives."""
    rounds = [[run() for run in contenders] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def channel_side(asks: bool) -> tuple[Callable[[], object], Callable[[], int]]:
    client = tcopy.connect()
    channel = client.create_channel(f"from {asks}", slot_bytes=MESSAGE.nbytes)
    reader = client.subscribe(f"from {not asks}", None)
    channel.wait_for_readers()

    def receive() -> Any:
        with reader.receive() as frame:
            return frame.numpy()[-1]

    return lambda: channel.send(MESSAGE), receive


def iceoryx_side(asks: bool) -> tuple[Callable[[], object], Callable[[], int]]:
    import iceoryx2 as iox

    iox.set_log_level(iox.LogLevel.Error)
    payload = type("Payload", (ctypes.Structure,), {"_fields_": [("data", ctypes.c_uint8 * 64)]})
    message: Any = payload.from_buffer_copy(MESSAGE)  # type: ignore[attr-defined]
    node = iox.NodeBuilder.new().create(iox.ServiceType.Ipc)
    ours, theirs = (
        node.service_builder(iox.ServiceName.new(f"bench {os.getppid()} {side}"))
        .publish_subscribe(payload)
        .open_or_create()
        for side in (asks, not asks)
    )
    publisher, subscriber = ours.publisher_builder().create(), theirs.subscriber_builder().create()
    time.sleep(0.3)  # for the other side to subscribe

    def receive(_node: object = node) -> Any:
        while (sample := subscriber.receive()) is None:
            pass
        return sample.payload().contents.data[63]

    return lambda: publisher.loan_uninit().write_payload(message).send(), receive


def queue_sides() -> Side:
    queues: list[Any] = [multiprocessing.Queue() for _ in range(2)]
    message = MESSAGE.tobytes()
    return lambda asks: (lambda: queues[asks].put(message), lambda: queues[not asks].get()[-1])


def bounce(number: int, side: Side, result: Any) -> None:
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[number]})
    send, receive = side(number == 0)
    times = []
    for _ in range(N_TRIPS):
        start = time.perf_counter()
        if number == 0:
            send()
        assert receive() == MESSAGE.size - 1
        times.append(time.perf_counter() - start)
        if number == 1:
            send()
    if number == 0:
        result.send(statistics.median(times))
    time.sleep(60)


def time_round_trip(side: Side) -> float:
    ours, theirs = multiprocessing.Pipe()
    with running(2, bounce, side, theirs):
        return float(ours.recv())


def look_at(image: Any, number: int) -> None:
    """A byte of every row, so of nearly every page."""
    assert image[0, 0, 0] == number % 2 and image[:, -1, -1].all()


def read_channel(_: int, done: Any) -> None:
    for frame in tcopy.connect().subscribe("images", None):
        look_at(frame.numpy(), frame.sequence)
        if (frame.sequence + 1) % N_IMAGES == 0:
            done.release()


def read_ring(reader: int, slots: Any, filled: list[Any], free: list[Any], done: Any) -> None:
    for number in range(2 * N_IMAGES):
        filled[reader].acquire()
        look_at(slots[number % N_SLOTS], number)
        free[reader].release()
        if (number + 1) % N_IMAGES == 0:
            done.release()


def time_images(send: Callable[[int, Any], object], done: Any) -> float:
    """The first pass only brings the pages in."""
    images = numpy.ones((2, *IMAGE_SHAPE), "uint8")
    images[0, 0, 0, 0] = 0
    for first in 0, N_IMAGES:
        start = time.perf_counter()
        for number in range(first, first + N_IMAGES):
            send(number, images[number % 2])
        for _ in range(N_READERS):
            assert done.acquire(timeout=60)
    return (time.perf_counter() - start) / N_IMAGES


def images_by_channel() -> float:
    done = multiprocessing.Semaphore(0)
    with running(N_READERS, read_channel, done), tcopy.connect() as client:
        channel = client.create_channel("images", N_SLOTS, int(numpy.prod(IMAGE_SHAPE)))
        with channel:
            channel.wait_for_readers(N_READERS)
            return time_images(lambda _, image: channel.send(image), done)


def images_by_ring() -> float:
    """With two semaphores for each reader, and no protection from a crash."""
    memory = SharedMemory(create=True, size=N_SLOTS * int(numpy.prod(IMAGE_SHAPE)))
    memory.unlink()
    slots = numpy.ndarray((N_SLOTS, *IMAGE_SHAPE), "uint8", memory.buf)
    filled, free = ([multiprocessing.Semaphore(n) for _ in range(N_READERS)] for n in (0, N_SLOTS))
    done = multiprocessing.Semaphore(0)

    def send(number: int, image: Any) -> None:
        for each in free:
            each.acquire()
        slots[number % N_SLOTS] = image
        for each in filled:
            each.release()

    with running(N_READERS, read_ring, slots, filled, free, done):
        return time_images(send, done)


def time_loader(collate_fn: Any) -> float:
    """The images are in memory already, and the main process reads some of each."""
    images = torch.rand(BATCH_SIZE, 3, 224, 224)
    samples: Any = [(images[n % BATCH_SIZE], n) for n in range(N_BATCHES * BATCH_SIZE)]
    loader = DataLoader(samples, BATCH_SIZE, num_workers=N_WORKERS, collate_fn=collate_fn)
    start = time.perf_counter()
    for number, (batch, labels) in enumerate(loader):
        assert torch.equal(batch[:, :, ::4, 0], images[:, :, ::4, 0])
        assert labels[0] == number * BATCH_SIZE
    return (time.perf_counter() - start) / N_BATCHES


def idle(number: int) -> None:
    """A reader that waits for a frame, and a writer that waits for a slot."""
    client = tcopy.connect()
    channel = client.create_channel(f"idle {number}", 1, 1)
    reader = client.subscribe(f"idle {number}")
    while number:
        channel.send(b"")
    reader.receive()


def count_cpu_s(pids: list[int]) -> float:
    threads = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def time_idle(daemon_pid: int) -> float:
    with running(2, idle) as pids:
        time.sleep(6)  # past the daemon's caches
        before = count_cpu_s([daemon_pid, *pids])
        time.sleep(IDLE_S)
        return (count_cpu_s([daemon_pid, *pids]) - before) / IDLE_S


def streams() -> Iterator[Row]:
    with daemon() as client:
        figures = read_figures("channel-bench")
        yield Row("64 bytes, C; a spinning word", figures["channel"], figures["word"], 1 / 3)
        yield Row("From sleep, C; a futex", figures["channel-asleep"], figures["futex"], 1 / 1.2)

        ours, iceoryx, queue = alternate(
            lambda: time_round_trip(channel_side),
            lambda: time_round_trip(iceoryx_side),
            lambda: time_round_trip(queue_sides()),
        )
        yield Row("64 bytes, Python; iceoryx2, polling", ours, iceoryx, 1.5)
        yield Row("64 bytes, Python; a Queue", ours, queue, 15)
        times = alternate(images_by_channel, images_by_ring)
        yield Row("1080p, 3 readers; a ring by hand", times[0], times[1], 1)
        times = alternate(lambda: time_loader(tcopy.torch.collate), lambda: time_loader(None))
        yield Row("A batch; the stock DataLoader", times[0], times[1], 2.5)
        yield Row("Idle, in CPU time; the second itself", time_idle(client.status()["pid"]), 1)
