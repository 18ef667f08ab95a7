"""What goes into a build of the wheel, and how one fails. .ci/run installs a whole one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def build(kind, source, output, **settings):
    return subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "--target", kind, "--directory", output],
        cwd=source,
        env=os.environ | {"TCOPY_CONFIGURE": "--without-cuda"} | settings,
        capture_output=True,
        text=True,
    )


def unpack_sdist(source, folder):
    done = build("sdist", source, folder)
    assert done.returncode == 0, done.stderr
    subprocess.run(["tar", "-xf", next(folder.glob("*.tar.gz"))], cwd=folder, check=True)
    return next(folder.glob("*/"))


def list_files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


def test_a_build_takes_neither_an_earlier_build_nor_the_users_files(tmp_path):
    source = unpack_sdist(ROOT, tmp_path / "first")
    clean = list_files(source)
    assert Path("client/python/tcopy/py.typed") in clean

    for name in "config.status", "daemon/main.o", "proto/tcopy.pb-c.c", "env/torch.py", "model.npy":
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).touch()
    assert list_files(unpack_sdist(source, tmp_path / "second")) == clean


def test_missing_programs_are_named_by_their_packages(tmp_path):
    for name in "automake", "cc", "make", "pkg-config":
        (tmp_path / name).symlink_to(shutil.which(name))
    done = build("wheel", ROOT, tmp_path, PATH=str(tmp_path), CC="cc")
    assert done.returncode != 0
    assert done.stderr.strip() == "cannot build tcopy: install autoconf libtool"


def test_a_missing_library_is_named_by_its_package(tmp_path):
    done = build("wheel", ROOT, tmp_path, PKG_CONFIG_LIBDIR=str(tmp_path), PKG_CONFIG_PATH="")
    assert done.returncode != 0
    assert "install libevent-dev" in done.stderr
