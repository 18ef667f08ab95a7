"""Client.update."""

import numpy as np
import pytest
import torch
from support import n_storages, values

import tcopy


def dtypes(client):
    return {key: tensor.dtype for key, tensor in client.open("m").items()}


def test_an_update_is_a_snapshot_that_shares_the_rest(client):
    first = client.publish("m", {key: np.zeros(2) for key in "cba"}, {"step": "1", "by": "me"})
    old, mine = client.open("m"), client.zeros(2, "float64").numpy()
    version = client.update("m", {"new": b"x", "b": mine}, "c", {"step": "2"}, if_version=first)
    mine += 1

    new = client.open("m", writable=True)
    assert (new.version, new.metadata) == (version, {"step": "2", "by": "me"})
    assert [(key, values(t)) for key, t in new.items()] == [
        ("b", [0, 0]),
        ("a", [0, 0]),
        ("new", [120]),
    ]
    assert new["a"].storage_id == old["a"].storage_id and list(old) == ["c", "b", "a"]


def test_a_lone_array_updates_a_lone_tensor(client):
    client.publish("m", np.zeros(2))
    client.update("m", np.ones(3))
    assert values(client.open("m").tensor) == [1, 1, 1]


def test_a_lone_array_needs_a_name_with_one_key(client):
    client.publish("one", {"w": np.zeros(1)})
    client.update("one", np.ones(1))
    assert {key: values(tensor) for key, tensor in client.open("one").items()} == {"w": [1]}
    client.update("one", {"b": np.ones(1)})
    with pytest.raises(tcopy.InvalidArgument, match="has 2 tensors, so a key must say which"):
        client.update("one", np.ones(1))


def test_a_trainers_floats_take_the_names_dtypes(client):
    state = {"w": torch.ones(2), "norm": torch.ones(2), "n": torch.ones(2, dtype=torch.int8)}
    client.publish("m", state, dtype="bfloat16", keep="norm")
    client.update(
        "m", {"w": np.ones(2), "norm": np.ones(2), "n": np.array([300]), "new": np.ones(2)}
    )
    assert dtypes(client) == {"w": "bfloat16", "norm": "float32", "n": "int64", "new": "float64"}

    client.update("m", {"new": np.ones(2)}, dtype="float16", keep="norm")
    client.update("m", {"w": np.ones(2)}, keep="*")
    assert dtypes(client) == {"w": "float64", "norm": "float32", "n": "int64", "new": "float16"}


def test_weights_with_a_scale_are_not_cast_to_unasked(client):
    client.publish("m", {"w": torch.ones(2).to(torch.float8_e4m3fn)})
    client.update("m", {"w": torch.full((2,), 1000.0)})
    assert values(client.open("m")["w"]) == [1000, 1000]


def test_a_modules_strides_ties_and_versions_carry_over(client):
    model = torch.nn.Sequential(*(torch.nn.Conv2d(2, 2, 2, bias=False) for _ in range(2)))
    model[1].weight = model[0].weight
    state = model.to(memory_format=torch.channels_last).state_dict()
    client.publish("m", state, keep_strides=True)

    weight, added = torch.rand(2, 2, 2, 2), torch.nn.BatchNorm1d(2).state_dict(prefix="2.")
    client.update("m", {"0.weight": client.put(weight)})
    client.update("m", added)
    found = client.open("m").torch()
    assert found["1.weight"] is found["0.weight"] and torch.equal(found["1.weight"], weight)
    assert found["1.weight"].stride() == state["1.weight"].stride() != weight.stride()
    assert found._metadata == state._metadata | added._metadata


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"remove": ["wieght"]}, tcopy.NotFound, "did you mean 'weight'"),
        ({"remove": None}, TypeError, "remove must be a list of keys"),
        ({"remove": [1]}, TypeError, "a key must be"),
        ({"if_version": 0}, tcopy.Conflict, "exists already"),
        ({"keep": "norm"}, tcopy.InvalidArgument, "'norm' matches no key"),
        ({"copy": False}, tcopy.InvalidArgument, "input 'a': .* needs a copy"),
        ({"dtpye": "bf16"}, TypeError, "did you mean 'dtype'"),
        ({"changed": {"a": np.ones(2), "b": object()}}, TypeError, "input 'b'"),
        ({"changed": {"a": {"b": np.ones(2)}}}, TypeError, "must be flat"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(client, arguments, error, cause):
    version = client.publish("m", {"weight": np.zeros(2)})
    with pytest.raises(error, match=cause):
        client.update("m", **{"changed": {"a": np.ones(2)}} | arguments)
    assert (client.open("m").version, n_storages(client)) == (version, 1)
