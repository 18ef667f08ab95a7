"""The other end of a pickle: the clients with which this process receives tensors."""

from typing import Any

# By socket. They are the package's own, so that closing a user's client takes no delivery with it.
_receivers: dict[str, Any] = {}


def receive(socket: str, token: str) -> Any:
    if socket not in _receivers:
        from . import connect

        _receivers[socket] = connect(socket)
    return _receivers[socket].attach(token)
