"""One private daemon for all the tests, each of which must leave it empty."""

import contextlib
import gc
from collections.abc import Iterator

import pytest
from support import wait_until

import tcopy


@pytest.fixture(scope="session")
def shared_daemon() -> Iterator[tcopy.Daemon]:
    with tcopy.start_daemon("--memory-limit", "cpu=4G") as daemon:
        yield daemon
    gc.unfreeze()


def _check_is_empty(daemon: tcopy.Daemon) -> None:
    gc.collect()
    with tcopy.connect(daemon.socket) as observer:
        for entry in observer.names():
            with contextlib.suppress(tcopy.NotFound):  # an ephemeral one may go by itself
                observer.unpublish(entry["name"])
        wait_until(lambda: observer.status()["storages"] == 0, observer.clients)
    # What has survived holds no tensor. The frameworks' objects would make every collection slow.
    gc.freeze()


@pytest.fixture
def daemon(shared_daemon: tcopy.Daemon) -> Iterator[tcopy.Daemon]:
    """$TCOPY_SOCKET names it. Afterwards its names are deleted, and no storage may be left."""
    yield shared_daemon
    _check_is_empty(shared_daemon)


@pytest.fixture
def client(daemon: tcopy.Daemon) -> Iterator[tcopy.Client]:
    with tcopy.connect(daemon.socket) as connected:
        yield connected
        # Closing it would hide a leaked handle.
        _check_is_empty(daemon)
