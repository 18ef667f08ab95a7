"""One rank of a vLLM engine on shared weights. All use of vLLM's internals is here.

If the rank's name is absent, a model is loaded from the files, moved into tcopy and thrown away.
Every engine, the first one too, then builds its model on the name's tensors. So they all run the
same code on the same memory, and no kernel is left with the address of a weight that has moved.
"""

import contextlib
import copy
import dataclasses
import functools
import gc
import json
import os
import re
import time
from collections.abc import Iterator
from typing import Any, NoReturn

import torch
from vllm import envs
from vllm.compilation.wrapper import remove_bytecode_hooks
from vllm.config import set_current_vllm_config
from vllm.distributed import get_world_group
from vllm.logger import init_logger
from vllm.model_executor.layers.linear import UnquantizedLinearMethod
from vllm.model_executor.layers.rotary_embedding import _ROPE_DICT
from vllm.model_executor.model_loader import DefaultModelLoader, bind_model_loader
from vllm.model_executor.model_loader.reload.layerwise import get_layerwise_info
from vllm.model_executor.model_loader.reload.types import WeightReloadValidator
from vllm.model_executor.model_loader.utils import build_model_from_processed_weights
from vllm.platforms import current_platform
from vllm.preload.protocol import UnsupportedQuantForIPCError, check_ipc_quant_support
from vllm.preload.utils import build_weight_cache_key, collect_tensors, export_model_attrs
from vllm.v1.worker import gpu_worker, workspace

from . import _resident, _vllm_refusals, _vllm_storages
from ._bundle import Bundle
from ._client import Client
from ._connecting import choose_client
from ._errors import Conflict, Disconnected, OutOfMemory
from ._modules import give_back_freed_memory
from ._tensor import Tensor
from ._vllm_refusals import refuse, refuse_writing
from ._vllm_storages import Layout, Mapped

_LAYOUT_KEY = "tcopy.vllm.layout"
_MODEL_KEY = "tcopy.vllm.model"
_CACHE_DRAINS_S = 5  # the daemon keeps an empty segment for 4 s

_logger = init_logger("vllm.tcopy")

# By the engine's id, from prepare() until attach(), for which vLLM makes another loader.
_prepared: dict[str, Bundle] = {}


class FileLoader(DefaultModelLoader):  # type: ignore[misc]
    """vLLM's default loader, which stops before it reads a model that could not be attached."""

    def __init__(self, load_config: Any) -> None:
        super().__init__(dataclasses.replace(load_config, load_format="auto"))

    def create_model(self, *arguments: Any, **options: Any) -> Any:
        model = super().create_model(*arguments, **options)
        try:
            check_ipc_quant_support(model)
        except UnsupportedQuantForIPCError as error:
            raise refuse("this quantisation", str(error)) from None
        return model


class _ReloadGuard(torch.nn.Module, WeightReloadValidator):  # type: ignore[misc]
    """vLLM asks each such module of a model before it reloads the model's weights."""

    def validate_weight_reload(self) -> NoReturn:
        raise refuse_writing("reload_weights")


@functools.cache
def _guard_resetting() -> None:
    """vLLM asks nobody before it resets a model's weights."""
    zero_weights = gpu_worker.zero_weights

    def zero_unless_shared(model: Any) -> None:
        if any(isinstance(module, _ReloadGuard) for module in model.modules()):
            raise refuse_writing("reset_weights")
        zero_weights(model)

    gpu_worker.zero_weights = zero_unless_shared


def _find_device() -> torch.device:
    if current_platform.is_cuda():
        return torch.device("cuda", torch.cuda.current_device())
    if current_platform.is_cpu():
        return torch.device("cpu", 0)  # vLLM would ask an accelerator for a missing index
    raise refuse(f"the platform {current_platform.device_name}", "tcopy has CUDA and the host")


def _connect() -> Client:
    try:
        return choose_client(None)
    except Disconnected as error:
        raise Disconnected(f"--load-format tcopy needs a running tcopyd: {error}") from None


