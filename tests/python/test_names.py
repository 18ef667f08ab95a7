"""Names, bundles, tokens, locks, files and reports."""

import copy
import json
import os
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PATIENCE_S, n_storages, start_python, values, wait_until

import tcopy
from tcopy import _programs

STATE = {"w": np.arange(6.0).reshape(2, 3), "é b": np.array([7], "int8")}


def contents(bundle):
    return [(key, array.tolist()) for key, array in bundle.numpy().items()]


EXPECTED = [(key, array.tolist()) for key, array in STATE.items()]


def test_a_bundle_is_an_ordered_mapping(client):
    version = client.publish("m", STATE, metadata={"step": "3"})
    bundle = client.open("m")
    assert isinstance(bundle, Mapping)
    assert (bundle.name, bundle.version, bundle.metadata) == ("m", version, {"step": "3"})
    assert (contents(bundle), len(bundle)) == (EXPECTED, 2)
    assert "w" in bundle and "x" not in bundle and bundle.get("x") is None
    with pytest.raises(KeyError, match="'m' has no key 'x'"):
        bundle["x"]
    with pytest.raises(tcopy.InvalidArgument, match="2 tensors"):
        _ = bundle.tensor


def test_a_mistyped_key_or_name_gets_the_nearest(client):
    client.publish("model", {"mlp.weight": np.ones(1), "mlp.bias": np.ones(1)})
    with pytest.raises(KeyError, match=r"did you mean 'mlp\.weight'"):
        client.open("model")["mlp.wieght"]
    with pytest.raises(tcopy.NotFound, match="'model'"):
        client.open("modle")


def test_a_name_that_is_opened_writable_has_no_read_only_tensor(client):
    client.publish("m", {"a": np.ones(1)})
    client.publish("m", {**client.open("m"), "b": np.ones(1)})
    with pytest.raises(tcopy.PermissionDenied, match="'a'"):
        client.open("m", writable=True)


def test_a_load_takes_keep_variant_and_once(client, tmp_path):
    for name, value in ("model", 1.0), ("model.fp16", 2.0):
        state = {"w": np.full(1, value), "norm": np.ones(1)}
        client.bundle(state).save(tmp_path / f"{name}.safetensors")
    options = {"dtype": "float16", "keep": ["n*"], "variant": "fp16", "once": True}
    version = client.load(tmp_path, "m", **options)
    assert client.load(tmp_path, "m", **options) == version
    assert {key: (t.dtype, values(t)) for key, t in client.open("m").items()} == {
        "w": ("float16", [2]),
        "norm": ("float64", [1]),
    }
    with pytest.raises(tcopy.Conflict, match="dtype"):
        client.load(tmp_path, "m", **options | {"dtype": "bfloat16"})


def test_a_lone_tensor_and_nothing_are_bundles(client):
    client.publish("one", np.ones(1))
    client.publish("none", {})
    assert (list(client.open("one")), values(client.open("one").tensor)) == (["tensor"], [1])
    assert client.open("none").numpy() == {}


def test_a_bundle_is_read_only_unless_asked(client):
    client.publish("m", np.zeros(1))
    reader = client.open("m").tensor
    client.open("m", writable=True).tensor.copy_(np.ones(1))
    assert (reader.writable, values(reader)) == (False, [1])


def test_tensors_and_copies_outlive_their_bundle(client):
    version = client.publish("m", STATE, {"k": "v"})
    with client.open("m", writable=True) as bundle:
        client.unpublish("m")
        bundle["w"].delete()
        w, shallow, deep = bundle["w"], copy.copy(bundle), copy.deepcopy(bundle)
    w.copy_(np.int8(0))
    assert (shallow.version, shallow.is_current()) == (version, False)
    assert not shallow["w"].numpy().any()
    assert (contents(deep), deep.metadata) == (EXPECTED, {"k": "v"})
    del shallow, deep
    assert n_storages(client) == 1


def test_versions_only_rise():
    with tcopy.start_daemon(), tcopy.connect() as client:
        assert client.publish("m", np.ones(1), if_version=0) == 1
        old = client.open("m")
        for stale in 0, 2:
            with pytest.raises(tcopy.Conflict):
                client.publish("m", np.zeros(1), if_version=stale)
        assert old.is_current()
        assert client.publish("m", np.zeros(1), if_version=1) == 2
        assert (old.is_current(), values(old.tensor)) == (False, [1])
        client.unpublish("m")
        assert client.publish("other", {}) > 2


def test_an_ephemeral_name_goes_with_its_client(client):
    with tcopy.connect() as publisher:
        publisher.publish("m", STATE, ephemeral=True)
        exported = publisher.open("m").numpy()
    assert client.names() == []
    assert exported["é b"] == 7


@pytest.mark.parametrize("timeout", [0, 0.01])
def test_open_says_why_it_has_nothing(client, timeout):
    with pytest.raises(tcopy.NotFound, match="'m'"):
        client.open("m", timeout=timeout)
    version = client.publish("m", {})
    with pytest.raises(tcopy.Timeout, match="'m'"):
        client.open("m", newer_than=version, timeout=timeout)


def test_a_waiter_goes_on_through_an_unpublish(client):
    version = client.publish("m", {})
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(client.open, "m", newer_than=version, timeout=PATIENCE_S)
        client.unpublish("m")
        client.publish("m", STATE)
        assert contents(waiter.result()) == EXPECTED


def test_a_token_holds_its_object_until_first_attached(client):
    token = client.put(np.ones(1)).share(ttl=None)
    first, second = client.attach(token), client.attach(token)
    assert values(first) == [1] and second.writable
    del first, second
    with pytest.raises(tcopy.NotFound):
        client.attach(token)


