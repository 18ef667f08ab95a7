"""A process with no framework borrows a PyTorch tensor's memory, and its lender is killed."""

import os
import time

import step
from driver import Gpu

# Two tensors of this size come from one of the allocator's blocks.
N_VALUES = 512 * 1024
LENT = range(N_VALUES)
WRITTEN = range(N_VALUES, 0, -1)
READING_S = 0.5


def start_torch(expandable):
    os.environ.pop("PYTORCH_ALLOC_CONF", None)
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = f"expandable_segments:{expandable}"
    return step.need_torch()


def new_tensor(torch):
    tensor = torch.arange(N_VALUES, dtype=torch.int32, device="cuda")
    torch.cuda.synchronize()
    return tensor


def lend(borrower):
    torch = start_torch(expandable=False)
    tensors = new_tensor(torch), new_tensor(torch)
    tensor = max(tensors, key=lambda tensor: tensor.data_ptr())
    gpu = Gpu()
    if not gpu.can_lend(tensor.data_ptr()):
        step.fail("the driver says that PyTorch's ordinary memory has no IPC handles")
    borrower.send(**gpu.lend(tensor.data_ptr()))

    borrower.receive()
    step.expect_values(tensor.tolist(), WRITTEN, "the tensor, after the borrower wrote")
    borrower.send()
    borrower.receive()


def inspect_expandable(_parent):
    tensor = new_tensor(start_torch(expandable=True))
    if Gpu().can_lend(tensor.data_ptr()):
        step.fail("the driver says that expandable_segments memory has IPC handles")


def borrow(lender):
    description = lender.receive()
    if description["offset"] == 0:
        step.fail("PyTorch put the tensor at the start of an allocation, so no offset is tested")
    gpu = Gpu()
    address = gpu.open(description)
    step.expect_values(gpu.read(address, N_VALUES), LENT, "the borrowed tensor")
    gpu.write(address, WRITTEN)
    lender.send()
    lender.receive()

    lender.kill()
    deadline = time.monotonic() + READING_S
    while time.monotonic() < deadline:
        step.expect_values(gpu.read(address, N_VALUES), WRITTEN, "a dead lender's tensor")
    gpu.close(address, description)

    own, _ = gpu.allocate("ipc", 4 * N_VALUES)
    gpu.write(own, LENT)
    step.expect_values(gpu.read(own, N_VALUES), LENT, "new memory, after the lender's death")
    return description["offset"]


def main():
    lender = step.Peer("lender", lend)
    inspector = step.Peer("process with expandable_segments", inspect_expandable)
    offset = borrow(lender)
    print(f"a tensor at byte {offset} of its allocation is read, written and outlives its lender")
    inspector.receive()
    return "PyTorch's memory is borrowed and outlives its lender; expandable_segments has no handle"


if __name__ == "__main__":
    step.run(main)
