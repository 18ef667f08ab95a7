"""PyTorch's side of gpu.c: the same cases, sizes and method, printed the same way."""

import statistics
import sys
import time
from collections.abc import Callable

EXIT_SKIP = 77
MAX_SIDE = 16384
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
    measure_copy("transpose-to-bfloat16", narrow, source.t())
    measure_copy("to-gpu-pinned", same, pinned)
    measure_copy("from-gpu-pinned", pinned, source)
    measure_copy("to-gpu-private", same, pageable)
    measure_copy("from-gpu-private", pageable, source)
    measure("copy-4KiB", 0, lambda: small[0].copy_(small[1]))
    measure("create-4KiB", 0, lambda: torch.zeros(4096, dtype=torch.uint8, device=device))
    measure("put-1000x64B", 0, lambda: [tensor.to(device) for tensor in inputs])


def main() -> int:
    if not torch.cuda.is_available():
        print(f"PyTorch {torch.__version__} sees no GPU")
        return EXIT_SKIP

    side = MAX_SIDE
    while side > 256 and side * side * 4 > torch.cuda.mem_get_info()[0] // 16:
        side //= 2
    measure_all("cuda", side)
    print(f"PyTorch {torch.__version__}, copies of {side * side * 4 >> 20} MiB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
