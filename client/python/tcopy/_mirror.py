"""python -m tcopy.distributed: keeps names on every machine as they are on one.

The ranks meet once a beat, or as soon as the source has news, so no wait of theirs runs out while
nothing is published. Each says which names have changed on its machine, and those are broadcast.
"""

import argparse
import asyncio
import contextlib
import datetime
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from . import _broadcast
from ._arguments import suggest, to_mode, to_name_policy, to_text
from ._client import Client
from ._connecting import connect
from ._errors import Error, InvalidArgument, NotFound, Timeout
from ._lane import has_nccl
from ._peers import Peers, Report
from ._transfer import Placement

_BEAT_S = 1
_RETRY_S = 5
_MIN_TIMEOUT_S = 4


def _log(message: str) -> None:
    print(f"tcopy.distributed: {message}", file=sys.stderr, flush=True)


def _describe_origin(row: dict[str, Any] | None) -> Report:
    source = row["source"] or {} if row else {}
    if "machine" not in source:
        return {"is_original": row is not None}
    machine = _broadcast.fingerprint(str(source["machine"]).encode())
    return {"is_original": False, "machine": machine, "version": source["version"]}


def _may_replace(copy: Report, other: Report) -> bool:
    if "machine" not in other:
        return not other["is_original"]
    return bool(other["machine"] == copy["machine"] and other["version"] <= copy["version"])


async def _await_news(client: Client, versions: dict[str, int]) -> None:
    opens = [
        asyncio.ensure_future(client.open_async(name, newer_than=version, timeout=_BEAT_S))
        for name, version in versions.items()
    ]
    await asyncio.wait(opens, return_when=asyncio.FIRST_COMPLETED)
    for opening in opens:
        opening.cancel()
    for opened in await asyncio.gather(*opens, return_exceptions=True):
        if not isinstance(opened, BaseException):
            opened.close()


class _Mirror:
    def __init__(self, peers: Peers, arguments: argparse.Namespace) -> None:
        self._peers, self._arguments = peers, arguments
        self._names = list(dict.fromkeys(arguments.names))
        policy = to_name_policy(arguments.evict, arguments.persistent)
        self._placement = Placement(arguments.device, arguments.mode, policy)
        self._mirrored: dict[str, tuple[str, int]] = {}  # the daemon, and the version on it
        self._retry_at = dict.fromkeys(self._names, 0.0)
        self._said: dict[str, str] = {}  # of each name's trouble, or with "", the daemons'
        self._daemon = ""
        self._rows: dict[str, dict[str, Any]] = {}
        self._due: list[str] = []

        with peers.session("start", arguments.timeout):
            reports = peers.agree(self._introduce)
            peers.check_alike(reports, "names", "names")
            claims = {report["daemon"]: r for r, report in enumerate(reports) if report["claims"]}
            if len(claims) > 1:
                titles = " and ".join(peers.title(rank) for rank in list(claims.values())[:2])
                raise peers.refuse(InvalidArgument(f"{titles} were both given --source"))
        self._source, self._is_claimed = min(claims.values(), default=0), bool(claims)
        _log(f"this is {peers.title(peers.rank)}, and the source is {peers.title(self._source)}")

    def run(self) -> NoReturn:
        while True:
            self._due.clear()
            if not self._try("", "look at the names", self._beat):
                time.sleep(_BEAT_S)
            for name in self._due:
                if not self._try(name, f"mirror {name!r}", functools.partial(self._mirror, name)):
                    self._retry_at[name] = time.monotonic() + _RETRY_S

    def _introduce(self) -> Report:
        timeout_s = self._arguments.timeout / 2
        self._client = connect(self._arguments.socket, timeout_s)
        for name in self._names:  # refuses what can be no name
            with contextlib.suppress(NotFound, Timeout):
                self._client.open(to_text(name, "a name"), newer_than=2**63 - 1)
        return {
            "names": _broadcast.fingerprint("\0".join(self._names).encode()),
            "daemon": self._client.status()["instance"],
            "claims": self._arguments.source,
        }

    def _try(self, topic: str, doing: str, work: Callable[[], None]) -> bool:
        """A failure that leaves the ranks in step is only logged."""
        try:
            with self._peers.session(doing, self._arguments.timeout):
                work()
        except Error as error:
            if self._peers.is_broken:
                raise
            self._say(topic, f"{error}; trying again")
            return False
        self._said.pop(topic, None)
        return True

    def _say(self, topic: str, message: str) -> None:
        if self._said.get(topic) != message:
            self._said[topic] = message
            _log(message)

    def _look(self) -> None:
        self._daemon = self._client.status()["instance"]
        self._rows = {row["name"]: row for row in self._client.names()}

    def _has_changed(self, name: str) -> bool:
        return self._mirrored.get(name) != (self._daemon, self._version(name))

    def _version(self, name: str) -> int:
        return int(self._rows[name]["version"]) if name in self._rows else 0

    def _is_ready(self, name: str) -> bool:
        return name in self._rows and time.monotonic() >= self._retry_at[name]

    def _look_for_news(self) -> None:
        self._look()
        if self._peers.rank == self._source and not any(
            self._is_ready(name) and self._has_changed(name) for name in self._names
        ):
            asyncio.run(_await_news(self._client, {n: self._version(n) for n in self._names}))
            self._look()

    def _beat(self) -> None:
        peers = self._peers
        peers.agree(self._look_for_news)
        is_source = peers.rank == self._source
        flags = [
            (
                self._has_changed(name),
                is_source and self._is_ready(name),
                is_source and name not in self._rows,
            )
            for name in self._names
        ]
        combined = peers.maximum(torch.tensor(flags, dtype=torch.uint8)).tolist()
        for name, (has_changed, is_ready, is_absent) in zip(self._names, combined, strict=True):
            if has_changed and is_ready:
                self._due.append(name)
            elif is_absent:
                absent = f"{name!r} is not published on {peers.title(self._source)}"
                hint = suggest(name, self._rows) if is_source else ""
                self._say(name, f"{absent}, so the others keep what they have{hint}")

    def _mirror(self, name: str) -> None:
        start = time.monotonic()
        if not self._is_claimed:
            self._refuse_stale_copy(name)
        order = _broadcast.Order(self._client, name, self._source, self._placement)
        version, source_version, n_bytes = _broadcast.run(self._peers, lambda: order)
        is_news = self._mirrored.get(name) != (self._daemon, version)
        self._mirrored[name] = self._daemon, version
        if n_bytes or (is_news and n_bytes is not None):
            done = "sent" if self._peers.rank == self._source else f"is version {version} here, got"
            figures = f"{n_bytes:,} bytes in {time.monotonic() - start:.2f} s"
            _log(f"{name!r} version {source_version} {done} {figures}")

    def _refuse_stale_copy(self, name: str) -> None:
        """After an elastic restart rank 0 may be any machine, with a copy of an old version."""
        peers = self._peers
        reports = peers.agree(lambda: _describe_origin(self._rows.get(name)))
        for rank, report in enumerate(reports):
            if "machine" in reports[self._source] and not _may_replace(
                reports[self._source], report
            ):
                raise peers.refuse(
                    InvalidArgument(
                        f"{peers.title(self._source)} has only a copy, and {peers.title(rank)} "
                        "may have a newer version: give --source on one machine"
                    )
                )


