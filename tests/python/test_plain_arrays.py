"""The hot calls read plain arrays in C. They must agree with the general way, and hold nothing."""

import gc
import signal
import sys
import weakref

import numpy
import pytest
import torch

import tcopy

DTYPES = "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"
VIEWS = {
    "dense": lambda x: x,
    "turned": lambda x: x.T,
    "gaps": lambda x: x[1:, ::2],
    "scalar": lambda x: x[2, 1, ...],
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("wrap", [numpy.asarray, torch.from_numpy], ids=["numpy", "torch"])
def test_every_plain_dtype_goes_in_and_out(client, view, wrap):
    for dtype in DTYPES:
        whole = (numpy.arange(12) % 5).astype(dtype).reshape(3, 4)
        array, expected = view(wrap(whole)), view(whole)
        for tensor in client.put(array), client.zeros(expected.shape, dtype).copy_(array):
            assert (tensor.dtype, tensor.shape) == (dtype, expected.shape)
            for back in tensor.numpy(), tensor.torch().numpy():
                numpy.testing.assert_array_equal(back, expected, strict=True)
            out = tensor.copy_to(view(numpy.zeros_like(whole)))
            numpy.testing.assert_array_equal(out, expected, strict=True)


def test_one_odd_input_takes_a_whole_put_the_general_way(client):
    plain = torch.tensor([1.0, 2.0])
    results = client.put_many([plain, torch._neg_view(plain), numpy.array([3], ">i4"), plain])
    assert [each.numpy().tolist() for each in results] == [[1, 2], [-1, -2], [3], [1, 2]]
    assert results[0].storage_id == results[3].storage_id


def test_repeated_copies_make_no_request(client):
    source, destination = client.zeros(1000), client.zeros(1000, "float16")
    for _ in range(2):
        destination.copy_(source)
    array, before = source.numpy(), client.status()["requests"]
    for value in range(100):
        array[-1] = value
        assert destination.copy_(source).numpy()[-1] == value
    assert client.status()["requests"] - before < 10


def test_no_input_is_held_after_a_call_that_works_or_fails(client):
    arrays, tensor = [numpy.ones(3), torch.ones(3)], client.zeros(3)
    watched = [*arrays, arrays[1].untyped_storage(), tensor, client]
    before = [sys.getrefcount(each) for each in watched]
    client.put_many(arrays)
    with pytest.raises(TypeError):
        client.put_many([*arrays, None])
    for i in range(2):
        tensor.copy_(arrays[i])
        with pytest.raises(tcopy.InvalidArgument, match="broadcast"):
            client.zeros(2).copy_(arrays[i])
    gc.collect()
    assert [sys.getrefcount(each) for each in watched] == before


def test_a_client_that_holds_its_own_tensor_is_collected(daemon):
    client = tcopy.connect(daemon.socket)
    client.kept = client.put(numpy.ones(3))
    reference = weakref.ref(client)
    del client
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch._to_functional_tensor(torch.ones(4)[1:]),
        lambda: torch._efficientzerotensor(4)[1:],
        lambda: torch.zeros(3, dtype=torch.uint8).view(torch.uint4),
    ],
    ids=["functional", "zero", "uint4"],
)
def test_a_tensor_that_only_seems_plain_is_refused(client, make):
    for call in client.put, client.zeros(3).copy_:
        with pytest.raises(tcopy.Unsupported):
            call(make())


class _Meddler(torch.overrides.TorchFunctionMode):
    def __init__(self, after, meddle):
        super().__init__()
        self.n_calls_left, self.meddle = after, meddle

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.n_calls_left -= 1
        if self.n_calls_left == 0:
            self.meddle()
        return result


@pytest.mark.parametrize("after", [1, 2])
def test_a_parameter_may_get_a_new_storage_while_it_is_read(client, after):
    parameter, tensor = torch.nn.Parameter(torch.ones(10_000_000)), client.zeros(10_000_000)
    with _Meddler(after, lambda: setattr(parameter, "data", torch.full([10_000_000], 2.0))):
        tensor.copy_(parameter)
    assert tensor.torch().unique().tolist() in ([1], [2])


def test_ctrl_c_is_not_lost_while_a_tensor_is_read(client):
    array, tensor = torch.ones(3), client.zeros(3)
    for call in client.put, tensor.copy_:
        with (
            pytest.raises(KeyboardInterrupt),
            _Meddler(1, lambda: signal.default_int_handler(signal.SIGINT, None)),
        ):
            call(array)


def test_kept_strides_include_those_of_dimensions_of_size_1(client):
    array = numpy.ones((4, 3, 3, 1)).transpose(0, 3, 1, 2)
    assert client.put(array, keep_strides=True).strides == (9, 1, 3, 1)
