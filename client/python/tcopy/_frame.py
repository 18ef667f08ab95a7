"""Frame, and what a channel's two ends have in common."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

from . import _core, _export
from ._arguments import LEGACY_STREAM, to_device, to_int, to_stream
from ._dtypes import DL_CUDA, SPELLINGS
from ._errors import InvalidArgument, NotExportable, PermissionDenied, WrongType

if TYPE_CHECKING:
    from ._client import Client
    from ._tensor import Info

POLICIES = "block", "drop_oldest"

_FORMATS = tuple(
    (SPELLINGS[name].buffer or "").encode() if name else b"" for name in _core.dtype_names()
)


class Settings(NamedTuple):
    """As `_core.channel_describe` gives them."""

    slots: int
    slot_bytes: int
    device: str  # "cpu" or a UUID
    on_full: int
    mode: int
    n_frames: int
    pinned: bool
    is_pinned_here: bool


class _Kind(NamedTuple):
    """The part of a Tensor's Info on which its exports depend."""

    dtype: str
    itemsize: int
    device: str
    conjugate: bool = False
    negate: bool = False


class End:
    """A channel's writer, or one of its readers."""

    _writes = False

    def __init__(self, client: Client, name: str, end: _core.Channel | _core.Reader) -> None:
        self._settings = Settings._make(_core.channel_describe(end))
        self._client, self._name = client, name
        self._device = client._name_device(self._settings.device)
        self._is_on_host = self._device == "cpu"
        self._follows_streams = not self._is_on_host or self._settings.is_pinned_here
        # Calls that are taking the descriptor's wakes, and the awaits that must hear of those.
        self._rivals = set[object]()
        self._wakers = set[Callable[[], None]]()

    @property
    def name(self) -> str:
        """The channel's name."""
        return self._name

    @property
    def slots(self) -> int:
        """How many frames the channel has room for."""
        return self._settings.slots

    @property
    def slot_bytes(self) -> int:
        """The most bytes in one frame."""
        return self._settings.slot_bytes

    @property
    def device(self) -> str:
        """Where the frames are: "cpu" or "cuda:N"."""
        return self._device

    @property
    def on_full(self) -> str:
        """Either "block" or "drop_oldest"."""
        return POLICIES[self._settings.on_full]

    @property
    def pinned(self) -> bool:
        """Whether processes that have a GPU pin the slots."""
        return self._settings.pinned

    def __reduce__(self) -> NoReturn:
        raise WrongType(
            f"a {type(self).__name__} stays in its process: pass the channel's name, and create it "
            "or subscribe to it there"
        )

    def __repr__(self) -> str:
        return f"<tcopy.{type(self).__name__} {self._name!r}>"


@functools.cache
def _numpy_asarray() -> Callable[[Any], Any]:
    return cast("Callable[[Any], Any]", importlib.import_module("numpy").asarray)


def _follow_torch(frame: Frame, device: Any) -> None:
    """PyTorch's current stream, which on the host may be copying from pinned slots or into them."""
    cuda = sys.modules["torch"].cuda
    if device != "cpu" or cuda.is_initialized():
        stream = cuda.current_stream(None if device == "cpu" else device)
        frame._follow(str(stream.device), to_stream(stream))


