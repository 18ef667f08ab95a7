"""A trainer publishes new weights to a running server, which takes them between two requests.

It needs torch.
"""

import multiprocessing
from multiprocessing.connection import Connection

import torch

import tcopy


def serve(pipe: Connection) -> None:
    client = tcopy.connect()
    model = torch.nn.Linear(1, 1, device="meta")
    bundle = None
    while (x := pipe.recv()) is not None:
        if bundle is None or not bundle.is_current():
            bundle = client.open("line")
            model.load_state_dict(bundle.torch(), assign=True)  # this frees the old version
        with torch.inference_mode():
            y = model(torch.tensor([x])).item()
        pipe.send(f"version {bundle.version}, step {bundle.metadata['step']}: f({x}) = {y:.2f}")


def train(client: tcopy.Client, server: Connection) -> None:
    """Learns f(x) = 3x + 2."""
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    x = torch.linspace(-1, 1, 64).unsqueeze(1)
    for step in range(1, 201):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), 3 * x + 2).backward()
        optimizer.step()

        if step % 40 == 0:
            # It copies these tensors, so the server never sees a step half done.
            client.publish("line", model.state_dict(), metadata={"step": str(step)})
            server.send(10.0)
            print(server.recv())


def main() -> None:
    with tcopy.start_daemon(), tcopy.connect() as client:
        ours, theirs = multiprocessing.Pipe()
        server = multiprocessing.Process(target=serve, args=(theirs,), daemon=True)
        server.start()
        train(client, ours)
        ours.send(None)
        server.join()


if __name__ == "__main__":
    main()