def _read_mode(text: str) -> int:
    try:
        return to_mode(int(text, 8))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected octal, as in 640, not {text!r}") from None


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "torchrun ... -m tcopy.distributed",
        description="Keep names on every machine as they are on one: by default, rank 0's.",
    )
    add = parser.add_argument
    add("names", nargs="+", metavar="NAME", help="the same on every machine")
    add("--source", action="store_true", help="the names come from this machine")
    add("--device", help="for all that arrives (default: the host or a GPU, as at the source)")
    add("--mode", type=_read_mode, default=0o600, help="of what arrives, in octal (default: 600)")
    add(
        "--evict",
        type=lambda text: text.strip().lower(),
        choices=("never", "spill"),
        default="never",
        help="what becomes of an idle name when memory is short (default: never)",
    )
    add("--persistent", action="store_true", help="keep what arrives in the daemon's state folder")
    add("--socket", help="the daemon's (default: $TCOPY_SOCKET, or the usual places)")
    add(
        "--timeout",
        type=float,
        default=60,
        help="seconds until a rank is given up: 4 or more (default: 60)",
    )
    arguments = parser.parse_args()
    if not _MIN_TIMEOUT_S <= arguments.timeout <= 1e7:
        parser.error(f"--timeout must be from {_MIN_TIMEOUT_S} to 10000000 seconds")
    if not {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        parser.error("run it under torchrun, or set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT")
    return arguments


def main() -> NoReturn:
    """It ends only by failing, so that torchrun starts it again."""
    arguments, status = _parse_arguments(), 1
    is_elastic = os.environ.get("TORCHELASTIC_RUN_ID", "none") != "none"
    if is_elastic and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        _log("with c10d, set TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1, or torchrun fails at a join")
    try:
        timeout = datetime.timedelta(seconds=arguments.timeout)
        store, rank, size = next(dist.rendezvous("env://", timeout=timeout))
        _Mirror(Peers(store, rank, list(range(size)), has_nccl()), arguments).run()
    except (Error, dist.DistError) as error:
        _log(str(error).partition("\n")[0])
    except KeyboardInterrupt:
        status = 130
    os._exit(status)  # PyTorch's threads may be waiting for a rank that is gone
