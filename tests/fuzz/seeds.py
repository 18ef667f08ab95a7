"""seeds.py FOLDER: writes the first inputs of each fuzz target to FOLDER/TARGET."""

import functools
import json
import struct
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Control bytes, as in protocol.c, catalogue.c and state.c.
WITH_SOCKET, IN_A_HURRY, BYTES, HANG_UP, RESTART = 0x04, 0x08, 0x50, 0x60, 0x70
SCRIBBLE, WAKE, CLOSE_LINE = 0x20, 0x30, 0x40
NEW_RECORD, DEAD_RECORD, DAMAGE, IN_HEADER, LATER = 0x01, 0x02, 0x04, 0x08, 0x10
AS_IT_IS, ENTRY, IN_INDEX, IN_DATA, IN_NAME, CUT = range(1, 7)

Step = str | tuple[int, str | bytes]


@functools.cache
def encode(message: str, text: str) -> bytes:
    schemas = [f"proto/{name}.proto" for name in ("catalogue", "state", "tcopy")]
    command = ["protoc-c", f"--encode={message}", *schemas]
    return subprocess.check_output(command, input=text.encode(), cwd=ROOT)


def pack(message: str, prefix: str, steps: list[Step]) -> bytes:
    packed = b""
    for step in steps:
        control, body = (0, step) if isinstance(step, str) else step
        if isinstance(body, str):
            body = encode(message, body if body.startswith("id:") else prefix + body)
        packed += struct.pack("<BH", control, len(body)) + body
    return packed


def create(*shapes: str, dtype: str = "FLOAT32", rest: str = "mode: 0660") -> str:
    items = (f"items {{ layout {{ dtype: DTYPE_{dtype} shape: [{s}] }} }}" for s in shapes)
    return f"create {{ {' '.join(items)} {rest} }}"


def copy(destination: int, source: int, view: str = "", rest: str = "") -> str:
    return f"copy {{ destinations: {destination} sources: {source} {view} {rest} }}"


def settings(rest: str = "") -> str:
    return f"settings {{ slots: 3 slot_bytes: 4096 mode: 0660 {rest} }}"


def channel_scripts(hello: str) -> list[list[Step]]:
    def parts(member: int, *names: str) -> list[Step]:
        return [f"map_channel {{ channel: 1 member: {member} part: {name} }}" for name in names]

    def scribble(offset: int, number: int) -> Step:
        return SCRIBBLE, struct.pack("<HQ", offset, number)

    write, read = f'join {{ name: "c" {settings()} }}', 'join { name: "c" }'
    dropping = f'join {{ name: "c" {settings("drops_oldest: true")} }}'
    listing, restart = "list_channels {}", (RESTART, b"")
    # In src/channel/ring.h.
    is_closed, n_frames, next_frame = 136, 256, 128
    return [
        [write, read, *parts(1, "RING", "SLOTS", "OWN"), *parts(2, "RING", "SLOTS", "OWN")],
        [write, (2, hello), (2, read), *parts(2, "OWN"), listing, "list_channels { cursor: 1 }"],
        [(1, hello), (1, 'id: 5 watch { name: "c" channel: true }'), write, (1, read)],
        ['id: 5 watch { name: "c" channel: true }', read, "release { request: 5 }"],
        [write, read, write, (WAKE, b"\0"), (CLOSE_LINE, b"\0"), dropping, write, listing],
        [dropping, read, restart, hello, read, (CLOSE_LINE, b"\1"), restart, hello, listing],
        [write, read, *parts(1, "RING"), scribble(is_closed, 1), write, restart, hello, read],
        [write, read, *parts(1, "RING"), scribble(n_frames, 9), "get_status {}", "get_metrics {}"],
        [write, read, *parts(2, "OWN"), scribble(next_frame, 9), listing, (CLOSE_LINE, b"\1")],
        [write, read, read, read, read, (3, hello), (3, read), (3, write.replace('"c"', '"d"'))],
        [(IN_A_HURRY, write), (HANG_UP, b""), hello, (IN_A_HURRY, write), restart],
    ]


