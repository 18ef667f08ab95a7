"""PyTorch modules on shared weights, and batches in shared memory.

>>> tcopy.torch.publish("model", module)  # once, or after each step of training
>>> attached = tcopy.torch.attach(Model(device="meta"), "model")  # in each worker
>>> attached.refresh()  # between requests
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from . import _modules, _resident
from ._arguments import wrong_type
from ._bundle import Bundle
from ._client import Client
from ._collate import collate
from ._connecting import choose_client
from ._errors import InvalidArgument, NotFound, Timeout
from ._modules import Slot, describe
from ._parking import unpark
from ._tensor import Tensor

__all__ = ["Attached", "attach", "collate", "publish"]

_PIECE_BYTES = 128 << 20
_PLACE_OPTIONS = "device", "mode", "pinned", "sharing", "stream"

_Change = tuple[list[Slot], torch.Tensor]


def _check_module(module: torch.nn.Module) -> None:
    if not isinstance(module, torch.nn.Module):
        raise wrong_type("module", "a torch.nn.Module", module)
    _modules.check_has_no_other_state(module)


def _find_fault(
    keys: Sequence[str], slot: Slot, arrays: Mapping[str, torch.Tensor], is_first: bool
) -> str | None:
    """A buffer that is not persistent may be a cache, and have any shape."""
    old = slot.tensor
    new = arrays[keys[0]]
    if other := next((key for key in keys if arrays[key] is not new), None):
        return f"{keys[0]} and {other} are tied in the module, and not in the bundle"
    may_cast = is_first and old.is_floating_point() and new.is_floating_point()
    if (old.shape != new.shape and slot.is_persistent) or (old.dtype != new.dtype and not may_cast):
        return f"{keys[0]} is {describe(old)} in the module, and {describe(new)} in the bundle"
    if not is_first and old.device != new.device:
        return f"{keys[0]} is on {old.device} in the module, and on {new.device} in the bundle"
    return None


def _plan(module: torch.nn.Module, bundle: Bundle, is_first: bool) -> list[_Change]:
    """A bundle may lack what a state dict may: all but one of tied keys, and computed buffers."""
    slots, arrays = _modules.find_slots(module), bundle.torch()
    own = _resident.list_own_keys(bundle)
    device = next((array.device for array in arrays.values()), None)
    changes, faults = [], list(_modules.list_left_behind(module, slots)) if is_first else []
    for keys in _modules.group_tied(slots):
        slot, present = slots[keys[0]], [key for key in keys if key in arrays]
        old = slot.tensor
        if not present and (old.is_meta or (slot.is_persistent and not own.issuperset(keys))):
            faults.append(f"{keys[0]}, {describe(old)}, is not in the bundle")
        elif not present:
            if slot.is_buffer and device not in (None, old.device):
                changes.append(([slots[key] for key in keys], old.to(device)))
        elif fault := _find_fault(present, slot, arrays, is_first):
            faults.append(fault)
        else:
            new = arrays[present[0]]
            changes.append(([slots[key] for key in keys], new.clone() if slot.is_buffer else new))
    faults += [
        f"{key}, {describe(new)}, is not in the module"
        for key, new in arrays.items()
        if key not in slots
    ]
    if faults:
        what = f"the module does not match {bundle._title}, version {bundle.version}"
        raise _modules.refuse(what, faults)
    return changes


def _switch_to(module: torch.nn.Module, bundle: Bundle, is_first: bool) -> None:
    with bundle, torch.inference_mode(False):
        changes = _plan(module, bundle, is_first)
        _modules.switch(changes, is_read_only=True)
    if not all(values.is_cpu for _, values in changes):
        unpark()


class Attached:
    """A module that uses a name's weights, from `attach`. The module needs it only to refresh."""

    def __init__(self, module: torch.nn.Module, client: Client, name: str, bundle: Bundle) -> None:
        _switch_to(module, bundle, is_first=True)
        self.module, self.name = module, name
        self._client, self._bundle = client, bundle

    @property
    def version(self) -> int:
        """The version that the module has."""
        return self._bundle.version

    @property
    def metadata(self) -> dict[str, str]:
        """What was published with that version."""
        return self._bundle.metadata

    def refresh(self, timeout: float | None = 0) -> bool:
        """Switch to the newest version, waiting `timeout` seconds for one. True if it switched.

        Call it between forward passes. It switches the whole module or, with an error, none of it,
        and lets the old version go. So CUDA graphs must be captured again.
        """
        try:
            bundle = self._client.open(self.name, newer_than=self.version, timeout=timeout)
        except (NotFound, Timeout):
            return False
        _switch_to(self.module, bundle, is_first=False)
        self._bundle = bundle
        return True

    def __repr__(self) -> str:
        return f"<tcopy.torch.Attached {self.name!r} version {self.version}>"


