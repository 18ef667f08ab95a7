"""A trainer publishes new weights to a running server, which takes them between two requests.

It needs torch.
"""

import multiprocessing
from multiprocessing.connection import Connection

import torch

import tcopy
import tcopy.torch


def serve(pipe: Connection) -> None:
    model = torch.nn.Linear(1, 1, device="meta")
    line = tcopy.torch.attach(model, "line", timeout=None)
    while (x := pipe.recv()) is not None:
        line.refresh()  # this frees the old version
        with torch.inference_mode():
            y = model(torch.tensor([x])).item()
        pipe.send(f"version {line.version}, step {line.metadata['step']}: f({x}) = {y:.2f}")


def train(server: Connection) -> None:
    """Learns f(x) = 3x + 2."""
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    x = torch.linspace(-1, 1, 64).unsqueeze(1)
    for step in range(1, 201):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), 3 * x + 2).backward()
        optimizer.step()

        if step % 40 == 0:
            # It takes a snapshot, so the server never sees a step half done.
            tcopy.torch.publish("line", model, metadata={"step": str(step)})
            server.send(10.0)
            print(server.recv())


def main() -> None:
    with tcopy.start_daemon():
        ours, theirs = multiprocessing.Pipe()
        server = multiprocessing.Process(target=serve, args=(theirs,), daemon=True)
        server.start()
        train(ours)
        ours.send(None)
        server.join()


if __name__ == "__main__":
    main()