def tier_scripts(hello: str, collect: str) -> list[list[Step]]:
    def model(rest: str, shape: str = "4, 4") -> list[Step]:
        publish = f'publish {{ name: "m" bundle: 3 {rest} }}'
        return [create(shape, shape), collect, publish, "delete { handles: [1, 2, 3] }"]

    kept, spilled = model("persistent: true"), model("evict: EVICTION_SPILL", "1000, 1000")
    evict, prefetch = 'evict { name: "m" }', 'prefetch { name: "m" }'
    open_name, unpublish = 'open { name: "m" writable: true }', 'unpublish { name: "m" }'
    keep = "collect { entries { first_kept: 1 n_kept: 1 } base_handle: 4 }"
    large, restart = create("2000000", rest="later_bytes: 4096"), (RESTART, b"")
    return [
        [*kept, evict, "list_names {}", restart, hello, open_name, "get_status {}", unpublish],
        [*kept, open_name, keep, 'publish { name: "m" bundle: 5 }', "get_metrics {}", restart],
        [*kept, evict, (IN_A_HURRY, prefetch), (IN_A_HURRY, evict), (IN_A_HURRY, unpublish)],
        [*kept, evict, (IN_A_HURRY, f"id: 5 {open_name}"), "release { request: 5 }", prefetch],
        [*kept[:2], (IN_A_HURRY, kept[2]), (IN_A_HURRY, unpublish), (HANG_UP, b""), restart],
        [*spilled, large, open_name, "delete { handles: 4 }", open_name, restart],
        [*spilled, (IN_A_HURRY, evict), open_name, 'evict { name: "m" to_host: true }'],
        [*model("evict: EVICTION_CACHE", "1000, 1000"), large, (2, hello), (2, evict), prefetch],
    ]


def conversations() -> list[bytes]:
    hello = 'hello { version: 2 command: "fuzz" }'
    pair = create("4, 4", "4, 4")
    view = "dtype: DTYPE_FLOAT32 shape: [4, 4] strides: [1, 4]"
    collect = r'collect { entries { key: "w" handle: 1 } entries { key: "b" handle: 2 } metadata: "k\0v\0" }'  # noqa: E501
    publish, open_name = 'publish { name: "m" bundle: 3 }', 'open { name: "m" writable: true }'
    keep = "collect { entries { first_kept: 1 n_kept: 1 } base_handle: 4 }"
    model: list[Step] = [pair, collect, publish]
    reports = ["list_names {}", "list_clients {}", "get_status {}", "get_metrics {}", "diagnose {}"]
    large = "source_views { dtype: DTYPE_FLOAT32 shape: [200, 200] strides: [1, 200] }"
    scripts: list[list[Step]] = [
        [pair, f"reinterpret {{ handle: 1 layout {{ {view} }} }}", copy(2, 3), copy(1, 3)],
        [pair, create("4, 4", dtype="BFLOAT16"), copy(3, 1), copy(1, 3), "delete { handles: 1 }"],
        [create("8, 3", "6, 4"), copy(1, 2, f"source_views {{ {view} }}", "reshape: true")],
        [create("200, 200"), (IN_A_HURRY, copy(1, 1, large)), (HANG_UP, b"")],
        [pair, pair, copy(1, 2, "destinations: 3 sources: 4"), copy(1, 2, "sources: 4")],
        [create("0"), create("2200000"), "delete { handles: 2 }", create("2000000")],
        [pair, "map { handle: 1 }", "inspect { handle: 1 }", "unmap { segments: 1 }"],
        [
            pair,
            "reserve { destination: 1 source: 2 }",
            "reserve { source: 1 }",
            "unreserve { count: 2 }",
        ],
        [pair, "share { handle: 1 ttl_from_exit: true }", "revoke_all { pid: 1 }"],
        ["confirm {}"],
        [pair, "park { handles: 1 }", "list_clients {}"],
        [pair, "map { handle: 1 }", (WITH_SOCKET, "clone {}"), (1 | WITH_SOCKET, "claim {}")],
        [*model, (2, hello), (2, open_name), (2, "read_bundle { bundle: 4 }"), *reports],
        [*model, open_name, f"take {{ bundle: 4 count: 2 first_handle: {1 << 63} }}", "witness {}"],
        [*model, open_name, publish, (RESTART, b""), hello, open_name, 'unpublish { name: "m" }'],
        [*model, open_name, keep, 'publish { name: "m" bundle: 5 }', keep],
        [pair, collect, 'publish { name: "m" bundle: 3 ephemeral: true }', "leave {}"],
        [(1, hello), (1, 'id: 5 watch { name: "m" }'), *model, (1, "release { request: 5 }")],
        [
            'id: 5 lock { name: "m" }',
            'id: 6 lock { name: "m" wait: true }',
            "release { request: 5 }",
        ],
        [pair, "share { handle: 1 }", (3, hello), (3, r'attach { token: "\1" }'), *reports[:2]],
        [*model, "share { handle: 3 }", r'attach { token: "\1" }', r'revoke { token: "\1" }'],
        [f"adopt {{ layout {{ {view} }} allocation {{ sharing: SHARING_IPC bytes: 64 }} }}"],
        [(BYTES, struct.pack("<II", 2, 0)), (BYTES, b"\x08\x01")],
        *channel_scripts(hello),
        *tier_scripts(hello, collect),
    ]
    return [pack("tcopy.Request", "id: 1 ", [hello, *script]) for script in scripts]


