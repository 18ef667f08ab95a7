"""tcopyctl run -- python3 main_job.py: what tcopy is for, from end to end.

A checkpoint is loaded, a second process runs PyTorch on it, and a weight is transposed and
converted. Then that process and the daemon are killed, and a third process opens the name again.
"""

import argparse
import contextlib
import ctypes
import functools
import os
import signal
import tempfile
from array import array

import step
from checkpoint import N_WORDS, Checkpoint, encode

NAME = "model"
WEIGHT = "encoder.layer.0.intermediate.dense.weight"
N_SENTENCES, N_TOKENS = 4, 32


def call_driver(name, *arguments):
    if result := getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments):
        step.fail(f"{name} failed with CUDA's error {result}")


@functools.cache
def enter_context():
    context = ctypes.c_void_p()
    call_driver("cuInit", 0)
    call_driver("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call_driver("cuCtxPushCurrent_v2", context)


def address_of(tensor):
    return tensor.__cuda_array_interface__["data"][0]


def is_same_memory(client, array, tensor):
    """On the host, each export of a read-only tensor has addresses of its own."""
    if tensor.device == "cpu":
        return client.put(array).storage_id == tensor.storage_id
    return array.data_ptr() == address_of(tensor)


def read_mapped(tensor):
    """Its bytes, through this process's own mapping and none of tcopy's copies."""
    if tensor.device == "cpu":
        return bytes(memoryview(tensor))
    enter_context()
    found = ctypes.create_string_buffer(tensor.nbytes)
    address, n_bytes = ctypes.c_uint64(address_of(tensor)), ctypes.c_size_t(tensor.nbytes)
    call_driver("cuMemcpyDtoH_v2", found, address, n_bytes)
    return found.raw


def check_weights(bundle, checkpoint, device):
    if set(bundle) != set(checkpoint.tensors):
        step.fail(f"the keys differ from the file's: {set(bundle) ^ set(checkpoint.tensors)}")
    for key, (dtype, shape, data) in checkpoint.tensors.items():
        tensor = bundle[key]
        if (tensor.dtype, list(tensor.shape), tensor.device) != (dtype, shape, device):
            step.fail(f"{key} is {tensor!r}, not {dtype}{shape} on {device}")
        if read_mapped(tensor) != data:
            step.fail(f"wrong data in {key}")


def run_model(torch, client, bundle, checkpoint, device):
    state = bundle.torch()
    if device != "cpu" and (n_bytes := torch.cuda.memory_allocated()):
        step.fail(f"PyTorch allocated {n_bytes} bytes for weights that are resident")
    for key, tensor in bundle.items():
        if not is_same_memory(client, state[key], tensor):
            step.fail(f"PyTorch's {key} is a copy")

    words = torch.linspace(0, N_WORDS - 1, N_SENTENCES * N_TOKENS).long()
    words = words.view(N_SENTENCES, N_TOKENS).to(device)
    with torch.inference_mode():
        expected = encode(torch, checkpoint.to_torch(torch, device), words)
        torch.testing.assert_close(encode(torch, state, words), expected, rtol=1e-4, atol=1e-4)
    return f"torch {torch.__version__} ran it with no copy"


def use_model(parent, checkpoint, device):
    """PyTorch starts at once, while the parent is busy. Its failure stops nothing else."""
    status, torch_or_cause = step.attempt(step.need_torch, device)
    parent.receive()

    client = step.need_tcopy().connect()
    bundle = client.open(NAME)
    check_weights(bundle, checkpoint, device)
    outcome = status, torch_or_cause
    if status == step.PASSED:
        outcome = step.attempt(run_model, torch_or_cause, client, bundle, checkpoint, device)
    parent.send(version=bundle.version, outcome=outcome)
    parent.receive()


def ask_to_use_model(peer, version):
    """Gives the status of its PyTorch stage, and the words for that."""
    peer.send()
    answer = peer.receive()
    if answer["version"] != version:
        step.fail(f"the {peer.name} opened version {answer['version']}, not {version}")
    print(f"the {peer.name} maps every byte right; PyTorch: {answer['outcome'][1]}")
    return answer["outcome"]


def transpose_to_bfloat16(shape, data):
    """The bits of the result, rounded to the nearest and ties to even."""
    bits, n_columns = array("I", data), shape[1]
    return [
        (value + 0x7FFF + (value >> 16 & 1)) >> 16
        for column in range(n_columns)
        for value in bits[column::n_columns]
    ]


def convert_weight(client, expected, device):
    weight = client.open(NAME)[WEIGHT]
    shape = weight.shape[::-1]
    result = client.empty(shape, "bfloat16", device)
    result.copy_(weight.reinterpret(shape, weight.strides[::-1]))
    found = array("H", read_mapped(result.reinterpret(shape, dtype="int16")))
    step.expect_values(found, expected, "the transposed bfloat16 weight")
    print(f"{WEIGHT} is transposed and converted, bit for bit")


def kill_holder(client, holder):
    def is_listed():
        return any(row["pid"] == holder.pid for row in client.clients())

    if not is_listed():
        step.fail("the daemon does not list the holder")
    holder.kill()
    step.wait_until(lambda: not is_listed(), "the daemon still lists the killed holder")
    print("the holder is killed, and the daemon has let go of what it held")


def kill_daemon(tcopy, client):
    old_pid = client.status()["pid"]

    def is_replaced():
        with contextlib.suppress(tcopy.Disconnected):
            return client.status()["pid"] != old_pid

    os.kill(old_pid, signal.SIGKILL)
    step.wait_until(is_replaced, "no daemon has taken the killed one's place")
    print("the daemon is killed, and another has taken its place")


def load(client, checkpoint, device):
    with tempfile.TemporaryDirectory() as folder:
        checkpoint.save(f"{folder}/model.safetensors")
        version = client.load(f"{folder}/model.safetensors", NAME, device)
    print(f"the checkpoint is on {device}, shared by {client.open(NAME)[WEIGHT].sharing}")
    return version


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", choices=["cuda:0", "cpu"])
    device = parser.parse_args().device

    tcopy = step.need_tcopy()
    checkpoint = Checkpoint()
    holder = step.Peer("holder", use_model, checkpoint, device)
    successor = step.Peer("successor", use_model, checkpoint, device)
    converted = transpose_to_bfloat16(*checkpoint.tensors[WEIGHT][1:])
    client = tcopy.connect()

    version = load(client, checkpoint, device)
    outcomes = [ask_to_use_model(holder, version)]
    convert_weight(client, converted, device)
    kill_holder(client, holder)
    kill_daemon(tcopy, client)
    outcomes.append(ask_to_use_model(successor, version))
    convert_weight(client, converted, device)

    for status, words in outcomes:
        if status == step.FAILED:
            step.fail(f"only the PyTorch stage failed: {words}")
        if status == step.SKIPPED:
            print(f"skipped pytorch: {words}")
    all_ran = all(status == step.PASSED for status, _ in outcomes)
    return (
        f"{len(checkpoint.tensors)} tensors of {checkpoint.n_bytes / 2**20:.0f} MiB on {device} "
        f"outlive their holder and the daemon; {words if all_ran else 'PyTorch was skipped'}"
    )


if __name__ == "__main__":
    step.run(main)
