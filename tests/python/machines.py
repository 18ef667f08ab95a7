"""Three machines mirror a model under torchrun, through all that can befall them.

`make check-machines` runs this as root: each machine is a network namespace, and the model is
GPT-2, which it downloads. The tests run a short form on loopback, with a tiny model.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import torch
import transformers
from ranks import nursery

import tcopy
import tcopy.torch

PATIENCE_S = 240
WORDS = [[5, 9, 7, 3]]
WORKER = """
    import transformers, tcopy.torch
    client = tcopy.connect(socket)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
    attached = tcopy.torch.attach(model, "model", client)
    None
"""


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.002)


def add_up(arrays):
    return str(sum(int(array.view(torch.int32).sum()) for array in arrays))


class Loopback:
    interface = "lo"

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def address(self, _number):
        return "127.0.0.1"

    def enter(self, _number):
        return []


class Namespaces:
    """Each has a link of 2 Gbit/s to a bridge in a fourth, and a host name of its own."""

    interface, port = "eth0", 29400

    def __init__(self, stack):
        self._names = [f"tcopy-{os.getpid()}-{part}" for part in (0, 1, 2, "switch")]
        for name in self._names:
            subprocess.check_call(["ip", "netns", "add", name])
            stack.callback(subprocess.call, ["ip", "netns", "delete", name])
        self._run(3, "ip link add bridge up type bridge")
        for n in range(3):
            self._run(3, f"ip link add port{n} type veth peer eth0 netns {self._names[n]}")
            self._run(3, f"ip link set port{n} master bridge up")
            self._run(n, f"ip address add {self.address(n)}/24 dev eth0")
            self._run(n, "ip link set eth0 up")
            self._run(n, "ip link set lo up")
            self._run(n, "tc qdisc add dev eth0 root tbf rate 2gbit burst 4mb latency 50ms")

    def address(self, number):
        # The trainer's sorts last, so torchrun does not make it rank 0.
        return f"10.0.0.{9 - number}"

    def enter(self, number):
        named = ["unshare", "--uts", "sh", "-c", f'hostname machine{number} && exec "$@"', "sh"]
        return ["ip", "netns", "exec", self._names[number], *named]

    def set_link(self, number, state):
        self._run(3, f"ip link set port{number} {state}")

    def _run(self, number, command):
        subprocess.check_call(["ip", "netns", "exec", self._names[number], *command.split()])


class Machine:
    """A daemon, a torchrun, a worker, and a reader that checks every version that it can."""

    def __init__(self, number, network, folder, timeout_s):
        self._stack, self._is_off = contextlib.ExitStack(), threading.Event()
        self.log, self.worker, self.mixes, self.n_checked = folder / f"log{number}", None, [], 0
        daemon = self._stack.enter_context(tcopy.start_daemon("--memory-limit", "cpu=3G"))
        self.client = self._stack.enter_context(tcopy.connect(daemon.socket))
        options = f"""
            -m torch.distributed.run --nnodes 2:3 --nproc-per-node 1 --max-restarts 1000
            --rdzv-backend c10d --rdzv-id mirror --rdzv-endpoint {network.address(0)}:{network.port}
            --rdzv-conf is_host={int(number == 0)},last_call_timeout=2,keep_alive_interval=2
            --local-addr {network.address(number)}
            -m tcopy.distributed model --timeout {timeout_s} {"--source" * (number == 0)}
        """
        environment = {"GLOO_SOCKET_IFNAME": network.interface, "OMP_NUM_THREADS": "1"}
        environment |= {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
        self._agent = subprocess.Popen(
            [*network.enter(number), sys.executable, *options.split()],
            env=os.environ | environment,
            stderr=self._stack.enter_context(self.log.open("a")),
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def kill_rank(self):
        tasks = Path(f"/proc/{self._agent.pid}/task").glob("*/children")
        for pid in " ".join(children.read_text() for children in tasks).split():
            os.kill(int(pid), signal.SIGKILL)

    def switch_off(self):
        if self._is_off.is_set():
            return
        self._is_off.set()
        self._agent.send_signal(signal.SIGSTOP)
        self.kill_rank()
        self._agent.kill()
        self._agent.wait()
        self._reader.join()
        if self.worker:
            self.worker.kill()
        self._stack.close()
        assert not self.mixes

    def step(self):
        with contextlib.suppress(tcopy.NotFound), self.client.open("model") as bundle:
            return int(bundle.metadata["step"])

    def is_receiving(self):
        """Whether its rank holds memory that nothing else does."""
        rows = [row for row in self.client.clients() if row["pid"] != os.getpid()]
        return any(row["bytes_exclusive"] and not row["holds"] for row in rows)

    def _read(self):
        versions = self.client.watch("model", timeout=0.2)
        while not self._is_off.is_set():
            with contextlib.suppress(tcopy.NotFound, tcopy.Timeout), next(versions) as bundle:
                if add_up(set(bundle.torch().values())) != bundle.metadata["sum"]:
                    self.mixes.append(bundle.version)
                self.n_checked += 1


class Fleet:
    def __init__(self, stack, network, model, folder, timeout_s):
        self._stack, self._settings = stack, (network, folder, timeout_s)
        self._new_worker = stack.enter_context(nursery(folder))
        self._model, self._step = model.requires_grad_(False), 0
        self.machines = {}

    def switch_on(self, number):
        self.machines[number] = Machine(number, *self._settings)
        self._stack.callback(self.machines[number].switch_off)

    def train(self, only=None):
        self._step += 1
        changed = {k: p for k, p in self._model.named_parameters() if only in (None, k)}
        for parameter in changed.values():
            parameter.mul_(1.01).add_(1e-4)
        total = add_up([*self._model.parameters(), *self._model.buffers()])
        metadata, client = {"step": str(self._step), "sum": total}, self.machines[0].client
        if only:
            client.update("model", changed, metadata=metadata)
        else:
            tcopy.torch.publish("model", self._model, client, metadata=metadata)

    def check(self, event):
        """Every machine comes to have the last step, and its worker gives the trainer's logits."""
        start = time.monotonic()
        for number, machine in self.machines.items():
            try:
                wait_until(lambda m=machine: m.step() == self._step, f"machine {number}: {event}")
            except AssertionError as error:
                for each in self.machines.values():
                    error.add_note(f"{each.log}:\n{each.log.read_text()[-6000:]}")
                raise
        seconds = time.monotonic() - start
        wanted = self._model(torch.tensor(WORDS)).logits.tolist()
        for machine in self.machines.values():
            if not machine.worker:
                machine.worker = self._new_worker()
                machine.worker.start(
                    WORKER, socket=machine.client.socket, config=self._model.config
                )
                assert machine.worker.finish() is None
            source = "attached.refresh()\nmodel(torch.tensor(words)).logits.tolist()"
            assert machine.worker.run(source, words=WORDS) == wanted
        print(f"{event}: {len(self.machines)} machines agree after {seconds:.1f} s", flush=True)

    def train_until_in_mid_transfer(self, number):
        machine = self.machines[number]
        for _ in range(100):
            self.train()
            while machine.step() != self._step:
                if machine.is_receiving():
                    return
        raise AssertionError("no transfer was caught under way")


