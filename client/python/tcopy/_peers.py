"""The ranks of one process group: how they agree, and how they fail together.

A rank whose own step fails still takes part, so all raise its error and stay in step. Any other
failure leaves them out of step for good. Then each closes its lanes, which fails the others, and
a roll call finds who was the cause.
"""

import contextlib
import itertools
import json
import socket
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist

from ._errand import Errand
from ._errors import BY_STATUS, Disconnected, Error, InvalidArgument, Timeout
from ._lane import Lane
from ._roll import Roll

Report = dict[str, Any]

_REPORT_BYTES = 192
_MESSAGE_BYTES = 2048
_MAX_LANES = 8
_MAX_ROLL_CALL_S = 3
_MAX_NAMED = 8


class _LateError(Exception):
    """A wait for the other ranks has run out."""


class _LinkError(Exception):
    """torch.distributed has lost a connection."""


def to_tensor(data: bytes, n_bytes: int) -> torch.Tensor:
    padded = bytearray(data[:n_bytes].ljust(n_bytes, b"\0"))
    return torch.frombuffer(padded, dtype=torch.uint8)


def to_bytes(tensor: torch.Tensor) -> bytes:
    data = bytearray(tensor.numel())
    torch.frombuffer(data, dtype=torch.uint8).copy_(tensor.view(-1))
    return bytes(data)


def new_bytes(*shape: int) -> torch.Tensor:
    """Whatever PyTorch's default device is."""
    return torch.zeros(shape, dtype=torch.uint8, device="cpu")


def _to_line(data: bytes) -> str:
    text = data.rstrip(b"\0").decode(errors="replace")
    return "".join(char if char.isprintable() else "?" for char in text)


