"""tcopy adopts a PyTorch tensor, another process computes on it, and its lender is killed."""

import os
import time

import step

# Two tensors of this size come from one of the allocator's blocks.
N_VALUES = 512 * 1024
LENT = range(N_VALUES)
DOUBLED = range(0, 2 * N_VALUES, 2)
READING_S = 0.5


def start_torch(expandable):
    os.environ.pop("PYTORCH_ALLOC_CONF", None)
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = f"expandable_segments:{expandable}"
    return step.need_torch()


def new_array(torch):
    """Its kernel may still be running: waiting for that is tcopy's job."""
    return torch.arange(N_VALUES, dtype=torch.int32, device="cuda")


def lend(borrower):
    torch = start_torch(expandable=False)
    client = step.need_tcopy().connect()
    arrays = torch.zeros(N_VALUES, dtype=torch.int32, device="cuda"), new_array(torch)
    array = arrays[1]
    if any(block["address"] == array.data_ptr() for block in torch.cuda.memory_snapshot()):
        step.fail("PyTorch put the tensor at the start of an allocation, so no offset is tested")

    tensor = client.adopt(array)
    if tensor.torch().data_ptr() != array.data_ptr():
        step.fail("the adopted tensor is not the array's own memory")
    borrower.send(token=tensor.share())

    borrower.receive()
    step.expect_values(array.tolist(), DOUBLED, "the array, after the borrower wrote")
    borrower.send()
    borrower.receive()


def lend_expandable(_parent):
    tcopy = step.need_tcopy()
    array = new_array(start_torch(expandable=True))
    client = tcopy.connect()
    try:
        client.adopt(array)
    except tcopy.Unsupported as error:
        print(f"with expandable_segments: {error}")
    else:
        step.fail("expandable_segments memory was adopted, though it has no IPC handle")
    step.expect_values(step.read(client.put(array)), LENT, "a copy of expandable_segments memory")


def borrow(lender):
    torch = start_torch(expandable=False)
    token = lender.receive()["token"]
    client = step.need_tcopy().connect()
    tensor = client.attach(token)
    step.expect_values(step.read(tensor), LENT, "the daemon's copy of the adopted tensor")
    view = tensor.torch()
    view += view
    torch.cuda.synchronize()
    lender.send()
    lender.receive()

    lender.kill()
    deadline = time.monotonic() + READING_S
    while time.monotonic() < deadline:
        step.expect_values(view.tolist(), DOUBLED, "a dead lender's tensor")
    del view, tensor

    own = client.put(new_array(torch), sharing="ipc")
    step.expect_values(step.read(own), LENT, "new memory, after the lender's death")


def main():
    step.need_tcopy()
    lender = step.Peer("lender", lend)
    expandable = step.Peer("process with expandable_segments", lend_expandable)
    borrow(lender)
    expandable.receive()
    return "PyTorch's memory is adopted and outlives its lender; expandable_segments is refused"


if __name__ == "__main__":
    step.run(main)
