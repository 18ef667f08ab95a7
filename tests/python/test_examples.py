"""The examples, each run as a user would run it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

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


def save_tiny_model(folder):
    """It has tied weights, and buffers outside its state dict."""
    import tokenizers
    import torch
    import transformers

    words = {f"w{number}": number for number in range(64)}
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="w0"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=splitter)
    config = transformers.LlamaConfig(
        vocab_size=len(words),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        tie_word_embeddings=True,
        initializer_range=0.5,
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config).eval()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def test_workers_load_a_model_once_and_answer_as_it_does_also_after_a_kill(tmp_path):
    model, tokenizer = save_tiny_model(tmp_path)
    inputs = tokenizer("w5 w9 w7", return_tensors="pt")
    wanted = tokenizer.decode(model.generate(**inputs, max_new_tokens=8, do_sample=False)[0])

    printed = run(ROOT / "examples/model_workers.py", tmp_path, "--workers=2", "--prompt=w5 w9 w7")

    answers = dict(re.findall(r"worker (\d+) says '(.*)'", printed))
    assert list(answers.values()) == [wanted] * 3
    assert printed.count(" loads ") == 1
    n_bytes = int(re.search(r"share ([\d,]+) bytes", printed)[1].replace(",", ""))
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