class Frame(_core.Frame):
    """One frame in its slot, from `Channel.write` or `Reader.receive`: an array, or several by key.

    A reader's holds the slot for as long as it is open, or an array from it lives. A writer's
    arrays are for filling it: after the commit, the slot is no longer theirs.
    """

    __slots__ = ()

    def numpy(self) -> Any:
        """Give a NumPy array, or a dict of them. A reader's are read-only."""
        memory = self._map_lone(_FORMATS) if self._owner._is_on_host else None
        arrays = self._export(_export.to_numpy) if memory is None else _numpy_asarray()(memory)
        if self._owner._writes:
            listed = list(arrays.values()) if isinstance(arrays, dict) else [arrays]
            self._at_close(lambda _: [array.setflags(write=False) for array in listed])
        return arrays

    def torch(self, device: Any = None) -> Any:
        """Give a PyTorch tensor, or a dict of them. A reader's are copy-on-write on the host.

        With another `device` a reader's are copies there. From pinned slots those are only queued
        in the current stream, which the frame's release follows.
        """
        torch, own = importlib.import_module("torch"), self._owner._device
        target = torch.device(to_device(device) or own)
        if target.type == "cuda" and target.index is None:
            target = torch.device("cuda", torch.cuda.current_device())
        is_copy = own != ("cpu" if target.type == "cpu" else str(target))
        if is_copy and self._owner._writes:
            raise InvalidArgument(
                f"the slots of {self._owner.name!r} are on {own}, and a copy on {target} would not "
                "fill the frame: use frame.torch().copy_(), or send"
            )
        tensors = self._export(_export.to_torch, copy_on_write=not is_copy)
        is_queued = self._owner._follows_streams and (
            own != "cpu" or self._owner._writes or target.type == "cuda"
        )
        if is_queued:
            stream_device = target if own == "cpu" and is_copy else own
            _follow_torch(self, stream_device)
            self._at_close(lambda frame: _follow_torch(frame, stream_device))
        if not is_copy:
            return tensors

        options = {"non_blocking": is_queued and target.type == "cuda"}
        if isinstance(tensors, dict):
            return {key: tensor.to(target, **options) for key, tensor in tensors.items()}
        return tensors.to(target, **options)

    @property
    def shape(self) -> Any:
        """The array's shape, or each key's."""
        return self._arrange([row[3] for row in self._describe()])

    @property
    def dtype(self) -> Any:
        """PyTorch's name for the array's dtype, or each key's."""
        return self._arrange([row[1] for row in self._describe()])

    def follow(self, stream: Any) -> None:
        """Let the commit or the release wait for the work in one more CUDA stream, as it is then.

        `torch()` and DLPack do that for the streams that they know.
        """
        device = getattr(stream, "device", None)
        self._follow(str(device) if type(device).__name__ == "device" else None, to_stream(stream))

    def commit(self) -> int:
        """Show a writer's frame to the readers, as its `with` does, and give its sequence."""
        if not self._owner._writes:
            raise PermissionDenied("a reader cannot commit a frame")
        self._commit()
        return self.sequence

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        self._describe_lone("NumPy")
        options = {} if copy is None else {"copy": copy}
        return importlib.import_module("numpy").asarray(self.numpy(), dtype, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _export.dlpack_device(self._owner._client, self._owner._settings.device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The frame follows the consumer's stream."""
        dtype, place = self._describe_lone("DLPack"), self.__dlpack_device__()
        if copy or (dl_device is not None and tuple(dl_device) != place):
            own = self._owner._client.put(self, copy=True)
            return own.__dlpack__(
                stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
            )
        if not (data_type := SPELLINGS[dtype].dlpack):
            raise NotExportable(f"DLPack has no {dtype}")
        if stream is not None and to_int(stream, "stream", -1, 2**64 - 1) == 0:
            raise InvalidArgument("the stream 0 is ambiguous in DLPack: use 1 or 2")

        if place[0] == DL_CUDA and stream != -1:
            self._follow(None, stream or LEGACY_STREAM)
        is_versioned = max_version is not None and max_version[0] >= 1
        return _core.dlpack_exporter(place, data_type, is_versioned, False)(
            self._map(["B"], True)[0]
        )

    def __reduce__(self) -> NoReturn:
        raise WrongType("a Frame stays in its process: pickle its numpy() or torch(), which copies")

    def __repr__(self) -> str:
        state = (
            "closed"
            if self.closed
            else ", ".join(
                f"{'' if key is None else f'{key!r}: '}{dtype}{list(shape)}"
                for key, dtype, _, shape in self._describe()
            )
        )
        return f"<tcopy.Frame {self.sequence} of {self._owner.name!r}: {state}>"

    def _describe_lone(self, way: str) -> str:
        rows = self._describe()
        if len(rows) != 1 or rows[0][0] is not None:
            raise NotExportable(
                f"{way} takes one array, and the frame has keys: use its numpy() or torch()"
            )
        return rows[0][1]

    def _arrange(self, values: list[Any]) -> Any:
        keys = [row[0] for row in self._describe()]
        return values[0] if keys == [None] else dict(zip(keys, values, strict=True))

    def _export(
        self, way: Callable[[Client, Info], _export.Export], copy_on_write: bool = True
    ) -> Any:
        client, device = self._owner._client, self._owner._settings.device
        kinds = [_Kind(dtype, itemsize, device) for _, dtype, itemsize, _ in self._describe()]
        exports = [way(client, cast("Info", kind)) for kind in kinds]
        memories = self._map([export.format for export in exports], copy_on_write)
        return self._arrange(
            [export.convert(memory) for export, memory in zip(exports, memories, strict=True)]
        )
