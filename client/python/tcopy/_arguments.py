"""Users' arguments, checked and put in the form that `_core` takes."""

import contextlib
import difflib
import math
import operator
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

from ._errors import InvalidArgument, WrongType

Dims: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

FOREVER = -1
LEGACY_STREAM = 1
SHARINGS = ("auto", "memfd", "vmm", "ipc")
EVICTIONS = ("never", "spill", "cache")

_LONGEST_S = 1e12
_BUILT_IN_DTYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


class Place(NamedTuple):
    """Where new memory goes. None and 0 ask for the defaults."""

    device: str | None
    mode: int
    sharing: int


class Policy(NamedTuple):
    """Which tiers a name may be in."""

    evict: int
    persistent: bool


class Deadline:
    """One time-out for several waits."""

    def __init__(self, timeout_ms: int) -> None:
        self._timeout_ms, self._start = timeout_ms, time.monotonic()

    @property
    def left_ms(self) -> int:
        passed_ms = int((time.monotonic() - self._start) * 1000)
        return FOREVER if self._timeout_ms == FOREVER else max(self._timeout_ms - passed_ms, 0)


def wrong_type(what: str, wanted: str, value: object) -> WrongType:
    return WrongType(f"{what} must be {wanted}, not {type(value).__qualname__}")


def suggest(mistyped: object, known: Iterable[str]) -> str:
    """The end of a message: the nearest match, if there is one."""
    nearest = difflib.get_close_matches(mistyped, known, 1) if isinstance(mistyped, str) else []
    return f": did you mean {nearest[0]!r}?" if nearest else ""


def to_int(value: Any, what: str, lowest: int = -(2**63), highest: int = 2**63 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type(what, "an integer", value) from None
    if not lowest <= number <= highest:
        raise InvalidArgument(f"{what} must be from {lowest} to {highest}, not {number}")
    return number


def to_dims(values: Any, what: str) -> tuple[int, ...]:
    try:
        items = iter(values)
    except TypeError:
        return (to_int(values, what),)
    return tuple([to_int(value, f"each value in {what}") for value in items])


def to_strides(values: Dims | None, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    strides = None if values is None else to_dims(values, "strides")
    if strides is not None and len(strides) != len(shape):
        raise InvalidArgument(f"the strides {strides} and the shape {shape} differ in length")
    return strides


def to_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise wrong_type(what, "a str", value)
    if "\0" in value:
        raise InvalidArgument(f"{what} has a NUL character: {value[:100]!r}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InvalidArgument(f"{what} is not valid Unicode: {value[:100]!r}") from None
    return value


def to_path(value: Path) -> bytes:
    if not isinstance(value, str | bytes | os.PathLike):
        raise wrong_type("a path", "a str, bytes or a Path", value)
    path = os.fsencode(value)
    if b"\0" in path:
        raise InvalidArgument(f"a path has a NUL character: {value!r}")
    return path


def to_metadata(metadata: Mapping[str, str] | None) -> list[tuple[str, str]]:
    if not isinstance(metadata, Mapping | None):
        raise wrong_type("metadata", "a mapping", metadata)
    return [
        (to_text(key, "a metadata key"), to_text(value, f"the metadata {key!r}"))
        for key, value in (metadata or {}).items()
    ]


def to_patterns(keep: str | Iterable[str] | None) -> list[str] | None:
    if keep is None:
        return None
    if not isinstance(keep, Iterable):
        raise wrong_type("keep", "a list of glob patterns", keep)
    patterns = [keep] if isinstance(keep, str) else keep
    return [to_text(pattern, "each pattern in keep") for pattern in patterns]


def to_version(value: int | None, what: str) -> int | None:
    return None if value is None else to_int(value, what, lowest=0)


def to_dtype(value: Any) -> str:
    if isinstance(value, str):
        return to_text(value, "dtype")
    if isinstance(value, type) and value in _BUILT_IN_DTYPES:
        return _BUILT_IN_DTYPES[value]

    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(value, torch.dtype):
        return str(value)
    if numpy and isinstance(value, type | numpy.dtype):
        with contextlib.suppress(TypeError):  # an abstract one, such as numpy.floating
            return str(numpy.dtype(value).name)
    raise wrong_type("dtype", "a name, or NumPy's or PyTorch's dtype", value)


def to_optional_dtype(value: Any) -> str | None:
    return None if value is None else to_dtype(value)


def to_device(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value and to_text(value, "device")
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.device):
        return "cpu" if value.type == "cpu" else str(value)
    raise wrong_type("device", "a name or a torch.device", value)


def to_mode(value: int | None) -> int:
    if value is None:
        return 0
    mode = to_int(value, "mode")
    # A decimal 444 is 0o674, which would let the group write.
    if not 1 <= mode <= 0o777 or re.fullmatch("4[046][046]", str(mode)):
        raise InvalidArgument(f"mode must be in octal, from 0o1 to 0o777 as in 0o640, not {mode}")
    return mode


def to_place(device: Any, mode: int | None, sharing: str | None) -> Place:
    way = "auto" if sharing is None else to_text(sharing, "sharing").strip().lower()
    if way not in SHARINGS:
        raise InvalidArgument(f"unknown sharing {sharing!r}: use one of {', '.join(SHARINGS)}")
    return Place(to_device(device), to_mode(mode), SHARINGS.index(way))


def to_name_policy(evict: str, persistent: bool) -> Policy:
    choices = "'never', 'spill' or 'cache'"
    if not isinstance(evict, str):
        raise wrong_type("evict", choices, evict)
    if (word := evict.strip().lower()) not in EVICTIONS:
        raise InvalidArgument(f"evict is {choices}, not {evict!r}{suggest(word, EVICTIONS)}")
    if persistent not in (True, False):
        raise wrong_type("persistent", "True or False", persistent)
    return Policy(EVICTIONS.index(word), bool(persistent))


def to_milliseconds(seconds: Any, what: str) -> int:
    if seconds is None:
        return FOREVER
    if not hasattr(seconds, "__float__"):
        raise wrong_type(what, "a number of seconds or None", seconds)
    if not seconds >= 0:
        raise InvalidArgument(f"{what} cannot be {seconds} seconds: None means no limit")
    return FOREVER if seconds > _LONGEST_S else math.ceil(float(seconds) * 1000)


def to_ttl(seconds: float | None) -> int:
    """No time at all would be the default in C."""
    return to_milliseconds(seconds, "ttl") or 1


def to_stream(value: Any) -> int:
    """Gives 0 for None. To CUDA and the frameworks, 0 is the legacy default stream."""
    if value is None:
        return 0
    if hasattr(value, "cuda_stream"):
        value = value.cuda_stream
    elif hasattr(value, "__cuda_stream__"):
        value = value.__cuda_stream__()[1]
    elif hasattr(value, "ptr"):
        value = value.ptr
    return to_int(value, "stream", 0, 2**64 - 1) or LEGACY_STREAM
