"""Loading a model under a name once, however many processes ask for it. It needs no framework.

The name is a cache, so it may go whenever this process holds none of its memory.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._bundle import Bundle
from ._client import Client
from ._errors import Conflict, InvalidArgument, NotFound, OutOfMemory, PermissionDenied, Timeout
from ._progress import Progress

KEY = "tcopy.origin"
# What transformers found as it loaded: above all, the keys that each worker must make itself.
REPORT_KEY = "tcopy.transformers.report"

# The choices that a change of the files cannot explain.
_LASTING = "class", "device", "dtype"
_WAYS_OUT = "choose another name, or delete this one"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


class Origin:
    """Where a model's weights come from.

    `choices` are JSON values for all that the caller chose and that changes the weights. One of
    them is "source". `files` are the source's, and may change from one load to the next. So may
    the source itself, where the caller has given an `alias` for it: a link, or a hub's branch.
    """

    def __init__(self, choices: Mapping[str, Any], files: Iterable[str], alias: str = "") -> None:
        self.alias = alias
        self.choices = json.loads(json.dumps(choices))
        self._files = sorted(files)

    def make_name(self, title: str) -> str:
        label = re.sub(r"[^\w./-]", "_", title, flags=re.ASCII)[-200:]
        return f"{label}@{digest([self.choices, os.geteuid()])}"

    def stamp(self) -> str:
        """Weights have their last change of status too, as `cp -p` keeps the other time."""
        facts = []
        for path in self._files:
            status, name = os.stat(path), os.path.basename(path)
            changed_ns = None if name.endswith(".json") else status.st_ctime_ns
            facts.append((name, status.st_size, status.st_mtime_ns, changed_ns))
        return digest(facts)


def list_own_keys(bundle: Bundle) -> set[str]:
    report = json.loads(bundle.metadata.get(REPORT_KEY, "{}"))
    return {*report.get("missing", ()), *(row[0] for row in report.get("mismatched", ()))}


def find_inheritance(client: Client, name: str) -> dict[str, str]:
    """The metadata by which loaders will still know the name, once a trainer has replaced it."""
    try:
        bundle = client.open(name)
    except (NotFound, PermissionDenied, InvalidArgument):  # a damaged name can be replaced
        return {}
    metadata = bundle.metadata if bundle._is_own else {}
    return {key: metadata[key] for key in (KEY, REPORT_KEY)} if REPORT_KEY in metadata else {}


def _refuse_owner(name: str, owner: int | None) -> Conflict:
    return Conflict(
        f"{name!r} exists, and its owner is another user, uid {owner}: choose another name"
    )


def _open_own(client: Client, name: str) -> Bundle | None:
    try:
        bundle = client.open(name)
    except NotFound:
        return None
    except PermissionDenied as error:
        owners = [row["owner"] for row in client.names() if row["name"] == name]
        raise _refuse_owner(name, owners[0]) if owners else error from None
    if not bundle._is_own:
        raise _refuse_owner(name, bundle.owner)
    return bundle


def _find(client: Client, name: str, origin: Origin) -> tuple[Bundle | None, int]:
    """Gives the bundle if it can be used, and the name's version."""
    if (bundle := _open_own(client, name)) is None:
        return None, 0
    if KEY not in bundle.metadata:
        raise Conflict(f"{name!r} exists, and no model loader published it: {_WAYS_OUT}")

    choices, stamp, alias = json.loads(bundle.metadata[KEY])
    is_same = choices.get("source") == origin.choices["source"]
    is_outdated = stamp != origin.stamp() if is_same else bool(alias) and alias == origin.alias
    for what, wanted in origin.choices.items():
        if (found := choices.get(what)) != wanted and (what in _LASTING or not is_outdated):
            raise Conflict(
                f"{name!r} exists, and was loaded with the {what} {found!r}, not {wanted!r}: "
                + _WAYS_OUT
            )
    return None if is_outdated else bundle, bundle.version


def open_loaded(client: Client, name: str, origin: Origin) -> Bundle | None:
    """Opens the name if it needs no loading. It then stays for as long as it is held."""
    return _find(client, name, origin)[0]


def _replace(
    client: Client,
    name: str,
    version: int,
    origin: Origin,
    load: Callable[[], tuple[Mapping[str, Any], dict[str, str]]],
) -> Bundle | None:
    stamp = origin.stamp()
    try:
        tensors, metadata = load()
    except OutOfMemory:
        if not version:
            raise
        tensors = None
    if tensors is None:  # the outdated version may be what takes the room
        with contextlib.suppress(NotFound):
            client.unpublish(name)
        version, (tensors, metadata) = 0, load()

    if origin.stamp() != stamp:
        raise Conflict(f"{origin.choices['source']} changed while it was being loaded")
    metadata = metadata | {KEY: json.dumps([origin.choices, stamp, origin.alias])}
    options: dict[str, Any] = {"keep_strides": True, "evict": "cache"}
    try:
        client.publish(name, tensors, metadata, if_version=version, **options)
    except Conflict:
        if not version or any(row["name"] == name for row in client.names()):
            raise
        client.publish(name, tensors, metadata, if_version=0, **options)  # the old one made room
    return open_loaded(client, name, origin)  # while `tensors` still keep it from going


def open_once(
    client: Client,
    name: str,
    origin: Origin,
    load: Callable[[], tuple[Mapping[str, Any], dict[str, str]]],
) -> Bundle:
    """Opens the caller's own `name`, after publishing what `load` gives if nobody has.

    Of those who race, one calls `load`, and if it dies the next does. It may be called twice.
    """
    with Progress(f"waiting for another process to load {name}") as waiting:
        while (bundle := open_loaded(client, name, origin)) is None:
            has_lock = False
            try:
                with client.lock(name, timeout=0.25):
                    has_lock = True
                    waiting.close()
                    bundle, version = _find(client, name, origin)
                    if bundle is None:
                        bundle = _replace(client, name, version, origin, load)
            except Timeout:
                if has_lock:
                    raise
                waiting(0, 0)
    return bundle
