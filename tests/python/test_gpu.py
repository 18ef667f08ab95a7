"""GPU tensors on the stand-in driver. Each test is a program, as a driver is chosen at start."""

import os
import textwrap

import pytest
from support import n_storages, run_python, wait_until

import tcopy

DRIVER = {"LD_LIBRARY_PATH": os.environ.get("STANDIN_DIR", "")}
PRELUDE = """
import copy, pickle, sys, warnings, weakref
from multiprocessing.reduction import ForkingPickler
from unittest import TestCase
from support import in_child, interrupt_soon, wait_until
raises = TestCase().assertRaisesRegex
client = tcopy.connect()

def values(t):
    return list(t.copy_to(bytearray(t.size)))

def address(t):
    return t.__cuda_array_interface__["data"][0]

def main():
"""

pytestmark = pytest.mark.skipif("STANDIN_DIR" not in os.environ, reason="built without CUDA")


@pytest.fixture(scope="module", params=["vmm", "ipc"])
def gpu_daemon(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", DRIVER["LD_LIBRARY_PATH"])
        daemon = tcopy.start_daemon("--cuda-sharing", request.param)
    with daemon:
        yield daemon


@pytest.fixture
def run(gpu_daemon):
    def run_on_gpu(source, *arguments, **environment):
        body = textwrap.indent(textwrap.dedent(source), "    ")
        environment |= DRIVER | {"TCOPY_SOCKET": gpu_daemon.socket}
        return run_python(f"{PRELUDE}{body}\nmain()", *arguments, **environment)

    yield run_on_gpu
    with tcopy.connect(gpu_daemon.socket) as observer:
        wait_until(lambda: n_storages(observer) == 0, observer.clients)


def test_devices_are_numbered_as_the_process_sees_them(run):
    first, second = run("""
        tensors = [client.zeros(1, device=name) for name in ("cuda", "cuda:1")]
        print(*[t.share() for t in tensors])
        assert [t.device for t in tensors] == ["cuda:0", "cuda:1"]
        assert tensors[1].__dlpack_device__() == (2, 1)
        assert client.put(tensors[1], copy=True).device == "cuda:1"
        assert copy.deepcopy(tensors[1]).device == "cuda:1"
        loaded = pickle.loads(pickle.dumps(client.put(b"ab", device="cuda:1")))
        assert (loaded.device, values(loaded)) == ("cuda:1", [97, 98])
        """).split()
    source = """
        hidden, seen = map(client.attach, sys.argv[1:])
        assert seen.device == "cuda:0" and hidden.device.startswith("GPU-")
        with raises(BufferError, hidden.device):
            hidden.__dlpack__()
        assert values(hidden) == [0]
        """
    run(source, first, second, CUDA_VISIBLE_DEVICES="1")


def test_a_client_that_names_gpus_by_uuid_loads_no_driver(run, tmp_path):
    source = """
        t = client.put(b"abc", device=client.status()["devices"][1]["uuid"])
        u = pickle.loads(ForkingPickler.dumps(copy.deepcopy(t)[1:]))
        assert values(u.copy_(t[:2])) == [97, 98] and "GPU-" in repr(u)
        client.bundle(u).save(sys.argv[1])
        assert "libcuda" not in open("/proc/self/maps").read()
        """
    run(source, str(tmp_path / "t.npy"))
    assert (tmp_path / "t.npy").read_bytes().endswith(b"ab")


def test_a_child_maps_gpu_tensors_unless_its_parent_started_cuda(run):
    run("""
        def use_gpu():
            t = client.put(host, device="cuda")
            import standin
            assert standin.read(address(t), 2) == [1, 2]

        def be_refused():
            with raises(tcopy.Error, "fork"):
                address(client.put(host, device="cuda"))
            assert bytes(host) == bytes([1, 2])

        host = client.put(bytes([1, 2]))
        assert in_child(use_gpu)() == 0
        use_gpu()
        assert in_child(be_refused)() == 0
        """)


def test_the_array_interface_shows_the_memory_and_keeps_it(run):
    run("""
        import standin
        t = client.put(bytes(range(8)), device="cuda").reinterpret(2, [2], 1, "int16")
        fields = t.__cuda_array_interface__
        assert (fields["shape"], fields["strides"], fields["typestr"]) == ((2,), (4,), "<i2")
        assert client.attach(t.share(writable=False)).__cuda_array_interface__["data"][1]
        assert address(t[:0]) == 0
        for export in memoryview, tcopy.Tensor.numpy:
            with raises(BufferError, "on a GPU"):
                export(t)
        with raises(BufferError, "negated"):
            address(t.neg())
        t.delete()
        client.put(bytes(8), device="cuda")
        assert standin.read(fields["data"][0], 6) == [2, 3, 4, 5, 6, 7]
        """)


def test_gpu_arrays_are_sources_and_destinations(run):
    run("""
        import standin
        t = client.put(standin.Array([1, 2, 3, 4], shape=(2,), strides=(2,)))
        assert (t.device, values(t)) == ("cuda:0", [1, 3])
        out = t.copy_to(standin.Array([0, 0]))
        assert standin.read(out.address, 2) == [1, 3]
        for cause, fields in [
            ("mask", {"mask": out}),
            ("'>i2'", {"typestr": ">i2", "shape": (1,)}),
            ("whole elements", {"typestr": "<i2", "strides": (1,)}),
            ("read-only", {"data": (out.address, True)}),
        ]:
            with raises(tcopy.Error, cause):
                t.copy_to(standin.Array([0, 0], **fields))
        """)


def test_dlpack_passes_streams_and_moves_between_devices(run):
    run("""
        import standin
        t, stream, asked = client.put(b"ab", device="cuda"), standin.Stream(), []

        class Producer:
            __dlpack_device__ = t.__dlpack_device__

            def __dlpack__(self, **options):
                asked.append(options["stream"])
                return t.__dlpack__(**options)

        assert client.put(Producer()).storage_id == t.storage_id
        assert values(client.zeros(2, "uint8").copy_(Producer(), stream=stream)) == [97, 98]
        assert asked == [1, stream.ptr]
        with raises(ValueError, "ambiguous"):
            t.__dlpack__(stream=0)
        for device, name in ((1, 0), "cpu"), ((2, 1), "cuda:1"):
            moved = client.put(t.__dlpack__(dl_device=device, stream=-1))
            assert (moved.device, values(moved)) == (name, [97, 98])
            with raises(BufferError, "cuda:0"):
                t.__dlpack__(dl_device=device, copy=False)
        """)


def test_work_on_a_stream_comes_first(run):
    run("""
        import standin
        stream, t = standin.Stream(), client.zeros(4, "uint8", "cuda")
        own, plain = standin.Array([0] * 4, stream=stream.ptr), standin.Array([0] * 4)
        shared = client.zeros(4, "uint8", "cuda")
        cases = [
            (own.address, lambda: t.copy_(own)),
            (own.address, lambda: t.copy_async(own).wait() or t),
            (own.address, lambda: client.put(own)),
            (own.address, lambda: client.adopt(own)),
            (plain.address, lambda: t.copy_(plain, stream=stream)),
            (plain.address, lambda: client.put(plain, stream=stream.ptr)),
            (address(shared), lambda: t.copy_(shared, stream=stream)),
            (address(shared), lambda: client.put(shared, stream=stream)),
        ]
        for value, (target, use) in enumerate(cases, 1):
            stream.fill(target, value, 4)
            assert values(use()) == [value] * 4, value
        client.close()
        """)


def test_a_pending_fence_keeps_its_source_and_answers_ctrl_c(run):
    run("""
        import standin
        stream, t = standin.Stream(), client.zeros(2, "uint8", "cuda")
        source = standin.Array([1, 2])
        watch = weakref.ref(source)
        with stream.held():
            fence = t.copy_async(source, stream=stream)
            del source
            with raises(tcopy.Timeout, "0.1 s"):
                fence.wait(0.1)
            with interrupt_soon():
                fence.wait()
            assert not fence.done() and "pending" in repr(fence) and watch()
        fence.wait()
        wait_until(lambda: not watch())
        assert values(t) == [1, 2]
        """)


def test_ctrl_c_ends_a_wait_for_a_stream(run):
    run("""
        import standin
        stream, t = standin.Stream(), client.zeros(2, "uint8", "cuda")
        source = standin.Array([1, 2], stream=stream.ptr)
        calls = [
            lambda: t.copy_(source),
            lambda: t.copy_to(source),
            lambda: t.copy_(t, stream=stream),
            lambda: client.put(source),
            lambda: client.publish("m", source),
            lambda: client.adopt(source),
            lambda: t.__dlpack__() and None or tcopy.unpark(),
        ]
        for call in calls:
            with stream.held():
                stream.fill(source.address, 7, 2)
                with interrupt_soon(after_s=0.2):
                    call()
        assert (values(t), client.names()) == ([0, 0], [])
        """)


def test_an_adopted_array_lives_until_every_process_lets_go(run):
    run("""
        import standin
        from support import start_python
        array = standin.Array([1, 2, 3])
        watch, t = weakref.ref(array), client.adopt(array)
        assert client.put(t).storage_id == t.storage_id
        source = "t = tcopy.connect().attach(input()); input('held\\\\n'); t.copy_to(bytearray(3))"
        with start_python(source) as borrower:
            print(t.share(), file=borrower.stdin, flush=True)
            assert borrower.stdout.readline() == "held\\n"
            del array, t
            assert in_child(lambda: None)() == 0
            assert watch()
            with interrupt_soon():
                client.close(timeout=None)
            print(file=borrower.stdin, flush=True)
            client.close(timeout=None)
            wait_until(lambda: not watch())
            assert borrower.wait() == 0
        """)


def test_close_warns_once_of_arrays_that_are_still_in_use(run):
    run("""
        import standin
        other, arrays = tcopy.connect(), [standin.Array([7]) for _ in range(2)]
        watches = [weakref.ref(array) for array in arrays]
        borrowed = other.put_many([client.adopt(array) for array in arrays])
        arrays.clear()
        with warnings.catch_warnings(record=True, action="always") as seen:
            client.close(timeout=0.05)
        assert ["still in use" in str(warning.message) for warning in seen] == [True]
        assert [values(t) for t in borrowed] == [[7], [7]]
        borrowed.clear()
        wait_until(lambda: not any(watch() for watch in watches))
        """)


def test_ctrl_c_ends_gpu_calls_that_wait_for_a_stopped_daemon(run):
    run("""
        import os, signal, standin
        array, t = standin.Array([1]), client.zeros(1, device="cuda", sharing="ipc")
        pid = client.status()["pid"]
        for call in t.ipc_handle, lambda: client.adopt(array):
            os.kill(pid, signal.SIGSTOP)
            try:
                wait_until(lambda: ") T" in open(f"/proc/{pid}/stat").read())
                with interrupt_soon(after_s=0.2):
                    call()
            finally:
                os.kill(pid, signal.SIGCONT)
        wait_until(lambda: client.status()["storages"] == 1)
        """)


def test_an_ipc_handle_opens_without_tcopy(run):
    run("""
        import standin
        t = client.put(bytes(range(8)), device="cuda", sharing="ipc")
        handle, offset = t[3:].ipc_handle()
        base = standin.open_ipc_handle(handle)
        assert standin.read(base + offset, 2) == [3, 4]
        standin.call("cuIpcCloseMemHandle", standin.Pointer(base))
        assert values(t.copy_(client.put(bytes(8), pinned=True))) == [0] * 8
        with raises(tcopy.InvalidArgument, "pinned"):
            client.empty(1, device="cuda", pinned=True)
        """)


def test_pytorch_takes_a_read_only_tensor_by_the_array_interface(run):
    """Its runtime cannot start on the stand-in, so it gets as far as with a writable one."""
    run("""
        import torch
        t = client.zeros(2, device="cuda")
        outcomes = []
        for tensor in t, client.attach(t.share(writable=False)):
            with raises(RuntimeError, "") as caught:
                torch.as_tensor(tensor)
            outcomes.append(str(caught.exception))
        assert outcomes[0] == outcomes[1], outcomes
        start, is_read_only = data = tensor.__cuda_array_interface__["data"]
        assert is_read_only and data[1] and data == (start, True)
        t._interface = tensor._interface = None  # PyTorch's failure has leaked both Tensors
        client.close()
        """)


def test_dropping_arrays_tensors_and_clients_leaves_a_capture_alone(run):
    run("""
        import ctypes, standin
        other, stream, graph = tcopy.connect(), standin.Stream(), standin.Pointer()
        lent, kept = client.adopt(standin.Array([1])), client.zeros(2)
        tensors = [each.zeros(4, "uint8", "cuda") for each in (client, other)]
        exports = [tensors[0].__dlpack__(), address(tensors[1]), address(lent)]
        standin.call("cuStreamBeginCapture_v2", standin.Pointer(stream.ptr), 0)
        del exports, tensors, other, lent
        sent = ForkingPickler.dumps(kept[1:])
        with tcopy.keep_parked():
            pickle.loads(sent)
        standin.call("cuStreamEndCapture", standin.Pointer(stream.ptr), ctypes.byref(graph))
        standin.call("cuGraphDestroy", graph)
        tcopy.unpark()
        with tcopy.keep_parked():
            wait_until(lambda: client.devices()[1]["bytes_used"] == 0)
        """)


def test_a_channels_frames_follow_the_streams_of_arrays_and_of_dlpack(run):
    run("""
        import standin
        stream = standin.Stream()
        with client.create_channel("c", 1, 4, "cuda") as channel, client.subscribe("c") as reader:
            array = standin.Array([0] * 4, stream=stream.ptr)
            source = weakref.ref(array)
            with stream.held():
                stream.fill(array.address, 7, 4)
                channel.send(array)
                del array
                with raises(tcopy.Timeout, "no frame"):
                    reader.receive(0.05)
                assert source()
            with reader.receive() as frame:
                assert (reader.device, values(client.put(frame))) == ("cuda:0", [7] * 4)
                with raises(BufferError, "on a GPU"):
                    frame.numpy()
                capsule = frame.__dlpack__(stream=stream.ptr)
            with stream.held():
                stream.fill(source().address, 8, 4)
                del capsule
                with raises(tcopy.Timeout, "holds 1"):
                    channel.send(b"abcd", timeout=0.05)
            channel.send(b"abcd")
            assert not source()
    """)
