"""Workers on one real model, beside transformers, and a live update. `make bench-pretrained`.

Usage: pretrained.py [MODEL DTYPE]. A missed target exits with 1.
"""

import contextlib
import multiprocessing
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from measure import THREADS, Row

import tcopy
import tcopy.torch
import tcopy.transformers

N_WORKERS = 8
N_TENSORS, N_ELEMENTS = 300, 894_784  # of float32: 1 GiB
N_UPDATES = 21
MIB = 1 << 20


def read_bytes(pid: int | None, file: str, field: str) -> int:
    text = Path(f"/proc/{pid}/{file}").read_text()
    return 1024 * int(re.findall(rf"^{field}:\s*(\d+)", text, re.M)[0])


def count_private_weights(client: tcopy.Client, model: Any) -> int:
    n_bytes = 0
    for parameter in model.parameters():
        try:
            client.put(parameter, copy=False)
        except tcopy.InvalidArgument:
            n_bytes += parameter.nbytes
    return n_bytes


def work(pipe: Connection, folder: str, dtype: str, is_shared: bool) -> None:
    """Imports everything first, the model's own code too. It answers a prompt before the count."""
    torch.set_num_threads(THREADS)
    transformers.logging.disable_progress_bar()
    auto: Any = transformers.AutoModelForCausalLM
    with torch.device("meta"):
        auto.from_config(transformers.AutoConfig.from_pretrained(folder))
    pipe.send(None)

    pipe.recv()
    start = time.perf_counter()
    if is_shared:
        model = tcopy.transformers.from_pretrained(auto, folder, dtype=dtype)
    else:
        model = auto.from_pretrained(folder, dtype=dtype)
    pipe.send(time.perf_counter() - start)

    pipe.recv()
    with torch.inference_mode():
        logits = model(torch.tensor([[1, 2, 3]])).logits[0, -1, :9].tolist()
    n_bytes = sum(parameter.nbytes for parameter in model.parameters())
    pipe.send((logits, n_bytes, count_private_weights(tcopy.connect(), model)))
    pipe.recv()


@contextlib.contextmanager
def started(target: Callable[..., None], *arguments: Any) -> Iterator[tuple[Connection, Any]]:
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    process = spawn.Process(target=target, args=(theirs, *arguments))
    process.start()
    theirs.close()
    try:
        yield ours, process.pid
    finally:
        process.kill()
        process.join()


def ask(pipe: Connection) -> Any:
    pipe.send(None)
    return pipe.recv()


def count_reserved(client: tcopy.Client) -> int:
    return int(client.devices()[0]["bytes_reserved"])


def watch_first_load(client: tcopy.Client, pipe: Connection, pid: int) -> tuple[float, int]:
    """Its time, and the peak of the loader's private memory and tcopy's."""
    before, peak = read_bytes(pid, "status", "RssAnon"), 0
    pipe.send(None)
    while not pipe.poll(0.002):
        peak = max(peak, read_bytes(pid, "status", "RssAnon") - before + count_reserved(client))
    return pipe.recv(), peak


def compare_workers(client: tcopy.Client, folder: str, dtype: str) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        ours, theirs = (
            [stack.enter_context(started(work, folder, dtype, is_shared)) for _ in range(N_WORKERS)]
            for is_shared in (True, False)
        )
        for pipe, _ in ours + theirs:
            pipe.recv()

        first_time, peak = watch_first_load(client, *ours[0])
        ask(theirs[0][0])
        pairs = [(ask(a[0]), ask(b[0])) for a, b in zip(ours[1:], theirs[1:], strict=True)]
        our_time, their_time = map(statistics.median, zip(*pairs, strict=True))
        answers = [ask(pipe) for pipe, _ in ours + theirs]
        logits, n_bytes, _ = answers[-1]
        if any(answer[0] != logits for answer in answers):
            raise ValueError("the workers' logits differ")

        def count_all(workers: list[tuple[Connection, Any]]) -> int:
            return sum(read_bytes(pid, "status", "RssAnon") for _, pid in workers)

        n_shared = count_reserved(client)
        weights = n_shared + sum(answer[2] for answer in answers[:N_WORKERS])
        yield Row("The first worker's from_pretrained", first_time, their_time)
        yield Row("A later worker's", our_time, their_time, 5)
        yield Row(
            "The first's peak, beside its bound", peak, 1.15 * n_bytes + 256 * MIB, 1, is_size=True
        )
        yield Row(
            "Eight workers' weights, beside one copy", weights, n_bytes, 1 / 1.05, is_size=True
        )
        yield Row("All their memory", n_shared + count_all(ours), count_all(theirs), is_size=True)


def new_module(device: str) -> torch.nn.Module:
    return torch.nn.ParameterList(torch.ones(N_ELEMENTS, device=device) for _ in range(N_TENSORS))


def follow(pipe: Connection) -> None:
    """It reads every weight between updates, as a server does."""
    module = new_module("meta")
    attached = tcopy.torch.attach(module, "live")
    while True:
        with torch.inference_mode():
            pipe.send(max(float(weight[::1024].max()) for weight in module.parameters()))
        attached.refresh(timeout=None)
        pipe.send(time.perf_counter())


def compare_refresh(client: tcopy.Client) -> Iterator[Row]:
    source, destination = new_module("cpu").state_dict(), new_module("cpu").state_dict()
    client.publish("live", source)
    delays, copies = [], []
    with started(follow) as (pipe, _):
        pipe.recv()
        for step in range(2, 2 + N_UPDATES):
            start = time.perf_counter()
            for key, tensor in destination.items():
                tensor.copy_(source[key])
            copies.append(time.perf_counter() - start)

            time.sleep(0.05)
            client.update("live", {key: source[key] * step for key in ("0", "1", "2")})
            finished = time.perf_counter()
            delays.append(pipe.recv() - finished)
            if pipe.recv() != step:
                raise ValueError("the worker has the wrong weights")
    title = "From an update until a worker has switched, beside a copy"
    yield Row(title, statistics.median(delays), statistics.median(copies), 10)


def main() -> None:
    source, dtype = sys.argv[1:] or ("openai-community/gpt2", "bfloat16")
    files = ["*.json", "*.safetensors"]
    folder = source if Path(source).exists() else snapshot_download(source, allow_patterns=files)
    torch.set_num_threads(THREADS)
    with tcopy.start_daemon("--threads", str(THREADS)), tcopy.connect() as client:
        rows = [*compare_workers(client, folder, dtype), *compare_refresh(client)]
    for row in rows:
        target = f"{row.target:.2f}{', MISSED' * row.is_missed}" if row.target else ""
        figures = f"{row.show(row.ours):>10} {row.show(row.theirs):>10} {row.ratio:6.2f}"
        print(f"{row.title:<58} {figures}  {target}")
    sys.exit(any(row.is_missed for row in rows))


if __name__ == "__main__":
    main()