def _find_origin(client: Client, config: Any) -> _resident.Origin:
    """A hub's revision is in the source's path."""
    model, parallel = config.model_config, config.parallel_config
    folder, files, _, _ = FileLoader(config.load_config)._prepare_weights(
        model.model, None, model.revision, True, None
    )
    key = dataclasses.asdict(build_weight_cache_key(config, model))
    del key["checkpoint"], key["revision"]
    kernels = config.kernel_config.compile_factors(include_ir_impls=False)
    del kernels["ir_op_priority"]  # which follows --enforce-eager, and changes no weight
    settings = model.hf_config.to_dict()
    settings.pop("_name_or_path", None)

    choices = key | {
        "source": os.path.realpath(folder),
        "files": _resident.digest(sorted(map(os.path.basename, files))),
        "device": client.empty(0, device=_find_device())._info.device,
        "torch": torch.__version__,
        "config": _resident.digest(settings),
        "class": [model.model_impl, model.runner_type, model.convert_type],
        "overrides": [model.model_class_overrides, model.code_revision],
        "kernels": _resident.digest(kernels),
        "attention": str(config.attention_config.backend),
        "all2all": parallel.all2all_backend,
        "context_parallel": [
            parallel.prefill_context_parallel_size,
            parallel.decode_context_parallel_size,
        ],
        "encoder_parallel": getattr(model.multimodal_config, "mm_encoder_tp_mode", None),
        "lora": config.lora_config is not None,
        "environment": _resident.digest(envs.compile_factors()),
    }
    return _resident.Origin(choices, files)


def _make_title(folder: str) -> str:
    """A hub's id comes from the folder too, since vLLM forgets the id when it is offline."""
    match = re.search(r"/models--([^/]+)/snapshots/[^/]+$", folder)
    return match[1].replace("--", "/") if match else os.path.basename(folder)


@contextlib.contextmanager
def _scratch_config(config: Any) -> Iterator[Any]:
    """For a model that is thrown away, since building one enters its layers in the config."""
    scratch = copy.deepcopy(config)
    lacks_workspace = not workspace.is_workspace_manager_initialized()
    if lacks_workspace:
        workspace.init_workspace_manager(_find_device())
    try:
        with set_current_vllm_config(scratch):
            yield scratch
    finally:
        scratch.compilation_config.static_forward_context.clear()
        _ROPE_DICT.clear()
        if lacks_workspace:
            workspace.reset_workspace_manager()


def _list_buffer_shapes(model: Any) -> dict[str, list[int]]:
    """As the model's constructor made them, from settings that are no part of the name."""
    return {
        f"{prefix}.{name}": list(buffer.shape)
        for prefix, module in model.named_modules()
        for name, buffer in get_layerwise_info(module).restore_metadata[1].items()
    }


def _check_has_its_weights(model: Any) -> None:
    for name, module in model.named_modules():
        is_linear = isinstance(getattr(module, "quant_method", None), UnquantizedLinearMethod)
        if is_linear and hasattr(module, "cpu_linear") and module.weight.shape == (0,):
            raise refuse("vLLM's CPU kernels", f"they repack weights privately, such as {name}")


def _load(client: Client, config: Any) -> tuple[dict[str, Tensor], dict[str, str]]:
    with _scratch_config(config) as scratch:
        model = FileLoader(scratch.load_config).load_model(scratch, scratch.model_config)
        remove_bytecode_hooks(model)
        _check_has_its_weights(model)
        tensors, kinds, aliases = collect_tensors(model)
        facts = json.dumps([aliases, export_model_attrs(model), _list_buffer_shapes(model)])
        parameters = {key for key, kind in kinds.items() if kind == "param"}
        storages, layout = _vllm_storages.move(client, tensors, parameters)
    return storages, {_LAYOUT_KEY: layout.encode(), _MODEL_KEY: facts}


