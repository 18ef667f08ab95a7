"""Stores this release's interfaces in released/VERSION, for every later one to be tested against.

Usage: PYTHONPATH=BUILD_FOLDER/python python tests/python/record_release.py [state]

It takes root, to publish as another user too. With `state` it stores only a state folder, and the
rest is for a later call.
"""

import json
import os
import struct
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy
import releases

import tcopy


def layout(dtype, *shape, **rest):
    return {"layout": {"dtype": f"DTYPE_{dtype}", "shape": list(shape), **rest}}


def entry(key, label):
    return {"key": key, "handle": f"${label}.handle"}


A, B, TURNED = "$a.handle", "$b.handle", "$turned.handle"
CONVERSATION = {
    "hello": {"hello": {"version": 1, "command": "stored"}},
    "a": {"create": {"items": [layout("FLOAT32", 2, 3)], "mode": 0o640}},
    "b": {"create": {"items": [layout("INT16", 3, 2), layout("BOOL", 0)]}},
    "zeros": {"read": B},
    "fill": {"write": [A, struct.pack("<6f", *range(6)).hex()]},
    "turned": {"reinterpret": {"handle": A, **layout("FLOAT32", 3, 2, strides=[1, 3])}},
    "tail": {"reinterpret": {"handle": A, **layout("FLOAT32", 2, offset=4, negate=True)}},
    "outside": {"reinterpret": {"handle": A, **layout("FLOAT32", 7)}},
    "transpose": {"copy": {"destinations": [B], "sources": [TURNED]}},
    "transposed": {"read": B},
    "misfit": {"copy": {"destinations": [B], "sources": [A]}},
    "reshape": {"copy": {"destinations": [B], "sources": [A], "reshape": True}},
    "reshaped": {"read": B},
    "broadcast": {"copy": {"destinations": [B], "sources": ["$tail.handle"]}},
    "repeated": {"read": B},
    "views": {
        "copy": {
            "destinations": [B],
            "sources": [A],
            "destination_views": [layout("INT16", 6)["layout"]],
            "source_views": [layout("FLOAT32", 6, strides=[-1], offset=5)["layout"]],
        }
    },
    "reversed": {"read": B},
    "refcount": {"inspect": {"handle": A}},
    "draft": {"collect": {"entries": [entry("w", "a")], "metadata": "format\0"}},
    "more": {
        "collect": {"bundle": "$draft.handle", "entries": [entry("b", "b")], "metadata": "pt\0"}
    },
    "publish": {"publish": {"name": "m", "bundle": "$draft.handle", "conditional": True}},
    "conflict": {"publish": {"name": "m", "bundle": "$draft.handle", "conditional": True}},
    "open": {"open": {"name": "m"}},
    "second": {"read_bundle": {"bundle": "$open.handle", "first_entry": 1}},
    "opened": {"read": "$second.handle"},
    "read-only": {"copy": {"destinations": ["$second.handle"], "sources": [TURNED]}},
    "not newer": {"open": {"name": "m", "newer_than": 1}},
    "watch": {"watch": {"name": "m"}},
    "names": {"list_names": {}},
    "share": {"share": {"handle": A, "ttl_ms": -1, "read_only": True}},
    "attach": {"attach": {"token": "$share.text"}},
    "revoke": {"revoke": {"token": "$share.text"}},
    "revoked": {"attach": {"token": "$share.text"}},
    "lock": {"lock": {"name": "m"}},
    "release": {"release": {"request": 1}},
    "leave": {"leave": {}},
    "unpublish": {"unpublish": {"name": "m"}},
    "absent": {"open": {"name": "m"}},
    "delete": {"delete": {"handles": [A, B]}},
    "deleted": {"delete": {"handles": [A]}},
    "no kind": {},
}


def record_conversation(folder, schema):
    with tcopy.start_daemon() as daemon:
        talker = releases.Talker(schema, daemon.socket)
        steps = [[name, step, talker.take_step(name, step)] for name, step in CONVERSATION.items()]
    (folder / "conversation.jsonl").write_text("".join(json.dumps(step) + "\n" for step in steps))


