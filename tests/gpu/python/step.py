"""What the steps share: how they end, and the processes that they start."""

import array
import importlib
import json
import os
import signal
import socket
import sys
import time
import traceback

PASSED, FAILED, SKIPPED = 0, 1, 77
PATIENCE_S = 60

_peers = []


class Verdict(Exception):
    """Ends a step early, from any of its processes."""

    def __init__(self, status, cause):
        super().__init__(cause)
        self.status = status


def fail(cause):
    raise Verdict(FAILED, cause)


def skip(cause):
    raise Verdict(SKIPPED, cause)


def expect_values(found, wanted, what):
    wanted = list(wanted)
    if len(found) != len(wanted):
        fail(f"{what} has {len(found)} elements, not {len(wanted)}")
    for index, (value, right) in enumerate(zip(found, wanted, strict=True)):
        if value != right:
            fail(f"wrong data in {what}: {value}, not {right}, at element {index}")


def wait_until(condition, complaint):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            fail(f"{complaint} after {PATIENCE_S} s")
        time.sleep(0.01)


def read(tensor):
    """An int32 Tensor's values, in a flat list, as tcopy itself sees them."""
    return tensor.copy_to(array.array("i", bytes(tensor.nbytes)), reshape=True).tolist()


def _import(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        skip(f"the Python module {error.name} is missing")


def need_tcopy():
    if sys.hexversion < 0x030B0000:
        skip("the package needs Python 3.11 or later")
    return _import("tcopy")


def need_torch(device="cuda"):
    torch = _import("torch")
    if device != "cpu":
        if not torch.cuda.is_available():
            skip("torch sees no GPU")
        torch.cuda.init()
    return torch


def need_transformers():
    transformers = _import("transformers")
    if tuple(map(int, transformers.__version__.split(".")[:2])) < (5, 27):
        skip(f"transformers is {transformers.__version__}, and tcopy needs 5.27")
    return transformers


def need_cupy():
    os.environ.setdefault("CUPY_CACHE_DIR", os.path.abspath("cupy-cache"))
    cupy = _import("cupy")
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        skip(f"cupy sees no GPU: {error}")
    cupy.cuda.Device(0).use()
    return cupy


def need_jax(device="cuda"):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = _import("jax")
    try:
        jax.devices("cpu" if device == "cpu" else "gpu")
    except RuntimeError as error:
        skip(f"jax sees no GPU: {error}")
    return jax


def attempt(function, *arguments):
    """Returns an exit status, and the function's result or why it has none."""
    try:
        return PASSED, function(*arguments)
    except Verdict as verdict:
        return verdict.status, str(verdict)
    except Exception as error:
        traceback.print_exc()
        return FAILED, f"{type(error).__name__}: {error}"


class Channel:
    """Carries small JSON objects."""

    def __init__(self, name, connection):
        self.name = name
        self._socket = connection

    def send(self, **message):
        self._socket.send(json.dumps(message).encode())

    def receive(self):
        try:
            data = self._socket.recv(65536)
        except TimeoutError:
            fail(f"the {self.name} hangs: no answer in {PATIENCE_S} s")
        if not data:
            fail(f"the {self.name} ended early")

        message = json.loads(data)
        if message.get("status") == SKIPPED:
            skip(message["cause"])
        if message.get("status") == FAILED:
            fail(f"in the {self.name}: {message['cause']}")
        return message


class Peer(Channel):
    """Forks to run role(parent, *arguments). CUDA does not survive that, so start peers first."""

    def __init__(self, name, role, *arguments):
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.pid = os.fork()
        if self.pid == 0:
            ours.close()
            self._serve(role, Channel("parent", theirs), arguments)
        theirs.close()
        ours.settimeout(PATIENCE_S)
        super().__init__(name, ours)
        _peers.append(self)

    @staticmethod
    def _serve(role, parent, arguments):
        """Stays until it is killed or orphaned, so that sending to it never fails."""
        try:
            status, cause = attempt(role, parent, *arguments)
            parent.send(status=status, cause=cause)
            while True:
                parent.receive()
        finally:
            os._exit(0)

    def kill(self):
        _peers.remove(self)
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)


def run(main):
    """Runs main(), which returns a summary, as the whole of a step."""
    sys.stdout.reconfigure(line_buffering=True)
    status, summary = attempt(main)
    while _peers:
        _peers[0].kill()
    print(" ".join(summary.split()))
    # A framework's shutdown could print after the summary, or touch memory that is unmapped.
    os._exit(status)
