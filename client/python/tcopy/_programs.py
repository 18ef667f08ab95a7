"""The programs in the package, and the commands that pip installs for them."""

import os
import signal
import sys
from typing import NoReturn


def locate(name: str) -> str:
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", name)


def _become(name: str) -> NoReturn:
    # Python ignores these, and that would be inherited.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(locate(name), [locate(name), *sys.argv[1:]])


def tcopyd() -> NoReturn:
    _become("tcopyd")


def tcopyctl() -> NoReturn:
    _become("tcopyctl")
