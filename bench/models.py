"""Resident models, beside safetensors and fastsafetensors. `make bench-models` runs this.

Usage: models.py BIN_FOLDER [MODEL.safetensors]; by default it downloads openai-community/gpt2.
The contenders take turns, and each figure is a median. Most of a first load is the kernel clearing
pages, and later ones may reuse freed memory. So each round has a new daemon and a new process
for each peer, and compares their first loads, and their third. A missed target exits with 1.
"""

import contextlib
import json
import multiprocessing
import os
import re
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import safetensors
import torch
from fastsafetensors import SafeTensorsFileLoader
from safetensors.torch import load_file

THREADS = 2
ROUNDS = 9
SCALING_ROUNDS = 5
LOADS = 3
READERS = 8
MIB = 1 << 20
MAX_HEADER_BYTES = 100_000_000


@contextlib.contextmanager
def started(*command: str) -> Iterator[tuple[int, str]]:
    """Gives the pid and the first line of a command, which runs until its input is closed."""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        line = process.stdout.readline().strip() if process.stdout else ""
        if not line:
            sys.exit(f"{command[0]} did not start")
        yield process.pid, line


@contextlib.contextmanager
def daemon() -> Iterator[None]:
    shell = ("sh", "-c", 'echo "$TCOPY_SOCKET"; cat')
    with started("tcopyctl", "run", "--threads", str(THREADS), "--", *shell) as (_, socket):
        os.environ["TCOPY_SOCKET"] = socket
        yield


def figures(*arguments: str | Path) -> list[float]:
    return [float(word) for word in subprocess.check_output(["model-bench", *arguments]).split()]


def verdict(title: str, figure: str, target: str, met: bool) -> bool:
    print(f"{title:<44} {figure:<42} {target:<12} {'met' if met else 'MISSED'}")
    return met


def load_by_clone(model: Path, dtype: torch.dtype | None) -> object:
    return [t.to(dtype) if dtype else t.clone() for t in load_file(model).values()]


def load_fast(model: Path, dtype: torch.dtype | None) -> object:
    loader = SafeTensorsFileLoader(None, "cpu", nogds=True, max_threads=THREADS)
    loader.add_filenames({0: [str(model)]})
    buffers = loader.copy_files_to_device()
    tensors = [buffers.get_tensor(key) for key in loader.get_keys()]
    return buffers, [t.to(dtype) for t in tensors] if dtype else tensors


def peer_loads(load: Callable[..., object], model: Path, dtype: str | None) -> list[float]:
    torch.set_num_threads(THREADS)
    torch.ones(MIB).clone().bfloat16()  # starts the threads
    times = []
    for _ in range(LOADS):
        start = time.perf_counter()
        loaded = load(model, getattr(torch, dtype) if dtype else None)
        times.append(time.perf_counter() - start)
        del loaded
    return times


def check_round_trip(model: Path, scratch: Path) -> None:
    saved = scratch / "saved.safetensors"
    with daemon():
        figures("load", model)
        subprocess.run(["tcopyctl", "save", "model", saved], check=True)
    ours = load_file(saved)
    if not all(torch.equal(ours[key], tensor) for key, tensor in load_file(model).items()):
        sys.exit("what tcopy loaded differs from what safetensors does")


def compare(title: str, rounds: list[tuple[float, ...]], target: float) -> bool:
    """Each round has tcopy's time, and then the peers'."""
    ours, *peers = map(statistics.median, zip(*rounds, strict=True))
    shown, ratio = " and ".join(f"{peer * 1e3:.0f}" for peer in peers), min(peers) / ours
    figure = f"{ours * 1e3:.1f} ms; peers {shown} ms; {ratio:.2f}x"
    return verdict(title, figure, f">= {target}x", ratio >= target)


