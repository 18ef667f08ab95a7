"""Finding a daemon."""

import json
import os
from typing import Any

from . import _core, _programs
from ._arguments import Path, to_int, to_milliseconds, to_path, to_text, wrong_type
from ._client import Client
from ._errors import Disconnected

_shared: dict[tuple[str | None, ...], Client] = {}


def connect(
    path: Path | None = None,
    timeout: float | None = 0,
    start: bool = False,
    *,
    threads: int | None = None,
) -> Client:
    """Connect to the daemon, waiting `timeout` seconds for one to appear.

    Its socket is `path`, else $TCOPY_SOCKET, else $XDG_RUNTIME_DIR/tcopy.sock if a daemon listens
    there, else /run/tcopy/tcopy.sock. With `start`, a daemon is started if there is none: one,
    however many callers race. It outlives the caller, until `Client.stop_daemon`.

    `threads` is the most for one copy that runs in this process.
    """
    socket = None if path is None else to_path(path)
    n_threads = 0 if threads is None else to_int(threads, "threads", 1, 1024)
    program = to_path(_programs.locate("tcopyd")) if start else None
    try:
        return Client(
            _core.connect(socket, n_threads, to_milliseconds(timeout, "timeout"), program)
        )
    except Disconnected as error:
        if not start:
            error.add_note("Pass start=True, or for a private daemon call tcopy.start_daemon().")
        raise


def shared_client(socket: str | None) -> Client:
    """The package's own, for what it unpickles and for client=None: no user's close() ends that."""
    key = (socket,) if socket else (*map(os.environ.get, ("TCOPY_SOCKET", "XDG_RUNTIME_DIR")),)
    if key not in _shared:
        _shared[key] = connect(socket)
    return _shared[key]


def choose_client(client: Client | None) -> Client:
    if client is not None and not isinstance(client, Client):
        raise wrong_type("client", "a Client", client)
    return shared_client(None) if client is None else client


def check(name: str, path: Path | None = None) -> dict[str, Any]:
    """Run one check, by the name that `tcopyctl doctor` prints, on the daemon that `connect` finds.

    Its "result" is "pass", "fail" or "skip", and "detail" says why. "daemon-cuda-driver" lists the
    GPUs' round trips, such as "cuda:0-vmm", under "further". Those and "cuda-driver" start CUDA in
    this process, which a broken driver can hang or crash.
    """
    socket = None if path is None else to_path(path)
    return dict(json.loads(_core.report_check(socket, to_text(name, "name"))))
