"""What the package shows of itself, and start_daemon."""

import inspect
import os
import signal

import pytest
from support import PATIENCE_S, in_child, run_python, start_python, wait_until

import tcopy


def test_importing_and_host_work_load_no_framework_or_driver(daemon):
    run_python(
        """
        import sys
        assert bytes(tcopy.connect().put(b"abc")[1:]) == b"bc"
        assert not {"numpy", "torch", "jax", "cupy", "ml_dtypes"} & sys.modules.keys()
        assert "libcuda" not in open("/proc/self/maps").read()
        """,
        LD_LIBRARY_PATH=os.environ.get("STANDIN_DIR", ""),
    )


def test_numpy_without_ml_dtypes_names_the_package(daemon):
    source = """
        import sys
        sys.modules["ml_dtypes"] = None
        try:
            tcopy.connect().zeros(1, "bfloat16").numpy()
        except tcopy.Unsupported as error:
            print(error)
        """
    assert "ml_dtypes" in run_python(source)


@pytest.mark.parametrize("name", tcopy.__all__)
def test_everything_public_has_a_docstring(name):
    public = getattr(tcopy, name)
    members = vars(public) if inspect.isclass(public) else {}
    assert public.__doc__
    assert [key for key, value in members.items() if key[0] != "_" and not value.__doc__] == []


def test_reprs_say_what_an_object_is(daemon):
    with tcopy.connect() as client:
        t = client.zeros((2, 3), "complex64")
        version = client.publish("m", t)
        bundle, fence = client.open("m"), t.copy_async(t)
        fence.wait()
        assert repr(fence) == "<tcopy.Fence done>"
        assert repr(daemon) == f"<tcopy.Daemon {daemon.socket!r}>"
        assert repr(bundle) == f"<tcopy.Bundle 'm' version {version}, 1 tensor>"
        assert repr(t) == "<tcopy.Tensor complex64[2, 3] on cpu>"
        assert repr(bundle.tensor.conj()).endswith("on cpu, read-only, conjugated>")
        t.delete()
        bundle.close()
        left = client.zeros(1)
    assert repr(t) == "<tcopy.Tensor, deleted>"
    assert repr(left) == "<tcopy.Tensor of a closed client>"
    assert repr(bundle).endswith(", closed>")
    assert repr(client) == f"<tcopy.Client {daemon.socket!r}, closed>"


@pytest.mark.parametrize("before", [None, "/some where"])
@pytest.mark.parametrize("inner_first", [True, False])
def test_private_daemons_restore_the_variable(monkeypatch, before, inner_first):
    monkeypatch.setenv("TCOPY_SOCKET", before or "")
    if before is None:
        monkeypatch.delenv("TCOPY_SOCKET")
    with tcopy.start_daemon() as outer, tcopy.start_daemon() as inner:
        assert tcopy.connect().socket == inner.socket != outer.socket
        first, second = (inner, outer) if inner_first else (outer, inner)
        first.stop()
        assert tcopy.connect().socket == second.socket
    assert os.environ.get("TCOPY_SOCKET") == before
    assert not os.path.exists(os.path.dirname(outer.socket))
    assert repr(outer).endswith("stopped>")


def test_a_private_daemon_takes_options_and_outlives_a_child():
    with tcopy.start_daemon("--memory-limit", "cpu=8M", "--threads=1") as daemon:
        assert in_child(daemon.stop)() == 0
        with pytest.raises(tcopy.OutOfMemory, match=r"8\.0 MiB"):
            tcopy.connect().empty(16 << 20, "uint8")


@pytest.mark.parametrize(
    "options",
    [["--no-such"], ["--memory-limit", "cpu=x"], ["--help"], ["true"], ["--threads=1", "true"]],
)
def test_bad_options_start_nothing(options):
    before = os.environ.get("TCOPY_SOCKET")
    with pytest.raises(tcopy.InvalidArgument, match=options[-1]):
        tcopy.start_daemon(*options)
    assert os.environ.get("TCOPY_SOCKET") == before


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_private_daemon_goes_with_its_program(is_killed):
    source = """
        tcopy.start_daemon()
        print(tcopy.connect().status()["pid"], tcopy.connect().socket, flush=True)
        input()
        """
    with start_python(source) as parent:
        pid, socket = parent.stdout.readline().strip().split(maxsplit=1)
        if is_killed:
            parent.kill()
        parent.communicate("\n")
    assert parent.returncode == (-signal.SIGKILL if is_killed else 0)
    wait_until(lambda: not os.path.exists(f"/proc/{pid}"))
    wait_until(lambda: not os.path.exists(os.path.dirname(socket)))


def test_a_private_daemon_starts_under_gevent():
    pytest.importorskip("gevent")
    source = """
        from gevent import monkey
        monkey.patch_all()
        with tcopy.start_daemon(), tcopy.connect() as client:
            print(bytes(client.zeros(2, "uint8").copy_(b"ab")))
        """
    assert run_python(source) == "b'ab'"


def test_connect_waits_for_a_daemon_or_starts_one_that_outlives_it(tmp_path):
    path = str(tmp_path / "socket")
    with pytest.raises(tcopy.Timeout, match="socket"):
        tcopy.connect(path, timeout=0.05)

    source = "import sys; print(tcopy.connect(sys.argv[1], start=True).status()['pid'])"
    starters = [start_python(source, path, PATH="/nowhere") for _ in range(3)]
    with tcopy.connect(path, timeout=PATIENCE_S) as client:
        try:
            pids = {starter.communicate(timeout=PATIENCE_S)[0] for starter in starters}
            assert pids == {f"{client.status()['pid']}\n"}
        finally:
            client.stop_daemon()
    with pytest.raises(tcopy.Disconnected):
        tcopy.connect(path)
