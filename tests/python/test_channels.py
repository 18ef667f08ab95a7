"""Channels from Python. tests/service/channels has the ring's own behaviour."""

import asyncio
import ctypes
import os
import pickle
import select
import threading
from multiprocessing.reduction import ForkingPickler

import ml_dtypes
import numpy as np
import pytest
import torch
from support import in_child, interrupt_soon, start_python, wait_until

import tcopy

SIZES = [64, 1 << 18]  # a view of a reader's frame is a copy, and a mapping


@pytest.fixture
def ends(client):
    with client.create_channel("c", 2, 1 << 20) as channel, client.subscribe("c") as reader:
        yield channel, reader


def is_blocked(channel):
    try:
        channel.write(1, timeout=0).close()
    except tcopy.Timeout:
        return True
    return False


def test_a_frame_is_written_in_place_and_read_with_its_sequence_and_tag(ends):
    channel, reader = ends
    for number in range(5):
        with channel.write((2, number), "int16", tag=b"t" * number) as frame:
            frame.numpy()[:] = number
        assert frame.sequence == number
        with reader.receive() as frame:
            array = frame.numpy()
            assert (frame.shape, frame.dtype) == ((2, number), "int16")
        assert (frame.sequence, frame.dropped, frame.tag) == (number, 0, b"t" * number)
        np.testing.assert_array_equal(array, np.full((2, number), number, "int16"), strict=True)
    assert (reader.slots, reader.slot_bytes, reader.device) == (2, 1 << 20, "cpu")
    assert (reader.name, reader.on_full, reader.pinned) == ("c", "block", False)