def publish_samples(client):
    """Any user may read them. The log gets dead records too."""
    weight = client.put(numpy.arange(12, dtype="f").reshape(3, 4), mode=0o644)
    model = {
        "weight": weight,
        "tied": weight,
        "corner": weight[1:, ::2].neg(),
        "half": client.put(weight, "bfloat16", mode=0o666),
        "empty": client.zeros((0, 2), "int8", mode=0o644),
        "scalar": client.put(numpy.array(2 + 5j), mode=0o644).conj(),
    }
    for _ in range(3):
        client.publish("gone", weight)
    client.unpublish("gone")
    client.publish("model", weight)
    client.publish("model", model, {"format": "pt", "größe": ""})
    client.publish("nothing", {})
    client.publish("wordy", weight, {"text": "words " * 5500})


def record_catalogue(folder):
    with (
        tempfile.TemporaryDirectory() as scratch,
        releases.kept_daemon(Path(scratch), {}) as (client, store),
        zipfile.ZipFile(folder / "store.zip", "w", zipfile.ZIP_LZMA) as archive,
    ):
        publish_samples(client)
        names = releases.describe_names(client)
        for name, fd in list(store.items()):
            archive.writestr(name.encode().hex(), os.pread(fd, os.fstat(fd).st_size, 0))
    (folder / "names.json").write_text(json.dumps(names) + "\n")


def publish_persistent_samples(client):
    weight = client.put(numpy.arange(12, dtype="f").reshape(3, 4), mode=0o644)
    model = {
        "weight": weight,
        "tied": weight,
        "corner": weight[1:, ::2].neg(),
        "columns": client.put(
            numpy.arange(6, dtype="h").reshape(2, 3).T, keep_strides=True, mode=0o664
        ),
        "half": client.put(weight, "bfloat16", mode=0o666),
        "empty": client.zeros((0, 2), "int8", mode=0o644),
        "scalar": client.put(numpy.array(2 + 5j), mode=0o644).conj(),
    }
    client.publish("model", weight, persistent=True)
    client.publish("model", model, {"format": "pt", "größe": ""}, evict="spill", persistent=True)
    client.publish("nothing", {}, evict="cache", persistent=True)

    # Its first file has more than one block of checksums, and stays in use.
    large = {"large": numpy.arange(70_000) % 251, "step": numpy.array(1)}
    client.publish("updated", large, {"a": "1"}, persistent=True, mode=0o644)
    client.update("updated", {"step": numpy.array(2)}, metadata={"b": "2"})

    for _ in range(5):
        client.publish("gone", weight, persistent=True)
    client.unpublish("gone")


def connect_as_stranger(daemon):
    Path(daemon.socket).parent.chmod(0o711)
    Path(daemon.socket).chmod(0o666)
    os.setegid(releases.STRANGER + 1)
    os.seteuid(releases.STRANGER)
    try:
        return tcopy.connect(daemon.socket)
    finally:
        os.seteuid(0)
        os.setegid(0)


def record_state(folder):
    with tempfile.TemporaryDirectory() as state:
        with (
            tcopy.start_daemon("--memory-limit", "cpu=1G", state_dir=state) as daemon,
            tcopy.connect(daemon.socket) as client,
            connect_as_stranger(daemon) as stranger,
        ):
            publish_persistent_samples(client)
            stranger.publish("theirs/größe", numpy.arange(3), persistent=True, mode=0o644)
            stranger.publish(releases.PRIVATE, numpy.arange(4), persistent=True, mode=0o640)
            names = releases.describe_persistent_names(client)
        with zipfile.ZipFile(folder / "state.zip", "x", zipfile.ZIP_LZMA) as archive:
            for path in sorted(Path(state).iterdir()):
                archive.writestr(path.name, path.read_bytes())
    (folder / "state.json").write_text(json.dumps(names) + "\n")


def main():
    folder = releases.RELEASED / tcopy.__version__
    if (folder / "schema.pb").exists():
        sys.exit(f"{folder} is complete, and never changes")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "state.zip").exists():
        record_state(folder)
    if sys.argv[1:] == ["state"]:
        return

    schema = releases.compile_schema()
    (folder / "schema.pb").write_bytes(schema)
    record_conversation(folder, schema)
    record_catalogue(folder)
    lines = (json.dumps(item) + "\n" for item in releases.list_signatures().items())
    (folder / "signatures.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
