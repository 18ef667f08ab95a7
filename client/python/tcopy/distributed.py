"""Names on many machines, over torch.distributed.

>>> tcopy.distributed.broadcast("model")  # on every rank: each machine now has rank 0's

`torchrun ... -m tcopy.distributed model` does that whenever the name changes.
"""

import contextlib
import weakref
from typing import Any

import torch.distributed as dist

from . import _broadcast
from ._arguments import to_device, to_int, to_milliseconds, to_mode, to_name_policy, to_text
from ._client import Client
from ._connecting import choose_client
from ._errors import InvalidArgument
from ._lane import has_nccl
from ._peers import Peers
from ._transfer import Placement

__all__ = ["broadcast"]

_LONGEST_TIMEOUT_S = 1e7

_peers: weakref.WeakKeyDictionary[Any, Peers] = weakref.WeakKeyDictionary()


def _choose_group(group: Any) -> Any:
    if not dist.is_initialized():
        raise InvalidArgument(
            "there is no process group: call torch.distributed.init_process_group"
        )
    if group is not None and not isinstance(group, dist.ProcessGroup):
        raise InvalidArgument("group must be a process group of which this rank is a member")
    return dist.group.WORLD if group is None else group


def _find_peers(group: Any) -> Peers:
    if group not in _peers:
        store = dist.distributed_c10d._get_process_group_store(group)
        numbers = dist.get_process_group_ranks(group)
        is_nccl = "nccl" in dist.get_backend_config(group) and has_nccl()
        _peers[group] = Peers(store, group.rank(), numbers, is_nccl)
    return _peers[group]


def _choose_timeout(timeout: float | None, group: Any) -> float:
    """A wrong one is refused later, together with the other ranks."""
    with contextlib.suppress(InvalidArgument):
        if timeout is not None and to_milliseconds(timeout, "timeout") != 0:
            return min(float(timeout), _LONGEST_TIMEOUT_S)
    return float(group._get_backend(group._device_types[0]).options._timeout.total_seconds())


def broadcast(
    name: str,
    src: int = 0,
    group: Any = None,
    client: Client | None = None,
    device: Any = None,
    *,
    mode: int = 0o600,
    evict: str = "never",
    persistent: bool = False,
    timeout: float | None = None,
) -> int:
    """Publish the version of `name` on rank `src`'s machine on all, and give this machine's number.

    Every rank of `group` calls it. One rank of each daemon receives, and only the tensors whose
    bytes differ there. They go to `device`: by default the host's stay on the host, and the others
    go to the rank's current GPU. `mode`, `evict` and `persistent` are as in `Client.publish`.

    If any rank fails, all raise. `timeout` is for each wait, and by default is the group's. After
    a rank has died or stalled, the group serves no more broadcasts.
    """
    group = _choose_group(group)
    peers, timeout_s = _find_peers(group), _choose_timeout(timeout, group)

    def read_order() -> _broadcast.Order:
        if to_milliseconds(timeout, "timeout") == 0:
            raise InvalidArgument("a timeout of 0 leaves no time for the other ranks")
        if to_int(src, "src") not in peers.numbers:
            raise InvalidArgument(f"src is {src}, and the group has no such rank")
        placement = Placement(to_device(device), to_mode(mode), to_name_policy(evict, persistent))
        source = peers.numbers.index(src)
        return _broadcast.Order(choose_client(client), to_text(name, "name"), source, placement)

    with peers.session(f"broadcast {name!r}", timeout_s):
        return _broadcast.run(peers, read_order).version


if __name__ == "__main__":
    from ._mirror import main

    main()
