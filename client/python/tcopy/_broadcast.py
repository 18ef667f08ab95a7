"""One broadcast, as every rank runs it.

Of each daemon's ranks the lowest receives. Receivers that lack the same parts are a cohort, and
the source sends to each cohort on a lane of its own. The other ranks get descriptions alone.
"""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ._arguments import to_int
from ._client import Client
from ._errand import Errand
from ._errors import InvalidArgument
from ._parking import unpark
from ._peers import Peers, Report, new_bytes, to_bytes, to_tensor
from ._transfer import DIGEST_BYTES, Placement, Transfer

_MAX_DESCRIPTION_BYTES = 2 << 30
_MAX_PARTS = 1_000_000
_PIECE_BYTES = 256 << 20
_STAGED_PIECE_BYTES = 32 << 20  # two at a time are in a rank's own memory


class Order(NamedTuple):
    """What a rank was asked to do."""

    client: Client
    name: str
    source: int  # in the group
    placement: Placement


class Outcome(NamedTuple):
    version: int  # on this machine
    source_version: int
    n_moved_bytes: int | None  # by this rank, unless it has no part


def fingerprint(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def run(peers: Peers, read_order: Callable[[], Order]) -> Outcome:
    """What `read_order` raises is raised on every rank."""
    broadcast = _Broadcast(peers)
    try:
        outcome = broadcast.run(read_order)
    finally:
        broadcast.let_go()
    if broadcast.has_used_gpu:
        unpark()
    return outcome


class _Broadcast:
    _order: Order

    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._transfer: Transfer | None = None
        self._is_receiver = False
        self._marks: torch.Tensor | None = None
        self.has_used_gpu = False

    def run(self, read_order: Callable[[], Order]) -> Outcome:
        peers = self._peers
        hellos = peers.agree(lambda: self._begin(read_order()))
        peers.check_alike(hellos, "name", "name")
        peers.check_alike(hellos, "source", "src")
        source = self._order.source
        offer = hellos[source]
        leaders = {offer["daemon"]: source}
        for rank, hello in enumerate(hellos):
            leaders.setdefault(hello["daemon"], rank)
        leader = leaders[hellos[peers.rank]["daemon"]]
        self._is_receiver = leader == peers.rank != source

        versions = hellos
        if len(leaders) > 1:
            n_parts = self._read_size(offer, "n_parts", 0, _MAX_PARTS)
            n_bytes = self._read_size(offer, "description_bytes", 1, _MAX_DESCRIPTION_BYTES)
            digests = self._compare(n_parts, n_bytes)
            reports = peers.agree(lambda: self._prepare(digests))
            assembling = Errand(self._assemble)
            self._move(reports, n_parts)
            peers.agree(assembling.finish)  # nobody publishes until all have it
            versions = peers.agree(self._publish)
        n_moved_bytes = self._transfer.n_moved_bytes if self._transfer else None
        return Outcome(versions[leader]["version"], offer["version"], n_moved_bytes)

    def let_go(self) -> None:
        if transfer := self._transfer:
            self.has_used_gpu = transfer.device != "cpu"
            self._transfer = None
            transfer.close()

    def _read_size(self, offer: Report, key: str, lowest: int, highest: int) -> int:
        try:
            return to_int(offer.get(key), f"the source's {key}", lowest, highest)
        except InvalidArgument as error:
            raise self._peers.refuse(error) from None

    def _begin(self, order: Order) -> Report:
        self._order = order
        hello: dict[str, Any] = {"name": fingerprint(order.name.encode()), "source": order.source}
        hello["daemon"] = order.client.status()["instance"]
        if self._peers.rank == order.source:
            self._transfer = offer = Transfer.offer(order.client, order.name)
            hello |= {"version": offer.version, "n_parts": offer.n_parts}
            hello |= {"description_bytes": len(offer.description)}
        return hello

    def _compare(self, n_parts: int, description_bytes: int) -> torch.Tensor:
        """Give the source's digests of the parts that some receiver may have."""
        peers, (client, name, source, placement) = self._peers, self._order
        sent = self._transfer.description if self._transfer else b""
        description = peers.spread(to_tensor(sent, description_bytes), source)

        def accept() -> Report:
            if self._is_receiver:
                self._transfer = Transfer.accept(client, name, description, placement)
                if self._transfer.n_parts != n_parts:
                    raise InvalidArgument("the description is not the one that was announced")
            return {"doubts": bool(self._transfer and 1 in self._transfer.doubts)}

        digests = new_bytes(n_parts + 1, DIGEST_BYTES)
        if not any(report["doubts"] for report in peers.agree(accept)):
            return digests
        own = self._transfer.doubts if self._transfer else b""
        doubts = peers.maximum(to_tensor(own, n_parts + 1))
        peers.agree(lambda: self._transfer.digest(doubts, digests) if self._transfer else None)
        return peers.spread(digests, source)

    def _prepare(self, digests: torch.Tensor) -> Report:
        if not self._transfer:
            return {}
        report: Report = {"gpu": self._transfer.device if self._nccl_device != "cpu" else ""}
        report["is_on_host"] = self._transfer.device == "cpu"
        if self._is_receiver:
            self._marks = self._transfer.prepare(digests)
            wanted = to_bytes(self._marks.clamp(max=1))
            report["wants"] = fingerprint(wanted) if 1 in wanted else ""
        return report

    @property
    def _nccl_device(self) -> str:
        if not self._transfer or self._transfer.device == "cpu" or not self._peers.has_nccl:
            return "cpu"
        name = self._order.client._name_device(self._transfer.device)
        return name if name.startswith("cuda:") else "cpu"

    def _assemble(self) -> None:
        if self._is_receiver and (transfer := self._transfer):
            transfer.assemble()

    def _move(self, reports: list[Report], n_parts: int) -> None:
        source = self._order.source
        cohorts: dict[tuple[str, bool], dict[int, str]] = {}
        for rank, report in enumerate(reports):
            if report.get("wants"):
                kind = report["wants"], bool(report["gpu"] and reports[source]["gpu"])
                cohorts.setdefault(kind, {source: reports[source]["gpu"]})[rank] = report["gpu"]

        for gpus in cohorts.values():
            self._move_to(gpus, n_parts, all(reports[rank]["is_on_host"] for rank in gpus))

    def _move_to(self, gpus: dict[int, str], n_parts: int, is_on_hosts: bool) -> None:
        peers, source = self._peers, self._order.source
        own = self._marks if peers.rank in gpus else None
        marks = peers.maximum(new_bytes(n_parts + 1) if own is None else own)
        lane = peers.choose_lane(gpus, self._nccl_device)
        transfer = self._transfer if lane else None
        is_staged = lane and lane.device == "cpu" and not is_on_hosts
        max_bytes = _STAGED_PIECE_BYTES if is_staged else _PIECE_BYTES
        reports = peers.agree(
            lambda: {"n_pieces": transfer.cut(marks, max_bytes) if transfer else 0}
        )
        if lane and transfer:
            transfer.move(reports[peers.rank]["n_pieces"], peers, lane, source)
        else:
            for _ in range(reports[source]["n_pieces"]):
                peers.keep_pace(None, source)

    def _publish(self) -> Report:
        if not self._transfer:
            return {}
        version = self._transfer.publish() if self._is_receiver else self._transfer.version
        return {"version": version}
