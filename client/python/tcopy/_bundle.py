"""Bundle."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from . import _core, _export, _pickles, _state_dicts
from ._arguments import Path, suggest, to_metadata, to_path, to_ttl
from ._errors import InvalidArgument, NoSuchKey, NotExportable, NotFound, PermissionDenied
from ._tensor import Info, Tensor

if TYPE_CHECKING:
    from ._client import Client


class Bundle(Mapping[str, Tensor]):
    """A fixed, ordered mapping from keys to Tensors, such as a state dict. A Client makes them.

    It stays whole whatever is published later. Through multiprocessing it stays the same memory.
    Any other pickle carries its values.
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, client: Client, bundle: _core.Bundle) -> None:
        self._client = client
        self._connection: _core.Connection | None = client._core
        self._bundle: _core.Bundle | None = bundle
        self._generation = client._generation
        described = _core.bundle_describe(bundle)
        self._name, self._version, self._count, self._texts, self._keys = described
        self._owner, self._is_own = _core.bundle_owner(bundle)
        if client._made_while_lending is not None:
            client._made_while_lending.add(self)

    @property
    def name(self) -> str | None:
        """The name under which it was opened, if any."""
        return self._name

    @property
    def version(self) -> int:
        """Its version under that name, or 0 without one."""
        return self._version

    @property
    def owner(self) -> int | None:
        """The uid that owns that name, as the daemon sees it, or None without one."""
        return self._owner

    @property
    def metadata(self) -> dict[str, str]:
        """A copy of the text that was published with it."""
        return {key: text for key, text in self._texts.items() if key != _state_dicts.KEY}

    @property
    def tensor(self) -> Tensor:
        """Its only tensor."""
        return self[self._only_key]

    def __getitem__(self, key: str) -> Tensor:
        """A new Tensor, which stays valid when the bundle is closed."""
        bundle = self._core
        try:
            handle = _core.bundle_find(bundle, key)
        except (NotFound, TypeError, ValueError):
            raise NoSuchKey(f"{self._title} has no key {key!r}{suggest(key, self)}") from None
        _core.retain(self._client._core, handle)
        return Tensor(self._client, handle)

    def get(self, key: str, default: Any = None) -> Any:
        """A new Tensor, or `default` if there is no such key."""
        self._check()
        if key not in self:
            return default
        return self[key]

    def __contains__(self, key: object) -> bool:
        return _core.keys_contain(self._keys, key)

    def __iter__(self) -> Iterator[str]:
        return iter(_core.keys_list(self._keys))

    def __len__(self) -> int:
        return self._count

    def is_current(self) -> bool:
        """Whether its name still points at it. One without a name is always current."""
        return _core.bundle_is_current(self._core)

    def torch(self, parameters: bool = False) -> dict[str, Any]:
        """The same memory as PyTorch tensors, for `load_state_dict(..., assign=True)`.

        With `parameters` they are Parameters without gradients, so that tied keys stay one object
        in the model too. Read-only tensors on the host are copy-on-write: a write changes this
        call's arrays alone.
        """
        return self._convert(_export.to_parameter if parameters else _export.to_torch)

    def numpy(self) -> dict[str, Any]:
        """The same memory as NumPy arrays."""
        return self._convert(_export.to_numpy)

    def save(self, path: Path, *, progress: Callable[[int, int], object] | None = None) -> None:
        """Write a .safetensors file, or a lone tensor as .npy. It replaces `path` once complete.

        `progress` gets the bytes done and the total now and then, and cancels by raising.
        """
        bundle = self._core
        entries, metadata = list(_core.bundle_entries(bundle).items()), to_metadata(self._texts)
        _core.save(
            self._client._core, to_path(path), entries, metadata, self._client._watch(progress)
        )

    def share(self, *, ttl: float | None = 600, writable: bool | None = None) -> str:
        """Make a token for `Client.attach`, as `Tensor.share` does."""
        if writable and not all(tensor.writable for tensor in self.values()):
            raise PermissionDenied("a bundle with read-only tensors cannot be shared as writable")
        is_read_only = writable is not None and not writable
        return _core.bundle_share(self._client._core, self._core, to_ttl(ttl), False, is_read_only)

    def close(self) -> None:
        """Let go of it, as garbage collection does. Tensors and arrays from it stay valid."""
        self._bundle = self._connection = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __copy__(self) -> Bundle:
        return Bundle(self._client, self._core)

    def __deepcopy__(self, memo: object) -> Bundle:
        return self._client.bundle(self, copy=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickles.reduce_bundle(self)

    def __repr__(self) -> str:
        named = f" {self.name!r} version {self.version}," if self.name else ""
        count = "1 tensor" if len(self) == 1 else f"{len(self)} tensors"
        return f"<tcopy.Bundle{named} {count}{'' if self._if_open else ', closed'}>"

    @property
    def _metadata(self) -> Any:
        """As a state dict's. Loading changes it, so each caller gets its own."""
        text = self._texts.get(_state_dicts.KEY)
        return None if text is None else _state_dicts.decode(text)

    @property
    def _only_key(self) -> str:
        if len(self) != 1:
            raise InvalidArgument(f"{self._title} has {len(self)} tensors, so a key must say which")
        return next(iter(self))

    @property
    def _title(self) -> str:
        return repr(self.name) if self.name else "the bundle"

    @property
    def _if_open(self) -> _core.Bundle | None:
        return self._bundle if self._generation == self._client._generation else None

    @property
    def _core(self) -> _core.Bundle:
        self._client._check()
        if (bundle := self._if_open) is None:
            raise NotFound(f"{self._title} was closed")
        return bundle

    def _check(self) -> None:
        _ = self._core

    def _deliver(self, ttl_ms: int) -> str:
        """It works after the client is closed, too."""
        connection, bundle = self._connection, self._if_open
        if connection is None or bundle is None:
            raise NotFound(f"{self._title} was closed before it was sent")
        return _core.bundle_share(connection, bundle, ttl_ms, True, False)

    def _drop_if_borrowed(self) -> None:
        connection, bundle = self._connection, self._if_open
        handles = _core.bundle_entries(bundle).values() if bundle else ()
        if connection and any(Info._make(_core.describe(connection, h)).borrowed for h in handles):
            self.close()

    def _convert(self, prepare: Callable[[Client, Info], _export.Export]) -> dict[str, Any]:
        """Keys with the very same elements get one object."""
        bundle, connection = self._core, self._client._core
        handles = _core.bundle_entries(bundle)

        def prepare_for(handle: int) -> _export.Export:
            try:
                return prepare(self._client, Info._make(_core.describe(connection, handle)))
            except NotExportable as error:
                key = next(key for key, own in handles.items() if own == handle)
                raise NotExportable(f"the key {key!r}: {error}") from None

        arrays = _state_dicts.new_dict(self._metadata)
        _core.export_all(connection, handles, prepare_for, arrays)
        return arrays
