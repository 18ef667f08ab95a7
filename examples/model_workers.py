"""Workers share one resident Hugging Face model. One is killed, and restarts with nothing to load.

It needs torch and transformers.
"""

import argparse
import multiprocessing
import os
from multiprocessing.connection import Connection
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import tcopy


def with_all_buffers(model: Any) -> Any:
    """Adds to the state dict the buffers that it leaves out, such as rotary frequencies."""
    for module in model.modules():
        for name, buffer in list(module.named_buffers(recurse=False)):
            module.register_buffer(name, buffer, persistent=True)
    return model


def open_model(client: tcopy.Client, source: str, device: str) -> Any:
    with client.lock("model"):  # so that only the first worker loads
        try:
            bundle = client.open("model")
        except tcopy.NotFound:
            print(f"worker {os.getpid()} loads {source}", flush=True)
            loaded = with_all_buffers(AutoModelForCausalLM.from_pretrained(source))
            client.publish("model", loaded.state_dict(), device=device)
            bundle = client.open("model")

    with torch.device("meta"):  # no memory, and no time spent on random weights
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(source))
    with_all_buffers(model).load_state_dict(bundle.torch(), assign=True)
    return model.eval()


def work(source: str, device: str, pipe: Connection) -> None:
    model = open_model(tcopy.connect(), source, device)
    tokenizer: Any = AutoTokenizer.from_pretrained(source)
    while True:
        inputs = tokenizer(pipe.recv(), return_tensors="pt").to(device)
        tokens = model.generate(**inputs, max_new_tokens=8, do_sample=False)
        pipe.send(tokenizer.decode(tokens[0]))


class Worker:
    def __init__(self, source: str, device: str) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.pipe, theirs = spawn.Pipe()
        self.process = spawn.Process(target=work, args=(source, device, theirs), daemon=True)
        self.process.start()

    def ask(self, prompt: str) -> None:
        self.pipe.send(prompt)
        print(f"worker {self.process.pid} says {self.pipe.recv()!r}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="openai-community/gpt2", help="or a folder")
    parser.add_argument("--prompt", default="The quick brown fox")
    parser.add_argument("--workers", type=int, default=4, choices=range(1, 65), metavar="1..64")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    with tcopy.start_daemon(), tcopy.connect() as client:
        workers = [Worker(options.model, options.device) for _ in range(options.workers)]
        for worker in workers:
            worker.ask(options.prompt)

        print(f"killing worker {workers[0].process.pid}", flush=True)
        workers[0].process.kill()
        workers[0] = Worker(options.model, options.device)
        workers[0].ask(options.prompt)

        n_bytes = sum(device["bytes_used"] for device in client.status()["devices"])
        print(f"{len(workers)} workers share {n_bytes:,} bytes")
        for worker in workers:
            worker.process.terminate()


if __name__ == "__main__":
    main()
