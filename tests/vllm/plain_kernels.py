"""vLLM's CPU kernels in plain PyTorch: enough for greedy decoding with full causal attention.

A step has a batch of sequences. Each has a row in the batch, a slot in the engine's tables of
requests, and a span of the step's tokens.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from vllm import _cpu_ops
from vllm.model_executor.layers import utils


def _walk(slots: Tensor, starts: Tensor) -> Iterator[tuple[int, int, slice]]:
    for row, slot in enumerate(slots.tolist()):
        if slot >= 0:
            yield row, slot, slice(int(starts[row]), int(starts[row + 1]))


def _positions(n_computed: Tensor, span: slice) -> Tensor:
    return n_computed + torch.arange(span.stop - span.start)


def gather_block_table_cpu(table: Tensor, output: Tensor, slots: Tensor, *_: Any) -> None:
    output[: len(slots)] = table[slots]


def compute_slot_mapping_cpu(
    table: Tensor,
    places: Tensor,
    slots: Tensor,
    starts: Tensor,
    positions: Tensor,
    block_size: int,
    _is_enabled: bool,
    padding: int,
) -> None:
    places.fill_(padding)
    for _, slot, span in _walk(slots, starts):
        blocks = table[slot, positions[span] // block_size]
        places[span] = blocks * block_size + positions[span] % block_size


def prepare_prefill_inputs_cpu(
    inputs: Tensor,
    _next_tokens: Tensor,
    slots: Tensor,
    starts: Tensor,
    tokens: Tensor,
    prompt_lengths: Tensor,
    n_computed: Tensor,
) -> None:
    for _, slot, span in _walk(slots, starts):
        if n_computed[slot] < prompt_lengths[slot]:
            inputs[span] = tokens[slot, _positions(n_computed[slot], span)]


def prepare_pos_seq_lens_cpu(
    slots: Tensor, starts: Tensor, n_computed: Tensor, positions: Tensor, lengths: Tensor
) -> None:
    lengths.zero_()
    for row, slot, span in _walk(slots, starts):
        positions[span] = _positions(n_computed[slot], span)
        lengths[row] = positions[span.stop - 1] + 1


def combine_sampled_and_draft_tokens_cpu(
    inputs: Tensor,
    slots: Tensor,
    last_sampled: Tensor,
    starts: Tensor,
    lengths: Tensor,
    prompt_lengths: Tensor,
    *_: Any,
) -> Tensor:
    """Gives the index of each sequence's last token."""
    for row, slot, span in _walk(slots, starts):
        if lengths[row] > prompt_lengths[slot]:
            inputs[span.stop - 1] = int(last_sampled[slot])
    return starts[1 : len(slots) + 1].long() - 1


def post_update_cpu(
    slots: Tensor,
    n_computed: Tensor,
    last_sampled: Tensor,
    _counts: Tensor | None,
    sampled: Tensor,
    n_sampled: Tensor,
    _n_rejected: Tensor,
    starts: Tensor,
    tokens: Tensor,
    n_tokens: Tensor,
) -> None:
    for row, slot, span in _walk(slots, starts):
        n_computed[slot] += span.stop - span.start
        if n_sampled[row]:
            tokens[slot, n_tokens[slot]] = last_sampled[slot] = sampled[row, 0]
            n_tokens[slot] += 1


def gumbel_sample_cpu(logits: Tensor, *_: Any) -> Tensor:
    return logits.argmax(dim=-1)


def cpu_attn_get_scheduler_metadata(**_: Any) -> None:
    pass


def cpu_attn_reshape_and_cache(
    keys: Tensor,
    values: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    places: Tensor,
    *_: Any,
    **_options: Any,
) -> None:
    """A cache is [block, head, token, feature]."""
    (used,) = torch.nonzero(places >= 0, as_tuple=True)
    block_size = key_cache.shape[2]
    for cache, new in (key_cache, keys), (value_cache, values):
        cache[places[used] // block_size, :, places[used] % block_size] = new[used]


def cpu_attention_with_kv_cache(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    output: Tensor,
    query_start_loc: Tensor,
    seq_lens: Tensor,
    scale: float,
    block_table: Tensor,
    **_options: Any,
) -> None:
    block_size = key_cache.shape[2]
    for row, _, span in _walk(torch.arange(len(seq_lens)), query_start_loc):
        past = torch.arange(int(seq_lens[row]))
        where = block_table[row, past // block_size], slice(None), past % block_size
        is_visible = past <= past[span.start - span.stop :, None]
        by_head = [x.transpose(0, 1) for x in (query[span], key_cache[where], value_cache[where])]
        output[span] = torch.nn.functional.scaled_dot_product_attention(
            *by_head, is_visible, scale=scale, enable_gqa=True
        ).transpose(0, 1)


def install() -> None:
    for name, kernel in globals().items():
        if name.startswith("cpu_") or name.endswith("_cpu"):
            setattr(_cpu_ops, name, kernel)
    torch.ops._C.init_cpu_memory_env = lambda nodes: None
    torch.ops._C.gelu_new = None  # GPT-2 looks it up, and never calls it here
    utils.check_cpu_sgl_kernel = lambda *shape: False  # which a CPU with AMX would choose
