"""tcopy.transformers.from_pretrained, beside transformers' own."""

import os
import signal

import pytest
import safetensors.torch
import tiny_models
import torch
import transformers
from support import in_child, run_python, wait_until
from tiny_models import check_same, check_shared
from transformers import AutoModelForCausalLM

import tcopy
import tcopy.torch
from tcopy._streaming import Stream
from tcopy.transformers import from_pretrained


@pytest.fixture
def llama(tmp_path):
    tiny_models.save("llama", tmp_path / "llama")
    return tmp_path / "llama"


def versions(client):
    return {row["name"]: row["version"] for row in client.names()}


def check_first_and_later(client, model_class, folder, **options):
    plain = model_class.from_pretrained(folder, **options)
    first = from_pretrained(model_class, folder, **options)
    published = versions(client)
    later = from_pretrained(model_class, folder, **options)
    assert versions(client) == published
    for model in first, later:
        check_same(model, plain)
        check_shared(client, model)
    return later, plain


@pytest.mark.parametrize("dtype", ["auto", torch.bfloat16, "float16"])
@pytest.mark.parametrize("kind", tiny_models.KINDS)
def test_the_model_is_transformers_own_with_every_parameter_shared(client, tmp_path, kind, dtype):
    tiny_models.save(kind, tmp_path)
    model, _ = check_first_and_later(client, tiny_models.auto_class(kind), tmp_path, dtype=dtype)
    n_buffer_bytes = sum(buffer.nbytes for buffer in model.buffers())
    assert (
        0
        <= client.names()[0]["bytes"] - sum(p.nbytes for p in model.parameters())
        <= n_buffer_bytes
    )


@pytest.mark.parametrize("dtype", ["auto", "bfloat16"])
def test_a_pickled_checkpoint_loads_with_its_tied_copies_once(client, tmp_path, dtype):
    state = tiny_models.save("t5", tmp_path).state_dict()
    (tmp_path / "model.safetensors").unlink()
    state = {key: tensor.clone() for key, tensor in state.items()}
    torch.save(state, tmp_path / "pytorch_model.bin")
    model, _ = check_first_and_later(client, tiny_models.auto_class("t5"), tmp_path, dtype=dtype)
    assert client.names()[0]["bytes"] == sum(p.nbytes for p in model.parameters())


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_runs_no_code(client, llama):
    (llama / "model.safetensors").unlink()
    torch.save({"w": Touch(llama / "ran")}, llama / "pytorch_model.bin")
    with pytest.raises(Exception, match="weights_only"):
        from_pretrained(AutoModelForCausalLM, llama)
    assert not (llama / "ran").exists() and not client.names()


def test_tied_keys_that_differ_in_the_checkpoint_stay_apart(client, llama):
    state = safetensors.torch.load_file(llama / "model.safetensors")
    state["lm_head.weight"] = state["model.embed_tokens.weight"] + 1
    safetensors.torch.save_file(state, llama / "other", {"format": "pt"})
    (llama / "other").rename(llama / "model.safetensors")
    model, _ = check_first_and_later(client, AutoModelForCausalLM, llama)
    assert model.lm_head.weight is not model.model.embed_tokens.weight


def test_shards_variants_and_subfolders_are_each_their_own_source(client, tmp_path):
    tiny_models.save("llama", tmp_path / "in", seed=1).save_pretrained(
        tmp_path, max_shard_size="20KB"
    )
    tiny_models.save("llama", tmp_path / "unused", seed=2).save_pretrained(tmp_path, variant="b")
    for options in {}, {"variant": "b"}, {"subfolder": "in"}:
        check_first_and_later(client, AutoModelForCausalLM, tmp_path, **options)
    assert len(client.names()) == 3


def test_a_hub_ids_revisions_have_a_name_each(client, tmp_path):
    for seed in 1, 2:
        tiny_models.save("llama", tmp_path / "models--us--tiny/snapshots" / (str(seed) * 40), seed)
        options = {"revision": str(seed) * 40, "cache_dir": tmp_path, "local_files_only": True}
        check_first_and_later(client, AutoModelForCausalLM, "us/tiny", **options)
    assert [name.split("@")[0] for name in versions(client)] == ["us/tiny"] * 2


