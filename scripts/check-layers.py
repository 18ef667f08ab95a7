#!/usr/bin/env python3
"""Checks that the code depends one way. docs/architecture.md describes the layers.

A module is a .c file with the header of its name, or either alone.
"""

import graphlib
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# A folder may include itself, the folders before it, and for the daemon and the library, SHARED.
SHARED = [
    *(f"src/{name}" for name in ["base", "tensor", "plan", "device", "copy", "manifest"]),
    "src/channel",
    "proto",
]
DAEMON = "work memory devices disk store copy tiers persist connection requests service"
# Loads, saves, transfers and checks are built on the public functions, so they come after those.
LIBRARY = "include link objects memory copy channel api files transfer checks"
COLUMNS = [
    SHARED + [f"daemon/{name}" for name in DAEMON.split()],
    SHARED + [f"client/{name}" for name in LIBRARY.split()],
]
# Programs on top of the library, and what they may include beside the public header.
PROGRAMS = {
    "client/ctl": ["src/base/spelling.h", "src/base/text.h"],
    "client/python": [],
    "examples": [],
}
# Headers, and the only places that may include them.
ONLY_IN = {
    "cuda": ("src/device/cuda/",),
    "src/device/cuda/": ("src/device/",),
    "event2/": ("daemon/",),
    "protobuf-c/": ("proto/",),
    "xxhash.h": ("src/base/checksum.c", "client/files/fingerprints.c"),
    "Python.h": ("client/python/",),
    "proto/": (
        "proto/",
        "client/",
        "daemon/devices/test_",
        "daemon/devices/sharing_test",
        *(f"daemon/{name}/" for name in ("disk", "persist", "connection", "requests", "service")),
    ),
}
OWN = ("src/", "proto/", "daemon/", "client/", "tests/", "bench/")


def is_in(path: str, folder: str) -> bool:
    return path.startswith(f"{folder}/")


def is_allowed(file: str, header: str) -> bool:
    if ".." in header:
        return False
    if not all(file.startswith(to) for name, to in ONLY_IN.items() if header.startswith(name)):
        return False
    if not header.startswith(OWN):
        return True
    for program, others in PROGRAMS.items():
        if is_in(file, program):
            return is_in(header, program) or header in others
    return any(
        is_in(file, folder) and is_in(header, earlier)
        for column in COLUMNS
        for place, folder in enumerate(column)
        for earlier in column[: place + 1]
    )


def find_cycle(includes: dict[str, list[str]], unit: Callable[[str], str]) -> Iterator[str]:
    graph: dict[str, set[str]] = {}
    for file, headers in includes.items():
        used = {unit(header) for header in headers if header.startswith(OWN)}
        graph.setdefault(unit(file), set()).update(used - {unit(file)})
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "a cycle: " + " includes ".join(reversed(error.args[1]))


def find_faults(texts: dict[str, str]) -> Iterator[str]:
    includes = {
        file: re.findall(r'^\s*#\s*include\s*["<]([^">]+)', text, re.M)
        for file, text in texts.items()
    }
    for file, headers in includes.items():
        yield from (f"{file} may not include {h}" for h in headers if not is_allowed(file, h))
        code = re.sub(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"', "", texts[file], flags=re.S)
        if not is_in(file, "src/device") and (name := re.search(r"\b(cuda|CUDA)_\w+", code)):
            yield f"{file} may not name {name[0]}"
        if re.search(r"^#\s*if.*CUDA", code, re.M) and not is_in(file, "src/device"):
            yield f"{file} may not ask whether there is CUDA"
    yield from find_cycle(includes, lambda path: path.rpartition(".")[0])
    yield from find_cycle(includes, lambda path: "/".join(path.split("/")[:-1][:2]))


def main() -> int:
    texts = {
        str(path.relative_to(ROOT)): path.read_text()
        for top in ("src", "proto", "daemon", "client", "examples")
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".c", ".h", ".cu") and ".pb-c." not in path.name
    }
    faults = sorted(find_faults(texts))
    for fault in faults:
        print(fault, file=sys.stderr)
    return len(faults) > 0


if __name__ == "__main__":
    sys.exit(main())
