"""The other end of a pickle: the clients with which this process receives tensors."""

from typing import Any

# By socket. They are the package's own, so that closing a user's client takes no delivery with it.
_receivers: dict[str, Any] = {}


def receive(socket: str, token: str) -> Any:
    from . import Disconnected, connect

    if socket in _receivers:
        try:
            return _receivers[socket].attach(token)
        except Disconnected:
            pass
    _receivers[socket] = client = connect(socket)
    return client.attach(token)
