"""tcopy.distributed on one GPU, which two daemons share as if they were two machines.

NCCL refuses two ranks on one GPU, so their broadcasts go through the host, by Gloo. NCCL then runs
with one rank alone, on the very views of tcopy's memory that it would send from and receive into.
"""

import argparse
import importlib
import os
import tempfile
import time

import step

SIZES = [3, 1000, 40 << 20, 5000, 3 << 20]


def make_state(torch, device, seed):
    torch.manual_seed(seed)
    return {f"w{n}": torch.randn(size).to(device) for n, size in enumerate(SIZES)}


def expect_state(torch, client, name, wanted):
    with client.open(name) as bundle:
        for key, tensor in bundle.torch().items():
            if not torch.equal(tensor, wanted[key]):
                step.fail(f"wrong data in {key} of {name}")
        if list(bundle) != list(wanted):
            step.fail(f"{name} has the keys {list(bundle)}")


def take_part(_parent, rank, device, folder):
    """Gives the seconds that the second broadcast of all took."""
    torch, tcopy = step.need_torch(device), step.need_tcopy()
    broadcast = importlib.import_module("tcopy.distributed").broadcast
    backend = "gloo" if device == "cpu" else "cpu:gloo,cuda:nccl"
    torch.distributed.init_process_group(backend, f"file://{folder}/store", world_size=2, rank=rank)
    with tcopy.start_daemon("--memory-limit", "cpu=2G"), tcopy.connect() as client:
        for seed in 1, 2:
            state = make_state(torch, device, seed)
            if rank == 0:
                client.publish("m", state)
            start = time.perf_counter()
            broadcast("m", client=client, timeout=step.PATIENCE_S)
            seconds = time.perf_counter() - start
            expect_state(torch, client, "m", state)

        before = {key: tensor.storage_id for key, tensor in client.open("m").items()}
        state["w2"][12345] += 1
        if rank == 0:
            client.open("m", writable=True)["w2"].copy_(state["w2"])
        broadcast("m", client=client, timeout=step.PATIENCE_S)
        expect_state(torch, client, "m", state)
        new = [key for key, t in client.open("m").items() if t.storage_id != before[key]]
        if new != ["w2"][:rank]:
            step.fail(f"after a change to w2 alone, rank {rank} has new memory for {new}")
        if rank == 0:
            pass_through_one_rank(torch, client, device, state)
    return seconds


def pass_through_one_rank(torch, client, device, state):
    lanes, peers, transfers = (
        importlib.import_module(f"tcopy.{name}") for name in ("_lane", "_peers", "_transfer")
    )
    device = "cpu" if device == "cpu" else f"cuda:{torch.cuda.current_device()}"
    lane = lanes.Lane(torch.distributed.HashStore(), (0,), 0, device, step.PATIENCE_S)
    wire, is_sending = [], True

    class Loopback:
        """Stands for both the peers and the lane, and keeps what is sent for the receiver."""

        rank = 0

        def start_broadcast(self, tensor, _root, owner):
            if is_sending:
                wire.append(tensor.clone())
            else:
                tensor.copy_(wire.pop(0))
            lane.start_broadcast(tensor, 0, owner)

        def keep_pace(self, _lane, _source):
            """There is no other rank."""

        def finish(self, _lane):
            if not lane.finishes_within(step.PATIENCE_S):
                step.fail("a broadcast with one rank hangs")

    loopback = Loopback()
    loopback.device = device
    offer = transfers.Transfer.offer(client, "m")
    description = peers.to_tensor(offer.description, len(offer.description))
    placement = transfers.Placement(None, 0, (0, False))
    arrival = transfers.Transfer.accept(client, "copy", description, placement)
    marks = arrival.prepare(peers.new_bytes(offer.n_parts, transfers.DIGEST_BYTES))
    offer.move(offer.cut(marks, 32 << 20), loopback, loopback, source=0)
    is_sending = False
    arrival.move(arrival.cut(marks, 32 << 20), loopback, loopback, source=1)
    arrival.publish()
    expect_state(torch, client, "copy", state)
    lane.retire()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device

    step.need_tcopy()
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as folder:
        receiver = step.Peer("receiver", take_part, 1, device, folder)
        rate = 4 * sum(SIZES) / take_part(None, 0, device, folder) / 1e9
        receiver.receive()
    return f"two daemons on {device}: {rate:.1f} GB/s by Gloo, and right through a lane of one rank"


if __name__ == "__main__":
    step.run(main)
