"""The targets on a GPU, from the figures of gpu.c and the gpu_*.py scripts."""

import sys
from collections.abc import Iterator
from pathlib import Path

import torch
from measure import Row, read_figures

import tcopy

GIB = 1 << 30
KERNEL_CASES = "transpose", "to-bfloat16", "to-float8", "transpose-to-bfloat16"

# tcopy's case, the peer's figure, and the least ratio. The put is made from C.
TARGETS = [
    ("dense", "dense.CUDA", 0.95),
    *((case, "dense.tcopy", 0.8) for case in KERNEL_CASES),
    *((case, f"{case}.PyTorch", 1) for case in KERNEL_CASES),
    ("to-gpu-pinned", "to-gpu-pinned.CUDA", 0.95),
    ("to-gpu-private", "to-gpu-pinned.CUDA", 0.7),
    ("open-from-host", "open-from-host.CUDA", 0.9),
    ("put-1000x64B", "put-1000x64B.PyTorch", 10),
    ("open-300", "open-300.PyTorch", 5),
    ("busy-copy-4KiB", "busy-copy-4KiB.PyTorch", 0.5),
]
TIMED_CASES = "put-1000x64B", "open-300", "busy-copy-4KiB"


def compare(figures: dict[str, float]) -> Iterator[Row]:
    for case, peer, target in TARGETS:
        n_bytes = 0 if case in TIMED_CASES else GIB
        ours, theirs = (figures[name] * (n_bytes or 1) for name in (f"{case}.tcopy", peer))
        yield Row(f"{case}, beside {peer}", ours, theirs, target, n_bytes)


def targets() -> Iterator[Row]:
    """PyTorch does not run on the stand-in driver, so that can never give a figure."""
    if not torch.cuda.is_available():
        return
    with tcopy.start_daemon():
        figures = read_figures("gpu-bench") | read_figures("gpu-bench", "tiers")
        for script in "gpu_torch.py", "gpu_open.py", "gpu_busy.py":
            figures |= read_figures(sys.executable, str(Path(__file__).with_name(script)))
    yield from compare(figures)
