"""Loaded models are caches: they take turns in the daemon's memory, and may go at any moment."""

import contextlib
import gc
import os

import numpy as np
import pytest
import torch
import transformers
from support import wait_until
from tiny_models import check_same
from transformers import AutoModelForCausalLM

import tcopy
from tcopy import _resident
from tcopy.transformers import from_pretrained

MODEL_BYTES = 8 << 20


@pytest.fixture
def small():
    """It has room for one model, and no state folder."""
    with tcopy.start_daemon("--memory-limit", "cpu=14M"), tcopy.connect() as client:
        yield client


def names(client):
    return [row["name"] for row in client.names()]


def save_llama(folder):
    sizes = {"vocab_size": MODEL_BYTES // 512, "hidden_size": 64, "intermediate_size": 8}
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=1, num_attention_heads=2)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def press(client):
    """Another client asks for a model's room, once the daemon knows what this one has dropped."""
    client.status()
    with tcopy.connect() as other, contextlib.suppress(tcopy.OutOfMemory):
        other.empty(MODEL_BYTES, "uint8")
        other.delete_all()


class Loader:
    def __init__(self, client, file):
        self.client, self.file, self.n_loads = client, file, 0
        file.write_text("1")

    def load(self):
        self.n_loads += 1
        return {"w": self.client.put(np.full(MODEL_BYTES, self.n_loads, np.uint8))}, {}

    def open(self):
        origin = _resident.Origin({"source": str(self.file)}, [str(self.file)])
        with _resident.open_once(self.client, "m", origin, self.load) as bundle:
            return int(bundle["w"].numpy()[-1])


def test_any_number_of_models_are_served_in_turn(small, tmp_path):
    folders = [save_llama(tmp_path / name) for name in "abc"]
    gc.disable()  # dropping a model must be enough
    try:
        for folder in [*folders, folders[0]]:
            model = from_pretrained(AutoModelForCausalLM, folder, name=folder.name, client=small)
            check_same(model, AutoModelForCausalLM.from_pretrained(folder))
            assert [(row["name"], row["evict"]) for row in small.names()] == [
                (folder.name, "cache")
            ]
            del model
    finally:
        gc.enable()


def test_a_dropped_model_makes_room_for_another_process_with_no_further_call(small, tmp_path):
    model = from_pretrained(AutoModelForCausalLM, save_llama(tmp_path / "a"), client=small)
    with tcopy.connect() as other:
        assert other.names()[0]["readers"] == 1
        del model
        wait_until(lambda: other.names()[0]["readers"] == 0, other.clients)
        other.empty(MODEL_BYTES, "uint8")
        assert names(other) == []


def test_a_model_in_use_stays(small, tmp_path):
    first, second = (save_llama(tmp_path / name) for name in "ab")
    model = from_pretrained(AutoModelForCausalLM, first, name="a", client=small)
    with pytest.raises(tcopy.OutOfMemory):
        from_pretrained(AutoModelForCausalLM, second, name="b", client=small)
    assert names(small) == ["a"]
    check_same(model, AutoModelForCausalLM.from_pretrained(first))


def test_a_model_that_was_evicted_to_disk_is_not_loaded_again(tmp_path):
    folder = save_llama(tmp_path / "a")
    with (
        tcopy.start_daemon("--memory-limit", "cpu=14M", state_dir=tmp_path / "state"),
        tcopy.connect() as client,
    ):
        from_pretrained(AutoModelForCausalLM, folder, name="a", client=client)
        for is_coming_back in False, True:
            client.evict("a")
            if is_coming_back:
                with tcopy.connect() as other:
                    other.prefetch("a")
            model = from_pretrained(AutoModelForCausalLM, folder, name="a", client=client)
            check_same(model, AutoModelForCausalLM.from_pretrained(folder))
            assert client.names()[0]["version"] == 1
            del model


def test_trained_weights_are_no_cache(small, tmp_path):
    from_pretrained(AutoModelForCausalLM, save_llama(tmp_path / "a"), name="a", client=small)
    small.update("a", {"model.norm.weight": torch.zeros(64)})
    press(small)
    assert [row["evict"] for row in small.names()] == ["spill"]


def test_the_name_stays_from_its_publish_to_its_open(small, tmp_path, monkeypatch):
    loader, own_open = Loader(small, tmp_path / "file"), small.open

    def open_late(name):
        assert loader.n_loads <= 1
        press(small)
        return own_open(name)

    monkeypatch.setattr(small, "open", open_late)
    assert loader.open() == 1
    press(small)
    assert names(small) == []


def test_an_outdated_version_makes_room_for_the_next(small, tmp_path):
    loader = Loader(small, tmp_path / "file")
    assert loader.open() == 1
    os.truncate(loader.file, 0)
    assert loader.open() == 2


def test_an_outdated_version_may_go_just_before_it_is_deleted(small, tmp_path):
    loader = Loader(small, tmp_path / "file")
    loader.open()
    os.truncate(loader.file, 0)

    def refuse_once():
        if not names(small):
            return Loader.load(loader)
        press(small)
        raise tcopy.OutOfMemory("the outdated version takes the room")

    loader.load = refuse_once
    assert loader.open() == 2
