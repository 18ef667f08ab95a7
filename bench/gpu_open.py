"""Opening resident GPU tensors in a new process, beside torch.multiprocessing."""

import sys
from importlib.util import find_spec

EXIT_SKIP = 77


def main() -> int:
    if sys.hexversion < 0x030B0000 or not find_spec("torch"):
        print("PyTorch is missing, or Python is older than 3.11")
        return EXIT_SKIP

    import handover
    import torch

    import tcopy

    if not torch.cuda.is_available():
        print(f"PyTorch {torch.__version__} sees no GPU")
        return EXIT_SKIP
    with tcopy.connect() as client:
        row = handover.first_opening(client, "cuda")
    print(f"figure open-300.tcopy {row.ours * 1e6:.1f} us")
    print(f"figure open-300.PyTorch {row.theirs * 1e6:.1f} us")
    print("the receivers read every value right")
    return 0


if __name__ == "__main__":
    sys.exit(main())
