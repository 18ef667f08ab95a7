"""A line on standard error that shows how far a long load or move is, if that is a terminal."""

import os
import sys
import time
from typing import Self

_DELAY_S = 1
_PAUSE_S = 0.1


class Progress:
    """Call it with the bytes done and their total, which is 0 for a wait."""

    def __init__(self, title: str, shows_waits: bool = True) -> None:
        self._title, self._shows_waits = title, shows_waits
        self._due = time.monotonic() + _DELAY_S
        self._is_shown = False

    def __call__(self, done_bytes: int, total_bytes: int) -> None:
        if not (total_bytes or self._shows_waits):
            return
        if time.monotonic() < self._due or not (sys.stderr and sys.stderr.isatty()):
            return
        self._due = time.monotonic() + _PAUSE_S
        amount = f": {done_bytes >> 20:,} of {total_bytes >> 20:,} MiB" if total_bytes else ""
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        title = "".join(char if char.isprintable() else "?" for char in self._title)
        title = f"tcopy: {title}"[: max(width - 1 - len(amount), 0)]
        print(f"\r{title}{amount}\033[K", end="", file=sys.stderr, flush=True)
        self._is_shown = True

    def close(self) -> None:
        if self._is_shown:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
        self._is_shown = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
