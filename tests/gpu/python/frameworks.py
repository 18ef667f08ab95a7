"""Frameworks, each in a process of its own, hold one tensor and take turns to compute on it."""

import argparse
import gc
from array import array

import step

SHAPE = 512, 1024
N_VALUES = SHAPE[0] * SHAPE[1]


class Torch:
    writes = True

    def __init__(self, device):
        self.module = step.need_torch(device)

    def wrap(self, tensor):
        views = [self.module.from_dlpack(tensor), tensor.torch()]
        if tensor.device != "cpu":
            views.append(self.module.as_tensor(tensor, device=tensor.device))
        return views

    def address_of(self, view):
        return view.data_ptr()

    def finish(self, view):
        if view.is_cuda:
            self.module.cuda.synchronize()


class Cupy:
    writes = True

    def __init__(self, _device):
        self.module = step.need_cupy()

    def wrap(self, tensor):
        return [self.module.from_dlpack(tensor), self.module.asarray(tensor)]

    def address_of(self, view):
        return view.data.ptr

    def finish(self, _view):
        self.module.cuda.runtime.deviceSynchronize()


class Jax:
    writes = False

    def __init__(self, device):
        self.module = step.need_jax(device)

    def wrap(self, tensor):
        return [self.module.numpy.from_dlpack(tensor)]

    def address_of(self, view):
        return view.unsafe_buffer_pointer()


FRAMEWORKS = {"torch": Torch, "cupy": Cupy, "jax": Jax}


def multiples(factor):
    return range(0, factor * N_VALUES, factor)


def take(framework, tensor):
    """Gives the framework's array, which is then all that keeps the memory in this process."""
    if tensor.device == "cpu":
        address = tensor.numpy().ctypes.data
    else:
        address = tensor.__cuda_array_interface__["data"][0]

    views = framework.wrap(tensor)
    for number, view in enumerate(views):
        if tuple(view.shape) != SHAPE:
            step.fail(f"array {number} has the shape {view.shape}, not {SHAPE}")
        if framework.address_of(view) != address:
            step.fail(f"array {number} is a copy")
    return views[0]


def compute(parent, name, device):
    framework = FRAMEWORKS[name](device)
    client = step.need_tcopy().connect()
    parent.send(version=framework.module.__version__)
    while True:
        order = parent.receive()
        if "token" in order:
            view = take(framework, client.attach(order["token"]))
            gc.collect()
        else:
            total = (view + view).reshape(-1).tolist()
            step.expect_values(total, multiples(2 * order["factor"]), "its sum")
            if order["double"]:
                view += view
                framework.finish(view)
        parent.send()


def share(tensor, peers):
    """All hold the tensor before any writes, so that a copy could not pass for it."""
    for peer in peers.values():
        peer.send(token=tensor.share())
        peer.receive()

    factor = 1
    for name, peer in 2 * list(peers.items()):
        writes = FRAMEWORKS[name].writes
        peer.send(factor=factor, double=writes)
        peer.receive()
        factor *= 2 if writes else 1
    step.expect_values(step.read(tensor), multiples(factor), "the tensor, after all had a turn")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=FRAMEWORKS)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    device = options.device

    tcopy = step.need_tcopy()
    peers = {name: step.Peer(f"{name} process", compute, name, device) for name in options.names}
    versions = [f"{name} {peer.receive()['version']}" for name, peer in peers.items()]
    client = tcopy.connect()
    for way in [None] if device == "cpu" else ["vmm", "ipc"]:
        print(f"sharing={way}")
        tensor = client.empty(SHAPE, "int32", device, sharing=way)
        share(tensor.copy_(array("i", multiples(1)), reshape=True), peers)
    return f"{', '.join(versions)} computed on one tensor on {device}, with no copy"


if __name__ == "__main__":
    step.run(main)