HOME = "sharing: SHARING_MEMFD owner: 1000 mode: 0640 is_written: true"


def catalogues() -> list[bytes]:
    def name(text: str, rest: str = "", control: int = NEW_RECORD) -> Step:
        return control, f'name {{ name: "{text}" version: 2 edition: 9 owner: 1000 {rest} }}'

    def segment(slot: int, mib: int) -> str:
        memory = f"id: {slot} slot: {slot} bytes: {mib << 20}"
        return f"segment {{ {memory} sharing: SHARING_MEMFD owner: 1000 mode: 0600 }}"

    def entry(key: str, storage: int, rows: int = 4) -> str:
        layout = f"layout {{ dtype: DTYPE_FLOAT32 shape: [{rows}, 4] strides: [4, 1] }}"
        place = f"storage: {storage} storage_bytes: {16 * rows} segment_offset: {256 * storage}"
        return f'entry {{ key: "{key}" writable: true {layout} {place} }}'

    def channel(rest: str = "") -> Step:
        ring = f"ring {{ segment: 2 slot: 2 bytes: {2 << 20} }}"
        slots = f"slots {{ segment: 3 slot: 3 bytes: {4 << 20} }}"
        parts = f"{ring} {slots} daemons_mailbox_slot: 5 writers_mailbox_slot: 6"
        return NEW_RECORD, f'channel {{ name: "c" owner: 1000 {settings(rest)} {parts} }}'

    writer = 'member { id: 1 place: 256 pid: 1 uid: 1000 command: "writer" line_slot: 7 }'
    reader = "member { id: 2 place: 0 pid: 2 uid: 1001 line_slot: 8 cursor_slot: 9 }"
    model = [name("m"), segment(1, 2), entry("w", 1), entry("b", 2), r'metadata: "k\0v\0"']
    files = "files { id: 1 bytes: 4096 } files { id: 2 bytes: 512 }"
    stored = f"contents {{ {files} homes {{ {HOME} }} index_offset: 24 tensors: 2 bytes: 128 }}"
    away = f'kept {{ segment: 1 slot: 1 home {{ {HOME} device_name: "cuda:0" }} }}'
    scripts: list[list[Step]] = [
        model,
        [name("m", "evict: EVICTION_SPILL"), stored, name("n", "persistent: true"), stored],
        [name("m", "evict: EVICTION_CACHE may_be_written: true"), *model[1:]],
        [name("m", "persistent: true"), stored, away, "manifest { slot: 4 }"],
        [*model, name("n"), segment(1, 2), entry("w", 1), segment(3, 4), entry("x", 3)],
        [name("e", "fate: EPHEMERAL"), name("z"), segment(0, 0), entry("empty", 4, rows=0)],
        [name("m", control=NEW_RECORD | DEAD_RECORD), *model],
        [*model, *model, (DAMAGE | IN_HEADER, struct.pack("<HQ", 32, 4096))],
        [*model, (DAMAGE | LATER, struct.pack("<HQ", 12, 4096))],
        [channel(), reader, writer],
        [*model, channel("drops_oldest: true"), reader],
        [channel(), writer, channel(), reader],
    ]
    return [pack("tcopy.catalogue.Item", "", script) for script in scripts]


