"""Host copies through the daemon, beside PyTorch and memcpy. `make bench` runs this.

Each contender runs in equal bursts that take turns, so that all meet the same noise. Its figure
is the median of all its runs. tcopy's time is a whole tcopy_copy() call: request, copy and reply.
"""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable

import torch

SIDE = 4096  # 64 MiB of float32
THREADS = 2
BURSTS = 7
BURST_SECONDS = 0.4
# PyTorch's threads spin for a while after their work, and would take a core from the next burst.
SETTLE_SECONDS = 0.2
DTYPES = {torch.float32: 12, torch.bfloat16: 11}  # tcopy_dtype

Pair = ctypes.c_int64 * 2


class ReinterpretOptions(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_int64),
        ("dtype", ctypes.c_int),
    )


class Client:
    """The few calls of libtcopy that the benchmark needs, on square matrices."""

    def __init__(self, library: str) -> None:
        self.library = ctypes.CDLL(library)
        self.library.tcopy_last_error.restype = ctypes.c_char_p
        self.library.tcopy_mapping_data.restype = ctypes.c_void_p
        self.client = ctypes.c_void_p()
        self.check(self.library.tcopy_connect(None, ctypes.byref(self.client)))

    def check(self, status: int) -> None:
        if status != 0:
            sys.exit(self.library.tcopy_last_error().decode())

    def call(self, name: str, *arguments: object) -> None:
        self.check(getattr(self.library, name)(self.client, *arguments))

    def create(self, dtype: torch.dtype) -> tuple[ctypes.c_uint64, torch.Tensor]:
        """A new tensor, and PyTorch's view of its memory."""
        tensor, mapping = ctypes.c_uint64(), ctypes.c_void_p()
        self.call("tcopy_create", DTYPES[dtype], 2, Pair(SIDE, SIDE), None, ctypes.byref(tensor))
        self.call("tcopy_map", tensor, ctypes.byref(mapping))
        memory = ctypes.c_char * (SIDE * SIDE * dtype.itemsize)
        data = memory.from_address(self.library.tcopy_mapping_data(mapping))
        return tensor, torch.frombuffer(data, dtype=dtype).view(SIDE, SIDE)

    def transposed(self, tensor: ctypes.c_uint64) -> ctypes.c_uint64:
        view = ctypes.c_uint64()
        options = ctypes.byref(ReinterpretOptions(ctypes.sizeof(ReinterpretOptions), Pair(1, SIDE)))
        self.call("tcopy_reinterpret", tensor, 2, Pair(SIDE, SIDE), options, ctypes.byref(view))
        return view


def median_seconds(*contenders: Callable[[], object]) -> list[float]:
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(BURSTS):
        for run, its_times in zip(contenders, times, strict=True):
            time.sleep(SETTLE_SECONDS)
            end = time.perf_counter() + BURST_SECONDS
            while (start := time.perf_counter()) < end:
                run()
                its_times.append(time.perf_counter() - start)
    return [statistics.median(its_times) for its_times in times]


def measure(client: Client, title: str, dtype: torch.dtype, transpose: bool) -> None:
    values = torch.randn(SIDE, SIDE)
    source, source_memory = client.create(torch.float32)
    destination, destination_memory = client.create(dtype)
    source_memory.copy_(values)
    if transpose:
        source, values = client.transposed(source), values.t()
    expected = torch.empty(SIDE, SIDE, dtype=dtype)

    contenders: dict[str, Callable[[], object]] = {
        "tcopy": lambda: client.call("tcopy_copy", destination, source, None),
        "PyTorch": lambda: expected.copy_(values),
    }
    if not transpose and dtype == torch.float32:
        # On huge pages, as tcopy is.
        _, other = client.create(dtype)
        addresses = other.data_ptr(), source_memory.data_ptr()
        contenders["memcpy"] = lambda: ctypes.memmove(*addresses, other.nbytes)

    seconds = dict(zip(contenders, median_seconds(*contenders.values()), strict=True))
    if not torch.equal(destination_memory, expected):
        sys.exit(f"{title}: tcopy's result differs from PyTorch's")

    gigabytes = (values.nbytes + expected.nbytes) / 1e9
    ours = seconds.pop("tcopy")
    for peer, theirs in seconds.items():
        print(
            f"{title:<32} {gigabytes / ours:>6.1f}  {peer:<8} {gigabytes / theirs:>6.1f}"
            f" {theirs / ours:>6.2f}x"
        )


def main() -> None:
    torch.set_num_threads(THREADS)
    client = Client(sys.argv[1])
    print(f"64 MiB, {THREADS} threads (memcpy: 1), PyTorch {torch.__version__}")
    print(f"{'GB/s read plus written':<32} {'tcopy':>6}  {'peer':<15} {'ratio':>7}")
    measure(client, "dense float32", torch.float32, transpose=False)
    measure(client, "float32 to bfloat16", torch.bfloat16, transpose=False)
    measure(client, "transpose float32", torch.float32, transpose=True)
    measure(client, "transpose float32 to bfloat16", torch.bfloat16, transpose=True)


if __name__ == "__main__":
    main()
