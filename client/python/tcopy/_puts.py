"""Puts: one array, a collection of them, the contents of a bundle, or the changes to a name."""

import enum
import re
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core, _state_dicts, _tensor
from ._arguments import (
    Place,
    suggest,
    to_metadata,
    to_optional_dtype,
    to_patterns,
    to_place,
    to_text,
    wrong_type,
)
from ._copies import Operands
from ._errors import Error, InvalidArgument, WrongType

if TYPE_CHECKING:
    from ._client import Client
    from ._tensor import Tensor

LONE_KEY = "tensor"

_ANYWHERE = Place(None, 0, 0)
_OPTION_NAMES = (
    "dtype",
    "device",
    "keep",
    "keep_strides",
    "copy",
    "mode",
    "pinned",
    "sharing",
    "stream",
)


class Copying(enum.IntEnum):
    IF_NEEDED = 0
    ALWAYS = 1
    NEVER = 2
    ARRAYS = 3


class Options(NamedTuple):
    dtype: str | None
    place: Place
    pinned: bool
    copying: Copying
    stream: Any
    keep: list[str] | None
    keep_strides: bool


class Contents(NamedTuple):
    """The entries are good for as long as the Tensors are held."""

    tensors: list["Tensor"]
    entries: list[tuple[str, int]]
    metadata: list[tuple[str, str]]


def read_options(given: Mapping[str, Any], by_default: Copying = Copying.IF_NEEDED) -> Options:
    if unknown := given.keys() - _OPTION_NAMES:
        hint = suggest(min(unknown), _OPTION_NAMES) or f": a put has {', '.join(_OPTION_NAMES)}"
        raise WrongType(f"unknown option {min(unknown)!r}{hint}")
    return to_options(by_default=by_default, **given)


def to_options(
    dtype: Any = None,
    device: Any = None,
    copy: bool | None = None,
    mode: int | None = None,
    pinned: bool = False,
    sharing: str | None = None,
    stream: Any = None,
    keep_strides: bool = False,
    keep: Any = None,
    by_default: Copying = Copying.IF_NEEDED,
) -> Options:
    is_anywhere = device is None and mode is None and sharing is None
    return Options(
        to_optional_dtype(dtype),
        _ANYWHERE if is_anywhere else to_place(device, mode, sharing),
        bool(pinned),
        by_default if copy is None else Copying.ALWAYS if copy else Copying.NEVER,
        stream,
        to_patterns(keep),
        bool(keep_strides),
    )


def put_one(client: "Client", value: Any, options: Options) -> "Tensor":
    return _put(client, [value], None, options, is_model=False)[0]


def put_many(client: "Client", arrays: Any, options: Options) -> Any:
    if isinstance(arrays, Mapping):
        metadata, is_ordered = _state_dicts.find_metadata(arrays), isinstance(arrays, OrderedDict)
        keys = list(arrays)
        result = _state_dicts.new_dict(metadata, is_ordered=is_ordered)
        tensors = _put(client, [arrays[key] for key in keys], keys, options)
        result.update(zip(keys, tensors, strict=True))
        return result
    if not isinstance(arrays, Sequence) or isinstance(arrays, str | bytes):
        error = wrong_type("put_many's input", "a mapping or a sequence of arrays", arrays)
        if hasattr(arrays, "state_dict"):
            error.args = (f"{error}: pass its state_dict()",)
        raise error
    tensors = _put(client, arrays, range(len(arrays)), options)
    return tuple(tensors) if isinstance(arrays, tuple) else tensors


def collect(
    client: "Client", arrays: Any, metadata: Mapping[str, str] | None, given: Mapping[str, Any]
) -> Contents:
    """A bundle must not change when its maker's arrays do, so it shares only Tensors."""
    options, texts = read_options(given, Copying.ARRAYS), _list_metadata(arrays, metadata)
    if isinstance(arrays, Mapping):
        keys = [to_text(key, "a key") for key in arrays]
        tensors = _put(client, [arrays[key] for key in keys], keys, options)
    else:
        keys, tensors = [LONE_KEY], _put(client, [arrays], None, options)
    entries = [(key, tensor._id) for key, tensor in zip(keys, tensors, strict=True)]
    return Contents(tensors, entries, texts)


