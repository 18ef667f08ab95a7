"""What several test files need. It imports no framework, so new processes can use it cheaply."""

import os
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable
from typing import Any

PATIENCE_S = 60


def wait_until(condition: Callable[[], object], explain: Callable[[], object] = str) -> None:
    deadline = time.monotonic() + PATIENCE_S / 4
    while not condition():
        assert time.monotonic() < deadline, f"still not so: {explain()}"
        time.sleep(0.002)


def start_python(source: str, *arguments: str, **environment: str) -> subprocess.Popen[str]:
    """The program has `tcopy` imported, can import this file, and has pipes for all its streams."""
    path = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    return subprocess.Popen(
        [sys.executable, "-c", "import tcopy\n" + textwrap.dedent(source), *arguments],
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
    assert (process.returncode, errors) == (0, ""), f"status {process.returncode}\n{errors}"
    return output.strip()


def values(tensor: Any) -> Any:
    return tensor.numpy().tolist()