def run(stack, network, model, folder, timeout_s):
    """Gives the fleet, with three machines that agree."""
    stack.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(1)
    fleet = Fleet(stack, network, model, folder, timeout_s)
    for number in 0, 1:
        fleet.switch_on(number)
    fleet.train()
    fleet.check("the first version")
    fleet.switch_on(2)
    fleet.check("a machine joins")
    for _ in range(3):
        fleet.train()
    fleet.check("three versions at once")
    fleet.train(only="transformer.h.1.mlp.c_fc.weight")
    fleet.check("an update of one tensor")
    fleet.train_until_in_mid_transfer(1)
    fleet.machines[1].kill_rank()
    fleet.train()
    fleet.check("a rank is killed in mid-transfer")
    return fleet


def main():
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    timeout_s = 20
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        network = Namespaces(stack)
        fleet = run(stack, network, model, Path(folder), timeout_s)
        machines = fleet.machines

        fleet.train_until_in_mid_transfer(2)
        machines[0].kill_rank()
        fleet.check("the source's rank is killed in mid-transfer")

        fleet.train_until_in_mid_transfer(2)
        network.set_link(2, "down")
        cut_off, step = machines.pop(2), machines[0].step()
        fleet.check("a link is cut in mid-transfer")
        assert cut_off.step() == step - 1
        wait_until(lambda: not cut_off.is_receiving(), "the memory of the transfer")
        network.set_link(2, "up")
        machines[2] = cut_off
        fleet.check("the link is back")

        machines.pop(1).switch_off()
        fleet.train()
        fleet.check("a machine is switched off")
        fleet.switch_on(1)
        fleet.check("it starts again, empty")

        logs = [machine.log.read_text() for machine in machines.values()]
        time.sleep(3 * timeout_s)
        assert logs == [machine.log.read_text() for machine in machines.values()]
        fleet.train()
        fleet.check("three time-outs with nothing published")
        print(f"the readers checked {[m.n_checked for m in machines.values()]} versions: no mix")
        print(
            *[line for line in "".join(logs).splitlines() if "distributed: cannot" in line],
            sep="\n",
        )


if __name__ == "__main__":
    main()
