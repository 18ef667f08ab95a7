"""A PyTorch module's parameters and buffers, and switching them to other memory, all or none."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from ._errors import InvalidArgument, Unsupported

_MOST_LISTED = 10


class Slot(NamedTuple):
    """The place of one parameter or buffer."""

    owner: torch.nn.Module
    name: str
    table: dict[str, Any]
    is_buffer: bool

    @property
    def tensor(self) -> torch.Tensor:
        found: torch.Tensor = self.table[self.name]
        return found

    @property
    def is_persistent(self) -> bool:
        return self.name not in self.owner._non_persistent_buffers_set


def list_modules(module: torch.nn.Module, prefix: str = "") -> list[tuple[str, torch.nn.Module]]:
    """With their keys' prefixes, in which data-parallel and compiled wrappers have no part."""
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return list_modules(module.module, prefix)
    found = [(prefix, module)]
    for name, child in module._modules.items():
        if child is not None:
            found += list_modules(child, prefix if name == "_orig_mod" else f"{prefix}{name}.")
    return found


def find_slots(module: torch.nn.Module) -> dict[str, Slot]:
    return {
        prefix + name: Slot(owner, name, table, table is owner._buffers)
        for prefix, owner in list_modules(module)
        for table in (owner._parameters, owner._buffers)
        if table
        for name, tensor in table.items()
        if tensor is not None
    }


def check_has_no_other_state(module: torch.nn.Module) -> None:
    for prefix, owner in list_modules(module):
        has_own = type(owner).get_extra_state is not torch.nn.Module.get_extra_state
        if "_packed_params" in vars(owner) or (has_own and owner.get_extra_state() is not None):
            raise Unsupported(
                f"{prefix.rstrip('.') or 'the module'} ({type(owner).__name__}) has state that is "
                "neither a parameter nor a buffer, which a worker would lack"
            )


def group_tied(slots: Mapping[str, Slot]) -> list[list[str]]:
    """The keys of each tensor."""
    groups: dict[int, list[str]] = {}
    for key, slot in slots.items():
        groups.setdefault(id(slot.tensor), []).append(key)
    return list(groups.values())


def describe(tensor: torch.Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"


def refuse(what: str, faults: Sequence[str]) -> InvalidArgument:
    n_more = len(faults) - _MOST_LISTED
    lines = [*faults[:_MOST_LISTED], *([f"and {n_more} more"] if n_more > 0 else [])]
    return InvalidArgument("\n  ".join([f"{what}:", *lines]))


def _replace(slots: Sequence[Slot], tensor: torch.Tensor) -> None:
    """By setattr(), which recurrent modules watch."""
    for slot in slots:
        setattr(slot.owner, slot.name, tensor)


def _like(old: torch.Tensor, values: torch.Tensor, requires_grad: bool) -> torch.Tensor:
    if isinstance(old, torch.nn.Parameter):
        values = torch.Tensor._make_subclass(type(old), values, requires_grad)
    vars(values).update(vars(old))
    return values


def switch(changes: Iterable[tuple[Sequence[Slot], torch.Tensor]], *, is_read_only: bool) -> None:
    """Gives each group of tied slots new values. Whatever interrupts it, it undoes all.

    A tensor stays the same object, so that optimizers and hooks follow, unless it was on the meta
    device. Read-only parameters on a GPU get no gradients: a step would write to them, and fault.
    """
    done = []
    try:
        with torch.inference_mode(False):
            for slots, values in changes:
                old = slots[0].tensor
                requires_grad = old.requires_grad and (values.is_cpu or not is_read_only)
                done.append((slots, old, old.data, old.requires_grad))
                if old.is_meta:
                    _replace(slots, _like(old, values, requires_grad))
                else:
                    old.data = values
                    old.requires_grad = requires_grad
    except BaseException:
        for slots, old, data, requires_grad in done:
            if slots[0].tensor is old:
                old.data = data
                old.requires_grad = requires_grad
            _replace(slots, old)
        raise
