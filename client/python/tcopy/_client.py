"""Client."""

from __future__ import annotations

import contextlib
import json
import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar, overload

from . import _arrays, _copies, _core, _puts
from ._arguments import (
    Deadline,
    Dims,
    Path,
    Place,
    Policy,
    to_device,
    to_dims,
    to_dtype,
    to_int,
    to_milliseconds,
    to_mode,
    to_name_policy,
    to_optional_dtype,
    to_path,
    to_patterns,
    to_place,
    to_stream,
    to_strides,
    to_text,
    to_version,
    wrong_type,
)
from ._bundle import Bundle
from ._channel import Channel, to_policy
from ._errors import Disconnected, Error, InvalidArgument, NotFound, Timeout, Unsupported, WrongType
from ._fence import Fence
from ._keeper import keeper
from ._progress import Progress
from ._reader import Reader
from ._tensor import Tensor
from ._watch import Watch

_Key = TypeVar("_Key")


def _list_pairs(pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    if not isinstance(pairs, Iterable):
        raise wrong_type("pairs", "an iterable of (destination, source)", pairs)
    listed = list(pairs)
    for number, pair in enumerate(listed):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise wrong_type(f"pair {number}", "a (destination, source) of two", pair)
    return listed


class Client(_core.Owner):
    """A connection to the daemon, from `connect`. Any thread, and a forked child, may use it.

    Where a call allocates, `mode` says which users may open the memory, as for a file, and
    sharing="ipc" gives a GPU tensor a cudaIpcMemHandle_t of its own.
    """

    def __init__(self, connection: _core.Connection | None = None) -> None:
        if connection is None or type(connection).__name__ != "PyCapsule":
            raise WrongType("a Client comes from tcopy.connect()")
        # Its Tensors and Bundles hold this too, and dropping the last reference disconnects.
        self._connection = connection
        self._socket = os.path.abspath(_core.socket(connection))
        self._device_names = {"cpu": "cpu"}

    @property
    def socket(self) -> str:
        """The path of the daemon's socket."""
        return self._socket

    def empty(
        self,
        shape: Dims,
        dtype: Any = "float32",
        device: Any = "cpu",
        strides: Dims | None = None,
        *,
        mode: int = 0o600,
        pinned: bool = False,
        sharing: str | None = None,
    ) -> Tensor:
        """Make a tensor, which may hold this user's old data.

        `strides` count elements. `pinned` host memory is reached directly by the daemon's GPUs.
        """
        return self._create(shape, dtype, strides, to_place(device, mode, sharing), pinned, True)

    def zeros(
        self,
        shape: Dims,
        dtype: Any = "float32",
        device: Any = "cpu",
        strides: Dims | None = None,
        *,
        mode: int = 0o600,
        pinned: bool = False,
        sharing: str | None = None,
    ) -> Tensor:
        """As `empty`, but filled with zeros."""
        return self._create(shape, dtype, strides, to_place(device, mode, sharing), pinned, False)

    def put(
        self,
        array: Any,
        dtype: Any = None,
        device: Any = None,
        *,
        copy: bool | None = None,
        keep_strides: bool = False,
        mode: int | None = None,
        pinned: bool = False,
        sharing: str | None = None,
        stream: Any = None,
    ) -> Tensor:
        """Give a Tensor with the values of any array, by default on its device.

        A Tensor, or an array exported from one, is shared if it already is as asked. copy=True
        copies it anyway, and with copy=False needing a copy is an error. A copy is row-major,
        unless `keep_strides` keeps a dense layout, such as channels_last or a transpose.
        """
        options = _puts.to_options(dtype, device, copy, mode, pinned, sharing, stream, keep_strides)
        return _puts.put_one(self, array, options)

    @overload
    def put_many(
        self, arrays: Mapping[_Key, Any], dtype: Any = None, device: Any = None, **options: Any
    ) -> dict[_Key, Tensor]: ...
    @overload
    def put_many(
        self, arrays: Sequence[Any], dtype: Any = None, device: Any = None, **options: Any
    ) -> Sequence[Tensor]: ...
    def put_many(self, arrays: Any, dtype: Any = None, device: Any = None, **options: Any) -> Any:
        """As `put`, with its options, for a mapping, a list or a tuple: the same kind comes back.

        All are allocated together, and arrays that are the very same elements stay tied. `dtype`
        casts only the floating ones whose keys match no glob pattern in `keep`. A quantised model
        is cast only if `keep` is given.
        """
        given = options | {"dtype": dtype, "device": device}
        return _puts.put_many(self, arrays, _puts.read_options(given))

    def adopt(self, array: Any, *, mode: int = 0o600, stream: Any = None) -> Tensor:
        """Share the caller's own cudaMalloc memory, in place.

        The array is kept alive until every process has let go of the tensor. Whoever may open it
        can reach the array's whole allocation.
        """
        if isinstance(array, Tensor):
            raise InvalidArgument("a Tensor is shared already, and needs no adopting")
        described = _arrays.describe(array, to_stream(stream))
        if not described.writable:
            raise InvalidArgument("a read-only array cannot be adopted: copy it with put")
        if self._made_while_lending is None:
            self._made_while_lending = weakref.WeakSet()
        options = to_mode(mode), described.stream, keeper.lent, (weakref.ref(self), described)
        try:
            return Tensor(self, _core.adopt(self._core, described, *options))
        finally:
            keeper.watch()

    def copy_many(
        self, pairs: Iterable[tuple[Any, Any]], *, reshape: bool = False, stream: Any = None
    ) -> None:
        """Copy each (destination, source) in order, as `Tensor.copy_` does, once all are checked.

        One side of each pair is a Tensor.
        """
        _copies.copy(self, _list_pairs(pairs), reshape, stream)

    def copy_many_async(
        self, pairs: Iterable[tuple[Any, Any]], *, reshape: bool = False, stream: Any = None
    ) -> Fence:
        """Start `copy_many`. The arrays are kept alive, but must be left alone, until it is done.

        If they are on several streams, it first waits for those.
        """
        return _copies.copy_async(self, _list_pairs(pairs), reshape, stream)

    def delete_all(self) -> None:
        """Delete this client's Tensors, close its Bundles, and wait for the daemon.

        Names and exported arrays stay.
        """
        self._generation += 1
        _core.delete_all(self._core)

    def attach(self, token: str) -> Tensor | Bundle:
        """Take the Tensor or Bundle behind a token from `share`."""
        if to_text(token, "token").lstrip().lower().startswith("bundle-"):
            return Bundle(self, _core.bundle_attach(self._core, token))
        return Tensor(self, _core.attach(self._core, token))

    def revoke(self, token: str) -> None:
        """End a token. Those who have attached keep what they have."""
        _core.revoke(self._core, to_text(token, "token"))

    def revoke_all(self, *, gone: bool = False, pid: int | None = None) -> int:
        """End this user's tokens and queue items that nobody has taken, and give their number.

        It ends those whose makers have `gone`, or those of one `pid`, as `tcopyctl revoke` does.
        """
        if bool(gone) == (pid is not None):
            raise InvalidArgument("say whose tokens to end: give either gone=True or a pid")
        return _core.revoke_all(self._core, 0 if gone else to_int(pid, "pid", 1, 2**31 - 1))

    def bundle(
        self, tensors: Any, metadata: Mapping[str, str] | None = None, **options: Any
    ) -> Bundle:
        """Make a Bundle without a name, to send to another process, from what `publish` takes."""
        _held, entries, texts = self._collect(tensors, metadata, options)
        return Bundle(self, _core.bundle_create(self._core, entries, texts))

    def publish(
        self,
        name: str,
        tensors: Any,
        metadata: Mapping[str, str] | None = None,
        *,
        if_version: int | None = None,
        ephemeral: bool = False,
        evict: str = "never",
        persistent: bool = False,
        **options: Any,
    ) -> int:
        """Point `name` at an array or a mapping of arrays, in one step, and give its new version.

        It takes a snapshot of each array, unless copy=False, and shares only the user's own
        Tensors. The options are `put_many`'s, such as `dtype` and `keep`. It is a Conflict unless
        the name is at `if_version`, where 0 means absent. An ephemeral name goes with this client.

        When memory is short and nobody holds the name, evict="spill" moves it to the host and on to
        disk, and "cache" moves it to the host or deletes it. A `persistent` name is on disk when
        this returns, and outlasts a reboot. The disk is the daemon's --state-dir.
        """
        name, condition = to_text(name, "name"), to_version(if_version, "if_version")
        policy = self._check_policy(name, evict, persistent, ephemeral)
        _held, entries, texts = self._collect(tensors, metadata, options)
        never_copy = options.get("copy") is not None and not options["copy"]
        return _core.publish(
            self._core, name, entries, texts, condition, ephemeral, never_copy, policy
        )

    def update(
        self,
        name: str,
        changed: Any,
        remove: str | Iterable[str] = (),
        metadata: Mapping[str, str] | None = None,
        if_version: int | None = None,
        **options: Any,
    ) -> int:
        """Publish a version with the keys in `changed` replaced or added, and give its number.

        The other tensors are shared, not copied, and `metadata` is merged. It is one step, so
        updates that race all take effect. Replacing a key replaces those tied to it, unless they
        are given too. `changed`, `if_version` and the options are as in `publish`.

        A replaced key keeps its device, mode and strides, and a floating one its dtype: float32
        values update a bfloat16 model. `dtype` gives another, and the keys that `keep` matches
        have their arrays' own. A new key goes where the name's largest tensor is.
        """
        name, condition = to_text(name, "name"), to_version(if_version, "if_version")
        if kept := options.keys() & {"evict", "persistent"}:
            raise InvalidArgument(f"an update takes no {min(kept)}: it keeps the name's own")
        if metadata is None and isinstance(changed, Bundle):
            metadata = changed.metadata
        if not isinstance(changed, Mapping):
            with self.open(name) as bundle:
                changed = {bundle._only_key: changed}
        return _puts.update(self, name, changed, remove, metadata, condition, options)

    def unpublish(self, name: str) -> None:
        """Delete a name. Those who have opened it keep what they have."""
        _core.unpublish(self._core, to_text(name, "name"))

    def evict(
        self, name: str, to: str = "disk", *, progress: Callable[[int, int], object] | None = None
    ) -> None:
        """Move one of this user's names to "disk" or "cpu", whatever its policy, and wait for that.

        While anybody holds some of its memory, it is a Conflict. `progress` is as in `load`.
        """
        name, to = to_text(name, "name"), to_text(to, "to")
        with Progress(f"evicting {name}") as shown:
            _core.evict(self._core, name, to, self._watch(shown if progress is None else progress))

    def prefetch(self, name: str) -> None:
        """Start to bring an evicted name back, and return. A failure is in the daemon's log."""
        _core.prefetch(self._core, to_text(name, "name"))

    def open(
        self,
        name: str,
        *,
        writable: bool = False,
        newer_than: int | None = None,
        timeout: float | None = 0,
    ) -> Bundle:
        """Take a name's current Bundle, waiting `timeout` seconds for one that is `newer_than`.

        With no time left, an absent name is NotFound, and one that is not newer is Timeout.
        An evicted name is first brought back, with progress on a terminal if that takes long. A
        `timeout` other than 0 limits that wait too, and the move goes on.
        """
        name, version = to_text(name, "name"), to_version(newer_than, "newer_than") or 0
        timeout_ms = to_milliseconds(timeout, "timeout")
        shown = Progress(f"fetching {name}", shows_waits=False)
        try:
            opened = _core.open(self._core, name, writable, version, timeout_ms, self._watch(shown))
        except Error:
            self._check()  # closing calls the wait off
            raise
        finally:
            shown.close()
        return Bundle(self, opened)

    async def open_async(
        self,
        name: str,
        *,
        writable: bool = False,
        newer_than: int | None = None,
        timeout: float | None = 0,
    ) -> Bundle:
        """As `open`, for asyncio. It takes no thread, and leaves nothing if it is cancelled."""
        from . import _awaiting

        name, version = to_text(name, "name"), to_version(newer_than, "newer_than") or 0
        request = name, writable, version, to_milliseconds(timeout, "timeout")
        return Bundle(
            self,
            await _awaiting.wait(
                lambda poller, tag: _core.poller_add_open(poller, tag, self._core, *request)
            ),
        )

    def watch(
        self,
        name: str,
        timeout: float | None = None,
        *,
        writable: bool = False,
        newer_than: int | None = None,
    ) -> Watch:
        """Iterate over a name's current Bundle, and then each newest, with `for` or `async for`.

        It skips the versions that came and went meanwhile, and waits on if the name is absent or
        the daemon restarts. `timeout` is for each Bundle, and raises as in `open`.
        """
        return Watch(self, name, timeout, writable, newer_than)

    @contextlib.contextmanager
    def lock(self, name: str, timeout: float | None = None) -> Iterator[None]:
        """Hold the advisory lock on a name, in a `with`, so that one of many workers loads.

        It is not reentrant, and its holder's death releases it. It also ends with the daemon:
        changing the name is then a Conflict, and so is the end of the `with`.
        """
        name, timeout_ms = to_text(name, "name"), to_milliseconds(timeout, "timeout")
        try:
            held = _core.lock(self._core, name, timeout_ms, self._watch(None))
        except Error:
            self._check()  # closing calls the wait off
            raise
        try:
            yield
        except BaseException:
            del held  # releases it, and no failure of that hides this one
            raise
        _core.unlock(held)

    def load(
        self,
        path: Path,
        name: str,
        device: Any = "cpu",
        dtype: Any = None,
        *,
        keep: Iterable[str] | None = None,
        variant: str | None = None,
        once: bool = False,
        if_version: int | None = None,
        mode: int = 0o600,
        sharing: str | None = None,
        evict: str = "never",
        persistent: bool = False,
        progress: Callable[[int, int], object] | None = None,
    ) -> int:
        """Publish a safetensors file, a Hugging Face folder or a .npy file, and give the version.

        `dtype` and `keep` are as in `put_many`. `variant` picks a folder's other weights: "fp16"
        for model.fp16.safetensors. `progress` is as in `Bundle.save`. Without it, a long load shows
        its progress on a terminal. `evict` and `persistent` are as in `publish`.

        With `once`, one of many callers loads, and the others wait for it. A name that came from
        other files or options, or from another user, is then a Conflict.
        """
        with Progress(f"loading {name}") as shown:
            return _core.load(
                self._core,
                to_path(path),
                to_text(name, "name"),
                to_place(device, mode, sharing),
                to_optional_dtype(dtype),
                to_patterns(keep),
                None if variant is None else to_text(variant, "variant"),
                once,
                to_version(if_version, "if_version"),
                to_name_policy(evict, persistent),
                self._watch(shown if progress is None else progress),
            )

    def create_channel(
        self,
        name: str,
        slots: int = 8,
        slot_bytes: int = 8 << 20,
        device: Any = "cpu",
        on_full: str = "block",
        mode: int = 0o600,
        *,
        pinned: bool = False,
    ) -> Channel:
        """Make a ring of slots for a stream of frames, and give its writer's end.

        When all are taken, "block" waits for the slowest reader, and "drop_oldest" overwrites the
        oldest frame that nobody holds. If the channel's writer has died, this carries on for it,
        given the same settings. Host slots that are `pinned` are reached directly by GPUs.
        """
        name = to_text(name, "name")
        if pinned not in (True, False):
            raise wrong_type("pinned", "True or False", pinned)
        sizes = to_int(slots, "slots", 1, 4096), to_int(slot_bytes, "slot_bytes", 1, 1 << 40)
        settings = *sizes, to_device(device), to_policy(on_full), to_mode(mode), pinned
        return Channel(self, name, _core.channel_create(self._core, name, *settings))

    def subscribe(self, name: str, timeout: float | None = 0) -> Reader:
        """Read the frames that a channel gets from now on. `timeout` waits for the channel."""
        name, timeout_ms = to_text(name, "name"), to_milliseconds(timeout, "timeout")
        return Reader(self, name, _core.subscribe(self._core, name, timeout_ms))

    def status(self) -> dict[str, Any]:
        """The daemon's counts and memory, as `tcopyctl status --json` prints them."""
        return dict(json.loads(_core.report_status(self._core)))

    def names(self) -> list[dict[str, Any]]:
        """The published names, as `tcopyctl ls --json` prints them."""
        return list(json.loads(_core.report_names(self._core)))

    def clients(self) -> list[dict[str, Any]]:
        """Who holds what, as `tcopyctl clients --json` prints it."""
        return list(json.loads(_core.report_clients(self._core)))

    def channels(self) -> list[dict[str, Any]]:
        """The channels and their readers, as `tcopyctl channels --json` prints them, less rates."""
        return list(json.loads(_core.report_channels(self._core)))

    def devices(self) -> list[dict[str, Any]]:
        """The daemon's devices and their memory, as `tcopyctl devices --json` prints them."""
        return list(json.loads(_core.report_devices(self._core)))

    def metrics(self) -> str:
        """The daemon's counters and gauges, in Prometheus's text format."""
        return _core.report_metrics(self._core)

    def stop_daemon(self) -> None:
        """End this user's daemon, and all but its persistent names, as `tcopyctl stop` does."""
        _core.stop(self._core)

    def close(self, timeout: float | None = 10) -> None:
        """Finish this client's copies, and end its locks, ephemeral names, Tensors and Bundles.

        Exported arrays, Channels and Readers stay valid. A Tensor or Bundle keeps its memory until
        it is dropped, and can still be sent to another process, as a queue may not have got to it.

        If the copies take over `timeout` seconds, it is closed all the same, and raises Timeout.
        It waits the rest of that time for all processes to let go of adopted arrays, and then
        warns; those arrays are still kept alive.
        """
        deadline = Deadline(to_milliseconds(timeout, "timeout"))
        try:
            self._leave(deadline.left_ms)
        except Timeout as error:
            raise Timeout(f"{error}: the client is closed, and they may be lost") from None
        finally:
            for made in list(self._made_while_lending or ()):
                with contextlib.suppress(NotFound):
                    made._drop_if_borrowed()

        with contextlib.suppress(Error):  # what stays parked goes with a later call
            _core.unpark(deadline.left_ms)
        if not all(keeper.ends_within(loan, deadline.left_ms) for loan in keeper.list_loans(self)):
            message = f"an adopted array is still in use after {timeout} s"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if exception and exception[0] is KeyboardInterrupt:
            with contextlib.suppress(Timeout):
                self.close(timeout=0)
        else:
            self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        from ._connecting import connect

        self._check()
        return connect, (self.socket,)

    def __repr__(self) -> str:
        return f"<tcopy.Client {self.socket!r}{'' if self._connection else ', closed'}>"

    @property
    def _core(self) -> _core.Connection:
        if (connection := self._connection) is None:
            raise Disconnected("the client is closed, and its Tensors and Bundles with it")
        return connection

    def _check(self) -> None:
        _ = self._core

    def _check_policy(self, name: str, evict: str, persistent: bool, ephemeral: bool) -> Policy:
        """The daemon would refuse these too, but only once everything had been copied."""
        policy = to_name_policy(evict, persistent)
        if policy.persistent and ephemeral:
            raise InvalidArgument("a name cannot be both ephemeral and persistent")
        if policy.persistent and self.status()["disk"] is None:
            raise Unsupported(
                f"{name!r} cannot be persistent: the daemon has no state folder: "
                "start tcopyd with --state-dir DIR"
            )
        return policy

    def _leave(self, timeout_ms: int) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            try:
                _core.drain(connection, timeout_ms)
            finally:
                _core.leave(connection)
                del connection  # which a traceback would keep

    def _watch(self, progress: Callable[[int, int], object] | None) -> Callable[[int, int], None]:
        """What a long call calls now and then. Closing the client cancels it."""
        if progress is not None and not callable(progress):
            raise wrong_type("progress", "a function", progress)

        def watch(done_bytes: int, total_bytes: int) -> None:
            self._check()
            if progress is not None:
                progress(done_bytes, total_bytes)

        return watch

    def _name_device(self, device: str) -> str:
        if device not in self._device_names:
            self._device_names[device] = _core.device_name(self._core, device)
        return self._device_names[device]

    def _create(
        self,
        shape: Dims,
        dtype: Any,
        strides: Dims | None,
        place: Place,
        pinned: bool,
        is_empty: bool,
    ) -> Tensor:
        dims = to_dims(shape, "shape")
        steps = to_strides(strides, dims)
        return Tensor(
            self, _core.create(self._core, to_dtype(dtype), dims, steps, place, pinned, is_empty)
        )

    def _collect(
        self, tensors: Any, metadata: Mapping[str, str] | None, options: Mapping[str, Any]
    ) -> _puts.Contents:
        if metadata is None and isinstance(tensors, Bundle):
            metadata = tensors.metadata
        return _puts.collect(self, tensors, metadata, options)