def update(
    client: "Client",
    name: str,
    changed: Any,
    remove: str | Iterable[str],
    metadata: Mapping[str, str] | None,
    if_version: int | None,
    given: Mapping[str, Any],
) -> int:
    dtype, place, pinned, copying, stream, keep, keep_strides = read_options(given, Copying.ARRAYS)
    if not isinstance(remove, Iterable):
        raise wrong_type("remove", "a list of keys", remove)
    removed = [to_text(key, "a key") for key in ([remove] if isinstance(remove, str) else remove)]
    texts = _list_metadata(changed, metadata)
    arrays = changed if isinstance(changed, Mapping) else {LONE_KEY: changed}
    keys = [to_text(key, "a key") for key in arrays]
    values = [arrays[key] for key in keys]

    operands = Operands(client, stream)
    at = None
    try:
        for at, value in enumerate(values):
            if isinstance(value, Mapping):
                raise _refuse_nested(keys[at], value)
            operands.add(value)
        at = None

        _wait_for_streams(client, values, operands)
        chosen = place, pinned, dtype, True, copying, operands.stream, keys, keep, keep_strides
        return _core.update(client._core, name, operands.items, chosen, removed, texts, if_version)
    except Error as error:
        _label(error, keys, range(len(keys)), at)
        raise


def _list_metadata(arrays: Any, metadata: Mapping[str, str] | None) -> list[tuple[str, str]]:
    texts = to_metadata(metadata)
    if metadata and _state_dicts.KEY in metadata:
        raise InvalidArgument(f"the metadata key {_state_dicts.KEY!r} is tcopy's own")
    if (versions := _state_dicts.find_metadata(arrays)) is not None:
        texts.append((_state_dicts.KEY, _state_dicts.encode(versions)))
    return texts


def _put(
    client: "Client",
    values: Sequence[Any],
    labels: Sequence[object] | None,
    options: Options,
    *,
    is_model: bool = True,
) -> list["Tensor"]:
    """Only a model's floating values are cast. With `labels`, an error says whose it is."""
    dtype, place, pinned, copying, stream, keep, keep_strides = options
    casts = dtype is not None or keep is not None
    keys = [to_text(str(label), "a key") for label in labels] if casts and labels else None
    # The quick way does not learn the strides of dimensions of size 1.
    if stream is None and not keep_strides:
        plain = place, pinned, dtype, is_model, copying, 0, keys, keep, False
        try:
            if tensors := _core.quick_put(_tensor.Tensor, client, tuple(values), plain):
                return tensors
        except Error as error:
            _label(error, labels, range(len(values)), 0 if len(values) == 1 else None)
            raise

    changes_nothing = not (casts or pinned or place != _ANYWHERE or copying == Copying.ALWAYS)
    operands = Operands(client, stream)
    results: dict[int, Tensor] = {}
    sent: list[int] = []
    at = None
    try:
        for at, value in enumerate(values):
            if changes_nothing and isinstance(value, _tensor.Tensor) and value._client is client:
                results[at] = value.__copy__()
            elif labels and isinstance(value, Mapping):
                raise _refuse_nested(labels[at], value)
            else:
                operands.add(value)
                sent.append(at)
        at = sent[0] if len(sent) == 1 else None

        _wait_for_streams(client, values, operands)
        chosen = place, pinned, dtype, is_model, copying, operands.stream, keys, keep, keep_strides
        ids = _core.put(client._core, operands.items, chosen)
    except Error as error:
        _label(error, labels, sent, at)
        raise

    results.update((at, _tensor.Tensor(client, id_)) for at, id_ in zip(sent, ids, strict=True))
    return [results[at] for at in range(len(values))]


def _refuse_nested(label: object, value: Any) -> WrongType:
    path, seen = [label], set()
    while isinstance(value, Mapping) and value and id(value) not in seen:
        seen.add(id(value))
        key, value = next(iter(value.items()))
        path.append(key)
    nested, flat = "".join(f"[{key!r}]" for key in path), ".".join(map(str, path))
    return WrongType(
        f"the mapping must be flat, and is nested at {nested}: join the keys, as in {flat!r}, "
        f"or pass the part under {label!r} by itself"
    )


def _wait_for_streams(client: "Client", values: Sequence[Any], operands: Operands) -> None:
    """The caller's stream may be writing a tensor that is shared, which no copy waits for."""
    operands.wait_for_streams()
    if operands.stream:
        devices = {value._info.device for value in values if isinstance(value, _tensor.Tensor)}
        for device in devices - {"cpu"}:
            _core.stream_wait(client._core, device, operands.stream)


def _label(
    error: Error, labels: Sequence[object] | None, sent: Sequence[int], at: int | None
) -> None:
    message = str(error)
    if match := re.match(r"input (\d+): ", message):
        at, message = sent[int(match[1])], message[match.end() :]
    if labels is not None and at is not None:
        message = f"input {labels[at]!r}: {message}"
    error.args = (message,)
