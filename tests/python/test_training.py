"""State dicts and autograd: what PyTorch takes for granted still holds."""

import collections
import copy

import numpy as np
import pytest
import torch
from support import values

import tcopy


class Scaled(torch.nn.Module):
    """Version 1 stored its scale halved."""

    _version = 2

    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(1))

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        if metadata.get("version", 1) < 2:
            state[prefix + "scale"] = state[prefix + "scale"] * 2
        super()._load_from_state_dict(state, prefix, metadata, *rest)


def as_published(client, state, tmp_path):
    client.publish("m", state, {"step": "3"})
    return client.open("m")


def as_bundled(client, state, tmp_path):
    return client.attach(client.bundle(state, {"step": "3"}).share())


def as_republished(client, state, tmp_path):
    client.publish("again", as_published(client, state, tmp_path))
    client.publish("again", client.open("again"), {"step": "3"})
    client.publish("again", client.open("again").numpy(), {"step": "3"})
    return copy.deepcopy(client.open("again"))


def as_put(client, state, tmp_path):
    return as_bundled(client, client.put_many(client.bundle(client.put_many(state))), tmp_path)


def as_saved(client, state, tmp_path):
    as_published(client, state, tmp_path).save(tmp_path / "m.safetensors")
    client.load(tmp_path / "m.safetensors", "loaded")
    return client.open("loaded")


@pytest.mark.parametrize("route", [as_published, as_bundled, as_republished, as_put, as_saved])
def test_a_module_knows_the_version_of_its_state(client, tmp_path, route):
    state = torch.nn.Sequential(Scaled(), torch.nn.BatchNorm1d(2)).state_dict()
    bundle = route(client, state, tmp_path)
    model = torch.nn.Sequential(Scaled(), torch.nn.BatchNorm1d(2))
    model.load_state_dict(bundle.torch(), assign=True)
    assert model[0].scale.item() == 1
    assert bundle.torch()._metadata == bundle.torch(parameters=True)._metadata == state._metadata
    assert bundle.metadata == {"step": "3"}


def test_one_loads_assign_is_not_passed_on(client):
    state = Scaled().state_dict()
    Scaled().load_state_dict(state, assign=True)
    model = Scaled()
    own = model.scale
    model.load_state_dict(client.bundle(state).torch())
    assert model.scale is own


@pytest.mark.parametrize("field", [torch.float32, (1, 2)])
def test_metadata_that_cannot_travel_is_refused(client, field):
    state = collections.OrderedDict(w=np.ones(1))
    state._metadata = {"": {"field": field}}
    with pytest.raises(tcopy.Unsupported, match=r"_metadata.*dict\(state\)"):
        client.publish("m", state)
    with pytest.raises(tcopy.InvalidArgument, match="tcopy's own"):
        client.publish("m", {}, {"tcopy.state_dict_metadata": "{}"})
    assert client.names() == []


@pytest.mark.parametrize("call", ["publish", "bundle"])
def test_a_version_does_not_change_with_the_model_that_it_came_from(client, call):
    client.publish("start", torch.nn.Linear(2, 2).state_dict())
    model = torch.nn.Linear(2, 2, device="meta")
    model.load_state_dict(client.open("start", writable=True).torch(), assign=True)
    before = model.weight.tolist()
    if call == "publish":
        client.publish("m", model.state_dict())
    snapshot = client.open("m") if call == "publish" else client.bundle(model.state_dict())
    live = client.bundle(model.state_dict(), copy=False)

    model(torch.ones(2)).sum().backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    assert values(snapshot["weight"]) == before != model.weight.tolist() == values(live["weight"])


@pytest.mark.parametrize(
    "write",
    [
        lambda client, t, weight: t.copy_to(weight),
        lambda client, t, weight: t[:1].copy_to(weight.detach()[1:]),
        lambda client, t, weight: client.copy_many([(t, t), (weight, t)]),
        lambda client, t, weight: client.copy_many_async([(weight, t)]).wait(),
    ],
)
def test_autograd_notices_a_copy_into_a_saved_tensor(client, write):
    weight = torch.nn.Parameter(torch.ones(2))
    loss = (weight * weight).sum()
    write(client, client.zeros(2), weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_refused_copy_and_a_source_leave_autograd_alone(client):
    weight = torch.nn.Parameter(torch.ones(2))
    loss = (weight * weight).sum()
    with pytest.raises(tcopy.InvalidArgument):
        client.zeros(3).copy_to(weight)
    client.zeros(2).copy_(weight)
    loss.backward()
    assert weight.grad.tolist() == [2, 2]
    with torch.inference_mode():
        assert client.zeros(2).copy_to(torch.ones(2)).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("tensors", "remedy"),
    [
        (Scaled(), r"^an array .* not Scaled: pass its state_dict\(\)"),
        ({"ema": Scaled()}, r"^input 'ema': .*state_dict\(\)"),
        ({"w": b"", "opt": {"state": {0: b""}}}, r"\['opt'\]\['state'\]\[0\].*'opt\.state\.0'"),
    ],
)
def test_a_module_or_a_nested_dict_is_told_what_to_pass(client, tensors, remedy):
    with pytest.raises(TypeError, match=remedy):
        client.publish("m", tensors)
    with pytest.raises(TypeError, match=r"state_dict\(\)|nested"):
        client.put_many(tensors)