def attach(
    module: torch.nn.Module, name: str, client: Client | None = None, timeout: float | None = 0
) -> Attached:
    """Make a name's tensors the module's parameters, with no copy. Its buffers get copies.

    The module may be on the meta device, and takes the bundle's device and floating dtypes. If
    their keys or shapes differ, it stays as it was. `timeout` waits for the name.
    """
    _check_module(module)
    client = choose_client(client)
    return Attached(module, client, name, client.open(name, timeout=timeout))


def _split(groups: Sequence[list[Slot]]) -> Iterator[list[list[Slot]]]:
    piece: list[list[Slot]] = []
    n_bytes = 0
    for group in groups:
        if piece and n_bytes + group[0].tensor.nbytes > _PIECE_BYTES:
            yield piece
            piece, n_bytes = [], 0
        piece.append(group)
        n_bytes += group[0].tensor.nbytes
    if piece:
        yield piece


def _move(client: Client, name: str, module: torch.nn.Module, options: dict[str, Any]) -> int:
    if refused := options.keys() & {"dtype", "keep", "copy"}:
        raise InvalidArgument(
            f"move=True takes no {min(refused)}: it moves the parameters as they are"
        )
    slots = _modules.find_slots(module)
    if faults := list(_modules.list_left_behind(module, slots)):
        raise _modules.refuse("the module cannot be moved", faults)
    place = {key: options[key] for key in _PLACE_OPTIONS if key in options}
    groups = [[slots[key] for key in keys] for keys in _modules.group_tied(slots)]
    moved: dict[int, tuple[list[Slot], torch.device, Tensor]] = {}
    try:
        for piece in _split([group for group in groups if not group[0].is_buffer]):
            olds = [group[0].tensor for group in piece]
            news = client.put_many(olds, copy=True, keep_strides=True, **place)
            for group, old, new in zip(piece, olds, news, strict=True):
                moved[id(old)] = group, old.device, new
                _modules.switch([(group, new.torch())], is_read_only=False)
            _modules.give_back_freed_memory()

        tensors = {
            key: moved[id(slot.tensor)][2] if id(slot.tensor) in moved else slot.tensor
            for key, slot in slots.items()
        }
        bundle = client.bundle(tensors, keep_strides=True, **place)
        # By a token, since the name may have another version by the time it is opened.
        token = bundle.share(writable=False)
        read_only = client.attach(token)
        client.revoke(token)
        version = client.publish(name, dict(bundle), **options)
    except BaseException:
        while moved:
            group, device, _ = moved.popitem()[1]
            own = group[0].tensor.detach().to(device, copy=True)
            _modules.switch([(group, own)], is_read_only=False)
        raise

    assert isinstance(read_only, Bundle)
    _switch_to(module, read_only, is_first=True)
    return version


def publish(
    name: str,
    module: torch.nn.Module,
    client: Client | None = None,
    move: bool = False,
    *,
    evict: str = "never",
    persistent: bool = False,
    **options: Any,
) -> int:
    """Publish a snapshot of a module's parameters and all of its buffers, and give the version.

    Ties and strides stay. `evict`, `persistent` and the options are those of `Client.publish`.

    With `move`, the parameters go into tcopy piece by piece, so that they are never there twice.
    The module then uses them there, as after `attach`. If that fails, it has its own again.
    """
    _check_module(module)
    slots, client = _modules.find_slots(module), choose_client(client)
    if empty := [key for key, slot in slots.items() if slot.tensor.is_meta]:
        raise _modules.refuse("these are on the meta device, and have no values", empty)

    client._check_policy(name, evict, persistent, options.get("ephemeral", False))
    options = {"keep_strides": True, "evict": evict, "persistent": persistent, **options}
    if inherited := _resident.find_inheritance(client, name):
        options["metadata"] = inherited | dict(options.get("metadata") or {})
    if move:
        return _move(client, name, module, options)
    return client.publish(name, {key: slot.tensor for key, slot in slots.items()}, **options)
