#!/usr/bin/env python3
"""Checks that each folder includes only what it may. docs/architecture.md describes the layers."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = ["src/", "proto/", "client/lib/", "tcopy.h"]

# A folder may include its own files, and those that start with these. The longest match applies.
MAY_INCLUDE = {
    "src/base": [],
    "src/tensor": ["src/base/"],
    "src/copy": ["src/base/", "src/tensor/", "src/device/device.h", "src/device/host/host.h"],
    "src/device": ["src/base/", "src/tensor/", "src/copy/"],
    "proto": ["src/base/", "src/tensor/", "src/device/device.h"],
    "daemon": ["src/", "proto/"],
    "daemon/memory": ["src/base/", "src/device/device.h", "daemon/id.h", "daemon/work/worker.h"],
    "daemon/registry": ["src/base/", "src/tensor/", "daemon/id.h", "daemon/memory/"],
    "daemon/recovery": [
        *("src/", "proto/", "daemon/id.h", "daemon/options.h"),
        *("daemon/memory/", "daemon/registry/"),
    ],
    "daemon/trial": ["src/", "proto/"],
    "daemon/work": ["src/", "daemon/id.h", "daemon/memory/", "daemon/registry/"],
    "client/include": [],
    "client/lib": LIBRARY,
    "client/checks": LIBRARY,
    "client/formats": LIBRARY,
    "client/ctl": ["tcopy.h", "src/base/spelling.h", "src/base/text.h"],
    "client/python": ["tcopy.h"],
    "examples": ["tcopy.h"],
}
# Other libraries' headers, and the only places that may include them.
ONLY_IN = {
    "cuda": ("src/device/cuda/",),
    "event2/": ("daemon/",),
    "protobuf-c/": ("proto/",),
    "Python.h": ("client/python/",),
}


def is_allowed(file: str, header: str) -> bool:
    if header.startswith(("src/", "proto/", "daemon/", "client/", "tests/", "bench/", "tcopy.h")):
        folder = max((name for name in MAY_INCLUDE if file.startswith(f"{name}/")), key=len)
        return header.startswith((f"{folder}/", *MAY_INCLUDE[folder]))
    if ".." in header:
        return False
    return all(file.startswith(to) for name, to in ONLY_IN.items() if header.startswith(name))


def main() -> int:
    faults = []
    for top in {folder.split("/")[0] for folder in MAY_INCLUDE}:
        for path in (ROOT / top).rglob("*"):
            if path.suffix not in (".c", ".h", ".cu") or ".pb-c." in path.name:
                continue
            file, text = str(path.relative_to(ROOT)), path.read_text()
            for header in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', text, re.M):
                if not is_allowed(file, header):
                    faults.append(f"{file} may not include {header}")
            if re.search(r"^#\s*if.*CUDA", text, re.M) and not file.startswith("src/device/cuda/"):
                faults.append(f"{file} may not ask whether there is CUDA")
    for fault in sorted(faults):
        print(fault, file=sys.stderr)
    return len(faults) > 0


if __name__ == "__main__":
    sys.exit(main())
