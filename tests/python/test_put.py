"""What put copies, shares and refuses."""

import array
import collections
import ctypes
import warnings

import numpy as np
import pytest
import torch
from support import n_storages, values

import tcopy

GRID = np.arange(12, dtype="int32").reshape(3, 4)


def field_of_packed_records():
    records = np.zeros(3, [("flag", "u1"), ("value", "f4")])
    records["value"] = [1, 2, 3]
    return records["value"]


@pytest.mark.parametrize(
    "source",
    [
        np.array([1, 2, 3])[::-1],
        GRID.T,
        GRID[::-1, ::2],
        GRID.astype(">i4")[:, ::-1],
        np.broadcast_to(GRID[0], (2, 4)),
        np.frombuffer(bytes(range(9)), "f4", offset=1),
        np.float16(1.5),
        field_of_packed_records(),
    ],
)
def test_any_numpy_layout_is_put_row_major(client, source):
    t = client.put(source)
    assert (values(t), t.dtype) == (source.tolist(), source.dtype.name)
    assert t.writable and t.numpy().flags.c_contiguous


def test_dense_strides_are_kept_on_request(client):
    image = torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last)
    state = {"image": image, "tied": image, "turned": torch.rand(3, 4).T, "gaps": image[:, :2]}
    client.publish("a", state, dtype="float64", keep_strides=True)
    for made in (
        client.open("a"),
        client.bundle(state, keep_strides=True),
        client.put_many(state, keep_strides=True),
    ):
        assert [t.strides for t in made.values()] == [*[image.stride()] * 2, (1, 4), (40, 20, 5, 1)]
        assert all(torch.equal(made[key].torch().float(), state[key]) for key in state)
        assert made["image"].storage_id == made["tied"].storage_id
    assert client.put(GRID.T, keep_strides=True).strides == (1, 4)


def test_buffers_are_put(client):
    assert values(client.put(b"ab")) == [97, 98]
    assert values(client.put(memoryview(array.array("d", [1, 2, 3]))[::-2])) == [3, 1]
    assert values(client.put((ctypes.c_int16 * 2 * 1)((4, 5)))) == [[4, 5]]


def test_parameters_and_lazy_views_are_put(client):
    z = torch.tensor([2 + 5j])
    assert values(client.put(z.conj())) == [2 - 5j]
    assert values(client.put(z.conj().imag)) == [-5]
    weight = torch.nn.Parameter(torch.arange(6.0).view(2, 3))
    assert values(client.put(weight)) == weight.tolist()
    assert values(client.put((weight * 2).T[1:])) == [[2, 8], [4, 10]]
    assert client.put(torch.empty(0, 2)).shape == (0, 2)


def test_arguments_may_be_torch_objects(client):
    t = client.put(GRID, torch.bfloat16, torch.device("cpu"))
    assert (t.dtype, t.device, values(t)) == ("bfloat16", "cpu", GRID.tolist())
    assert client.empty(torch.Size([2, 1]), torch.int8, torch.device("cpu", 0)).shape == (2, 1)


def shrunk(n_bytes):
    whole = torch.ones(1 << 20)
    part = whole[10:]
    whole.untyped_storage().resize_(n_bytes)
    return part


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: torch.eye(2).to_sparse(), "sparse_coo"),
        (lambda: torch.eye(2).to_sparse_csr(), "sparse_csr"),
        (lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), "nested"),
        (lambda: torch.ones(2, device="meta"), "meta"),
        (lambda: torch.quantize_per_tensor(torch.ones(2), 0.5, 3, torch.qint8), "int_repr"),
        (lambda: shrunk(0), "no memory"),
        (lambda: shrunk(64), "no memory"),
        (lambda: np.ma.array([1], mask=[True]), "mask"),
        (lambda: np.array([None]), "object"),
        (lambda: np.array(["text"]), "U4"),
        (lambda: np.zeros(1, "datetime64[s]"), "datetime64"),
        (lambda: memoryview(np.zeros(1, ">f4")), ">f"),
    ],
)
def test_an_unsupported_array_is_refused_by_name(client, make, cause):
    with warnings.catch_warnings(action="ignore"):
        source = make()
    with pytest.raises(tcopy.Unsupported, match=f"^input 'bad': .*{cause}"):
        client.put_many({"good": GRID, "bad": source})
    assert n_storages(client) == 0


