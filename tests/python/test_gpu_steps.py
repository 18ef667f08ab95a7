"""The GPU bundle's steps that can also run on the host, so that their own logic is tested."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers

import tcopy

STEPS = Path(__file__).parents[1] / "gpu/python"


def run_on_host(command):
    """Gives the lines that the step prints."""
    script, *arguments = command.split()
    with tcopy.start_daemon():
        return subprocess.check_output(
            [sys.executable, STEPS / script, *arguments, "--device=cpu"], text=True, timeout=300
        ).splitlines()


@pytest.mark.parametrize(
    "command",
    ["frameworks.py torch jax", "model.py", "pretrained.py", "channels.py", "broadcast.py"],
)
def test_a_step_passes_on_the_host(command):
    assert " on cpu" in run_on_host(command)[-1]


def test_the_main_job_runs_pytorch_before_the_kills_and_after_them():
    lines = run_on_host("main_job.py")
    ran = f"maps every byte right; PyTorch: torch {torch.__version__} ran it with no copy"
    assert f"the holder {ran}" in lines
    assert f"the successor {ran}" in lines
    assert "104 tensors of 87 MiB on cpu" in lines[-1]


def test_the_main_jobs_checkpoint_and_forward_pass_are_berts(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(STEPS)
    checkpoint = importlib.import_module("checkpoint")
    checkpoint.Checkpoint().save(tmp_path / "model.safetensors")
    state = safetensors.torch.load_file(tmp_path / "model.safetensors")
    words = torch.arange(64).view(2, 32) * 400

    sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
    model = transformers.BertModel(transformers.BertConfig(**sizes)).eval()
    model.load_state_dict({key: state[key] for key in state.keys() - {checkpoint.POSITION_IDS}})
    with torch.inference_mode():
        found = checkpoint.encode(torch, state, words)
        torch.testing.assert_close(found, model(words).pooler_output, rtol=1e-4, atol=1e-4)
    assert not torch.allclose(found[0], found[1], rtol=1e-2, atol=1e-2)
