"""A plain pickle carries the values, and loads through the default socket."""

import pickle

import numpy as np
import pytest
import torch
from support import n_storages, values

import tcopy
from tcopy._dtypes import SPELLINGS

GRID = np.arange(6.0).reshape(2, 3)

# Files like this one must always open.
STORED = b"ctcopy._pickles\nload_tensor\n(Vint16\n(I2\ntVcpu\n(C\x02\x01\x00C\x02\x02\x00ltR."


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_outlives_its_daemon(client, protocol):
    with tcopy.start_daemon(), tcopy.connect() as first:
        t = first.put(GRID)
        views = [t, t.neg()[:, ::2], t[0, 1], t[:0], t.reinterpret((2, 3), (0, 1))]
        message = pickle.dumps(views, protocol)
        del views
        assert n_storages(first) == 1
    expected = [GRID, -GRID[:, ::2], GRID[0, 1], GRID[:0], GRID[[0, 0]]]
    for t, array in zip(pickle.loads(message), expected, strict=True):
        assert isinstance(t, tcopy.Tensor) and t.writable
        np.testing.assert_array_equal(t.numpy(), array, strict=True)


@pytest.mark.parametrize("dtype", SPELLINGS)
def test_every_dtype_keeps_its_bits(client, dtype):
    t = client.put(bytes([1, 0] * 16)).reinterpret(2, dtype=dtype)
    loaded = pickle.loads(pickle.dumps(t))
    assert (loaded.dtype, loaded.shape) == (dtype, (2,)) and loaded.storage_id != t.storage_id
    assert bytes(loaded.reinterpret(t.nbytes, dtype="uint8")) == bytes([1, 0] * t.itemsize)


def test_a_bundle_keeps_its_order_ties_and_metadata(client):
    state = torch.nn.Linear(3, 2).state_dict()
    state["tied"] = state["weight"]
    loaded = pickle.loads(pickle.dumps(client.bundle(state, {"k": "v"})))
    assert [(key, values(t)) for key, t in loaded.items()] == [
        (key, array.tolist()) for key, array in state.items()
    ]
    assert loaded["tied"].storage_id == loaded["weight"].storage_id
    assert (loaded.metadata, loaded.torch()._metadata) == ({"k": "v"}, state._metadata)


def test_torch_save_writes_the_values(client, tmp_path):
    with tcopy.start_daemon(), tcopy.connect() as first:
        bundle = first.bundle({"w": GRID})
        torch.save(dict(bundle), tmp_path / "handles.pt")
        torch.save(bundle.torch(), tmp_path / "arrays.pt")
    assert values(torch.load(tmp_path / "handles.pt", weights_only=False)["w"]) == GRID.tolist()
    assert torch.load(tmp_path / "arrays.pt")["w"].tolist() == GRID.tolist()


def test_a_stored_pickle_opens_and_a_damaged_one_is_refused(daemon):
    assert values(pickle.loads(STORED)) == [1, 2]
    with pytest.raises(tcopy.InvalidArgument, match="damaged"):
        pickle.loads(STORED.replace(b"I2", b"I3"))
