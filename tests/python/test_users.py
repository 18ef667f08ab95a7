"""What passes between users."""

import contextlib
import os
import shutil
import subprocess
import tempfile

import numpy as np
import pytest
from releases import TCOPYD
from support import PATIENCE_S, in_child, run_python, values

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


SQUATTER = """
import os, sys, tcopy, numpy
os.setuid(1002)
tcopy.connect(sys.argv[1]).publish("m", numpy.ones(1), mode=int(sys.argv[2], 8))
"""


@pytest.mark.parametrize("mode", ["600", "644"])
def test_a_model_is_never_taken_from_another_users_name(open_socket, tmp_path, mode):
    import tiny_models

    from tcopy.transformers import from_pretrained

    def load():
        os.setuid(1001)
        with pytest.raises(tcopy.Conflict, match="its owner is another user, uid 1002"):
            from_pretrained(model_class, ".", name="m", client=tcopy.connect(open_socket))

    model_class = type(tiny_models.save("llama", tmp_path))
    tcopy.connect(open_socket, timeout=PATIENCE_S).close()
    run_python(SQUATTER, open_socket, mode)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(tmp_path, folder, dirs_exist_ok=True)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        assert in_child(load)() == 0


def test_a_bundle_tells_who_owns_its_name(open_socket):
    with tcopy.connect(open_socket, timeout=PATIENCE_S) as client:
        client.publish("a", np.zeros(2), mode=0o644)
        run_python(OTHER_USER, open_socket)
        bundles = client.open("a"), client.open("shared"), client.bundle({})
        assert [(b.owner, b._is_own) for b in bundles] == [(0, True), (1002, False), (None, False)]