def _build(config: Any, bundle: Bundle) -> tuple[Any, Mapped]:
    layout = Layout.decode(bundle.metadata[_LAYOUT_KEY])
    aliases, attributes, buffer_shapes = json.loads(bundle.metadata[_MODEL_KEY])
    kinds = {key: {"is_param": view.is_parameter} for key, view in layout.views.items()}
    load_config = dataclasses.replace(config.load_config, device=str(_find_device()))
    mapped = Mapped(bundle, layout)
    with mapped:
        model = build_model_from_processed_weights(
            config,
            config.model_config,
            "",
            mapped.tensors,
            {"tensors": kinds},
            aliases,
            attributes,
            load_config,
        )
    for key, shape in _list_buffer_shapes(model).items():
        if buffer_shapes.get(key, shape) != shape:
            raise Conflict(
                f"{bundle.name!r} was loaded with settings that make {key} {buffer_shapes[key]}, "
                f"not {shape}: give the same limits, such as --max-model-len, or delete that name"
            )
    return model, mapped


def _is_true_of_any_rank(fact: bool) -> bool:
    flag = torch.tensor(int(fact), device="cpu")
    if (world := get_world_group()).world_size > 1:
        torch.distributed.all_reduce(flag, group=world.cpu_group)
    return bool(flag)


def _open(config: Any) -> Bundle:
    _vllm_refusals.check_settings(config, envs)
    device, client = _find_device(), _connect()
    origin = _find_origin(client, config)
    title = _make_title(origin.choices["source"])
    name = origin.make_name(f"vllm/{title}/rank{config.parallel_config.rank}")

    def exists() -> bool:
        return any(row["name"] == name for row in client.names())

    was_outdated = has_loaded = False

    def load() -> tuple[dict[str, Tensor], dict[str, str]]:
        nonlocal was_outdated, has_loaded
        if exists():
            # open_once() deletes the name, and calls again. Were the name freed later, vLLM would
            # take that memory for a gain of the engine's.
            was_outdated = True
            raise OutOfMemory(f"{name!r} is outdated, and takes the room")
        if was_outdated and device.type != "cpu":
            time.sleep(_CACHE_DRAINS_S)
        _logger.info("tcopy: loading %s from its files", name)
        has_loaded = True
        return _load(client, config)

    # Only an open keeps a cache from going after this rank has told the others that it is there.
    bundle = _resident.open_loaded(client, name, origin)
    some_rank_loads = _is_true_of_any_rank(bundle is None)
    if bundle is None:
        bundle = _resident.open_once(client, name, origin, load)
    if some_rank_loads and not has_loaded and get_world_group().world_size > 1:
        # Some layers are built by all ranks together, so all must build as many models.
        with _scratch_config(config) as scratch:
            remove_bytecode_hooks(_build(scratch, bundle)[0])
    if some_rank_loads:
        gc.collect()
        give_back_freed_memory()
    return bundle


def prepare(config: Any) -> int:
    """Sees to it that the weights are in tcopy, and gives their bytes on the GPU.

    vLLM takes those off its budget, and charges the engine for all that leaves the GPU's free
    memory from then on. So the weights must be loaded now, or they would be counted twice or never.
    """
    bundle = _prepared[config.instance_id] = _open(config)
    return Layout.decode(bundle.metadata[_LAYOUT_KEY]).gpu_bytes


def attach(config: Any, loader: Any) -> Any:
    """Gives the rank's model. Only a GPU's worker has called `prepare`."""
    bundle = _prepared.pop(config.instance_id, None)
    with _open(config) if bundle is None else bundle as bundle:
        model, mapped = _build(config, bundle)

    parameters = {key: tensor for key, tensor in model.named_parameters() if tensor.numel()}
    own = {key: tensor.nbytes for key, tensor in parameters.items() if not mapped.is_shared(tensor)}
    n_shared = len(parameters) - len(own)
    _logger.info("tcopy: attached %s: %d parameters are shared", bundle.name, n_shared)
    if own:
        _logger.warning(
            "tcopy: vLLM writes or makes %d parameters after loading, so they are this engine's "
            "own: %d bytes, of which the most are in %s",
            len(own),
            sum(own.values()),
            max(own, key=own.__getitem__),
        )

    model.add_module("tcopy_reload_guard", _ReloadGuard())
    _guard_resetting()
    bind_model_loader(model, loader)
    return model
