"""Ranks for the tests of tcopy.distributed: processes that run what they are sent.

They are forks of one that has imported PyTorch, so a test can afford to kill some.
"""

import contextlib
import datetime
import os
import signal
import textwrap
from multiprocessing.connection import Client, Listener

from support import PATIENCE_S, start_python

import tcopy


class Rank:
    def __init__(self, address):
        self._connection = Client(address)
        self.pid = self._connection.recv()

    def start(self, source, **variables):
        self._connection.send((textwrap.dedent(source).strip(), variables))

    def finish(self):
        """The value of the last line, or the exception."""
        assert self._connection.poll(PATIENCE_S)
        return self._connection.recv()

    def run(self, source, **variables):
        self.start(source, **variables)
        result = self.finish()
        if isinstance(result, BaseException):
            raise result
        return result

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
        self._connection.close()


@contextlib.contextmanager
def nursery(folder, **environment):
    """Gives a function that makes a Rank."""
    address, source = str(folder / "ranks"), "ranks.serve(sys.argv[1])"
    environment |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with start_python(source, address, imports="ranks, sys", **environment) as process:
        try:
            assert process.stdout.readline() == "ready\n", process.stderr.read()
            yield lambda: Rank(address)
        finally:
            process.kill()


def serve(address):
    import torch

    import tcopy.distributed

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = Listener(address, backlog=16)
    print("ready", flush=True)
    while True:
        with listener.accept() as connection:
            if os.fork() == 0:
                with contextlib.suppress(EOFError):
                    _obey(connection, {"torch": torch, "dist": torch.distributed, "tcopy": tcopy})
                os._exit(0)


def _obey(connection, names):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    names |= {"join": join, "at_piece": at_piece, "os": os, "signal": signal}
    names |= {"broadcast": tcopy.distributed.broadcast, "pieces": _list_pieces()}
    connection.send(os.getpid())
    while True:
        source, variables = connection.recv()
        *lines, last = source.split("\n")
        names |= variables
        try:
            exec("\n".join(lines), names)
            connection.send(eval(last, names))
        except BaseException as error:
            names["kept"] = error  # with its traceback, which must hold no memory
            connection.send(error)


def join(port, rank, size, socket):
    import torch.distributed as dist

    os.environ["TCOPY_SOCKET"] = socket
    patience = datetime.timedelta(seconds=PATIENCE_S / 2)
    store = dist.TCPStore("127.0.0.1", port, timeout=patience)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=patience)


_actions = {}


def at_piece(number, action):
    """Runs the action before this rank sends or receives that piece, counting from now."""
    _actions[len(_pieces) + number] = action


_pieces = []


def _list_pieces():
    """From now on the list gets the size of each piece."""
    from tcopy._lane import Lane

    start_broadcast = Lane.start_broadcast

    def start_and_count(lane, tensor, root, owner=None):
        if owner:
            _actions.pop(len(_pieces), lambda: None)()
            _pieces.append(tensor.numel())
        start_broadcast(lane, tensor, root, owner)

    Lane.start_broadcast = start_and_count
    return _pieces
