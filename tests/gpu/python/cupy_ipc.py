"""tcopyctl run -- python3 cupy_ipc.py: CuPy opens a tensor by its IPC handle, without libtcopy."""

import json
import struct
import subprocess
from pathlib import Path

import step

# Few enough that tcopyctl shows them all.
VALUES = range(1, 501)
N_BYTES = 4 * len(VALUES)


def tcopyctl(command):
    done = subprocess.run(["tcopyctl", "--json", *command.split()], capture_output=True, text=True)
    if done.returncode != 0:
        step.fail(done.stderr or f"tcopyctl {command} ended with status {done.returncode}")
    return json.loads(done.stdout)


def publish():
    """The tensor lies inside its storage, so that the handle alone is not enough to find it."""
    entry = {"dtype": "I32", "shape": [len(VALUES)], "data_offsets": [0, N_BYTES]}
    header = json.dumps({"values": entry}).encode()
    contents = struct.pack(f"<Q{len(header)}s{len(VALUES)}i", len(header), header, *VALUES)
    Path("values.safetensors").write_bytes(contents)

    tcopyctl("load values.safetensors source")
    tcopyctl("create storage --shape 4096 --dtype int32 --device cuda:0 --sharing ipc")
    tcopyctl(f"reinterpret storage values --shape {len(VALUES)} --offset 1000")
    tcopyctl("copy source values")
    return tcopyctl("show values")


def double(cupy, base, offset):
    memory = cupy.cuda.UnownedMemory(base, offset + N_BYTES, owner=None, device_id=0)
    array = cupy.ndarray((len(VALUES),), cupy.int32, cupy.cuda.MemoryPointer(memory, offset))
    step.expect_values(array.tolist(), VALUES, "CuPy's view of the tensor")
    array += array
    cupy.cuda.runtime.deviceSynchronize()


def main():
    cupy = step.need_cupy()
    tensor = publish()
    base = cupy.cuda.runtime.ipcOpenMemHandle(bytes.fromhex(tensor["ipc_handle"]))
    double(cupy, base, tensor["ipc_offset"])
    cupy.cuda.runtime.ipcCloseMemHandle(base)

    doubled = (2 * value for value in VALUES)
    step.expect_values(tcopyctl("show values")["values"], doubled, "the tensor after CuPy wrote")
    return f"cupy {cupy.__version__} opens a tensor's IPC handle, and tcopyctl sees its writes"


if __name__ == "__main__":
    step.run(main)