def test_a_saved_mixture_of_experts_has_its_checkpoints_keys(client, tmp_path):
    tiny_models.save("mixtral", tmp_path)
    model, _ = check_first_and_later(client, AutoModelForCausalLM, tmp_path)
    model.save_pretrained(tmp_path / "again")
    saved = [
        safetensors.torch.load_file(tmp_path / to / "model.safetensors") for to in ("", "again")
    ]
    torch.testing.assert_close(*saved, rtol=0, atol=0)


def test_weights_that_the_checkpoint_lacks_are_each_workers_own(client, tmp_path):
    tiny_models.save("bert", tmp_path)
    model_class = transformers.AutoModelForSequenceClassification
    options = {"num_labels": 3, "vocab_size": 70, "ignore_mismatched_sizes": True}
    for seed in 1, 2:
        torch.manual_seed(seed)
        plain, plain_report = model_class.from_pretrained(
            tmp_path, output_loading_info=True, **options
        )
        torch.manual_seed(seed)
        model, report = from_pretrained(model_class, tmp_path, output_loading_info=True, **options)
        check_same(model, plain)
        check_shared(client, model.bert.encoder)
        assert report == plain_report


def test_a_load_that_transformers_refuses_publishes_nothing(client, llama):
    with pytest.raises(RuntimeError, match="ignore_mismatched_sizes"):
        from_pretrained(AutoModelForCausalLM, llama, vocab_size=70)
    assert not client.names()


def test_only_what_changes_the_weights_changes_the_name(client, llama, monkeypatch):
    monkeypatch.chdir(llama.parent)
    os.symlink(llama, "link")
    for source in llama, "llama", "./llama/", "link":
        from_pretrained(AutoModelForCausalLM, source, use_cache=False, device_map="cpu")
    from_pretrained(transformers.LlamaForCausalLM, llama, attn_implementation="eager")
    assert len(client.names()) == 1
    from_pretrained(transformers.AutoModel, llama)
    from_pretrained(AutoModelForCausalLM, llama, torch_dtype=torch.float16)
    from_pretrained(AutoModelForCausalLM, llama, num_hidden_layers=1)
    assert len(client.names()) == 4


def test_a_source_that_has_changed_is_loaded_again_under_its_name(client, llama):
    old = from_pretrained(AutoModelForCausalLM, llama)
    old_outputs, times = tiny_models.run(old), os.stat(llama / "model.safetensors")
    tiny_models.save("llama", llama, seed=1)
    os.utime(llama / "model.safetensors", ns=(times.st_atime_ns, times.st_mtime_ns))
    check_first_and_later(client, AutoModelForCausalLM, llama)
    assert len(client.names()) == 1
    torch.testing.assert_close(tiny_models.run(old), old_outputs, rtol=0, atol=0)


def test_an_outdated_version_makes_room_for_the_new_one(tmp_path):
    with tcopy.start_daemon("--memory-limit", "cpu=24M"), tcopy.connect() as client:
        for seed in 1, 2:
            wanted = tiny_models.save("llama", tmp_path, seed, vocab_size=120_000)
            found = from_pretrained(AutoModelForCausalLM, tmp_path, client=client).lm_head.weight
            assert torch.equal(found, wanted.lm_head.weight)
            del found


def test_a_given_name_that_holds_something_else_is_a_conflict(client, llama):
    from_pretrained(AutoModelForCausalLM, llama, name="m")
    with pytest.raises(tcopy.Conflict, match=r"dtype 'torch\.float32', not 'torch\.float16'"):
        from_pretrained(AutoModelForCausalLM, llama, name="m", dtype="float16")
    client.publish("m", {})
    with pytest.raises(tcopy.Conflict, match="no model loader published it"):
        from_pretrained(AutoModelForCausalLM, llama, name="m")