@pytest.mark.parametrize(
    "value",
    [
        np.arange(6.0).reshape(2, 3),
        np.arange(6.0).reshape(2, 3).T,
        np.arange(6)[::-2],
        np.arange(6, dtype=">i4"),
        np.arange(6).astype(ml_dtypes.bfloat16),
        np.float32(3),
        np.array(True),
        np.zeros((0, 2), "complex64"),
        np.broadcast_to(np.uint8(7), (500, 500)),
        torch.arange(6.0).reshape(2, 3).T,
        torch.tensor([1 + 2j]).conj(),
        b"bytes",
        b"",
        bytearray(b"more"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_array_is_sent_as_its_values(ends, value):
    channel, reader = ends
    assert channel.send(value) == 0
    if isinstance(value, bytes):
        value = np.frombuffer(value, "uint8")
    wanted = np.asarray(value.resolve_conj() if isinstance(value, torch.Tensor) else value)
    with reader.receive(0) as frame:
        found = frame.numpy()
    assert (found.dtype.name, found.shape) == (wanted.dtype.name, wanted.shape)
    assert found.tobytes() == wanted.astype(found.dtype).tobytes()


def test_a_mapping_arrives_as_a_dict_in_order_and_can_be_sent_on(client, ends):
    channel, reader = ends
    sent = {"z": torch.ones(2, dtype=torch.bfloat16), "é": client.put(np.arange(3)), "": b"ab"}
    channel.send(sent, tag=bytearray(b"x"))
    with reader.receive(0) as frame:
        channel.send(frame)
    with reader.receive(0) as frame:
        tensors = frame.torch()
        assert frame.dtype == {"z": "bfloat16", "é": "int64", "": "uint8"}
        with pytest.raises(BufferError, match="has keys"):
            np.from_dlpack(frame)
    assert {key: each.tolist() for key, each in tensors.items()} == {
        "z": [1, 1],
        "é": [0, 1, 2],
        "": [97, 98],
    }
    assert list(tensors) == list(sent)


def test_several_arrays_are_written_in_place(ends):
    channel, reader = ends
    with channel.write({"a": (2, 3), "b": ((2,), torch.int8), "c": (1, "bool")}, "int32") as frame:
        for array in frame.torch().values():
            array.fill_(1)
    channel.send({}, tag=b"only")
    with reader.receive(0) as frame:
        assert frame.shape == {"a": (2, 3), "b": (2,), "c": (1,)}
        assert frame.dtype == {"a": "int32", "b": "int8", "c": "bool"}
        assert all(array.all() for array in frame.numpy().values())
    with reader.receive(0) as frame:
        assert (frame.numpy(), frame.tag) == ({}, b"only")


def test_a_writers_frame_gives_no_copy_to_fill(ends):
    channel, reader = ends
    with channel.write(3) as frame:
        with pytest.raises(tcopy.InvalidArgument, match="'c' are on cpu, and a copy on meta"):
            frame.torch("meta")
        frame.torch("cpu:0").fill_(7)
    assert reader.receive(0).torch("cpu:0").add_(1).tolist() == [8] * 3


def test_an_exception_or_a_drop_discards_a_frame(ends):
    channel, reader = ends
    with pytest.raises(ZeroDivisionError), channel.write(3):
        _ = 1 / 0
    for _ in range(3):
        channel.write(3, timeout=0)
    assert channel.write(4).commit() == 0
    assert reader.receive(0).shape == (4,)


def test_the_array_of_a_dropped_frame_cannot_write_to_its_slots_next_frame(ends):
    array = ends[0].write(3).numpy()
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1


def test_a_closed_frame_is_refused_by_its_number_and_a_writers_array_ends_with_it(ends):
    channel, reader = ends
    with channel.write(3) as written:
        array = written.numpy()
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1
    with reader.receive(0) as frame, pytest.raises(tcopy.PermissionDenied):
        frame.commit()
    for use in frame.numpy, frame.torch, frame.__dlpack__, frame.__enter__, written.commit:
        with pytest.raises(tcopy.InvalidArgument, match=r"frame 0 of <tcopy\.\w+ 'c'> is closed"):
            use()
    frame.close()
    assert repr(frame) == "<tcopy.Frame 0 of 'c': closed>"


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    "export", [tcopy.Frame.numpy, tcopy.Frame.torch, np.from_dlpack, torch.from_dlpack, np.asarray]
)
def test_an_array_holds_its_slot_until_its_last_view_goes(client, export, size):
    with client.create_channel("c", 1, on_full="drop_oldest") as channel:
        with client.subscribe("c") as reader:
            channel.send(np.full(size, 7, "uint8"))
            with reader.receive(0) as frame:
                view = export(frame)[1:]
        assert is_blocked(channel)
        assert view[-1] == 7
        del view
        assert not is_blocked(channel)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_a_readers_writes_stay_its_own(client, ends, size):
    channel, reader = ends
    with client.subscribe("c") as other:
        for number in range(5):
            channel.send(np.full(size, number, "uint8"))
            with reader.receive(0) as frame, other.receive(0) as others:
                assert not frame.numpy().flags.writeable
                assert (frame.torch().add_(10) == number + 10).all()
                torch.from_numpy(frame.numpy()).add_(20)
                assert (frame.numpy() == number).all()
                assert (others.numpy() == number).all()


@pytest.mark.parametrize("size", SIZES)
def test_put_publish_and_pickling_copy_a_frames_arrays(client, ends, size):
    channel, reader = ends
    with channel.write(size, "uint8") as frame:
        tensor = frame.torch().fill_(1)
        copies = [pickle.loads(ForkingPickler.dumps(tensor)).numpy()]
        tensor.fill_(7)
    with reader.receive(0) as frame:
        client.publish("kept", {"a": frame.numpy(), "b": frame.torch()})
        copies += [each.numpy() for each in (client.put(frame), *client.open("kept").values())]
        copies += [pickle.loads(pickle.dumps(frame.numpy()))]
        copies += [pickle.loads(ForkingPickler.dumps(frame.torch())).numpy()]
        for refused in frame, reader, channel:
            with pytest.raises(TypeError, match="stays in its process"):
                pickle.dumps(refused)
    del tensor
    for _ in range(2):
        channel.send(np.zeros(size, "uint8"), timeout=0)
    assert [set(each.tolist()) for each in copies] == [{1}] + [{7}] * 5


def test_a_reader_that_locks_its_memory_gets_each_frames_own_values(client):
    size = 32 << 10
    with client.create_channel("c", 1, size) as channel, client.subscribe("c") as reader:
        for number in range(3):
            channel.send(np.full(size, number, "uint8"))
            with reader.receive(0) as frame:
                array = frame.numpy()
            assert (array == number).all()
            assert ctypes.CDLL(None).mlock(ctypes.c_void_p(array.ctypes.data), size) == 0
            del array


def test_bad_arguments_are_named_and_the_stream_goes_on(client, ends):
    channel, reader = ends
    for call, kind, cause in [
        (lambda: channel.send(np.zeros(1 << 18)), ValueError, "2097152 bytes, and slot_bytes is"),
        (lambda: channel.write((1 << 20, 2), "uint8"), ValueError, r"uint8\[1048576,2\] has"),
        (lambda: channel.send(b"", tag="text"), TypeError, "tag must be bytes"),
        (lambda: channel.send(b"", tag=bytes(1025)), ValueError, "1025 bytes"),
        (lambda: channel.send({1: b""}), TypeError, "each key"),
        (lambda: channel.send({"a": [1]}), TypeError, "'a': .*numpy.asarray"),
        (lambda: channel.send(np.array(["a"])), tcopy.Unsupported, "no dtype"),
        (lambda: channel.send(np.ma.array([1])), tcopy.Unsupported, "mask"),
        (lambda: channel.send(np.zeros((1,) * 33)), ValueError, "rank 33"),
        (lambda: channel.write({None: 1}), TypeError, "each key"),
        (lambda: reader.receive(-1), ValueError, "-1 seconds"),
        (lambda: reader.receive(0.01), TimeoutError, "within 10 ms"),
        (lambda: client.create_channel("c"), tcopy.Conflict, f"pid {os.getpid()}"),
        (lambda: client.create_channel("d", slots=0), ValueError, "slots must be from 1"),
        (lambda: client.create_channel("d", on_full="drop_old"), ValueError, "'drop_oldest'\\?"),
        (lambda: client.subscribe("d"), LookupError, "no such channel"),
    ]:
        with pytest.raises(kind, match=cause):
            call()
    channel.send(b"ok")
    assert reader.receive(0).numpy().tobytes() == b"ok"
    assert client.create_channel("d", 1, 1, on_full=" Drop-Oldest ").on_full == "drop_oldest"


WRITER = """
    import sys
    channel = tcopy.connect().create_channel("c", slots=1, slot_bytes=8)
    channel.wait_for_readers()
    for text in sys.argv[1:]:
        if text == "close":
            channel.close()
        else:
            channel.send(text.encode())
"""


def test_a_loop_waits_through_a_writers_death_and_ends_with_a_close(client):
    found = []
    with start_python(WRITER, "a", "b") as first, client.subscribe("c", 60) as reader:
        for frame in reader:
            found.append((frame.sequence, frame.numpy().tobytes()))
            if frame.sequence == 1:
                assert first.wait() == 0
                wait_until(lambda: not reader.has_writer)
                second = start_python(WRITER, "c", "close")
        assert second.communicate() == ("", "")
        with pytest.raises(tcopy.Disconnected, match="closed"):
            reader.receive()
    assert found == [(0, b"a"), (1, b"b"), (2, b"c")]


def test_a_close_in_another_thread_ends_a_loop(ends):
    _, reader = ends
    closer = threading.Timer(0.01, reader.close)
    closer.start()
    assert list(reader) == []
    closer.join()


@pytest.mark.parametrize("after_s", [0, 1.2])
def test_ctrl_c_ends_every_wait(client, ends, after_s):
    channel, reader = ends
    with interrupt_soon(after_s):
        reader.receive()
    with interrupt_soon():
        client.subscribe("absent", None)
    with interrupt_soon():
        channel.wait_for_readers(2)
    assert [channel.send(b""), channel.send(b"")] == [0, 1]
    with interrupt_soon():
        channel.send(b"")


def test_a_reader_can_be_selected(ends):
    channel, reader = ends
    assert select.select([reader], [], [], 0)[0] == []
    channel.send(b"")
    assert select.select([reader], [], [], 0)[0] == [reader]


def test_one_loop_writes_and_reads_with_no_thread(client):
    async def write():
        with channel:
            for number in range(20):
                await channel.send_async(np.int64(2 * number))
                with await channel.write_async((), "int64") as frame:
                    frame.numpy()[...] = 2 * number + 1

    async def read(reader):
        with reader:
            return [int(frame.numpy()) async for frame in reader]

    async def main():
        readers = client.subscribe("c"), client.subscribe("c")
        with pytest.raises(tcopy.Timeout, match="within 20 ms"):
            await readers[0].receive_async(0.02)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(readers[1].receive_async(), 0.01)
        return await asyncio.gather(write(), *map(read, readers))

    channel, n_threads = client.create_channel("c", 1, 8), threading.active_count()
    assert asyncio.run(main()) == [None, list(range(40)), list(range(40))]
    assert threading.active_count() == n_threads


@pytest.mark.parametrize("in_thread", [False, True])
def test_a_wait_for_readers_does_not_take_the_wake_of_an_awaited_send(client, ends, in_thread):
    channel, reader = ends
    counter = threading.Thread(target=channel.wait_for_readers, args=(2,))

    async def main():
        for _ in range(2):
            channel.send(b"")
        sending = asyncio.create_task(channel.send_async(b""))
        await asyncio.sleep(0.01)
        reader.receive(0).close()
        if in_thread:
            counter.start()
            wait_until(lambda: not select.select([channel], [], [], 0)[0])
        else:
            with pytest.raises(tcopy.Timeout):
                channel.wait_for_readers(2, timeout=0)
        return await asyncio.wait_for(sending, 5)

    try:
        assert asyncio.run(main()) == 2
    finally:
        if in_thread:
            with client.subscribe("c"):
                counter.join()


def test_a_close_ends_an_await(ends):
    async def main():
        asyncio.get_running_loop().call_later(0.01, ends[1].close)
        return [frame async for frame in ends[1]]

    assert asyncio.run(main()) == []


def test_a_forked_child_has_no_place_and_its_arrays_hold_no_slot(ends):
    channel, reader = ends
    for _ in range(2):
        channel.send(b"ab")
    held = [reader.receive().numpy() for _ in range(2)]
    go, may_go = os.pipe()

    def child():
        assert held[0].tobytes() == b"ab"
        for use in reader.receive, reader.fileno, channel.fileno, lambda: channel.send(b""):
            with pytest.raises(tcopy.Unsupported, match="before fork"):
                use()
        channel.close()
        reader.close()
        os.read(go, 1)

    status = in_child(child)
    assert is_blocked(channel)
    held.clear()
    channel.send(b"cd", timeout=0)
    os.write(may_go, b"!")
    assert status() == 0
    assert reader.receive(0).sequence == 2
    os.close(go)
    os.close(may_go)


def test_channels_outlast_their_client_and_are_listed(client, daemon):
    with tcopy.connect(daemon.socket) as brief:
        channel, reader = (
            brief.create_channel("c", 2, 8, on_full="drop_oldest"),
            brief.subscribe("c"),
        )
    for _ in range(5):
        channel.send(np.arange(4, dtype="uint8")[::2])
    (row,) = client.channels()
    assert (row["name"], row["frames"], row["bytes"], row["dropped"]) == ("c", 5, 10, 3)
    assert [(each["pid"], each["lag"]) for each in row["readers"]] == [(os.getpid(), 5)]
    assert "tcopy_channel_max_lag_frames 5\n" in client.metrics()
    assert (reader.receive(0).dropped, channel.n_readers) == (3, 1)


def test_the_count_of_drops_keeps_those_of_a_reader_that_closes(client):
    with client.create_channel("c", 2, 8, on_full="drop_oldest") as channel:
        with client.subscribe("c"):
            for _ in range(5):
                channel.send(b"")
            assert client.channels()[0]["dropped"] == 3
        assert client.channels()[0]["dropped"] == 3


@pytest.mark.parametrize("exception", [RuntimeError, KeyboardInterrupt, SystemExit])
def test_a_writer_that_raises_does_not_end_the_stream(client, exception):
    with pytest.raises(exception), client.create_channel("c", 2, 8) as channel:
        reader = client.subscribe("c")
        channel.send(b"a")
        raise exception(1)
    with client.create_channel("c", 2, 8) as successor:
        successor.send(b"b")
    assert [(frame.sequence, bytes(frame.numpy())) for frame in reader] == [(0, b"a"), (1, b"b")]


def test_a_writer_that_exits_with_success_ends_the_stream(client):
    with pytest.raises(SystemExit), client.create_channel("c", 2, 8):
        reader = client.subscribe("c")
        raise SystemExit
    with pytest.raises(tcopy.Disconnected, match="is closed"):
        reader.receive(0)


def test_a_frame_that_is_passed_on_keeps_its_tag(ends):
    channel, reader = ends
    channel.send({"a": np.ones(2)}, b"left")
    with reader.receive() as frame:
        channel.send(frame)
    assert reader.receive().tag == b"left"


def test_mistakes_are_told_their_remedy(client, ends):
    with pytest.raises(tcopy.NotFound, match="did you mean 'c'"):
        client.subscribe("C")
    with pytest.raises(TypeError, match="a dict with a key for each"):
        ends[0].send((np.ones(2), np.ones(3)))
    with pytest.raises(TypeError, match="pinned must be True or False"):
        client.create_channel("d", pinned="false")
    with pytest.raises(tcopy.OutOfMemory, match=r"takes 1\.0 TiB for its slots"):
        client.create_channel("d", 1, 1 << 40)
