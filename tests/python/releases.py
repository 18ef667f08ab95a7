"""What a release leaves in released/, and the means to make it and to try it on today's product."""

import contextlib
import fcntl
import hashlib
import inspect
import mmap
import os
import socket
import struct
import subprocess
import threading
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory

import tcopy

ROOT = Path(__file__).parents[2]
RELEASED = Path(__file__).with_name("released")
TCOPYD = Path(tcopy.__file__).with_name("bin") / "tcopyd"

# Fields that differ from run to run. The first become symbols, and the others are left out.
SYMBOLS = {"handle", "storage", "text"}
VOLATILE = {"edition", "first_handle", "gpus", "group", "message", "no_gpu_reason", "owner"}
VOLATILE |= {"segment", "segment_offset"}
# Special methods that users do not call.
OWN = {"__init__"}
# In a stored state folder: a user whom no machine has, and the name that only its group may read.
STRANGER, PRIVATE = 54321, "private"


def compile_schema():
    command = ["protoc-c", "--descriptor_set_out=/dev/stdout", "proto/tcopy.proto"]
    return subprocess.check_output(command, cwd=ROOT)


def read_schema(descriptors):
    return descriptor_pb2.FileDescriptorSet.FromString(descriptors).file[0]


class Talker:
    """A client that knows one release's schema. "$name" stands for an id or a token."""

    def __init__(self, descriptors, path):
        self.types = message_factory.GetMessages([read_schema(descriptors)])
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(path)
        self.symbols = {}
        self.tensors = {}

    def take_step(self, label, step):
        """A step is a request, or {"write": [HANDLE, HEX]} or {"read": HANDLE} of a storage."""
        if "write" not in step and "read" not in step:
            return self._abstract(self._call(step)[0], label)

        handle, digits = step.get("write") or (step["read"], "")
        tensor = self.tensors[self.symbols[handle]]
        reply, fds = self._call({"map": {"handle": handle}})
        access = mmap.ACCESS_WRITE if digits else mmap.ACCESS_READ
        with mmap.mmap(fds[0], reply.exported.bytes, access=access) as memory:
            memory.seek(tensor.segment_offset)
            if digits:
                memory.write(bytes.fromhex(digits))
            found = memory[tensor.segment_offset :][: tensor.storage_bytes].hex()
        os.close(fds[0])
        assert not self._call({"unmap": {"segments": [tensor.segment]}})[0].WhichOneof("kind")
        return found

    def read_refusal(self, step):
        return self._call(step)[0].error.message.decode()

    def _call(self, fields):
        request = self.types["tcopy.Request"]
        body = request(id=1, **self._fill(request.DESCRIPTOR, fields)).SerializeToString()
        self.socket.sendall(struct.pack("<II", len(body), 0) + body)
        while True:
            header, fds, _, _ = socket.recv_fds(self.socket, 8, 1)
            body = self.socket.recv(struct.unpack("<II", header)[0], socket.MSG_WAITALL)
            reply = self.types["tcopy.Reply"].FromString(body)
            if reply.WhichOneof("kind") != "recall":
                return reply, fds

    def _fill(self, descriptor, fields):
        def fill(field, value):
            if isinstance(value, list):
                return [fill(field, item) for item in value]
            if isinstance(value, dict):
                return self._fill(field.message_type, value)
            if isinstance(value, str) and not field.enum_type:
                return self.symbols[value] if value.startswith("$") else value.encode()
            return value

        return {name: fill(descriptor.fields_by_name[name], item) for name, item in fields.items()}

    def _abstract(self, message, label):
        def abstract(field, value):
            if field.name in SYMBOLS:
                known = [symbol for symbol, its in self.symbols.items() if its == value]
                symbol = known[0] if known else f"${label}.{field.name}"
                while not known and symbol in self.symbols:
                    symbol += "'"
                self.symbols[symbol] = value
                return symbol
            if hasattr(value, "append"):
                return [abstract(field, item) for item in value]
            if field.message_type:
                return self._abstract(value, label)
            if field.enum_type:
                return field.enum_type.values_by_number[value].name
            return value.decode() if isinstance(value, bytes) else value

        if message.DESCRIPTOR.name == "Tensor":
            self.tensors[message.handle] = message
        return {f.name: abstract(f, v) for f, v in message.ListFields() if f.name not in VOLATILE}


