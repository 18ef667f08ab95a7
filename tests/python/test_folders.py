"""What loads from a folder or a file, beside the libraries that define its format."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import numpy
import pytest
import safetensors
import safetensors.torch
import torch
import transformers

import tcopy

TCOPYCTL = Path(tcopy.__file__).with_name("bin") / "tcopyctl"
CONFIG = transformers.BertConfig(
    vocab_size=16, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
)
WHOLE, SHARDED = "1GB", "2KB"


def add_model(folder, shard_size, variant=None):
    """Copies a new random model in. Saving it there would remove the older shards."""
    saved = folder.with_name("saved")
    transformers.BertModel(CONFIG).save_pretrained(
        saved, max_shard_size=shard_size, variant=variant
    )
    shutil.copytree(saved, folder, dirs_exist_ok=True)
    shutil.rmtree(saved)


def assert_loads_as_in_transformers(client, folder, variant=None):
    expected = transformers.BertModel.from_pretrained(folder, variant=variant).state_dict()
    options = ["--variant", variant] if variant else []
    subprocess.run([TCOPYCTL, "load", folder, "m", *options], check=True)
    with client.open("m") as bundle:
        torch.testing.assert_close(dict(bundle.torch()), dict(expected), rtol=0, atol=0)


def test_a_whole_file_wins_over_an_index_with_or_without_its_shards(client, tmp_path):
    folder = tmp_path / "m"
    add_model(folder, SHARDED)
    add_model(folder, WHOLE)
    assert_loads_as_in_transformers(client, folder)

    for shard in folder.glob("model-*"):
        shard.unlink()
    assert_loads_as_in_transformers(client, folder)


@pytest.mark.parametrize("default_size", [WHOLE, SHARDED])
@pytest.mark.parametrize("variant_size", [WHOLE, SHARDED])
def test_a_variant_loads_only_when_asked_for(client, tmp_path, default_size, variant_size):
    folder = tmp_path / "m"
    add_model(folder, default_size)
    add_model(folder, variant_size, "ema")
    assert_loads_as_in_transformers(client, folder)
    assert_loads_as_in_transformers(client, folder, "ema")


def test_the_configuration_may_name_the_weights(client, tmp_path):
    folder = tmp_path / "m"
    add_model(folder, WHOLE)
    add_model(folder, WHOLE, "best")
    config = json.loads((folder / "config.json").read_text())
    config |= {"transformers_weights": "model.best.safetensors", "limit": float("inf")}
    (folder / "config.json").write_text(json.dumps(config))
    assert_loads_as_in_transformers(client, folder)


def test_a_head_does_not_pass_for_a_pickled_model(client, tmp_path):
    torch.save(transformers.BertModel(CONFIG).state_dict(), tmp_path / "pytorch_model.bin")
    safetensors.torch.save_file({"v.weight": torch.ones(8)}, tmp_path / "value_head.safetensors")
    with pytest.raises(tcopy.InvalidArgument, match=r"pytorch_model\.bin.*value_head"):
        client.load(tmp_path, "m")


def test_the_ties_of_save_model_load_and_its_notes_add_nothing(client, tmp_path):
    model = torch.nn.Sequential(torch.nn.Embedding(4, 2), torch.nn.Linear(2, 4, bias=False))
    model[1].weight = model[0].weight
    safetensors.torch.save_model(model, str(tmp_path / "in"), {"pruned": "0.weight"})
    client.load(tmp_path / "in", "m")
    with client.open("m") as bundle:
        torch.testing.assert_close(dict(bundle.torch()), dict(model.state_dict()))
    assert client.status()["storages"] == 1


def test_a_repeated_metadata_key_reads_as_in_safetensors(client, tmp_path):
    header = b'{"__metadata__":{"a":"1","b":"2","a":"3"}}'
    (tmp_path / "in").write_bytes(struct.pack("<Q", len(header)) + header)
    client.load(tmp_path / "in", "m")
    with client.open("m") as bundle, safetensors.safe_open(tmp_path / "in", "np") as file:
        assert dict(bundle.metadata) == file.metadata()


def assert_loads_as_in_numpy(client, path):
    expected = numpy.load(path)
    client.load(path, "m")
    with client.open("m") as bundle:
        found = bundle["tensor"].numpy()
        assert found.dtype == expected.dtype.newbyteorder("=")
        numpy.testing.assert_array_equal(found, expected)


def test_every_spelling_of_a_dtype_reads_as_in_numpy(client, tmp_path):
    letters = "?" + numpy.typecodes["AllInteger"] + "efdFD"
    dtypes = {numpy.dtype(letter) for letter in letters}
    names = [name for name, kind in numpy.sctypeDict.items() if numpy.dtype(kind) in dtypes]
    codes = [*letters, *(dtype.str[1:] for dtype in dtypes)]
    assert "float32" in names

    for descr in names + [order + code for order in ["", *"<>=|"] for code in codes]:
        with open(tmp_path / "a.npy", "wb") as file:
            header = {"descr": descr, "fortran_order": False, "shape": (3,)}
            numpy.lib.format.write_array_header_1_0(file, header)
            file.write(numpy.arange(3).astype(descr).tobytes())
        assert_loads_as_in_numpy(client, tmp_path / "a.npy")


def test_what_follows_an_array_is_ignored_as_in_numpy(client, tmp_path):
    with open(tmp_path / "a.npy", "wb") as file:
        numpy.save(file, numpy.arange(3))
        numpy.save(file, numpy.ones((2, 2)))
        file.write(b"\n")
    assert_loads_as_in_numpy(client, tmp_path / "a.npy")