def test_a_token_ends_when_revoked_or_old(client):
    bundle = client.bundle(STATE)
    token = bundle.share()
    attached = client.attach(token)
    client.revoke(token)
    with pytest.raises(tcopy.NotFound):
        client.attach(token)
    assert (contents(attached), attached.version, attached.is_current()) == (EXPECTED, 0, True)
    for ttl in 0, 0.01:
        client.zeros(1).share(ttl=ttl)
    wait_until(lambda: n_storages(client) == 2)


def test_a_token_grants_no_more_than_its_maker_has(client):
    bundle = client.attach(client.bundle(STATE).share(writable=False))
    assert not client.attach(bundle["w"].share()).writable
    assert not client.attach(bundle.share())["w"].writable
    for shared in bundle, bundle["w"]:
        with pytest.raises(tcopy.PermissionDenied, match="read-only"):
            shared.share(writable=True)


def test_a_lock_ends_with_its_block_or_its_client(client):
    with pytest.raises(tcopy.Timeout) as kept, client.lock("m"), client.lock("m", timeout=0.01):
        pass
    with tcopy.connect() as other, other.lock("m", timeout=0):
        other.close()
        with client.lock("m", timeout=0):
            assert "'m'" in str(kept.value)


def test_death_releases_a_lock(client):
    source = "with tcopy.connect().lock('m'): input('held\\n')"
    with start_python(source) as holder:
        assert holder.stdout.readline() == "held\n"
        with pytest.raises(tcopy.Timeout), client.lock("m", timeout=0):
            pass
        holder.kill()
        with client.lock("m", timeout=PATIENCE_S):
            pass


def test_files_keep_values_and_metadata(client, tmp_path):
    path, reports = tmp_path / "my model.safetensors", []
    client.bundle(STATE, {"k": "v"}).save(path, progress=lambda *report: reports.append(report))
    assert reports[-1] == (49, 49)
    version = client.load(os.fsencode(path), "m", dtype=np.float16, if_version=0)
    bundle = client.open("m")
    assert (bundle.version, bundle.metadata, contents(bundle)) == (version, {"k": "v"}, EXPECTED)
    assert [t.dtype for t in bundle.values()] == ["float16", "int8"]
    with pytest.raises(tcopy.Conflict):
        client.load(str(path), "m", if_version=0)
    with pytest.raises(tcopy.NotFound, match="absent"):
        client.load(tmp_path / "absent.npy", "m")


def test_reports_are_those_of_tcopyctl(client):
    def ctl(command):
        return json.loads(
            subprocess.check_output([_programs.locate("tcopyctl"), command, "--json"])
        )

    client.publish("m", STATE)
    bundle = client.open("m")
    assert client.names() == ctl("ls") != []
    assert client.status()["devices"][0]["bytes_used"] == ctl("status")["devices"][0]["bytes_used"]
    [ours] = [entry for entry in client.clients() if entry["holds"]]
    assert (ours["pid"], ours["holds"][0]["version"]) == (os.getpid(), bundle.version)
    assert ours in ctl("clients")


def test_a_check_gives_its_result_with_or_without_a_daemon(daemon, tmp_path):
    assert tcopy.check("host-round-trip")["result"] == "pass"
    absent = tcopy.check("socket", tmp_path / "absent")
    assert (absent["name"], absent["result"]) == ("socket", "fail")
    assert "tcopyd" in absent["detail"]
    assert tcopy.check(" Memory\n", tmp_path / "absent") == absent | {"name": "memory"}
    with pytest.raises(tcopy.NotFound, match=r"no check 'oil': use one of socket, .*-ipc$"):
        tcopy.check("oil")


def test_a_bundle_names_the_key_that_it_cannot_export(client):
    bundle = client.bundle({"plain": np.ones(2), "lazy": client.zeros(2).neg()})
    with pytest.raises(BufferError, match="the key 'lazy': NumPy cannot"):
        bundle.numpy()


def test_the_reference_reader_gets_the_logical_values_of_saved_views(client, tmp_path):
    from safetensors.numpy import load_file

    base = client.put(np.arange(6.0).reshape(2, 3))
    views = {"base": base, "alias": base, "slice": base[:, 1:], "negated": base.neg()}
    views |= {"turned": base.reinterpret((3, 2), (1, 3)), "wide": base.reinterpret((2, 3), (0, 1))}
    client.bundle(views).save(tmp_path / "views.safetensors")
    assert {k: v.tolist() for k, v in load_file(tmp_path / "views.safetensors").items()} == {
        "base": [[0, 1, 2], [3, 4, 5]],
        "alias": [[0, 1, 2], [3, 4, 5]],
        "slice": [[1, 2], [4, 5]],
        "negated": [[0, -1, -2], [-3, -4, -5]],
        "turned": [[0, 3], [1, 4], [2, 5]],
        "wide": [[0, 1, 2], [0, 1, 2]],
    }


def test_a_large_bundles_keys_outlast_it_and_its_descriptor_does_not(client):
    keys = [f"layers.{i}.weight" for i in range(2000)]
    client.publish("m", dict.fromkeys(keys, client.put(np.ones(1))))
    n_descriptors = len(os.listdir("/proc/self/fd"))
    with client.open("m") as bundle:
        assert values(bundle[keys[-1]]) == [1]
        for absent in "layers", 7, "a\0b", "\ud800":
            assert absent not in bundle
            with pytest.raises(KeyError):
                bundle[absent]
    assert len(os.listdir("/proc/self/fd")) == n_descriptors
    assert (list(bundle), keys[5] in bundle) == (keys, True)