class Peers:
    """`numbers` are what users call the ranks. Every call but `session` belongs inside one."""

    def __init__(self, store: Any, rank: int, numbers: list[int], has_nccl: bool) -> None:
        self.rank, self.numbers, self.has_nccl = rank, numbers, has_nccl
        self.is_broken = False
        self._everyone = tuple(range(len(numbers)))
        self._roll = Roll(store, rank, len(numbers))
        self._control: Lane | None = None
        self._lanes: dict[object, Lane | None] = {}  # the least recently used first
        self._lane_numbers = itertools.count()
        self._machines: list[str] = []
        self._agreed: Error | None = None
        self._wait_s = self._roll_call_s = 0.0

    def title(self, rank: int) -> str:
        machine = f" on {self._machines[rank]}" if self._machines else ""
        return f"rank {self.numbers[rank]}{machine}"

    @contextlib.contextmanager
    def session(self, doing: str, timeout_s: float) -> Iterator[None]:
        """Each wait in it, with the roll call that may follow, ends within `timeout_s`."""
        if self.is_broken:
            raise Disconnected(
                f"cannot {doing}: an earlier failure has left the ranks out of step: "
                "make a new process group"
            )
        self._roll_call_s = min(timeout_s / 4, _MAX_ROLL_CALL_S)
        self._wait_s = timeout_s - 1.25 * self._roll_call_s
        try:
            if self._control is None:
                self._connect()
            yield
        except BaseException as error:
            # A traceback must not keep the memory that its frames were using.
            traceback.clear_frames(error.__traceback__)
            if error is self._agreed:
                self._agreed = None
                error.args = (f"cannot {doing}: {error}",)
            elif cause := self._break(error):
                kind = Timeout if isinstance(error, _LateError) else Disconnected
                raise kind(f"cannot {doing}: {cause}") from None
            raise

    def agree(self, step: Callable[[], Report | None]) -> list[Report]:
        """Give each rank's report of its step, or on every rank, raise the first's failure."""
        message = ""
        try:
            report = step() or {}
        except Error as error:
            kinds = [status for status, kind in enumerate(BY_STATUS) if isinstance(error, kind)]
            report, message = {"failure": kinds[1] if len(kinds) > 2 else 0}, str(error)

        rows = new_bytes(len(self.numbers), _REPORT_BYTES)
        text = json.dumps(report, ensure_ascii=False).encode()
        self._all.start_gather(rows, to_tensor(text, _REPORT_BYTES))
        self.finish(self._all)
        data = to_bytes(rows)
        reports: list[Report] = [
            json.loads(data[at : at + _REPORT_BYTES].rstrip(b"\0"))
            for at in range(0, len(data), _REPORT_BYTES)
        ]
        for rank, report in enumerate(reports):
            if "failure" in report:
                text = to_bytes(self.spread(to_tensor(message.encode(), _MESSAGE_BYTES), rank))
                kind = BY_STATUS[report["failure"]]
                raise self.refuse(kind(f"{self.title(rank)}: {_to_line(text)}"))
        return reports

    def refuse(self, error: Error) -> Error:
        """Mark an error that every rank is about to raise."""
        self._agreed = error
        return error

    def check_alike(self, reports: list[Report], key: str, what: str) -> None:
        for rank, report in enumerate(reports):
            if report.get(key) != reports[0].get(key):
                ranks = f"{self.title(0)} and {self.title(rank)}"
                raise self.refuse(InvalidArgument(f"{ranks} were not given the same {what}"))

    def spread(self, tensor: torch.Tensor, root: int) -> torch.Tensor:
        self._all.start_broadcast(tensor, root)
        self.finish(self._all)
        return tensor

    def maximum(self, tensor: torch.Tensor) -> torch.Tensor:
        self._all.start_maximum(tensor)
        self.finish(self._all)
        return tensor

    def choose_lane(self, gpus: dict[int, str], device: str) -> Lane | None:
        """The lane among these ranks, if this is one. Every rank asks, so that all keep the same.

        It is NCCL's if each has a GPU of its own, which here is `device`.
        """
        members = tuple(sorted(gpus))
        is_nccl = all(gpus.values()) and len(set(gpus.values())) == len(gpus)
        if members == self._everyone and not is_nccl:
            return self._all

        key = tuple(sorted(gpus.items())) if is_nccl else members
        if key in self._lanes:
            lane = self._lanes.pop(key)
        else:
            number = next(self._lane_numbers)
            device = device if is_nccl else "cpu"
            lane = self._open_lane(f"lane/{number}", members, device) if self.rank in gpus else None
        self._lanes[key] = lane
        if len(self._lanes) > _MAX_LANES and (old := self._lanes.pop(next(iter(self._lanes)))):
            old.retire()
        return lane

    def keep_pace(self, lane: Lane | None, source: int) -> None:
        """After each piece, so that the ranks outside its lane never wait for more than one."""
        if not lane or lane.members != self._everyone:
            self.spread(new_bytes(1), source)

    def finish(self, lane: Lane) -> None:
        """Wait for its oldest operation."""
        self._wait(lane.finishes_within)

    @property
    def _all(self) -> Lane:
        assert self._control
        return self._control

    def _wait(self, ends_within: Callable[[float], bool]) -> None:
        """One that is long also asks if others have failed, so as to be at their roll call."""
        deadline, pause_s = time.monotonic() + self._wait_s, self._roll_call_s / 2
        asking: Errand[bool] | None = None
        try:
            while not ends_within(min(pause_s, max(deadline - time.monotonic(), 0))):
                if time.monotonic() >= deadline or (asking and asking.result):
                    raise _LateError
                if not (asking and asking.is_alive()):
                    asking = Errand(self._roll.has_failed)
                pause_s = self._roll_call_s / 8
        except RuntimeError as error:
            raise _LinkError(str(error)) from None

    def _open_lane(self, prefix: str, members: tuple[int, ...], device: str) -> Lane:
        store = dist.PrefixStore(prefix, self._roll.store)
        opening = Errand(lambda: Lane(store, members, self.rank, device, self._wait_s))
        self._wait(opening.ends_within)
        assert opening.result
        return opening.result

    def _connect(self) -> None:
        meeting = Errand(lambda: self._roll.meet(self._wait_s))
        if not meeting.ends_within(self._wait_s + self._roll_call_s / 8) or not meeting.result:
            raise _LateError
        self._control = self._open_lane("all", self._everyone, "cpu")
        reports = self.agree(lambda: {"machine": _to_line(socket.gethostname().encode())[:64]})
        self._machines = [_to_line(str(report["machine"]).encode()) for report in reports]

    def _break(self, error: BaseException) -> str | None:
        """Give the cause, or None if it is this very error."""
        self.is_broken = True
        is_own = not isinstance(error, _LateError | _LinkError | dist.DistError)
        complaint = (str(error) or type(error).__name__) if is_own else ""
        if is_own and self._roll.store:  # before the others notice
            Errand(lambda: self._roll.call_after_failure(complaint, 0)).join(self._roll_call_s)
        for lane in (*self._lanes.values(), self._control):
            if lane:
                lane.abort()
        if is_own:
            return None

        if self._roll.store:
            self._roll.absent = set()
            seconds = self._roll_call_s * 0.9
            calling = Errand(lambda: self._roll.call_after_failure("", seconds))
            calling.join(self._roll_call_s)
            if not self._roll.absent and (calling.is_alive() or calling.error):
                return (
                    "the other ranks and the process group's store do not answer: either this "
                    f"machine is cut off, or the store's is gone, which is usually {self.title(0)}"
                )
        return self._explain(error)

    def _explain(self, error: BaseException) -> str:
        for rank, text in self._roll.complaints.items():
            return f"{self.title(rank)} has given up: {_to_line(text[:_MESSAGE_BYTES])}"
        if absent := sorted(self._roll.absent):
            named = ", ".join(map(self.title, absent[:_MAX_NAMED]))
            more = f" and {len(absent) - _MAX_NAMED} more" if len(absent) > _MAX_NAMED else ""
            return f"no answer from {named}{more}: dead, stalled or cut off"
        if isinstance(error, _LateError):
            return f"all ranks are alive, but one took over {self._wait_s:.3g} s, or a link is down"
        return f"all ranks are alive, but a connection failed: {_to_line(str(error).encode())}"
