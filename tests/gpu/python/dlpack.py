"""dlpack.py torch|cupy|jax: the framework computes in place on another process's GPU memory."""

import gc
import sys

import step
from capsule import Matrix
from driver import Gpu

WAYS = "vmm", "ipc"
SHAPE = 512, 1024
VALUES = range(SHAPE[0] * SHAPE[1])
DOUBLED = range(0, 2 * len(VALUES), 2)


class Torch:
    writes = True

    def __init__(self):
        self.module = step.need_torch()
        self.wrap = self.module.from_dlpack

    def address_of(self, array):
        return array.data_ptr()


class Cupy:
    writes = True

    def __init__(self):
        self.module = step.need_cupy()
        self.wrap = self.module.from_dlpack

    def address_of(self, array):
        return array.data.ptr


class Jax:
    writes = False

    def __init__(self):
        self.module = step.need_jax()
        self.wrap = self.module.numpy.from_dlpack

    def address_of(self, array):
        return array.unsafe_buffer_pointer()


FRAMEWORKS = {"torch": Torch, "cupy": Cupy, "jax": Jax}


def export(importer):
    importer.receive()
    gpu = Gpu()
    for way in WAYS:
        address, description = gpu.allocate(way, 4 * len(VALUES))
        gpu.write(address, VALUES)
        importer.send(**description)

        wanted = DOUBLED if importer.receive()["written"] else VALUES
        step.expect_values(gpu.read(address, len(VALUES)), wanted, f"its own {way} memory")


def compute(framework, matrix, address, way):
    array = framework.wrap(matrix)
    if tuple(array.shape) != SHAPE:
        step.fail(f"{way} memory got the shape {array.shape}, not {SHAPE}")
    if framework.address_of(array) != address:
        step.fail(f"{way} memory was copied, not shared")

    step.expect_values((array + array).reshape(-1).tolist(), DOUBLED, f"a sum of {way} memory")
    if framework.writes:
        array += array


def main():
    if len(sys.argv) != 2 or sys.argv[1] not in FRAMEWORKS:
        step.fail(f"usage: dlpack.py {'|'.join(FRAMEWORKS)}")
    exporter = step.Peer("exporter", export)
    framework = FRAMEWORKS[sys.argv[1]]()
    exporter.send()
    gpu = Gpu()

    for way in WAYS:
        description = exporter.receive()
        address = gpu.open(description)
        matrix = Matrix(address, SHAPE)
        compute(framework, matrix, address, way)
        gc.collect()
        deleted = "has not yet run" if matrix.n_holders else "has run"
        print(f"{way}: took a {matrix.capsule_name} capsule, whose deleter {deleted}")
        gpu.close(address, description)
        exporter.send(written=framework.writes)

    exporter.receive()
    verbs = "reads and writes" if framework.writes else "reads"
    version = framework.module.__version__
    return f"{sys.argv[1]} {version} {verbs} imported VMM and IPC memory through DLPack, uncopied"


if __name__ == "__main__":
    step.run(main)
