"""What several test files need. It imports no framework, so new processes can use it cheaply."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

PATIENCE_S = 60

# A process that has copied a GPU array keeps its staging, and the stand-in driver reports that.
_KEPT_UNTIL_EXIT = re.compile(
    r"CUDA stand-in, process \d+: leaked \d+ from cu(Stream|Event|Mem(Host)?Alloc).*\n"
)


def wait_until(condition: Callable[[], object], explain: Callable[[], object] = str) -> None:
    deadline = time.monotonic() + PATIENCE_S / 4
    while not condition():
        assert time.monotonic() < deadline, f"still not so: {explain()}"
        time.sleep(0.002)


def start_python(
    source: str, *arguments: str, imports: str = "tcopy", **environment: str
) -> subprocess.Popen[str]:
    """The program has `tcopy` imported, can import this file, and has pipes for all its streams."""
    path = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    return subprocess.Popen(
        [sys.executable, "-c", f"import {imports}\n" + textwrap.dedent(source), *arguments],
        env=os.environ | {"PYTHONPATH": path} | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_python(source: str, *arguments: str, **environment: str) -> str:
    """Gives the output of a program, which must succeed with no complaint."""
    with start_python(source, *arguments, **environment) as process:
        try:
            output, errors = process.communicate(timeout=PATIENCE_S)
        finally:
            process.kill()
    errors = _KEPT_UNTIL_EXIT.sub("", errors)
    assert (process.returncode, errors) == (0, ""), f"status {process.returncode}\n{errors}"
    return output.strip()


def values(tensor: Any) -> Any:
    return tensor.numpy().tolist()


@contextlib.contextmanager
def interrupt_soon(after_s: float = 0) -> Iterator[None]:
    """Ctrl-C, from a thread that can run only if the main one lets go of the GIL."""
    may_go = threading.Event()

    def interrupt() -> None:
        may_go.wait()
        time.sleep(after_s)
        os.kill(os.getpid(), signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(PATIENCE_S)
    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        may_go.set()
        yield
    except KeyboardInterrupt:
        pass
    else:
        raise AssertionError("the call was not interrupted")
    finally:
        sys.setswitchinterval(interval)
        signal.signal(signal.SIGINT, handler)
        thread.join()


def in_child(work: Callable[[], object]) -> Callable[[], int]:
    """Forks, and gives a function that waits for the child's status: 1 if `work` raises."""
    if pid := os.fork():
        return lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        signal.alarm(PATIENCE_S)
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def n_storages(client: Any) -> int:
    return int(client.status()["storages"])
