"""A small copy on a GPU that another process keeps busy, beside PyTorch's."""

import multiprocessing
import sys
from importlib.util import find_spec
from multiprocessing.synchronize import Event

EXIT_SKIP = 77
START_SECONDS = 60


def keep_busy(has_started: Event) -> None:
    import torch

    matrix = torch.rand(4096, 4096, device="cuda")
    while True:
        for _ in range(20):
            torch.mm(matrix, matrix)
        has_started.set()
        torch.cuda.synchronize()


def compare() -> int:
    import torch
    from measure import take_turns

    import tcopy

    with tcopy.connect() as client:
        source = client.put(torch.rand(1024, device="cuda"))
        destination = client.zeros(1024, device="cuda")
        values, mapped = source.torch(), destination.torch()
        private = torch.zeros_like(values)

        def by_torch() -> None:
            private.copy_(values)
            torch.cuda.synchronize()

        ours, theirs = take_turns(lambda: destination.copy_(source), by_torch)
        if not torch.equal(mapped, private):
            print("tcopy's result differs from PyTorch's")
            return 1
    print(f"figure busy-copy-4KiB.tcopy {ours * 1e6:.1f} us")
    print(f"figure busy-copy-4KiB.PyTorch {theirs * 1e6:.1f} us")
    print("both copies are right")
    return 0


def main() -> int:
    if sys.hexversion < 0x030B0000 or not find_spec("torch"):
        print("PyTorch is missing, or Python is older than 3.11")
        return EXIT_SKIP

    import torch

    if not torch.cuda.is_available():
        print(f"PyTorch {torch.__version__} sees no GPU")
        return EXIT_SKIP
    context = multiprocessing.get_context("spawn")
    has_started = context.Event()
    context.Process(target=keep_busy, args=(has_started,), daemon=True).start()
    if not has_started.wait(START_SECONDS):
        print("the busy process did not start")
        return 1
    return compare()


if __name__ == "__main__":
    sys.exit(main())
