"""Takes weights into tcopy as transformers loads them, so that no private model ever exists.

transformers reads, casts, converts and sets one weight after another. Here a cast is put off, and
setting a weight only notes it. So most go from the mapped file into tcopy in one copy.
"""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.nn.modules import module as module_hooks
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from . import _modules
from ._client import Client
from ._progress import Progress
from ._tensor import Tensor

_CAST_BY_TCOPY = torch.float16, torch.bfloat16, torch.float32
_READ_NO_VALUES = (
    torch.Tensor.is_floating_point,
    *(getattr(torch.Tensor, name).__get__ for name in ("shape", "dtype", "device", "grad_fn")),
)
_MOST_PRIVATE_BYTES = 64 << 20
_PUT_BYTES = 1 << 30

_in_turn = threading.Lock()
os.register_at_fork(after_in_child=_in_turn._at_fork_reinit)  # type: ignore[attr-defined]


class _Weight(NamedTuple):
    source: torch.Tensor
    dtype: torch.dtype

    @property
    def n_bytes(self) -> int:
        return int(self.source.numel() * self.dtype.itemsize)

    @property
    def n_private_bytes(self) -> int:
        """A mapped file's storage cannot be resized."""
        return self.source.nbytes if self.source.untyped_storage().resizable() else 0


class _LateCasts(TorchFunctionMode):  # type: ignore[misc]
    """A cast gives untouched memory, which is filled when some operation first needs it."""

    def __init__(self) -> None:
        super().__init__()
        self._sources: weakref.WeakKeyDictionary[Any, torch.Tensor] = weakref.WeakKeyDictionary()

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._sources and func not in _READ_NO_VALUES:
            for argument in tree_leaves((args, kwargs)):
                if isinstance(argument, torch.Tensor):
                    self._fill(argument)
        if func is torch.Tensor.to and len(args) == 1 and self._can_wait(args[0], kwargs):
            result = torch.empty(args[0].shape, dtype=kwargs["dtype"], device="cpu")
            self._sources[result.untyped_storage()] = args[0]
            return result
        return func(*args, **kwargs)

    @staticmethod
    def _can_wait(source: torch.Tensor, how: Mapping[str, Any]) -> bool:
        return (
            how.keys() == {"device", "dtype"}
            and str(how["device"]) == "cpu"
            and source.is_cpu
            and source.is_contiguous()
            and source.dtype != how["dtype"]
            and source.dtype in _CAST_BY_TCOPY
            and how["dtype"] in _CAST_BY_TCOPY
        )

    def _fill(self, tensor: torch.Tensor) -> None:
        if (source := self._sources.pop(tensor.untyped_storage(), None)) is not None:
            tensor.detach().copy_(source)

    def look_behind(self, tensor: torch.Tensor) -> _Weight:
        """Call it with modes off. A view would have been filled, so this is the whole cast."""
        source = self._sources.get(tensor.untyped_storage())
        return _Weight(tensor.detach() if source is None else source, tensor.dtype)


@contextlib.contextmanager
def _without_read_ahead() -> Iterator[None]:
    """transformers' threads would cast the whole checkpoint at once."""
    variable = "HF_DEACTIVATE_ASYNC_LOAD"
    with _in_turn:
        before, os.environ[variable] = os.environ.get(variable), "1"
        try:
            yield
        finally:
            if before is None:
                del os.environ[variable]
            else:
                os.environ[variable] = before


class Stream:
    """`ties` maps keys to those that they are to be tied to, if the checkpoint agrees."""

    def __init__(
        self, client: Client, device: str, ties: Mapping[str, str], progress: Progress
    ) -> None:
        self._client, self._device, self._ties, self._progress = client, device, ties, progress
        self._tied = {*ties, *ties.values()}
        self._casts = _LateCasts()
        self._waiting: dict[str, _Weight] = {}
        self._n_private_bytes = self._n_done_bytes = self._n_total_bytes = 0
        self._tensors: dict[str, Tensor] = {}
        self.dropped: set[str] = set()  # the keys of copies of tied weights

    def run(self, model: torch.nn.Module, load: Callable[[], object]) -> dict[str, Tensor]:
        """Gives what `load` would have set in the model, which stays on the meta device."""
        slots = _modules.find_slots(model)
        keys = {(id(slot.owner), slot.name): key for key, slot in reversed(slots.items())}
        self._n_total_bytes = sum(slots[key].tensor.nbytes for key in slots.keys() - self._ties)

        def take(owner: torch.nn.Module, name: str, tensor: Any) -> torch.Tensor | None:
            if (key := keys.get((id(owner), name))) is None:
                return None
            with torch._C.DisableTorchFunction():
                self._add(key, self._casts.look_behind(tensor))
            return slots[key].tensor

        with (
            _without_read_ahead(),
            module_hooks.register_module_parameter_registration_hook(take),
            module_hooks.register_module_buffer_registration_hook(take),
            self._casts,
        ):
            load()
        self._drop_copies_of_tied()
        self._put(list(self._waiting))
        _modules.give_back_freed_memory()
        return {key: self._tensors[key] for key in slots if key in self._tensors}

    def _add(self, key: str, weight: _Weight) -> None:
        self._waiting[key] = weight
        if key not in self._tied:
            self._n_private_bytes += weight.n_private_bytes
        if self._n_private_bytes > _MOST_PRIVATE_BYTES:
            self._put([key for key in self._waiting if key not in self._tied])
            self._n_private_bytes = 0

    def _drop_copies_of_tied(self) -> None:
        for key, original in self._ties.items():
            first, second = self._waiting.get(original), self._waiting.get(key)
            if first and second and torch.equal(first.source, second.source):
                del self._waiting[key]
                self.dropped.add(key)

    def _put(self, keys: list[str]) -> None:
        """In few puts, each of which is packed into its segments."""
        batches: dict[torch.dtype | None, list[str]] = {}
        n_bytes = 0
        for key in keys:
            weight = self._waiting[key]
            is_cast = weight.source.dtype != weight.dtype
            batches.setdefault(weight.dtype if is_cast else None, []).append(key)
            n_bytes += weight.n_bytes
            if n_bytes < _PUT_BYTES and key != keys[-1]:
                continue

            for dtype, batch in batches.items():
                sources = {key: self._waiting.pop(key).source for key in batch}
                cast = {} if dtype is None else {"dtype": dtype, "keep": []}
                self._tensors |= self._client.put_many(
                    sources, device=self._device, copy=True, keep_strides=True, **cast
                )
            self._n_done_bytes += n_bytes
            self._progress(self._n_done_bytes, max(self._n_total_bytes, self._n_done_bytes))
            batches, n_bytes = {}, 0
