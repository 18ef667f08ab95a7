"""Frames between two PyTorch processes, each on a stream of its own, checked and measured.

Neither waits for its GPU. Slow work is queued before each fill and each read, so a commit or a
release that did not follow its stream would show as a wrong frame.
"""

import argparse
import contextlib
import time

import step

SHAPE = 1080, 1920, 3
N_CHECKED, N_TIMED = 40, 300
LAG_CYCLES = 2_000_000


def own_stream(torch, device):
    return contextlib.nullcontext() if device == "cpu" else torch.cuda.stream(torch.cuda.Stream())


def lag(torch, device, sequence):
    if device != "cpu" and sequence < N_CHECKED:
        torch.cuda._sleep(LAG_CYCLES)


def write(_parent, device):
    torch, client = step.need_torch(device), step.need_tcopy().connect()
    image = torch.empty(SHAPE, dtype=torch.uint8, device=device)
    for name, place in list_places(device).items():
        with own_stream(torch, device), client.create_channel(name, 4, **place) as channel:
            channel.wait_for_readers(timeout=step.PATIENCE_S)
            for sequence in range(N_CHECKED + N_TIMED):
                lag(torch, device, sequence)
                if sequence % 2 or name == "pinned":
                    channel.send(image.fill_(sequence % 251))
                else:
                    with channel.write(SHAPE, "uint8") as frame:
                        frame.torch().fill_(sequence % 251)


def list_places(device):
    return {"device": {"device": device}, "pinned": {"pinned": True}}


def read(torch, reader, device):
    """Gives the frames a second."""
    extremes = []
    for frame in reader:
        if frame.sequence == N_CHECKED:
            start = time.perf_counter()
        lag(torch, device, frame.sequence)
        extremes.append(torch.stack(frame.torch(device).aminmax()))
    found = torch.cat(extremes).tolist()
    seconds = time.perf_counter() - start
    wanted = [sequence % 251 for sequence in range(N_CHECKED + N_TIMED) for _ in range(2)]
    step.expect_values(found, wanted, f"the least and greatest bytes of {reader.name}'s frames")
    return N_TIMED / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device

    tcopy = step.need_tcopy()
    writer = step.Peer("writer", write, device)
    torch, client = step.need_torch(device), tcopy.connect()
    rates = {}
    for name in list_places(device):
        with own_stream(torch, device), client.subscribe(name, step.PATIENCE_S) as reader:
            rates[name] = read(torch, reader, device)
        print(f"figure channel-{name}.tcopy {1e6 / rates[name]:.1f} us")
    writer.receive()
    return (
        f"1080p frames on {device}: {rates['device']:.0f} a second through its own memory, "
        f"and {rates['pinned']:.0f} through pinned slots"
    )


if __name__ == "__main__":
    step.run(main)
