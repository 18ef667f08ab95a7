"""Deliveries: what multiprocessing pickles is a token, so the receiver gets the same memory.

Neither end ever raises tcopy's errors. A queue would drop the item, and a pool whose thread or
worker fails to unpickle waits for ever. What could not be delivered raises when it is used.

Queues pickle on threads of their own, at any moment, so sending leaves GPU mappings parked.
"""

import pickle
import sys
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, TypeAlias

from . import _arrays, _core
from ._arguments import LEGACY_STREAM
from ._bundle import Bundle
from ._client import Client
from ._connecting import connect, shared_client
from ._errors import Error, NotFound
from ._lost import Lost, LostBundle, LostClient, LostTensor
from ._parking import keep_parked
from ._tensor import Tensor

_Reduced: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]

_TORCH_TYPES = frozenset(["Tensor", "Parameter", "UntypedStorage"])


def install() -> None:
    """PyTorch registers its own reducers whenever it is imported, and an override comes first."""
    ForkingPickler.register(Tensor, _send_tensor)
    ForkingPickler.register(Bundle, _send)
    ForkingPickler.register(Client, _send_client)
    for kind in LostTensor, LostBundle, LostClient:
        ForkingPickler.register(kind, _send_lost)

    earlier = getattr(ForkingPickler, "reducer_override", None)

    def reducer_override(pickler: ForkingPickler, value: Any) -> Any:
        if type(value).__name__ in _TORCH_TYPES and (reduced := _send_torch(pickler, value)):
            return reduced
        return earlier(pickler, value) if earlier else NotImplemented

    setattr(ForkingPickler, reducer_override.__name__, reducer_override)


def _lifetime_ms() -> int:
    """From the sender's exit. Nobody reads a DataLoader's queue once its workers are gone."""
    get_worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return 1 if get_worker_info and get_worker_info() is not None else 600_000


def _send_tensor(tensor: Tensor) -> _Reduced:
    try:
        token = _core.quick_send(tensor, _lifetime_ms())
    except Error as error:
        return LostTensor, (type(error), str(error))
    return (receive_tensor, (tensor._client._socket, token)) if token else _send(tensor)


def receive_tensor(socket: str, token: str) -> Tensor | Bundle:
    try:
        tensor = _core.quick_receive(Tensor, shared_client(socket), token)
        return receive(socket, token) if tensor is None else tensor
    except Error as error:
        return LostTensor(type(error), str(error))


def _send(value: Tensor | Bundle) -> _Reduced:
    before = _core.keep_parked(True)
    try:
        return receive, (value._client._socket, value._deliver(_lifetime_ms()))
    except Error as error:
        return LostBundle if isinstance(value, Bundle) else LostTensor, (type(error), str(error))
    finally:
        _core.keep_parked(before)


def receive(socket: str, token: str) -> Tensor | Bundle:
    try:
        return shared_client(socket).attach(token)
    except Error as error:
        lost = LostBundle if token.startswith("bundle-") else LostTensor
        return lost(type(error), str(error))


def _send_client(client: Client) -> _Reduced:
    return receive_client, (client.socket,)


def receive_client(socket: str) -> Client:
    try:
        return connect(socket)
    except Error as error:
        return LostClient(type(error), str(error))


def _send_lost(lost: Lost) -> _Reduced:
    return type(lost), lost._failure


class _Elements:
    """A message holds each of these once, so that arrays that are tied arrive so."""

    def __init__(self, reduced: _Reduced) -> None:
        self._reduced = reduced

    def __reduce__(self) -> _Reduced:
        return self._reduced


def _send_torch(pickler: ForkingPickler, value: Any) -> _Reduced | None:
    """Gives None unless it lies in tcopy's memory, out of which PyTorch would move it.

    Subclasses, and sparse and nested tensors, come here as their storages.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    if type(value) is torch.UntypedStorage and value.device.type == "cpu":
        array, form = torch.empty(0, dtype=torch.uint8, device="cpu").set_(value), "storage"
    elif type(value) in (torch.Tensor, torch.nn.Parameter) and value.is_leaf:
        array, form = value, type(value).__name__
    else:
        return None

    try:
        described = _arrays.describe(array)
    except Error:
        return None

    sent = vars(pickler).setdefault("_tcopy_elements", {})
    key = (
        array.data_ptr(),
        array.dtype,
        array.shape,
        array.stride(),
        array.is_conj(),
        array.is_neg(),
    )
    if key not in sent:
        reduced = _send_elements(array, described)
        if not reduced:
            return None
        sent[key] = _Elements(reduced)
    return give_form, (sent[key], form, array.requires_grad)


def _send_elements(array: Any, described: _arrays.Array) -> _Reduced | None:
    try:
        with keep_parked():
            socket, token = _core.share_array(described, _lifetime_ms())
    except NotFound:
        return None
    except Error:  # it is a frame's or may differ from its tensor, or the daemon is gone
        return pickle.loads, (pickle.dumps(array.detach().clone(), pickle.HIGHEST_PROTOCOL),)

    if described.stream not in (0, LEGACY_STREAM):
        sys.modules["torch"].cuda.current_stream(array.device).synchronize()
    return receive_torch, (socket, token)


def receive_torch(socket: str, token: str) -> Any:
    try:
        return shared_client(socket).attach(token).torch()
    except Error as error:
        return LostTensor(type(error), str(error))


def give_form(array: Any, form: str, requires_grad: bool) -> Any:
    if isinstance(array, Lost):
        return array
    if form == "storage":
        return array.untyped_storage()
    if form == "Parameter":
        return sys.modules["torch"].nn.Parameter(array, requires_grad)
    return array.detach().requires_grad_(requires_grad)
