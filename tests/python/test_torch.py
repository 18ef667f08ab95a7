"""tcopy.torch: publishing a module, attaching one, and refreshing it."""

import os
import pty
import threading

import pytest
import torch
from support import n_storages, wait_until
from tiny_models import check_shared
from torch import nn

import tcopy
import tcopy.torch
from tcopy import _modules, _progress


class Net(nn.Module):
    """It has a tie, a channels-last weight, a recurrent layer, and both kinds of buffer."""

    def __init__(self, width=4):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
        self.norm = nn.BatchNorm2d(4)
        self.rnn = nn.GRU(4, width)
        self.first, self.last = nn.Linear(width, width), nn.Linear(width, width)
        self.last.weight = self.first.weight
        self.register_buffer("scale", torch.rand(()), persistent=False)

    def forward(self, x):
        return self.last(self.first(self.rnn(self.norm(self.conv(x)).mean((2, 3)))[0])) * self.scale


IMAGES = torch.arange(2 * 3 * 25.0).reshape(2, 3, 5, 5)


def on_meta(**options):
    with torch.device("meta"):
        return Net(**options).eval()


def tensors(module):
    return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers()])


def check_equal(module, expected):
    torch.testing.assert_close(
        tensors(module), tensors(expected), rtol=0, atol=0, check_stride=True
    )
    assert torch.equal(module(IMAGES), expected(IMAGES))
    assert module.last.weight is module.first.weight


@pytest.mark.parametrize("make", [on_meta, lambda: Net().eval()])
def test_an_attached_module_has_the_publishers_values_in_shared_parameters(client, make):
    original, module = Net().eval(), make()
    module.conv.bias.requires_grad = False
    version = tcopy.torch.publish("m", original, metadata={"step": "1"})
    with torch.inference_mode():
        attached = tcopy.torch.attach(module, "m")
    assert (attached.version, attached.metadata) == (version, {"step": "1"})
    check_equal(module, original)
    check_shared(client, module)
    assert [key for key, p in module.named_parameters() if not p.requires_grad] == ["conv.bias"]
    with pytest.raises(tcopy.InvalidArgument, match="needs a copy"):
        client.put(module.norm.running_mean, copy=False)


def test_training_on_either_side_changes_no_version(client):
    original, module, other = Net().eval(), on_meta(), on_meta()
    tcopy.torch.publish("m", original)
    tcopy.torch.attach(module, "m")
    expected = original(IMAGES)
    for trained in original, module:
        trained.train()(IMAGES).sum().backward()
        torch.optim.SGD(trained.parameters(), lr=1).step()
    tcopy.torch.attach(other, "m")
    assert torch.equal(other(IMAGES), expected)
    check_equal(module.eval(), original.eval())


def test_a_refresh_takes_the_newest_version_and_lets_the_old_one_go(client):
    module = on_meta()
    tcopy.torch.publish("m", Net())
    attached, count = tcopy.torch.attach(module, "m"), n_storages(client)
    weight = module.first.weight
    assert not attached.refresh()
    for newest in Net().eval(), Net().eval():
        version = tcopy.torch.publish("m", newest)
    assert attached.refresh() and attached.version == version and module.first.weight is weight
    check_equal(module, newest)
    wait_until(lambda: n_storages(client) == count)

    threading.Timer(0.05, client.update, ["m", {"last.weight": torch.eye(4)}]).start()
    assert attached.refresh(timeout=None) and torch.equal(weight, torch.eye(4))
    client.unpublish("m")
    assert not attached.refresh(timeout=0.01)


def test_a_mismatch_lists_keys_and_shapes_and_changes_nothing(client):
    original, module = Net().eval(), on_meta()
    tcopy.torch.publish("m", original)
    attached = tcopy.torch.attach(module, "m")
    state = tensors(Net()) | {"first.bias": torch.ones(7), "extra": torch.ones(2, 3)}
    state |= {"last.weight": torch.ones(4, 4), "conv.bias": torch.ones(4).half()}
    del state["norm.bias"]
    client.publish("m", state)
    with pytest.raises(tcopy.InvalidArgument) as refusal:
        attached.refresh()
    assert str(refusal.value).split("\n  ") == [
        f"the module does not match 'm', version {attached.version + 1}:",
        "conv.bias is float32[4] in the module, and float16[4] in the bundle",
        "norm.bias, float32[4], is not in the bundle",
        "first.weight and last.weight are tied in the module, and not in the bundle",
        "first.bias is float32[4] in the module, and float32[7] in the bundle",
        "extra, float32[2, 3], is not in the module",
    ]
    check_equal(module, original)

    empty = on_meta(width=5)
    with pytest.raises(tcopy.InvalidArgument, match=r"float32\[15, 4\] in the module"):
        tcopy.torch.attach(empty, "m")
    assert all(tensor.is_meta for tensor in tensors(empty).values())