def test_put_many_gives_back_the_same_kind_and_casts_floats_only(client):
    inputs = {"f": np.ones(2), "i": GRID}
    for kind in dict, collections.OrderedDict:
        made = client.put_many(kind(inputs), "float16")
        assert type(made) is kind
        assert [(key, t.dtype) for key, t in made.items()] == [("f", "float16"), ("i", "int32")]
    for kind in list, tuple:
        made = client.put_many(kind(inputs.values()))
        assert (type(made), values(made[1])) == (kind, GRID.tolist())
    assert client.put_many([]) == []
    assert client.put(GRID, "float16").dtype == "float16"


def test_what_is_tcopys_already_is_shared(client):
    t = client.put(GRID)
    with tcopy.connect() as other:
        sources = [t, t.numpy(), t.torch(), np.from_dlpack(t), memoryview(t), other.put(t)]
        for source in sources:
            assert client.put(source, copy=False).storage_id == t.storage_id
            assert other.bundle({"w": source}, copy=False)["w"].storage_id == t.storage_id
            assert client.put(source, copy=True).storage_id != t.storage_id
    client.publish("view", t.torch().T[1:], copy=False)
    view = client.open("view").tensor
    assert (view.storage_id, values(view)) == (t.storage_id, GRID.T[1:].tolist())


def test_sharing_gives_a_handle_of_its_own_and_no_more_rights(client):
    t = client.put(GRID)
    client.put(t).delete()
    assert values(t) == GRID.tolist()
    assert not client.put(client.attach(t.share(writable=False)).torch()).writable


def test_needing_a_copy_can_be_an_error(client):
    t = client.put(GRID)
    with pytest.raises(tcopy.InvalidArgument, match=r"^input 'b': .*needs a copy"):
        client.publish("m", {"a": t, "b": GRID}, copy=False)
    with pytest.raises(tcopy.InvalidArgument, match="needs a copy"):
        client.put(t, "int8", copy=False)


@pytest.mark.parametrize("source", [GRID, GRID.astype(">i4"), torch.ones(3, 4)])
def test_equal_inputs_stay_tied(client, source):
    a, b, part = client.put_many([source, source[:], source[1:]])
    assert a.storage_id == b.storage_id != part.storage_id


def test_a_model_keeps_its_ties_and_its_results(client):
    def make():
        model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5))
        model[1].weight = model[0].weight
        return model

    original, words = make(), torch.arange(5)
    client.publish("model", original.state_dict())
    assert n_storages(client) == 2
    for parameters in False, True:
        with torch.device("meta"):
            model = make()
        model.load_state_dict(client.open("model").torch(parameters), assign=True)
        assert torch.equal(model(words), original(words))
        assert model[0].weight.data_ptr() == model[1].weight.data_ptr()
    assert model[0].weight is model[1].weight


@pytest.mark.parametrize("call", ["put_many", "bundle", "publish"])
def test_a_cast_leaves_what_is_kept_and_refuses_a_quantised_model(client, call):
    def cast(state, **options):
        if call == "publish":
            client.publish("m", state, dtype="bfloat16", **options)
            return {key: t.dtype for key, t in client.open("m").items()}
        made = getattr(client, call)(state, dtype="bfloat16", **options)
        return {key: t.dtype for key, t in made.items()}

    plain = {"a.weight": torch.ones(2), "norm.weight": client.zeros(2)}
    assert cast(plain, keep=["norm.*"]) == {"a.weight": "bfloat16", "norm.weight": "float32"}
    assert cast(plain, keep="a.*") == {"a.weight": "float32", "norm.weight": "bfloat16"}
    with pytest.raises(tcopy.InvalidArgument, match="matches no key"):
        cast(plain, keep=["nrom.*"])

    small = {"a.weight": torch.ones(2).to(torch.float8_e4m3fn), "a.weight_scale": torch.ones(())}
    with pytest.raises(tcopy.InvalidArgument, match="quantised"):
        cast(small)
    assert cast(small | {"b": torch.ones(1)}, keep=["a.*"]) == {
        "a.weight": "float8_e4m3fn",
        "a.weight_scale": "float32",
        "b": "bfloat16",
    }
