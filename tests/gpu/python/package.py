"""tcopyctl run -- python3 package.py: the Python package on a GPU, with no framework."""

from array import array
from types import SimpleNamespace

import step

VALUES = range(100_000)
REVERSED = VALUES[::-1]


def rewrite(parent):
    """The exports lead back into tcopy, which takes them for any other library's arrays."""
    client = step.need_tcopy().connect()
    while True:
        tensor = client.attach(parent.receive()["token"])
        capsule = tensor.__dlpack__(stream=1, max_version=(1, 0))
        step.expect_values(step.read(client.put(capsule, device="cpu")), VALUES, "the capsule")

        foreign = SimpleNamespace(__cuda_array_interface__=tensor.__cuda_array_interface__)
        client.put(array("i", REVERSED)).copy_to(foreign)
        parent.send(device=tensor.device)


def main():
    tcopy = step.need_tcopy()
    writer = step.Peer("writer", rewrite)
    client = tcopy.connect()
    for way in "vmm", "ipc":
        tensor = client.put(array("i", VALUES), device="cuda", sharing=way)
        writer.send(token=tensor.share())
        if (device := writer.receive()["device"]) != "cuda:0":
            step.fail(f"a tensor on the first GPU says that it is on {device}")
        step.expect_values(step.read(tensor), REVERSED, f"the {way} tensor, once written")
    return f"tcopy {tcopy.__version__} shares and exports VMM and IPC tensors from Python"


if __name__ == "__main__":
    step.run(main)
