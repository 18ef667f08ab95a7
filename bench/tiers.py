"""The disk tier, beside plain files. The state folder is in the working folder, on a real disk."""

import contextlib
import mmap
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy
import torch
from measure import THREADS, Row
from safetensors.torch import load_file, save_file

import tcopy

ROUNDS = 5
N_TENSORS, N_ELEMENTS = 256, 1 << 20
N_BYTES = N_TENSORS * N_ELEMENTS * 4
BLOCK_BYTES = 8 << 20
# Past the daemon's cache of empty segments, so that a name comes back into fresh pages.
DRAIN_S = 4.5


def daemon(folder: Path) -> Any:
    options = "--threads", str(THREADS), "--memory-limit", "cpu=4G", "--state-dir", str(folder)
    return tcopy.start_daemon(*options)


def alternate(*contenders: Callable[[], float]) -> list[float]:
    rounds = [[run() for run in contenders] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def timed(run: Callable[[], Any], check: Callable[[Any], None] = lambda _: None) -> float:
    start = time.perf_counter()
    result = run()
    seconds = time.perf_counter() - start
    check(result)
    return seconds


def timed_on_used_pages(
    run: Callable[[], Any], check: Callable[[Any], None] = lambda _: None
) -> float:
    """A hypervisor takes free pages back, and then their first touch costs more than the job."""
    with mmap.mmap(-1, 3 * N_BYTES, mmap.MAP_PRIVATE) as pages:
        pages.madvise(mmap.MADV_HUGEPAGE)
        numpy.frombuffer(pages, "uint8")[:: mmap.PAGESIZE] = 1
    return timed(run, check)


def make_state() -> dict[str, torch.Tensor]:
    noise = torch.rand(N_ELEMENTS, generator=torch.Generator().manual_seed(1))
    return {f"w{n}": noise + n for n in range(N_TENSORS)}


def check_state(state: dict[str, torch.Tensor]) -> None:
    assert len(state) == N_TENSORS
    assert all(
        n <= state[f"w{n}"].min() and state[f"w{n}"].max() <= n + 1 for n in range(N_TENSORS)
    )


def set_cached(paths: list[Path], is_cached: bool) -> None:
    for path in paths:
        with path.open("rb", buffering=0) as file:
            if is_cached:
                read_all(file)
            else:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_all(file: Any) -> None:
    block = bytearray(BLOCK_BYTES)
    while file.readinto(block):
        pass


def load_by_clone(path: Path) -> dict[str, torch.Tensor]:
    return {key: tensor.clone() for key, tensor in load_file(path).items()}


def load_fast(path: Path) -> dict[str, torch.Tensor]:
    from fastsafetensors import SafeTensorsFileLoader

    loader = SafeTensorsFileLoader(None, "cpu", nogds=True, max_threads=THREADS)
    loader.add_filenames({0: [str(path)]})
    buffers = loader.copy_files_to_device()
    return {key: buffers.get_tensor(key) for key in loader.get_keys()}


def report_load(load: Callable[[Path], Any], path: Path, result: Connection) -> None:
    import fastsafetensors  # noqa: F401 (importing it is not timed)

    torch.set_num_threads(THREADS)
    result.send(timed_on_used_pages(lambda: load(path), check_state))
    os._exit(0)


def time_peer(load: Callable[[Path], Any], path: Path, is_cached: bool) -> float:
    """In a new process, which has fresh pages to fill, as the daemon has."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=report_load, args=(load, path, theirs)
    )
    set_cached([path], is_cached)
    process.start()
    theirs.close()
    seconds = float(ours.recv())
    process.join()
    return seconds


def time_open(client: tcopy.Client, folder: Path, is_cached: bool, pause_s: float) -> float:
    client.evict("model")
    set_cached(list(folder.glob("*.data")), is_cached)
    time.sleep(pause_s)
    return timed_on_used_pages(lambda: client.open("model").torch(), check_state)


def time_plain_read(path: Path) -> float:
    set_cached([path], False)
    with path.open("rb", buffering=0) as file:
        return timed_on_used_pages(lambda: read_all(file))


def time_spill(client: tcopy.Client, state: dict[str, torch.Tensor]) -> float:
    client.publish("model", state)
    os.sync()
    return timed_on_used_pages(lambda: client.evict("model"))


def time_plain_write(path: Path, state: dict[str, torch.Tensor]) -> float:
    def write() -> None:
        with path.open("wb", buffering=0) as file:
            for tensor in state.values():
                file.write(tensor.numpy().data)
            os.fsync(file.fileno())

    path.unlink(missing_ok=True)
    os.sync()
    return timed_on_used_pages(write)


def be_another_client(stop: Any, result: Connection) -> None:
    """A small create and its delete, every half millisecond."""
    client, times = tcopy.connect(), []
    result.send(None)
    while not stop.wait(0.0005):
        times.append(timed(lambda: client.zeros(1024)))
    result.send(statistics.quantiles(times, n=100)[-1])


def time_neighbour(client: tcopy.Client, state: dict[str, torch.Tensor]) -> float:
    context = multiprocessing.get_context("spawn")
    (ours, theirs), stop = context.Pipe(), context.Event()
    client.publish("model", state)
    process = context.Process(target=be_another_client, args=(stop, theirs))
    process.start()
    ours.recv()
    client.evict("model")
    stop.set()
    process.join()
    return float(ours.recv())


def time_start(folder: Path, n_names: int) -> float:
    """Until the last name is open, with a cold page cache."""
    set_cached(list(folder.iterdir()), False)
    start = time.perf_counter()
    with daemon(folder), tcopy.connect() as client:
        assert client.open(str(n_names - 1)).torch()["w"][0] == n_names - 1
        return time.perf_counter() - start


def starts(root: Path) -> Row:
    for n_names in 10, 1000:
        with daemon(root / str(n_names)), tcopy.connect() as client:
            for n in range(n_names):
                client.publish(str(n), {"w": torch.full((1024,), n)}, persistent=True)
    few, many = alternate(
        lambda: time_start(root / "10", 10), lambda: time_start(root / "1000", 1000)
    )
    return Row("1,000 names' start; 10's, and 100 ms", many, few + 0.1, 1)


def tiers() -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=".")))
        yield starts(root)

        folder, path, state = root / "state", root / "model.safetensors", make_state()
        stack.enter_context(daemon(folder))
        client = stack.enter_context(tcopy.connect())
        times = alternate(lambda: time_spill(client, state), lambda: time_plain_write(path, state))
        yield Row("A spill; a write and a sync", times[0], times[1], 0.8, N_BYTES)
        worst = max(time_neighbour(client, state) for _ in range(3))
        yield Row("Another client's 99th percentile; 10 ms", worst, 0.01, 1)

        save_file(state, path)
        state.clear()
        os.sync()
        fresh, reused, cloned, fast = alternate(
            lambda: time_open(client, folder, True, DRAIN_S),
            lambda: time_open(client, folder, True, 0),
            lambda: time_peer(load_by_clone, path, True),
            lambda: time_peer(load_fast, path, True),
        )
        yield Row("Warm; safetensors and clone()", fresh, cloned, 2, N_BYTES)
        yield Row("Warm; fastsafetensors", fresh, fast, 2, N_BYTES)
        yield Row("Warm, into an evicted name's pages", reused, min(cloned, fast), 2, N_BYTES)
        fresh, reused, plain, cloned, fast = alternate(
            lambda: time_open(client, folder, False, DRAIN_S),
            lambda: time_open(client, folder, False, 0),
            lambda: time_plain_read(path),
            lambda: time_peer(load_by_clone, path, False),
            lambda: time_peer(load_fast, path, False),
        )
        yield Row("Cold; a plain read", fresh, plain, 0.9, N_BYTES)
        yield Row("Cold, into an evicted name's pages", reused, plain, 0.9, N_BYTES)
        yield Row("Cold; the faster of those two", fresh, min(cloned, fast), None, N_BYTES)