def state_folders() -> list[bytes]:
    def name(files: str = "files { id: 1 }", home: str = HOME, text: str = "m") -> str:
        contents = f"contents {{ {files} homes {{ {HOME} }} homes {{ {home} }} payer: 1000 }}"
        return f'name: "{text}" version: 2 edition: 9 owner: 1000 source: "{{}}" {contents}'

    def entry(storage: int, rows: int = 3, place: int = 0, scale: int = 0) -> Step:
        return ENTRY, bytes([storage, rows, 12, 2, 1, place, scale, 65])

    def damage(control: int, offset: int, number: int = 1) -> Step:
        return control, struct.pack("<HB", offset, number)

    two = "files { id: 1 } files { id: 2 }"
    gpu = 'device: "0123456789abcdef" device_name: "cuda:0" sharing: SHARING_VMM pinned: true'
    model = [entry(0), entry(1), entry(0), entry(2, rows=0), entry(3, place=1)]
    scripts: list[list[Step]] = [
        [name()],
        [*model, name(), name(text="n")],
        [*model, entry(4, place=0x11), name(two)],
        [entry(0, rows=140, scale=12), name()],
        [*model, name(home=gpu)],
        [*model, name(), (AS_IT_IS, name(text="n"))],
        *([*model, name(two), damage(where, 300)] for where in (IN_INDEX, IN_DATA, CUT)),
        [*model, name(), damage(IN_NAME, 8, 2)],
    ]
    return [pack("tcopy.state.Name", "", script) for script in scripts]


def manifests() -> list[bytes]:
    entries = b"".join(bytes([65, 3, 2, i, 12, 2, 0, i]) for i in range(5))
    empty = b"\0tcopyman" + struct.pack("<6I", 1, 0, 0, 0, 0, 0) + bytes(24)
    return [b"\1" + entries + b"\x40\0\1", empty]


def safetensors_files() -> list[bytes]:
    def shard(n_bytes: int, metadata: dict[str, str], **tensors: tuple[str, list[int]]) -> bytes:
        header: dict[str, object] = {"__metadata__": metadata}
        for i, (key, (dtype, shape)) in enumerate(tensors.items()):
            offsets = [i * n_bytes, (i + 1) * n_bytes]
            header[key] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        return bytes(8) + json.dumps(header).encode() + bytes(n_bytes * len(tensors))

    first = shard(8, {"format": "pt", "tied": "w"}, w=("F32", [2]), b=("BF16", [2, 2]))
    second = shard(4, {"y": "x", "\u00e9": "\U0001f600"}, x=("F4", [2, 4]), y=("F4", [2, 4]))
    index = {"metadata": {"total_size": 20, "z": "x"}, "weight_map": {"w": "a", "x": "b"}}
    sharded = b"<shard>".join([json.dumps(index).encode(), first, second])
    return [first, second, shard(0, {}, e=("I64", [3, 0])), sharded]


def npy_files() -> list[bytes]:
    def array(version: int, descr: object, fortran: bool, shape: object, n_bytes: int) -> bytes:
        header = repr({"descr": descr, "fortran_order": fortran, "shape": shape}) + "\n"
        prefix = b"\x93NUMPY" + bytes([version, 0]) + bytes(2 if version == 1 else 4)
        return prefix + header.encode() + bytes(n_bytes)

    return [
        array(1, "<f4", False, (2, 3), 24),
        array(2, ">c8", True, (2, 1), 16),
        array(3, "|b1", False, (), 1),
        array(1, ">i2", True, (3, 0, 5), 0),
        array(1, [("x", "<f8")], False, (1,), 8),
    ]


def main() -> None:
    for target, seeds in {
        "protocol": conversations(),
        "catalogue": catalogues(),
        "state": state_folders(),
        "manifest": manifests(),
        "safetensors": safetensors_files(),
        "npy": npy_files(),
    }.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