@pytest.mark.parametrize("make", [on_meta, lambda: Net().eval()])
def test_an_interrupted_attach_is_undone(client, monkeypatch, make):
    def exchange_or_interrupt(slots, other):
        if slots[0].owner is module.first:
            monkeypatch.undo()
            raise KeyboardInterrupt
        exchange(slots, other)

    module, exchange = make(), _modules._exchange
    before = {key: (t.device, t.data_ptr()) for key, t in tensors(module).items()}
    tcopy.torch.publish("m", Net())
    monkeypatch.setattr(_modules, "_exchange", exchange_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        tcopy.torch.attach(module, "m")
    assert {key: (t.device, t.data_ptr()) for key, t in tensors(module).items()} == before


def test_whatever_holds_a_parameter_follows_it(client):
    original = Net().eval()
    tcopy.torch.publish("m", original)
    with torch.inference_mode():
        for_inference = Net().eval()
    for module in on_meta(), for_inference:
        module.listed = [module.first.bias]
        tcopy.torch.attach(module, "m")
        check_equal(module, original)
        assert module.listed[0] is module.first.bias and not module.rnn._weights_have_changed()


def test_a_tensor_that_would_be_left_behind_is_refused(client):
    tcopy.torch.publish("m", Net())
    empty, whole = on_meta(), Net()
    empty.first.masks = {"a": torch.ones(4, device="meta")}
    with pytest.raises(tcopy.InvalidArgument, match=r"first\.masks is on the meta device"):
        tcopy.torch.attach(empty, "m")
    whole.turned = whole.first.weight.detach().t()
    with pytest.raises(tcopy.InvalidArgument, match=r"turned is a view of \w+\.weight"):
        tcopy.torch.attach(whole, "m")


def test_a_refresh_takes_effect_inside_autocast(client):
    module, newer = nn.Linear(4, 4), nn.Linear(4, 4)
    tcopy.torch.publish("m", module)
    attached = tcopy.torch.attach(module, "m")
    with torch.no_grad(), torch.autocast("cpu"):
        module(torch.ones(4))
        tcopy.torch.publish("m", newer)
        assert attached.refresh() and torch.equal(module(torch.ones(4)), newer(torch.ones(4)))


def test_a_plain_state_dict_serves_unless_a_computed_buffer_has_no_values(client):
    original, module = Net().eval(), Net().eval()
    module.scale.copy_(original.scale)
    state = original.state_dict()
    del state["first.weight"]
    client.publish("m", state, keep_strides=True)
    tcopy.torch.attach(module, "m")
    check_equal(module, original)
    with pytest.raises(tcopy.InvalidArgument, match=r"scale, float32\[\], is not in the bundle"):
        tcopy.torch.attach(on_meta(), "m")


def test_wrappers_leave_the_keys_alone_and_a_cast_reaches_the_worker(client):
    original, module = Net().eval(), on_meta()
    wrapped = torch.compile(nn.DataParallel(original), backend="eager")
    tcopy.torch.publish("m", wrapped, dtype="float64")
    tcopy.torch.attach(module, "m")
    assert torch.equal(module(IMAGES.double()), original.double()(IMAGES.double()))


def test_a_moved_module_goes_on_in_the_names_memory_and_cannot_change_it(client, monkeypatch):
    monkeypatch.setattr(tcopy.torch, "_PIECE_BYTES", 100)
    module, other = Net().eval(), on_meta()
    expected = module(IMAGES)
    tcopy.torch.publish("m", module, move=True, metadata={"a": "b"})
    assert (
        client.put(module.conv.weight, copy=False).storage_id
        == client.open("m")["conv.weight"].storage_id
    )
    assert torch.equal(module(IMAGES), expected)
    with torch.no_grad():
        module.first.weight.zero_()
    assert tcopy.torch.attach(other, "m").metadata == {"a": "b"}
    assert torch.equal(other(IMAGES), expected)


def test_a_move_that_fails_leaves_the_module_its_own_parameters(client):
    module = Net().eval()
    expected = module(IMAGES)
    with pytest.raises(tcopy.Conflict):
        tcopy.torch.publish("m", module, move=True, if_version=10**6)
    with pytest.raises(tcopy.InvalidArgument, match="takes no dtype"):
        tcopy.torch.publish("m", module, move=True, dtype="float16")
    wait_until(lambda: n_storages(client) == 0)
    assert torch.equal(module(IMAGES), expected)


def test_what_a_worker_could_not_get_is_refused(client):
    class Counting(nn.Module):
        def get_extra_state(self):
            return {"calls": 3}

    with pytest.raises(tcopy.Unsupported, match=r"0 \(Counting\) has state"):
        tcopy.torch.publish("m", nn.Sequential(Counting()))
    with pytest.raises(tcopy.InvalidArgument, match="meta device"):
        tcopy.torch.publish("m", on_meta())
    with pytest.raises(TypeError, match=r"torch\.nn\.Module"):
        tcopy.torch.attach("m", Net())


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_load_shows_progress_only_on_a_terminal(client, tmp_path, monkeypatch, is_terminal):
    client.bundle(torch.ones(1 << 20)).save(tmp_path / "w.npy")
    screen, errors = pty.openpty() if is_terminal else os.pipe()
    with open(errors, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(_progress, "_DELAY_S", 0)
        patch.setattr("sys.stderr", stderr)
        client.load(tmp_path / "w.npy", "m")
        print("end", end="", file=stderr, flush=True)
        shown = b""
        while not shown.endswith(b"end"):
            shown += os.read(screen, 4096)
    os.close(screen)
    if is_terminal:
        assert b"\rtcopy: loading m: " in shown and shown.endswith(b" of 4 MiB\033[K\r\033[Kend")
    else:
        assert shown == b"end"