def measure_speed(model: Path, dtype: str | None = None) -> Iterator[bool]:
    """This forks, so it must run before this process has used PyTorch's threads."""
    first, last, attach = (list[tuple[float, ...]]() for _ in range(3))
    for _ in range(ROUNDS):
        peers = []
        for load in load_by_clone, load_fast:
            with multiprocessing.get_context("fork").Pool(1) as pool:
                peers.append(pool.apply(peer_loads, (load, model, dtype)))
        with daemon():
            ours = [figures("load", model, *filter(None, [dtype]))[0] for _ in range(LOADS)]
            attach.append((figures("attach")[0], *map(min, peers)))
        first.append(tuple(times[0] for times in (ours, *peers)))
        last.append(tuple(times[-1] for times in (ours, *peers)))

    suffix = f" as {dtype}" if dtype else ""
    yield compare(f"First load{suffix}", first, 1.5)
    yield compare(f"Third load{suffix}", last, 1)
    if not dtype:
        yield compare("Connect, open and map", attach, 50)


def memory_bytes(pid: int) -> int:
    """A process's proportional set size, and its page tables."""
    text = Path(f"/proc/{pid}/smaps_rollup").read_text() + Path(f"/proc/{pid}/status").read_text()
    return sum(int(n) * 1024 for n in re.findall(r"^(?:Pss|VmPTE):\s+(\d+)", text, re.MULTILINE))


def measure_readers(model: Path) -> bool:
    with daemon(), contextlib.ExitStack() as stack:
        figures("load", model)
        server = json.loads(subprocess.check_output(["tcopyctl", "--json", "status"]))["pid"]
        before = memory_bytes(server)
        readers = [stack.enter_context(started("model-bench", "stay"))[0] for _ in range(READERS)]
        added = sum(map(memory_bytes, [server, *readers])) - before

    share = added / model.stat().st_size
    figure = f"{added / MIB:.1f} MiB; {share:.2%}"
    return verdict(f"Memory that {READERS} readers add", figure, "< 5%", share < 0.05)


def write_model(path: Path, n_tensors: int, key_length: int, note_length: int = 0) -> Path:
    header: dict[str, object] = {"__metadata__": {"note": "x" * note_length}}
    for i in range(n_tensors):
        entry = {"dtype": "F32", "shape": [4, 4], "data_offsets": [64 * i, 64 * (i + 1)]}
        header[f"{i:0{key_length}}"] = entry
    text = json.dumps(header, separators=(",", ":")).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + bytes(64 * n_tensors))
    return path


def measure_loader_memory(model: Path, scratch: Path) -> Iterator[bool]:
    for title, path in (
        ("the model", model),
        ("100 MB of 200,000 entries", write_model(scratch / "keys", 200_000, 433)),
        ("100 MB of metadata", write_model(scratch / "note", 1, 1, MAX_HEADER_BYTES - 100)),
    ):
        with daemon():
            peak = figures("load", path)[1] / MIB
        yield verdict(f"Loader's peak, {title}", f"{peak:.0f} MiB", "< 256 MiB", peak < 256)


def measure_scaling(scratch: Path) -> Iterator[bool]:
    paths = [write_model(scratch / str(count), count, 40) for count in (20_000, 200_000)]
    rounds = []
    for _ in range(SCALING_ROUNDS):
        row = []
        for path in paths:
            with daemon():
                row += [figures("load", path)[0], figures("republish")[0]]
        rounds.append(row)

    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for i, title in enumerate(("Load", "Publish and open")):
        small, large = medians[i::2]
        figure = f"{large * 1e3:.0f} ms; 20,000 in {small * 1e3:.1f} ms; {large / small:.1f}x"
        yield verdict(f"{title} 200,000 tensors", figure, "about 10x", large / small < 15)


def find_model() -> Path:
    if len(sys.argv) > 2:
        return Path(sys.argv[2])

    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("openai-community/gpt2", "model.safetensors"))


def main() -> None:
    os.environ["PATH"] = f"{Path(sys.argv[1]).resolve()}:{os.environ['PATH']}"
    model = find_model()
    print(
        f"{model.stat().st_size / MIB:.0f} MiB, {THREADS} threads, "
        f"PyTorch {torch.__version__}, safetensors {safetensors.__version__}"
    )
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        with daemon():
            figures("load", model)  # warms the page cache
        results = [
            *measure_speed(model),
            *measure_speed(model, "bfloat16"),
            measure_readers(model),
            *measure_loader_memory(model, scratch),
            *measure_scaling(scratch),
        ]
        check_round_trip(model, scratch)
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
