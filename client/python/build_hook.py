"""Builds the wheel's contents with Autotools, in a copy, so that the source stays as it is."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.sdist import SdistBuilder

# Programs, and their Debian packages. configure names the missing libraries itself.
PACKAGES = {
    "autoreconf": "autoconf",
    "automake": "automake",
    "libtoolize": "libtool",
    "make": "make",
    "pkg-config": "pkg-config",
    os.environ.get("CC", "cc").split()[0]: "gcc",
}


def run(folder: Path, *command: str) -> None:
    result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode != 0:
        last_lines = result.stdout.decode(errors="replace").splitlines()[-15:]
        sys.exit("\n".join([f"cannot build tcopy: {command[0]} failed", *last_lines]))


class Hook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("tcopy has no editable install: run make, and put python/ on PYTHONPATH")
        if missing := [package for name, package in PACKAGES.items() if not shutil.which(name)]:
            sys.exit(f"cannot build tcopy: install {' '.join(missing)}")

        self.scratch = tempfile.TemporaryDirectory(prefix="tcopy-wheel-")
        folder = Path(self.scratch.name)
        for file in SdistBuilder(self.root).recurse_included_files():
            (folder / file.relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file.path, folder / file.relative_path)

        options = shlex.split(os.environ.get("TCOPY_CONFIGURE", ""))
        (folder / "build-aux/m4").mkdir(parents=True, exist_ok=True)
        run(folder, "autoreconf", "--install")
        run(folder, "./configure", f"--with-python={sys.executable}", "CFLAGS=-O2", *options)
        run(folder, "make", f"-j{len(os.sched_getaffinity(0))}", "python-package")

        platform = sysconfig.get_platform().replace("-", "_")
        build_data.update(pure_python=False, tag=f"cp311-abi3-{platform}")
        build_data["force_include"][str(folder / "python/tcopy")] = "tcopy"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