@pytest.mark.parametrize(
    "options",
    [
        {"device_map": "auto"},
        {"device_map": {"model": "cpu", "lm_head": "disk"}},
        {"weights_only": False},
        {"disable_mmap": True},
        {"quantization_config": {"quant_method": "fp8"}},
        {"state_dict": {}},
        {"tp_plan": "auto"},
        {"offload_folder": "here"},
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(client, llama, options):
    with pytest.raises(tcopy.Unsupported, match=f"cannot honour {min(options)}"):
        from_pretrained(AutoModelForCausalLM, llama, **options)
    assert not client.names()


def test_a_later_worker_does_not_open_the_checkpoint(client, llama, monkeypatch):
    from_pretrained(AutoModelForCausalLM, llama)
    monkeypatch.delattr(transformers.modeling_utils, "safe_open")
    check_shared(client, from_pretrained(AutoModelForCausalLM, llama))


def test_one_of_racing_workers_loads_and_another_takes_over_if_it_dies(client, llama):
    def load(at_load):
        def work():
            torch.set_num_threads(1)
            own_run = Stream.run
            Stream.run = lambda *arguments: at_load() or own_run(*arguments)
            check_shared(client, from_pretrained(AutoModelForCausalLM, llama))

        return in_child(work)

    def note():
        (llama.parent / f"{os.getpid()}.loader").touch()

    def loaders():
        return [int(path.stem) for path in llama.parent.glob("*.loader")]

    first = load(lambda: note() or signal.pause())
    wait_until(loaders)
    others = [load(note) for _ in range(4)]
    os.kill(loaders()[0], signal.SIGKILL)
    assert [wait() for wait in [first, *others]] == [-signal.SIGKILL, 0, 0, 0, 0]
    assert len(loaders()) == 2


def test_workers_follow_updates_and_later_ones_start_from_them(client, llama):
    model = from_pretrained(AutoModelForCausalLM, llama, name="m", dtype="bfloat16")
    attached = tcopy.torch.attach(model, "m")
    client.update("m", {"model.embed_tokens.weight": torch.ones(64, 32, dtype=torch.bfloat16)})
    assert attached.refresh() and model.lm_head.weight.eq(1).all()
    check_same(from_pretrained(AutoModelForCausalLM, llama, name="m", dtype="bfloat16"), model)


def test_a_trainer_with_a_new_head_publishes_to_running_and_later_workers(client, llama):
    model_class = transformers.AutoModelForSequenceClassification
    with torch.inference_mode():
        served = from_pretrained(model_class, llama, name="m")
    attached, trained = tcopy.torch.attach(served, "m"), model_class.from_pretrained(llama)
    tcopy.torch.publish("m", trained)
    assert attached.refresh()
    for model in served, from_pretrained(model_class, llama, name="m"):
        check_same(model, trained)
        check_shared(client, model)


def test_a_later_version_that_does_not_fit_is_refused(client, llama):
    from_pretrained(AutoModelForCausalLM, llama, name="m")
    bundle = client.open("m")
    state = dict(bundle) | {"model.norm.weight": torch.ones(32, dtype=torch.int8)}
    del state["model.layers.0.mlp.up_proj.weight"]
    client.publish("m", state, bundle.metadata)
    with pytest.raises(tcopy.InvalidArgument, match=r"(?s)not int8\[32\].*up_proj.*not in the"):
        from_pretrained(AutoModelForCausalLM, llama, name="m")


def test_a_given_name_follows_a_link_that_now_leads_elsewhere(client, tmp_path):
    for step in "1", "2":
        tiny_models.save("llama", tmp_path / step, int(step))
        (tmp_path / "next").symlink_to(step)
        (tmp_path / "next").rename(tmp_path / "latest")
        model = from_pretrained(AutoModelForCausalLM, tmp_path / "latest", name="m")
        assert torch.equal(
            model.lm_head.weight,
            AutoModelForCausalLM.from_pretrained(tmp_path / step).lm_head.weight,
        )
    with pytest.raises(tcopy.Conflict, match="source"):
        from_pretrained(AutoModelForCausalLM, tmp_path / "1", name="m")


@pytest.mark.parametrize("count", [1, 2])
def test_a_class_that_would_end_with_private_weights_is_refused(client, llama, count):
    class Halved(torch.nn.ModuleList):
        @classmethod
        def from_pretrained(cls, source):
            return cls(AutoModelForCausalLM.from_pretrained(source) for _ in range(count)).half()

    with pytest.raises(tcopy.Unsupported, match=r"share .* with tcopy\.torch"):
        from_pretrained(Halved, llama)


def test_importing_tcopy_imports_no_framework():
    assert run_python("import sys; print({'torch', 'transformers'} & set(sys.modules))") == "set()"