def stored_memfd(contents):
    """Sealed as the daemon seals its kind."""
    fd = os.memfd_create("stored", os.MFD_ALLOW_SEALING)
    os.pwrite(fd, contents, 0)
    if not contents.startswith(b"tcopycat"):
        writing = fcntl.F_SEAL_WRITE if contents.startswith(b"tcopyman") else 0
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | writing)
    return fd


@contextlib.contextmanager
def kept_daemon(folder, files, capacity=100):
    """Plays systemd to a daemon that inherits `files`. Gives a client, and the store by name."""
    store = {name: stored_memfd(data) for name, data in files.items()}
    notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    notices.bind(str(folder / "notify"))
    is_ready = threading.Event()

    def keep():
        while (notice := socket.recv_fds(notices, 4096, 1))[0]:
            fields = dict(line.split("=", 1) for line in notice[0].decode().splitlines())
            if "FDSTORE" in fields:
                store[fields["FDNAME"]] = notice[1].pop()
            elif "FDSTOREREMOVE" in fields:
                os.close(store.pop(fields["FDNAME"]))
            elif "READY" in fields:
                is_ready.set()
            for fd in notice[1]:
                os.close(fd)

    # Each goes far out of the way before any takes its place.
    fds = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 100) for fd in store.values()]
    places = " ".join(f"{3 + i}<&{fd} {fd}<&-" for i, fd in enumerate(fds))
    settings = {"LISTEN_FDS": str(len(fds)), "LISTEN_FDNAMES": ":".join(store)}
    settings |= {"FDSTORE": str(capacity)}
    settings |= {"NOTIFY_SOCKET": notices.getsockname(), "CUDA_VISIBLE_DEVICES": ""}
    command = [
        "bash",
        "-c",
        f'LISTEN_PID=$$ exec "$0" --socket "$1" --memory-limit cpu=1G {places}',
    ]
    keeper = threading.Thread(target=keep)
    keeper.start()
    with subprocess.Popen(
        [*command, TCOPYD, folder / "socket"], env=os.environ | settings, pass_fds=fds
    ) as process:
        try:
            assert is_ready.wait(60), "the daemon did not start"
            with tcopy.connect(folder / "socket") as client:
                yield client, store
        finally:
            process.kill()
            notices.sendto(b"", notices.getsockname())
            keeper.join()
            notices.close()
            for fd in [*fds, *store.values()]:
                os.close(fd)


def describe_names(client, but=None):
    """All that a reader can learn of them."""
    described = {}
    for row in client.names():
        if row["name"] == but:
            continue
        with client.open(row["name"]) as bundle:
            storages = [tensor.storage_id for tensor in bundle.values()]
            tensors = [
                [
                    *(key, t.dtype, list(t.shape), list(t.strides), t.offset, t.mode, t.negated),
                    storages.index(t.storage_id),
                    repr(client.put(t, "complex128", copy=True).numpy().tolist()),
                ]
                for key, t in bundle.items()
            ]
            described[row["name"]] = [bundle.version, bundle.metadata, tensors]
    return described


def describe_persistent_names(client, but=None):
    """Also their owners and policies. Many values are given by their digest."""
    described = describe_names(client, but)
    for row in client.names():
        if row["name"] == but:
            continue
        for tensor in described[row["name"]][-1]:
            if len(tensor[-1]) > 1000:
                tensor[-1] = hashlib.sha256(tensor[-1].encode()).hexdigest()
        with client.open(row["name"]) as bundle:
            owners = [[tensor.owner, tensor.group] for tensor in bundle.values()]
        facts = {
            field: row[field] for field in ("owner", "tensors", "bytes", "evict", "persistent")
        }
        described[row["name"]] += [owners, facts]
    return described


def list_signatures():
    """Each public name of the package, with its parameters or, for an error, its bases."""

    def parameters(function):
        listed = inspect.signature(function).parameters.values()
        return [str(each.replace(annotation=each.empty)) + "," + each.kind.name for each in listed]

    names = {}
    for name in tcopy.__all__:
        value = getattr(tcopy, name)
        if not isinstance(value, type):
            names[name] = parameters(value)
        elif issubclass(value, Exception):
            names |= {f"{name} is {base.__name__}": [] for base in value.__mro__}
        else:
            for member, item in vars(value).items():
                if member.startswith("__") and inspect.isfunction(item) and member not in OWN:
                    names[f"{name}.{member}"] = parameters(item)
                elif not member.startswith("_"):
                    names[f"{name}.{member}"] = parameters(item) if callable(item) else []
    return names
