"""Tensors that a daemon owns, and that any number of processes map with no copy.

>>> with tcopy.start_daemon(), tcopy.connect() as client:
...     client.publish("model", {"w": numpy.ones((2, 3))})
...     client.open("model")["w"].numpy()
"""

from . import _core, _delivery
from ._bundle import Bundle
from ._channel import Channel
from ._client import Client
from ._connecting import check, connect
from ._daemon import Daemon, start_daemon
from ._errors import (
    Conflict,
    DeviceError,
    Disconnected,
    Error,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    OutOfMemory,
    PermissionDenied,
    SystemFailure,
    Timeout,
    Unsupported,
)
from ._fence import Fence
from ._frame import Frame
from ._parking import keep_parked, unpark
from ._reader import Reader
from ._tensor import Tensor
from ._watch import Watch

__version__: str = _core.VERSION

__all__ = [
    "Bundle",
    "Channel",
    "Client",
    "Conflict",
    "Daemon",
    "DeviceError",
    "Disconnected",
    "Error",
    "Fence",
    "Frame",
    "InvalidArgument",
    "LimitExceeded",
    "NotFound",
    "OutOfMemory",
    "PermissionDenied",
    "Reader",
    "SystemFailure",
    "Tensor",
    "Timeout",
    "Unsupported",
    "Watch",
    "check",
    "connect",
    "keep_parked",
    "start_daemon",
    "unpark",
]

_delivery.install()

# Tracebacks and help() show the names that users write.
for _name in __all__:
    globals()[_name].__module__ = __name__
