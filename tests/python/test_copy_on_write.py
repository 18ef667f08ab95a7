"""Libraries that write to read-only tensors: nothing crashes, and nobody else sees the write."""

import numpy as np
import pytest
import torch
from support import run_python, values

GRID = np.arange(12, dtype="float32").reshape(3, 4)
WAYS = {
    "torch": lambda b: b["w"].torch(),
    "bundle": lambda b: b.torch()["w"],
    "parameters": lambda b: b.torch(parameters=True)["w"],
    "dlpack": lambda b: torch.from_dlpack(b["w"]),
    "legacy_capsule": lambda b: torch.from_dlpack(b["w"].__dlpack__()),
    "as_tensor": lambda b: torch.as_tensor(b["w"]),
    "from_numpy": lambda b: torch.from_numpy(b["w"].numpy()),
    "from_bundles_numpy": lambda b: torch.from_numpy(b.numpy()["w"]),
    "asarray": lambda b: torch.asarray(np.asarray(b["w"])),
    "frombuffer": lambda b: torch.frombuffer(memoryview(b["w"]), dtype=torch.float32).view(3, 4),
}


@pytest.mark.filterwarnings("ignore:The given .* is not writable")
@pytest.mark.parametrize("way", WAYS)
def test_a_write_changes_its_own_export_alone(client, way):
    client.publish("m", {"w": GRID})
    bundle = client.open("m")
    earlier, array = WAYS[way](bundle), WAYS[way](bundle)
    assert client.put(array).storage_id == bundle["w"].storage_id
    array += 1
    assert array.tolist() == values(client.put(array)) == (GRID + 1).tolist()
    assert earlier.tolist() == WAYS[way](bundle).tolist() == GRID.tolist()
    assert values(client.open("m", writable=True)["w"]) == GRID.tolist()


def test_an_unwritten_export_follows_its_tensor(client):
    client.publish("m", {"w": GRID})
    arrays = [client.open("m").torch()["w"], client.open("m")["w"].numpy()]
    assert [array.sum() for array in arrays] == [66, 66]
    client.open("m", writable=True)["w"].copy_(np.float32(1))
    assert [array.sum() for array in arrays] == [12, 12]


def test_a_bundles_views_stay_views_in_few_mappings(client):
    def count_mappings():
        with open("/proc/self/maps") as maps:
            return sum("memfd:" in line for line in maps)

    grid = client.put(GRID)
    client.publish("m", {"all": grid, "row": grid[1]} | {str(i): np.ones(2) for i in range(500)})
    before = count_mappings()
    state = client.open("m").torch()
    assert count_mappings() - before <= 2
    state["row"].zero_()
    assert state["all"].sum(1).tolist() == [6, 0, 38]


def test_a_model_with_batch_norm_runs_on_opened_weights(client):
    original, batch = torch.nn.BatchNorm1d(4), torch.from_numpy(GRID)
    client.publish("m", original.state_dict())
    model = torch.nn.BatchNorm1d(4, device="meta")
    model.load_state_dict(client.open("m").torch(), assign=True)
    assert torch.equal(model(batch), original(batch))
    assert torch.equal(model.running_mean, original.running_mean)
    assert values(client.open("m")["running_mean"]) == [0] * 4


def test_merging_a_low_rank_adapter_leaves_other_readers_alone(client):
    def make():
        model = torch.nn.Sequential(
            torch.nn.Embedding(64, 32), torch.nn.Linear(32, 32), torch.nn.Linear(32, 64, bias=False)
        )
        model[2].weight = model[0].weight
        return model

    def attach():
        with torch.device("meta"):
            model = make()
        model.load_state_dict(client.open("m").torch(), assign=True)
        return model

    plain, words = make(), torch.arange(64)
    client.publish("m", plain.state_dict())
    merged, other, before = attach(), attach(), plain(words)
    for layer in 1, 2:
        delta = torch.randn(len(plain[layer].weight), 4) @ torch.randn(4, 32)
        for model in plain, merged:
            model[layer].weight.data += delta
    assert torch.equal(merged(words), plain(words)) and not torch.equal(plain(words), before)
    assert torch.equal(other(words), before) and torch.equal(attach()(words), before)


def test_jax_may_donate_an_opened_tensor(client):
    client.publish("m", GRID)
    source = """
        import jax, torch
        t = tcopy.connect().open("m").tensor
        assert jax.jit(lambda x: x + 1, donate_argnums=0)(jax.numpy.from_dlpack(t)).sum() == 78
        assert torch.from_dlpack(jax.numpy.from_dlpack(t)).add_(1).sum() == 78
        """
    run_python(source, JAX_PLATFORMS="cpu")
    assert values(client.open("m").tensor) == GRID.tolist()
