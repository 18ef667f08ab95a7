"""A private daemon."""

import atexit
import itertools
import os
import selectors
import subprocess
from typing import Self

from . import _programs
from ._arguments import Path, to_path, to_text
from ._errors import InvalidArgument, SystemFailure

_VARIABLE = "TCOPY_SOCKET"
_EXIT_USAGE = 2
# tcopyctl runs the daemon for as long as this runs, which is until the other end of its input is
# closed: so the daemon and its folder go even if this process is killed.
_WAIT_FOR_INPUT = ["/bin/sh", "-c", f'printf "%s\\0" "${_VARIABLE}"; read -r line']

_running: list["Daemon"] = []


class Daemon:
    """A private daemon, from `start_daemon`. It stops at the end of a `with`, or of the program."""

    def __init__(self, options: list[str]) -> None:
        command = [_programs.locate("tcopyctl"), "run", *options, "--", *_WAIT_FOR_INPUT]
        self._parent = os.getpid()
        self._outer_socket = os.environ.get(_VARIABLE)
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        try:
            self._socket = self._read_socket(options)
        except BaseException:
            self._end_process()
            raise
        os.environ[_VARIABLE] = self._socket
        _running.append(self)
        atexit.register(self.stop)

    @property
    def socket(self) -> str:
        """The path of its socket."""
        return self._socket

    def stop(self) -> None:
        """Stop it, and restore $TCOPY_SOCKET. In a forked child this does nothing."""
        if os.getpid() != self._parent or self not in _running:
            return
        _running.remove(self)
        atexit.unregister(self.stop)
        for inner in _running:
            if inner._outer_socket == self._socket:
                inner._outer_socket = self._outer_socket
        if os.environ.get(_VARIABLE) == self._socket:
            del os.environ[_VARIABLE]
            if self._outer_socket is not None:
                os.environ[_VARIABLE] = self._outer_socket
        self._end_process()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<tcopy.Daemon {self.socket!r}{'' if self in _running else ', stopped'}>"

    def _read_socket(self, options: list[str]) -> str:
        assert self._process.stdout
        # Under gevent the pipe does not block, and this wait lets other greenlets run.
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            selector.select()
        output = os.read(self._process.stdout.fileno(), 4096)
        if output.endswith(b"\0"):
            return os.fsdecode(output[:-1])
        if output:
            raise InvalidArgument(f"{' '.join(options)!r} starts no daemon")
        if self._process.wait() == _EXIT_USAGE:
            raise InvalidArgument(f"tcopyd refused {' '.join(options)!r}: standard error says why")
        raise SystemFailure("tcopyd did not start: standard error says why")

    def _end_process(self) -> None:
        with self._process:
            self._process.terminate()


def start_daemon(*options: str, state_dir: Path | None = None) -> Daemon:
    """Start a private daemon, and set $TCOPY_SOCKET so that this process and its children use it.

    The options are those of `tcopyctl run`: start_daemon("--memory-limit", "cpu=8G"). `state_dir`
    is its --state-dir, the folder for evicted and persistent names.
    """
    words = [to_text(option, "an option") for option in options]
    for before, word in itertools.pairwise(["", *words]):
        # tcopyctl would run any other word as a command.
        is_value = before.startswith("-") and "=" not in before
        if word == "--" or not (word.startswith("-") or is_value):
            raise InvalidArgument(f"{word!r} is neither an option nor an option's value")
    if state_dir is not None:
        words += ["--state-dir", os.fsdecode(to_path(state_dir))]
    return Daemon(words)
