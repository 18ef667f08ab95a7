"""Workers share one resident Hugging Face model. One is killed, and restarts with nothing to load.

It needs torch and transformers.
"""

import argparse
import multiprocessing
from multiprocessing.connection import Connection
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer

import tcopy
import tcopy.transformers


def work(source: str, device: str, pipe: Connection) -> None:
    model = tcopy.transformers.from_pretrained(AutoModelForCausalLM, source, device=device)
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

        [row] = client.names()
        print(f"{len(workers)} workers share version {row['version']}, of {row['bytes']:,} bytes")
        for worker in workers:
            worker.process.terminate()


if __name__ == "__main__":
    main()
