"""A PyTorch module's parameters and buffers, and switching them to other memory, all or none."""

import contextlib
import ctypes
import weakref
from collections.abc import Iterator, Mapping, Sequence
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


def _list_attributes(owner: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    """Its tensors that are not registered, but for those that a hook makes before each pass."""
    for name, value in vars(owner).items():
        is_computed = f"{name}_g" in owner._parameters or f"{name}_orig" in owner._parameters
        if is_computed or name in ("_parameters", "_buffers"):
            continue
        items = value.values() if isinstance(value, dict) else value
        for item in items if isinstance(value, dict | list | tuple) else [value]:
            if isinstance(item, torch.Tensor):
                yield name, item


def list_left_behind(module: torch.nn.Module, slots: Mapping[str, Slot]) -> Iterator[str]:
    """Says which tensors a switch would leave with no values, or with the old ones."""
    registered = {id(slot.tensor) for slot in slots.values()}
    storages = {slot.tensor.untyped_storage()._cdata: key for key, slot in slots.items()}
    for prefix, owner in list_modules(module):
        for name, tensor in _list_attributes(owner):
            if id(tensor) in registered or tensor.layout != torch.strided:
                continue
            if key := storages.get(tensor.untyped_storage()._cdata):
                yield f"{prefix}{name} is a view of {key}, and would keep its old values"
            elif tensor.is_meta:
                yield f"{prefix}{name} is on the meta device, and is no buffer: register it as one"


@contextlib.contextmanager
def _without_weak_references(slots: Sequence[Slot]) -> Iterator[None]:
    """A recurrent module has them. If they died, on a GPU it would copy all its weights."""
    recurrent = {slot.owner for slot in slots if isinstance(slot.owner, torch.nn.RNNBase)}
    for owner in recurrent:
        owner._flat_weight_refs = []
    try:
        yield
    finally:
        for owner in recurrent:
            weights = owner._flat_weights
            owner._flat_weight_refs = [None if w is None else weakref.ref(w) for w in weights]


def _exchange(slots: Sequence[Slot], other: torch.Tensor) -> None:
    """The slots' tensor stays the same object, and `other` gets what that had. Twice undoes it."""
    tensor = slots[0].tensor
    if any(each.is_meta or each.is_inference() for each in (tensor, other)):
        with _without_weak_references(slots):
            torch.utils.swap_tensors(tensor, other)
        return
    if (tensor.dtype, tensor.device) != (other.dtype, other.device):
        tensor.grad = None
    data, requires_grad = tensor.data, tensor.requires_grad
    tensor.data, tensor.requires_grad = other.data, other.requires_grad
    other.data, other.requires_grad = data, requires_grad


def switch(changes: Sequence[tuple[Sequence[Slot], torch.Tensor]], *, is_read_only: bool) -> None:
    """Gives each group of tied slots new values. Whatever interrupts it, it undoes all.

    Each tensor stays the same object, so that optimizers and hooks follow. Read-only parameters on
    a GPU get no gradients: a step would write to them, and fault.
    """
    done = []
    with torch.inference_mode(False):
        try:
            for slots, values in changes:
                old = slots[0].tensor
                requires_grad = old.requires_grad and (values.is_cpu or not is_read_only)
                other = torch.Tensor._make_subclass(type(old), values, requires_grad)
                vars(other).update(vars(old))
                done.append((slots, other, other.data_ptr()))
                _exchange(slots, other)
        except BaseException:
            for slots, other, new_address in done:
                if slots[0].tensor.data_ptr() == new_address:
                    _exchange(slots, other)
            raise
    torch.clear_autocast_cache()


def give_back_freed_memory() -> None:
    """Both allocators keep what is freed, where the daemon cannot use it."""
    ctypes.CDLL(None).malloc_trim(0)
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
