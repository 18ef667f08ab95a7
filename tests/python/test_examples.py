"""The examples, each run as a user would run it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tiny_models

ROOT = Path(__file__).parents[2]


def run(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        stdout=subprocess.PIPE,
        text=True,
        timeout=300,
        check=True,
    )
    return done.stdout


def test_workers_load_a_model_once_and_answer_as_it_does_also_after_a_kill(tmp_path):
    model, tokenizer = tiny_models.save("llama", tmp_path), tiny_models.save_tokenizer(tmp_path)
    inputs = tokenizer("w5 w9 w7", return_tensors="pt")
    wanted = tokenizer.decode(model.generate(**inputs, max_new_tokens=8, do_sample=False)[0])

    printed = run(ROOT / "examples/model_workers.py", tmp_path, "--workers=2", "--prompt=w5 w9 w7")

    answers = dict(re.findall(r"worker (\d+) says '(.*)'", printed))
    assert list(answers.values()) == [wanted] * 3
    n_bytes = int(re.search(r"share version 1, of ([\d,]+) bytes", printed)[1].replace(",", ""))
    assert n_bytes == pytest.approx(model.get_memory_footprint(), rel=0.01)


def test_a_running_server_answers_from_each_new_version():
    answers = re.findall(
        r"version (\d+), step (\d+): .* = (.*)", run(ROOT / "examples/live_weights.py")
    )
    assert [(int(v), int(step)) for v, step, _ in answers] == [(v, 40 * v) for v in range(1, 6)]
    assert answers[0][2] != answers[-1][2] == "32.00"


def test_every_frame_arrives_in_order():
    printed = run(ROOT / "examples/frames.py")
    assert re.findall(r"brightness of (\d+)", printed) == list("0123456789")
