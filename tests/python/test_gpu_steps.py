"""The GPU bundle's steps that can also run on the host, so that their own logic is tested."""

import subprocess
import sys
from pathlib import Path

import pytest

import tcopy

STEPS = Path(__file__).parents[1] / "gpu/python"


@pytest.mark.parametrize("command", ["frameworks.py torch jax", "model.py"])
def test_a_step_passes_on_the_host(command):
    with tcopy.start_daemon():
        script, *arguments = command.split()
        printed = subprocess.check_output(
            [sys.executable, STEPS / script, *arguments, "--device=cpu"], text=True, timeout=300
        )
    assert " on cpu" in printed.splitlines()[-1]
