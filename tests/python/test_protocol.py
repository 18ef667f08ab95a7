"""A client that follows docs/protocol.md and the schema alone, without the tcopy package."""

import contextlib
import itertools
import mmap
import os
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, message_factory

PROTO = Path(__file__).parents[2] / "proto"
HEADER = struct.Struct("<II")  # the size of the message, and the number of descriptors
FORMATS = {"DTYPE_INT16": "h", "DTYPE_FLOAT32": "f", "DTYPE_FLOAT64": "d"}


class RefusedError(Exception):
    """An Error reply, as the name of its code and its message."""


def enum_name(message, field):
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return values[getattr(message, field)].name


class Client:
    """Has one request in flight at a time, and unmaps before it deletes."""

    def __init__(self, sock, messages, version):
        self.sock, self.messages, self.ids = sock, messages, itertools.count(1)
        assert self.call(hello={"version": version}).welcome.version == version

    def receive(self, size):
        data, fds = b"", []
        while len(data) < size:
            part, more, flags, _ = socket.recv_fds(self.sock, size - len(data), 1)
            assert part, "the daemon closed the connection"
            assert not flags & socket.MSG_CTRUNC
            data, fds = data + part, fds + more
        return data, fds

    def exchange(self, **kind):
        request = self.messages["tcopy.Request"](id=next(self.ids), **kind)
        self.sock.sendall(HEADER.pack(request.ByteSize(), 0) + request.SerializeToString())
        while True:
            header, fds = self.receive(HEADER.size)
            size, count = HEADER.unpack(header)
            assert len(fds) == count
            reply = self.messages["tcopy.Reply"].FromString(self.receive(size)[0])
            if reply.HasField("error"):
                raise RefusedError(enum_name(reply.error, "code"), reply.error.message.decode())
            if reply.id:  # else a Recall, or a kind that we do not know
                assert reply.id == request.id
                return reply, fds

    def call(self, **kind):
        return self.exchange(**kind)[0]

    def create(self, dtype, shape):
        item = {"layout": {"dtype": dtype, "shape": shape}}
        return self.call(create={"items": [item]}).tensors.tensors[0]

    def delete(self, *handles):
        self.call(delete={"handles": handles})

    def storages(self):
        return self.call(get_status={}).status.storages

    @contextlib.contextmanager
    def mapped(self, tensor):
        """Yields the tensor's storage, as a flat sequence of its dtype."""
        reply, [fd] = self.exchange(map={"handle": tensor.handle})
        assert enum_name(reply.exported, "sharing") == "SHARING_MEMFD"
        prot = mmap.PROT_READ | (mmap.PROT_WRITE if tensor.writable else 0)
        with mmap.mmap(fd, reply.exported.bytes, mmap.MAP_SHARED, prot) as segment:
            os.close(fd)
            storage = slice(tensor.segment_offset, tensor.segment_offset + tensor.storage_bytes)
            code = FORMATS[enum_name(tensor.layout, "dtype")]
            with memoryview(segment)[storage].cast(code) as elements:
                yield elements
        self.call(unmap={"segments": [tensor.segment]})

    def write(self, tensor, values):
        with self.mapped(tensor) as elements:
            for position, value in zip(positions(tensor.layout), values, strict=True):
                elements[position] = value

    def read(self, tensor):
        with self.mapped(tensor) as elements:
            return [elements[position] for position in positions(tensor.layout)]


def positions(layout):
    for index in itertools.product(*map(range, layout.shape)):
        yield layout.offset + sum(i * s for i, s in zip(index, layout.strides, strict=True))


def list_keys(manifest):
    n_entries, n_storages = struct.unpack_from("=II", manifest, 12)
    index_end = 48 + 8 * n_entries + 4 * (n_entries + n_entries // 2 + 1)
    records = manifest[(index_end + 7) // 8 * 8 + 8 * n_storages :]
    starts = struct.unpack_from(f"={2 * n_entries}I", manifest, 48)[::2]
    return [records[start : records.index(0, start)] for start in starts]


@pytest.fixture
def connect(daemon, tmp_path):
    out = tmp_path / "tcopy.desc"
    command = ["protoc-c", f"--descriptor_set_out={out}", "tcopy.proto"]
    subprocess.run(command, cwd=PROTO, check=True)
    files = descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file
    with contextlib.ExitStack() as stack:

        def connect(version=1):
            sock = stack.enter_context(socket.socket(socket.AF_UNIX))
            sock.settimeout(30)
            sock.connect(str(daemon.socket))
            return Client(sock, message_factory.GetMessages(files), version)

        yield connect


def test_a_tensors_life(connect):
    client = connect()
    base = client.create("DTYPE_FLOAT32", [2, 3])
    assert client.read(base) == [0] * 6
    client.write(base, range(6))
    layout = {"dtype": "DTYPE_FLOAT32", "shape": [3, 2], "strides": [1, 3]}
    transpose = client.call(reinterpret={"handle": base.handle, "layout": layout}).tensor
    assert transpose.storage == base.storage
    result = client.create("DTYPE_FLOAT64", [3, 2])
    client.call(copy={"destinations": [result.handle], "sources": [transpose.handle]})
    assert client.read(result) == client.read(transpose) == [0, 3, 1, 4, 2, 5]
    assert client.storages() == 2
    client.delete(base.handle, transpose.handle, result.handle)
    assert client.storages() == 0


def test_an_error_changes_nothing(connect):
    client = connect()
    gone, kept = client.create("DTYPE_INT16", [1]), client.create("DTYPE_INT16", [1])
    client.delete(gone.handle)
    with pytest.raises(RefusedError, match="NOT_FOUND"):
        client.delete(kept.handle, gone.handle)
    assert client.read(kept) == [0]


def test_a_second_connection_opens_a_name(connect):
    writer, reader = connect(), connect(version=2)
    tensor = writer.create("DTYPE_INT16", [3])
    writer.write(tensor, [7, -8, 9])
    bundle = writer.call(collect={"entries": [{"key": b"w", "handle": tensor.handle}]}).bundle
    published = writer.call(publish={"name": b"model", "bundle": bundle.handle}).bundle
    writer.delete(bundle.handle, tensor.handle)
    with pytest.raises(RefusedError, match="upgrade"):
        writer.call(open={"name": b"model"})
    opened = reader.call(open={"name": b"model"}).bundle
    assert (opened.version, list_keys(opened.manifest)) == (published.version, [b"w"])
    taken = reader.call(take={"bundle": opened.handle, "count": 1}).tensors.tensors[0]
    assert not taken.writable
    assert reader.read(taken) == [7, -8, 9]
    reader.delete(opened.handle, taken.handle)
    writer.call(unpublish={"name": b"model"})
    assert reader.storages() == 0
