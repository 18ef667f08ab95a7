"""tcopy.torch.collate, beside default_collate."""

import collections

import numpy as np
import pytest
import torch
from support import n_storages, wait_until
from torch.utils.data import DataLoader, default_collate

import tcopy.torch

Pair = collections.namedtuple("Pair", "left right")


def sample(number):
    return {
        "image": torch.full((3, 4, 5), float(number)).permute(2, 0, 1),
        "pair": Pair(np.arange(3) + number, np.float16(number)),
        "list": [number, number / 2, number % 2 == 0, (f"name {number}", b"raw")],
        "half": torch.ones(0, dtype=torch.bfloat16),
        "scalar": torch.tensor(number, dtype=torch.uint8),
    }


def assert_same(found, wanted):
    assert type(found) is type(wanted)
    if isinstance(wanted, torch.Tensor):
        torch.testing.assert_close(found, wanted, rtol=0, atol=0)
        assert found.requires_grad == wanted.requires_grad
    elif isinstance(wanted, dict):
        assert list(found) == list(wanted)
        assert_same(list(found.values()), list(wanted.values()))
    elif isinstance(wanted, list | tuple):
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair)
    else:
        assert found == wanted


@pytest.mark.parametrize("n_workers", [0, 2])
def test_a_loader_gives_what_the_stock_one_does_in_tcopys_memory(client, n_workers):
    samples = [sample(number) for number in range(10)]
    batches = list(DataLoader(samples, 4, num_workers=n_workers, collate_fn=tcopy.torch.collate))
    assert_same(batches, list(DataLoader(samples, 4)))
    for tensor in batches[0]["image"], batches[0]["list"][0], batches[0]["pair"].left:
        client.put(tensor, copy=False)
        tensor.add_(1)
    assert_same(batches[1:], list(DataLoader(samples, 4))[1:])


@pytest.mark.parametrize(
    "batch",
    [
        [torch.ones(2, dtype=torch.int8), torch.full((2,), 0.5)],
        [torch.ones(2, requires_grad=True)] * 2,
        [torch.nn.Parameter(torch.ones(2), requires_grad=False)] * 2,
        [torch.tensor([1j]).conj()] * 2,
    ],
)
def test_unusual_tensors_are_stacked_as_by_default(client, batch):
    assert_same(tcopy.torch.collate(batch, client), default_collate(batch))


@pytest.mark.parametrize(
    "batch", [[torch.ones(2), torch.ones(3)], [None], [np.array(["a"])], [[1], [1, 2]]]
)
def test_what_cannot_be_stacked_fails_as_by_default(client, batch):
    with pytest.raises((TypeError, RuntimeError)) as wanted:
        default_collate(batch)
    with pytest.raises(wanted.type) as found:
        tcopy.torch.collate(batch, client)
    assert str(found.value) == str(wanted.value)
    del found  # its traceback has the tensor


def test_numbers_go_to_the_default_device_as_by_default(client):
    with torch.device("meta"):
        assert tcopy.torch.collate([1, 2], client).device == default_collate([1, 2]).device


def test_leaving_a_loader_early_leaves_no_batch_behind(client):
    samples = [torch.ones(1000)] * 64
    next(iter(DataLoader(samples, 4, num_workers=2, collate_fn=tcopy.torch.collate)))
    wait_until(lambda: n_storages(client) == 0, client.clients)
