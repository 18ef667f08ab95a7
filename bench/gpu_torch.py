"""PyTorch's side of gpu.c and gpu_model.c: the same cases, sizes, method and output."""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable

EXIT_SKIP = 77
MAX_SIDE = 16384
MAX_MODEL_ROWS = 1024
MODEL_COLUMNS = 2048
MODEL_LAYERS = 64
MIN_RUNS = 3
CASE_SECONDS = 0.4

try:
    import torch
except ImportError as missing:
    print(f"PyTorch is missing: {missing}")
    sys.exit(EXIT_SKIP)


def measure(case: str, n_bytes: int, run: Callable[[], object]) -> None:
    times: list[float] = []
    end = time.perf_counter() + CASE_SECONDS
    while len(times) <= MIN_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)

    seconds = statistics.median(times[1:])
    figure = f"{n_bytes / seconds / 1e9:.1f} GB/s" if n_bytes else f"{seconds * 1e6:.1f} us"
    print(f"figure {case}.PyTorch {figure}")


def measure_copy(case: str, destination: torch.Tensor, source: torch.Tensor) -> None:
    crosses = destination.device != source.device
    n_bytes = source.nbytes if crosses else source.nbytes + destination.nbytes
    measure(case, n_bytes, lambda: destination.copy_(source))


def measure_all(device: str, side: int) -> None:
    pageable = torch.rand(side, side)
    pinned = pageable.pin_memory()
    source = pageable.to(device)
    same = torch.empty_like(source)
    narrow = torch.empty_like(source, dtype=torch.bfloat16)
    small = torch.zeros(2, 4096, dtype=torch.uint8, device=device).unbind()
    inputs = [torch.full((16,), i, dtype=torch.int32) for i in range(1000)]

    measure_copy("dense", same, source)
    measure_copy("transpose", same, source.t())
    measure_copy("to-bfloat16", narrow, source)
    measure_copy("to-float8", torch.empty_like(source, dtype=torch.float8_e4m3fn), source)
    measure_copy("transpose-to-bfloat16", narrow, source.t())
    measure_copy("to-gpu-pinned", same, pinned)
    measure_copy("from-gpu-pinned", pinned, source)
    measure_copy("to-gpu-private", same, pageable)
    measure_copy("from-gpu-private", pageable, source)
    measure("copy-4KiB", 0, lambda: small[0].copy_(small[1]))
    measure("create-4KiB", 0, lambda: torch.zeros(4096, dtype=torch.uint8, device=device))
    measure("put-1000x64B", 0, lambda: [tensor.to(device) for tensor in inputs])


def measure_loads(device: str, n_rows: int) -> None:
    try:
        from safetensors.torch import load_file, save_file
    except ImportError as missing:
        print(f"no figures for loading: {missing}")
        return

    model = {}
    for layer in range(MODEL_LAYERS):
        model[f"layers.{layer}.weight"] = torch.rand(n_rows, MODEL_COLUMNS)
        model[f"layers.{layer}.bias"] = torch.rand(MODEL_COLUMNS)
    n_bytes = sum(tensor.nbytes for tensor in model.values())
    with tempfile.TemporaryDirectory(dir=".") as folder:
        path = f"{folder}/model.safetensors"
        save_file(model, path)
        measure("load", n_bytes, lambda: load_file(path, device))
        measure(
            "load-to-bfloat16",
            n_bytes,
            lambda: [tensor.bfloat16() for tensor in load_file(path, device).values()],
        )


def main() -> int:
    if not torch.cuda.is_available():
        print(f"PyTorch {torch.__version__} sees no GPU")
        return EXIT_SKIP

    side = MAX_SIDE
    while side > 256 and side * side * 4 > torch.cuda.mem_get_info()[0] // 16:
        side //= 2
    measure_all("cuda", side)

    n_rows = MAX_MODEL_ROWS
    room = torch.cuda.mem_get_info()[1] // 16
    while n_rows > 1 and n_rows * MODEL_COLUMNS * MODEL_LAYERS * 4 > room:
        n_rows //= 2
    measure_loads("cuda", n_rows)
    print(f"PyTorch {torch.__version__}, copies of {side * side * 4 >> 20} MiB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
