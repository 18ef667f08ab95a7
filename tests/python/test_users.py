"""What passes between users."""

import os
import subprocess
import tempfile

import numpy as np
import pytest
from releases import TCOPYD
from support import PATIENCE_S, run_python, values

import tcopy

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")

OTHER_USER = """
import os, sys, tcopy, numpy
os.setuid(1002)
with tcopy.connect(sys.argv[1]) as client:
    theirs = client.open("a")
    client.publish("tensors", theirs)
    client.publish("arrays", theirs.numpy())
    client.publish("shared", theirs, copy=False)
"""


@pytest.fixture
def open_socket():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        path = f"{folder}/socket"
        options = ["--socket", path, "--socket-mode=666", "--memory-limit=cpu=64M"]
        with subprocess.Popen([TCOPYD, *options]) as daemon:
            yield path
            daemon.terminate()


def test_what_another_user_owns_is_copied_when_it_is_published(open_socket):
    with tcopy.connect(open_socket, timeout=PATIENCE_S) as client:
        original = client.put(np.zeros(2), mode=0o644)
        client.publish("a", original)
        run_python(OTHER_USER, open_socket)
        original.copy_(np.ones(2))
        found = {name: client.open(name).tensor for name in ("tensors", "arrays", "shared")}
        assert {name: (t.owner, t.mode, values(t)) for name, t in found.items()} == {
            "tensors": (1002, 0o600, [0, 0]),
            "arrays": (1002, 0o600, [0, 0]),
            "shared": (0, 0o644, [1, 1]),
        }


def test_a_bundle_tells_who_owns_its_name(open_socket):
    with tcopy.connect(open_socket, timeout=PATIENCE_S) as client:
        client.publish("a", np.zeros(2), mode=0o644)
        run_python(OTHER_USER, open_socket)
        bundles = client.open("a"), client.open("shared"), client.bundle({})
        assert [(b.owner, b._is_own) for b in bundles] == [(0, True), (1002, False), (None, False)]
