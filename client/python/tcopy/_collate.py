"""A DataLoader's batches, stacked straight into tcopy's memory.

PyTorch's own function walks the samples, with its own table of what to do for each type, so only
the place where a tensor is made differs.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.data._utils import collate as stock

from ._client import Client
from ._connecting import choose_client
from ._dtypes import SPELLINGS


def _is_plain(sample: object) -> bool:
    return (
        isinstance(sample, torch.Tensor)
        and type(sample) is torch.Tensor
        and sample.is_cpu
        and sample.layout == torch.strided
        and not (sample.requires_grad or sample.is_nested or sample.is_quantized)
        and str(sample.dtype).removeprefix("torch.") in SPELLINGS
    )


def _stack(client: Client, batch: Sequence[Any], **options: Any) -> Any:
    if not all(map(_is_plain, batch)):
        return stock.collate_tensor_fn(batch, **options)
    dtype = functools.reduce(torch.promote_types, {sample.dtype for sample in batch})
    return torch.stack(batch, out=client.empty((len(batch), *batch[0].shape), dtype).torch())


def _put_numbers(client: Client, make: Callable[..., Any], batch: Any, **options: Any) -> Any:
    """Even a few labels are slow to send by PyTorch's way."""
    numbers = make(batch, **options)
    return client.put(numbers).torch() if _is_plain(numbers) else numbers


def collate(batch: Sequence[Any], client: Client | None = None) -> Any:
    """For `DataLoader(collate_fn=tcopy.torch.collate)`: what `default_collate` gives.

    Its tensors are tcopy's, so they reach the main process with no copy, and their memory serves
    later batches once they are dropped.
    """
    client = choose_client(client)
    of_numbers = stock.collate_int_fn, stock.collate_float_fn, stock.collate_numpy_scalar_fn
    ways = dict(stock.default_collate_fn_map)
    for kind, way in stock.default_collate_fn_map.items():
        if way is stock.collate_tensor_fn:
            ways[kind] = functools.partial(_stack, client)
        elif way in of_numbers:
            ways[kind] = functools.partial(_put_numbers, client, way)
    return stock.collate(batch, collate_fn_map=ways)
