from collections.abc import Callable
from typing import Any, NewType

from ._arguments import Place
from ._arrays import Array
from ._export import Export

# Capsules, which free their objects.
Connection = NewType("Connection", object)
Bundle = NewType("Bundle", object)
Fence = NewType("Fence", object)
Lock = NewType("Lock", object)

_Dims = tuple[int, ...]
_Device = tuple[int, int]
_DataType = tuple[int, int, int]
_Entries = list[tuple[str, int]]
_Metadata = list[tuple[str, str]]
_Progress = Callable[[int, int], object]

VERSION: str
FAREWELL_MS: int

class Memory:
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Handle:
    @property
    def _handle(self) -> int: ...
    @property
    def _connection(self) -> Connection | None: ...
    def __init__(self, connection: Connection, tensor: int, /) -> None: ...
    def _drop(self) -> bool: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

def connect(
    socket: bytes | None, n_threads: int, timeout_ms: int, program: bytes | None, /
) -> Connection: ...
def stop(connection: Connection, /) -> None: ...
def drain(connection: Connection, timeout_ms: int, /) -> None: ...
def leave(connection: Connection, /) -> None: ...
def socket(connection: Connection, /) -> str: ...
def device_name(connection: Connection, device: str, /) -> str: ...
def locate(address: int, /) -> str: ...
def report_status(connection: Connection, /) -> str: ...
def report_names(connection: Connection, /) -> str: ...
def report_clients(connection: Connection, /) -> str: ...
def report_devices(connection: Connection, /) -> str: ...
def report_metrics(connection: Connection, /) -> str: ...
def report_check(socket: bytes | None, name: str, /) -> str: ...
def lock(connection: Connection, name: str, timeout_ms: int, progress: _Progress, /) -> Lock: ...
def unlock(lock: Lock, /) -> None: ...
def revoke(connection: Connection, token: str, /) -> None: ...
def create(
    connection: Connection,
    dtype: str,
    shape: _Dims,
    strides: _Dims | None,
    place: Place,
    pinned: bool,
    uninitialised: bool,
    /,
) -> int: ...
def reinterpret(
    connection: Connection,
    base: int,
    shape: _Dims,
    strides: _Dims | None,
    offset: int,
    dtype: str | None,
    conjugate: bool,
    negate: bool,
    /,
) -> int: ...
def retain(connection: Connection, tensor: int, /) -> None: ...
def delete_all(connection: Connection, /) -> None: ...
def describe(connection: Connection, tensor: int, /) -> tuple[Any, ...]: ...
def ipc_handle(connection: Connection, tensor: int, /) -> tuple[bytes, int]: ...
def share(connection: Connection, tensor: int, ttl_ms: int, read_only: bool, /) -> str: ...
def attach(connection: Connection, token: str, /) -> int: ...
def refcount(connection: Connection, tensor: int, /) -> int: ...
def copy(
    connection: Connection, operands: list[int | Array], reshape: bool, stream: int, /
) -> None: ...
def copy_async(
    connection: Connection,
    operands: list[int | Array],
    reshape: bool,
    stream: int,
    kept: dict[Fence, Any],
    held: object,
    /,
) -> Fence: ...
def put(
    connection: Connection,
    inputs: list[int | Array],
    place: Place,
    pinned: bool,
    dtype: str | None,
    floating_only: bool,
    copying: int,
    stream: int,
    keys: list[str] | None,
    keep: list[str] | None,
    /,
) -> list[int]: ...
def adopt(
    connection: Connection,
    array: Array,
    mode: int,
    stream: int,
    kept: dict[Fence, Any],
    held: object,
    /,
) -> int: ...
def stream_wait(connection: Connection, device: str, stream: int, /) -> None: ...
def fence_ends_within(fence: Fence, timeout_ms: int, /) -> bool: ...
def fence_check(fence: Fence, /) -> None: ...
def publish(
    connection: Connection,
    name: str,
    entries: _Entries,
    metadata: _Metadata,
    if_version: int | None,
    ephemeral: bool,
    /,
) -> int: ...
def unpublish(connection: Connection, name: str, /) -> None: ...
def open(
    connection: Connection,
    name: str,
    writable: bool,
    newer_than: int,
    timeout_ms: int,
    progress: _Progress,
    /,
) -> Bundle: ...
def bundle_create(connection: Connection, entries: _Entries, metadata: _Metadata, /) -> Bundle: ...
def bundle_describe(
    bundle: Bundle, /
) -> tuple[str | None, int, dict[str, int], dict[str, str]]: ...
def export_all(
    connection: Connection,
    handles: dict[str, int],
    prepare: Callable[[int], Export],
    result: dict[str, Any],
    /,
) -> None: ...
def bundle_is_current(bundle: Bundle, /) -> bool: ...
def bundle_share(
    connection: Connection, bundle: Bundle, ttl_ms: int, read_only: bool, /
) -> str: ...
def bundle_attach(connection: Connection, token: str, /) -> Bundle: ...
def load(
    connection: Connection,
    path: bytes,
    name: str,
    place: Place,
    dtype: str | None,
    keep: list[str] | None,
    variant: str | None,
    once: bool,
    if_version: int | None,
    progress: _Progress,
    /,
) -> int: ...
def save(
    connection: Connection,
    path: bytes,
    entries: _Entries,
    metadata: _Metadata,
    progress: _Progress,
    /,
) -> None: ...
def dlpack_exporter(
    device: _Device,
    data_type: _DataType,
    is_versioned: bool,
    is_copied: bool,
    /,
) -> Callable[[Memory], object]: ...
def dlpack_import(
    capsule: object, /
) -> tuple[object, int, _Device, _DataType, _Dims, _Dims | None, int]: ...
def map(connection: Connection, tensor: int, format: str, /) -> Memory: ...
def unpark(timeout_ms: int, /) -> None: ...
def keep_for_ever(held: object, /) -> None: ...
def keep_parked(keep: bool) -> bool: ...
def address(buffer: object, /) -> int: ...
