"""The parts of the vLLM plug-in that need no vLLM. scripts/check-vllm runs the whole."""

import functools
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import run_python

import tcopy
from tcopy import _vllm_refusals, _vllm_storages
from tcopy._vllm_storages import Layout, Mapped


def share(client, parameters, buffers=None):
    storages, layout = _vllm_storages.move(client, parameters | (buffers or {}), parameters.keys())
    client.publish("model", storages)
    with client.open("model") as bundle:
        return Mapped(bundle, Layout.decode(layout.encode()))


def make_config(changes=None):
    """A VllmConfig's defaults, as far as they are read."""
    defaults = {
        "model_config.enable_sleep_mode": False,
        "parallel_config.enable_eplb": False,
        "parallel_config.enable_elastic_ep": False,
        "offload_config.uva.cpu_offload_gb": 0,
        "offload_config.prefetch.offload_group_size": 0,
        "load_config.device": None,
        "weight_transfer_config": None,
        "model_share_config": None,
        "engram_config": None,
        "speculative_config": None,
    }
    config = SimpleNamespace()
    for path, value in (defaults | (changes or {})).items():
        *parts, field = path.split(".")
        owner = functools.reduce(
            lambda o, p: vars(o).setdefault(p, SimpleNamespace()), parts, config
        )
        setattr(owner, field, value)
    return config


def test_the_entry_point_imports_no_framework():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    source = """
        import pkgutil, sys
        assert callable(pkgutil.resolve_name(sys.argv[1]))
        assert not {"vllm", "torch", "numpy"} & sys.modules.keys()
        """
    run_python(source, project["entry-points"]["vllm.general_plugins"]["tcopy"])


def test_strides_overlaps_and_packed_dtypes_stay(client):
    fused = torch.randn(6, 8)
    parameters = {
        "fused": fused,
        "slice": fused[2:4].t(),
        "padded": torch.randn(3, 16)[:, :5],
        "expanded": torch.randn(1, 4).expand(3, 4),
        "fp8": torch.randn(4, 4).to(torch.float8_e4m3fn).t(),
        "fp4": torch.arange(8, dtype=torch.uint8).view(torch.float4_e2m1fn_x2),
        "scalar": torch.tensor(2.5),
        "empty": torch.empty(0, dtype=torch.int32),
        "other empty": torch.empty(2, 0),
    }

    def describe(t):
        bits = t.view(torch.uint8) if t.itemsize == 1 else t
        return t.dtype, t.shape, t.stride(), t.storage_offset(), bits.tolist()

    expected = {key: describe(tensor) for key, tensor in parameters.items()}
    mapped = share(client, parameters)
    assert {key: describe(tensor) for key, tensor in mapped.tensors.items()} == expected
    assert mapped.tensors["slice"].data_ptr() == mapped.tensors["fused"][2].data_ptr()
    assert all(map(mapped.is_shared, mapped.tensors.values()))
    assert client.open("model").keys() == parameters.keys() - {"slice"}


def test_each_piece_is_freed_before_the_next_moves(client, monkeypatch):
    monkeypatch.setattr(_vllm_storages, "_PIECE_BYTES", 2048)
    parameters = {str(i): torch.nn.Parameter(torch.ones(256)) for i in range(6)}
    held_by_kernels = [parameter.detach()[1:] for parameter in parameters.values()]
    put_many, private_bytes = client.put_many, []

    def measure_and_put(*arguments, **options):
        private_bytes.append(sum(view.untyped_storage().nbytes() for view in held_by_kernels))
        return put_many(*arguments, **options)

    monkeypatch.setattr(client, "put_many", measure_and_put)
    mapped = share(client, parameters)
    assert private_bytes == [6144, 4096, 2048]
    assert all(tensor.sum() == 256 for tensor in mapped.tensors.values())


def test_buffers_are_copies_unless_they_view_a_parameter(client):
    weight, scale = torch.ones(4), torch.tensor(3.0)
    mapped = share(client, {"weight": weight}, {"scale": scale, "part": weight[1:]})
    shared = [key for key, tensor in mapped.tensors.items() if mapped.is_shared(tensor)]
    assert shared == ["weight", "part"]
    assert mapped.tensors["scale"] == scale == 3


@pytest.mark.parametrize(
    "write",
    [
        lambda t: t.data.mul_(2),
        lambda t: t[:].copy_(torch.full((2, 2), 2.0)),
        lambda t: t.copy_(2),
        lambda t: torch.add(t, t, out=t),
        lambda t: torch._foreach_add_([t], 1),
    ],
)
def test_a_weight_that_is_written_becomes_a_copy_first(client, write):
    weight = torch.ones(2, 2)
    mapped = share(client, {"weight": weight, "row": weight[1], "other": torch.ones(2)})
    weight, row, other = mapped.tensors.values()
    parameter, address = torch.nn.Parameter(weight, requires_grad=False), weight.data_ptr()
    with mapped:
        write(parameter)
    assert [mapped.is_shared(t) for t in (parameter, row, other)] == [False, False, True]
    assert parameter.data_ptr() == weight.data_ptr() != address
    assert row.tolist() == [2, 2]


@pytest.mark.parametrize(
    "use", [lambda t: t @ t, lambda t: t.t_(), lambda t: t.data.copy_(t.clone())]
)
def test_a_weight_whose_bytes_do_not_change_stays_shared(client, use):
    mapped = share(client, {"weight": torch.tensor([[1, 2], [3, torch.nan]])})
    weight = mapped.tensors["weight"]
    address = weight.data_ptr()
    with mapped:
        use(weight)
    assert mapped.is_shared(weight)
    assert weight.data_ptr() == address


@pytest.mark.parametrize(
    ("path", "value", "option"),
    [
        ("model_config.enable_sleep_mode", True, "--enable-sleep-mode"),
        ("parallel_config.enable_eplb", True, "--enable-eplb"),
        ("parallel_config.enable_elastic_ep", True, "--enable-elastic-ep"),
        ("offload_config.uva.cpu_offload_gb", 0.5, "--cpu-offload-gb"),
        ("offload_config.prefetch.offload_group_size", 4, "--offload-group-size"),
        ("weight_transfer_config", object(), "--weight-transfer-config"),
        ("model_share_config", object(), "--model-share-config"),
        ("engram_config", SimpleNamespace(cpu_offload=True), "cpu_offload in --engram-config"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(path, value, option):
    environment = SimpleNamespace(VLLM_USE_LOCALITY_DOMAINS=False)
    _vllm_refusals.check_settings(make_config(), environment)
    with pytest.raises(tcopy.Unsupported, match=f"cannot honour {option}: "):
        _vllm_refusals.check_settings(make_config({path: value}), environment)


def test_a_draft_model_is_refused_with_a_way_out():
    target, draft = object(), object()
    speculation = SimpleNamespace(target_model_config=target, draft_model_config=draft)
    config = make_config({"model_config": target, "speculative_config": speculation})
    _vllm_refusals.check_is_main_model(config, target, "")
    for config.model_config in target, draft:
        with pytest.raises(tcopy.Unsupported, match="draft_load_config"):
            _vllm_refusals.check_is_main_model(config, draft, "")


@pytest.mark.parametrize("version", ["0.35.2", "0.37.0", "0.360.0", "dev"])
def test_another_release_is_refused(version):
    _vllm_refusals.check_version("0.36.1+cu130")
    with pytest.raises(tcopy.Unsupported, match=f"needs vLLM 0.36, .* not {version}"):
        _vllm_refusals.check_version(version)
