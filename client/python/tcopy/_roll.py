"""Who is there, by a process group's store: before the ranks connect, and after they fail.

The store is another process, which may hang too. So each call here belongs in an Errand.
"""

import secrets
import time
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

_PAUSE_S = 0.01


class Roll:
    """Its `store` has only the keys of this run, once `meet` has returned."""

    def __init__(self, store: Any, rank: int, size: int) -> None:
        self._lobby = dist.PrefixStore("tcopy", store)
        self._rank, self._size = rank, size
        self.store: Any = None
        self.absent = {0} - {rank}  # as far as the last call has found
        self.complaints: dict[int, bytes] = {}

    def meet(self, seconds: float) -> bool:
        """Say whether every rank has come in that time.

        torchrun keeps its store through restarts, with the addresses of processes that are gone.
        So rank 0 draws a prefix, and tells it to each rank under a key which that has just drawn.
        """
        deadline, own = time.monotonic() + seconds, secrets.token_hex(16)
        self._lobby.set(f"asks/{self._rank}", own)
        while self._rank != 0 and not self._lobby.check([f"prefix/{own}"]):
            if time.monotonic() > deadline:
                return False
            time.sleep(_PAUSE_S)
        prefix = self._lobby.get(f"prefix/{own}").hex() if self._rank else own.encode().hex()
        self.store = dist.PrefixStore(prefix, self._lobby)

        def invite(rank: int) -> None:
            if self._rank == 0 and self._lobby.check([f"asks/{rank}"]):
                self._lobby.set(b"prefix/" + self._lobby.get(f"asks/{rank}"), own)

        return self._call("here", deadline, invite)

    def has_failed(self) -> bool:
        return bool(self.store.check(["failed"]))

    def call_after_failure(self, complaint: str, seconds: float) -> None:
        """Find who has not noticed it in that time, or who has caused it and says so."""
        if complaint:
            self.store.set("complaint", f"{self._rank} {complaint}")
        self.store.set("failed", "")

        def listen(_: int) -> None:
            if not self.complaints and self.store.check(["complaint"]):
                rank, _space, text = self.store.get("complaint").partition(b" ")
                self.complaints[int(rank)] = text

        listen(0)
        self._call("alive", time.monotonic() + seconds, listen)
        listen(0)

    def _call(self, word: str, deadline: float, for_absent: Callable[[int], None]) -> bool:
        self.store.set(f"{word}/{self._rank}", "")
        absent = set(range(self._size))
        while True:
            self.absent = absent = {r for r in absent if not self.store.check([f"{word}/{r}"])}
            if not absent or self.complaints or time.monotonic() > deadline:
                return not absent
            for rank in absent:
                for_absent(rank)
            time.sleep(_PAUSE_S)
