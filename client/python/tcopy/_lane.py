"""A lane: one of torch.distributed's backends among some ranks, with waits that can be given up."""

import collections
import contextlib
import datetime
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from . import _core
from ._errand import Errand

_POLL_S = 0.0001
_CLOSING_S = 0.5
# Every wait here ends sooner.
_LONG = datetime.timedelta(days=365)


class _Operation(NamedTuple):
    work: Any
    ends_within: Callable[[float], bool]
    # Gloo never ends an operation whose connection closes in the middle of a message.
    may_miss_a_death: bool


class Lane:
    """Gloo for the host, or NCCL for a GPU. Operations are finished in their order."""

    def __init__(
        self, store: Any, members: tuple[int, ...], rank: int, device: str, timeout_s: float
    ) -> None:
        self.members, self.device = members, device
        self._pending: collections.deque[_Operation] = collections.deque()
        # Of their memory: apart, since a traceback may keep an operation.
        self._owners: collections.deque[object] = collections.deque()
        place = store, members.index(rank), len(members)
        if device == "cpu":
            self._backend = dist.ProcessGroupGloo(*place, datetime.timedelta(seconds=timeout_s))
        else:
            self._backend = _new_nccl(*place)
            # Its first operation connects, and blocks: so let that be here.
            self.start_broadcast(torch.zeros(1, device=device), members[0])
            if not self.finishes_within(timeout_s):
                raise RuntimeError("NCCL did not connect in time")

    def start_broadcast(self, tensor: torch.Tensor, root: int, owner: object = None) -> None:
        """`owner` is kept for as long as the backend may touch the tensor."""
        options = dist.BroadcastOptions()
        options.rootRank, options.timeout = self.members.index(root), _LONG
        with torch.cuda.device(self.device if tensor.is_cuda else -1):
            self._start(self._backend.broadcast, [tensor], options, owner=owner)

    def start_maximum(self, tensor: torch.Tensor) -> None:
        options = dist.AllreduceOptions()
        options.reduceOp, options.timeout = dist.ReduceOp.MAX, _LONG
        self._start(self._backend.allreduce, [tensor], options)

    def start_gather(self, rows: torch.Tensor, own: torch.Tensor) -> None:
        options = dist.distributed_c10d.AllgatherOptions()
        options.timeout = _LONG
        self._start(self._backend.allgather, [list(rows)], [own], options, is_large=False)

    def finishes_within(self, seconds: float) -> bool:
        """Whether the oldest operation does. If it has failed, that is a RuntimeError."""
        oldest = self._pending[0]
        if oldest.ends_within(seconds):
            oldest.work.wait()
            self._drop_oldest()
            return True
        if oldest.may_miss_a_death:
            for peer in self._others:
                self._ask_for_nothing(peer)
        return False

    def retire(self) -> None:
        """With nothing pending."""
        if self.device != "cpu":
            self._backend.shutdown()

    def abort(self) -> None:
        """Close the connections, so that the other ranks fail too, and let go of all memory."""
        if self.device != "cpu":
            Errand(self._backend.abort).join(_CLOSING_S)
            deadline = time.monotonic() + _CLOSING_S
            while self._pending and self._pending[0].ends_within(deadline - time.monotonic()):
                self._drop_oldest()
            _core.keep_for_ever(self._owners)
            return

        # Gloo's abort does nothing, but any time-out closes all of its connections.
        for peer in self._others:
            with contextlib.suppress(RuntimeError):
                self._ask_for_nothing(peer).wait(datetime.timedelta(milliseconds=1))
        if not all(operation.ends_within(_POLL_S) for operation in self._pending):
            _core.keep_for_ever(self._backend)  # whose destructor would wait for them
        self._pending.clear()
        self._owners.clear()

    def _drop_oldest(self) -> None:
        self._pending.popleft()
        self._owners.popleft()

    @property
    def _others(self) -> list[int]:
        return [peer for peer in range(len(self.members)) if peer != self._backend.rank()]

    def _ask_for_nothing(self, peer: int) -> Any:
        """Nobody sends this. It raises at once if the connection to that peer is closed."""
        return self._backend.recv([torch.empty(1, device="cpu")], peer, 0)

    def _start(
        self, start: Any, *arguments: Any, owner: object = None, is_large: bool = True
    ) -> None:
        self._owners.append(owner)  # first, as Ctrl-C may come at any moment
        work = start(*arguments)
        if self.device == "cpu":
            ended = threading.Event()
            work.get_future().add_done_callback(lambda _: ended.set())
            self._pending.append(_Operation(work, ended.wait, is_large))
        else:
            self._pending.append(_Operation(work, functools.partial(_poll, work), False))


def _new_nccl(store: Any, rank: int, size: int) -> Any:
    """Without a watchdog, which at a peer's death would end this process and then the whole job."""
    options = dist.ProcessGroupNCCL.Options()
    options._timeout = _LONG
    variable = "TORCH_NCCL_BLOCKING_WAIT"  # is read by the constructor alone
    before, os.environ[variable] = os.environ.get(variable), "1"
    try:
        return dist.ProcessGroupNCCL(store, rank, size, options)
    finally:
        del os.environ[variable]
        if before is not None:
            os.environ[variable] = before


def _poll(work: Any, seconds: float) -> bool:
    """NCCL's futures are done once the work is queued."""
    deadline = time.monotonic() + seconds
    while not work.is_completed():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_S)
    return True


def has_nccl() -> bool:
    return bool(dist.is_nccl_available() and torch.cuda.is_available())
