"""Hugging Face models on shared weights.

>>> model = tcopy.transformers.from_pretrained(AutoModelForCausalLM, "openai-community/gpt2")

transformers' own from_pretrained runs from end to end, in every process. tcopy stands in for its
one step that reads the checkpoint, so all else about the model is as transformers makes it.
"""

import contextlib
import contextvars
import dataclasses
import functools
import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers
from torch.overrides import TorchFunctionMode
from transformers.core_model_loading import WeightConverter
from transformers.integrations.deepspeed import is_deepspeed_zero3_enabled
from transformers.utils.loading_report import LoadStateDictInfo

from . import _modules, _resident
from ._arguments import Path, to_text, wrong_type
from ._bundle import Bundle
from ._client import Client
from ._connecting import choose_client
from ._errors import InvalidArgument, Unsupported
from ._progress import Progress
from ._streaming import Stream
from ._tensor import Tensor

__all__ = ["from_pretrained"]

_ONE_DEVICE = "a shared model lies whole on one device: say which with device="
_QUANTISED = "a quantiser makes weights of its own after loading"
_REFUSED = {
    "disable_mmap": "the loader would hold a private copy of the whole checkpoint",
    **dict.fromkeys(["evict", "persistent"], "it publishes a cache: use tcopy.torch.publish"),
    "state_dict": "it has no source by which other processes could find it: use tcopy.torch",
    **dict.fromkeys(
        ["quantization_config", "gguf_file", "load_in_4bit", "load_in_8bit"], _QUANTISED
    ),
    **dict.fromkeys(["max_memory", "offload_folder", "offload_buffers"], _ONE_DEVICE),
    **dict.fromkeys(["tp_plan", "tp_size", "distributed_config", "device_mesh"], _ONE_DEVICE),
}
# Settings of a config that no conversion of weights reads.
_ONLY_FOR_RUNNING = (
    "_name_or_path",
    "use_cache",
    "output_",
    "return_dict",
    "rope_",
    "max_position",
    "pad_token",
    "bos_token",
    "eos_token",
)

_current: contextvars.ContextVar["_Load | None"] = contextvars.ContextVar("load", default=None)


@functools.cache
def _stand_in_for_loading() -> None:
    """Outside a call of this module's, the step stays transformers' own."""
    own_step = transformers.PreTrainedModel._load_pretrained_model

    @functools.wraps(own_step)
    def step(model: Any, state_dict: Any, files: Any, config: Any, *more: Any, **named: Any) -> Any:
        if (load := _current.get()) is None or load.model is model:  # an adapter, the second time
            return own_step(model, state_dict, files, config, *more, **named)
        return load.share(model, files, config, own_step), None

    transformers.PreTrainedModel._load_pretrained_model = staticmethod(step)


class _NoRandomValuesOnMeta(TorchFunctionMode):  # type: ignore[misc]
    """Pretending to draw them is a fifth of a later worker's time."""

    _DRAWING = torch.nn.init.kaiming_uniform_, torch.nn.init.uniform_, torch.nn.init.normal_

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in self._DRAWING and "tensor" in kwargs and kwargs["tensor"].is_meta:
            return kwargs["tensor"]
        return func(*args, **kwargs)


def _check_options(options: dict[str, Any], device: Any) -> Any:
    """Gives the device, which a device_map of one device may name too."""
    for option, reason in _REFUSED.items():
        if options.get(option) is not None and options[option] is not False:
            raise Unsupported(f"tcopy cannot honour {option}: {reason}")
    if not options.get("weights_only", True):
        raise Unsupported("tcopy cannot honour weights_only=False: a pickle could then run code")

    given = options.pop("device_map", None)
    if given is None:
        return device
    mapped = given[""] if isinstance(given, dict) and given.keys() == {""} else given
    try:
        mapped = torch.device(f"cuda:{mapped}" if isinstance(mapped, int) else mapped)
    except (RuntimeError, TypeError):
        raise Unsupported(f"tcopy cannot honour device_map={given!r}: {_ONE_DEVICE}") from None
    if str(device) not in ("cpu", str(mapped)):
        raise InvalidArgument(f"device={device!r} and device_map={given!r} differ: give one")
    return mapped


def _describe_layout(model: Any, slots: dict[str, _modules.Slot], config: Any) -> str:
    """A digest of all else that decides what becomes of a checkpoint's tensors."""
    settings = {}
    if any(isinstance(way, WeightConverter) for way in config.weight_mapping):
        settings = model.config.to_dict()
    return _resident.digest(
        [
            [
                f"{key}{s.tensor.dtype}{s.tensor.shape}"
                for key, s in slots.items()
                if s.is_persistent
            ],
            model.all_tied_weights_keys,
            config.dtype_plan,
            [(way.source_patterns, way.target_patterns) for way in config.weight_mapping],
            {key: repr(v) for key, v in settings.items() if not key.startswith(_ONLY_FOR_RUNNING)},
        ]
    )


def _list_misfits(
    slots: dict[str, _modules.Slot], arrays: dict[str, torch.Tensor], may_lack: set[str]
) -> Iterator[str]:
    """A trainer may have published since the load."""
    for key, array in arrays.items():
        if key not in slots:
            yield f"{key}, {_modules.describe(array)}, is not in the model"
        elif slots[key].is_persistent and (
            (own := slots[key].tensor).shape != array.shape
            or own.is_floating_point() != array.is_floating_point()
        ):
            yield f"{key} is {_modules.describe(own)} in the model, not {_modules.describe(array)}"
    places = {(id(slots[key].owner), slots[key].name) for key in arrays.keys() & slots.keys()}
    for key, slot in slots.items():
        if slot.is_persistent and key not in may_lack and (id(slot.owner), slot.name) not in places:
            yield f"{key}, {_modules.describe(slot.tensor)}, is not in the bundle"


@dataclasses.dataclass
class _Load:
    """One call of from_pretrained."""

    client: Client
    device: Tensor  # an empty one that lies there
    name: str | None
    alias: str
    building: contextlib.ExitStack  # ends once the empty model is there
    model: Any = None
    shared: dict[str, torch.Tensor] = dataclasses.field(default_factory=dict)  # its parameters

    def share(
        self, model: Any, files: list[str], config: Any, own_step: Callable[..., Any]
    ) -> LoadStateDictInfo:
        self.building.close()
        self._check(model, config)
        self.model, slots = model, _modules.find_slots(model)
        config = dataclasses.replace(config, device_map=None)
        origin = self._find_origin(model, slots, files, config)
        source = str(config.pretrained_model_name_or_path)
        title = os.path.basename(os.path.realpath(source)) if os.path.exists(source) else source

        def load() -> tuple[dict[str, Tensor], dict[str, str]]:
            with Progress(f"loading {title}") as progress:
                return self._load(
                    model, lambda: own_step(model, None, files, config), config, progress
                )

        name = self.name or origin.make_name(title)
        with (
            _resident.open_once(self.client, name, origin, load) as bundle,
            torch.inference_mode(False),
        ):
            return self._attach(model, slots, bundle, config)

    def _check(self, model: Any, config: Any) -> None:
        if self.model is not None:
            raise Unsupported("the class loads more than one model: share it with tcopy.torch")
        if getattr(model.config, "rescale_every", 0) > 0:
            raise Unsupported(
                "tcopy cannot honour rescale_every, which rewrites the weights: pass 0"
            )
        if config.hf_quantizer is not None:
            raise Unsupported(f"tcopy cannot honour the model's quantization_config: {_QUANTISED}")
        if is_deepspeed_zero3_enabled():
            raise Unsupported(f"tcopy cannot honour DeepSpeed's ZeRO-3: {_ONE_DEVICE}")
        if config.device_map and {str(d) for d in config.device_map.values()} != {
            self.device.device
        }:
            raise InvalidArgument(
                f"PyTorch's default device is not {self.device.device}: "
                "say where the model goes with device="
            )
        _modules.check_has_no_other_state(model)

    def _find_origin(
        self, model: Any, slots: dict[str, _modules.Slot], files: list[str], config: Any
    ) -> _resident.Origin:
        """A hub's revision is in the path. A variant is in the file's name, with the shard."""
        folder, file = os.path.split(files[0])
        choices = {
            "source": os.path.join(os.path.realpath(folder), re.sub(r"-\d+-of-\d+", "", file)),
            "class": f"{type(model).__module__}.{type(model).__qualname__}",
            "dtype": str(config.dtype),
            "device": self.device._info.device,
            "transformers": transformers.__version__,
            "digest of shapes and settings": _describe_layout(model, slots, config),
        }
        own_config = os.path.join(folder, transformers.utils.CONFIG_NAME)
        return _resident.Origin(
            choices, [*files, *filter(os.path.exists, [own_config])], self.alias
        )

    def _load(
        self, model: Any, read: Callable[[], Any], config: Any, progress: Progress
    ) -> tuple[dict[str, Tensor], dict[str, str]]:
        results = []
        stream = Stream(
            self.client, self.device._info.device, model.all_tied_weights_keys, progress
        )
        tensors = stream.run(model, lambda: results.append(read()[0]))
        info = results[0]
        if (
            info.conversion_errors
            or info.error_msgs
            or (info.mismatched_keys and not config.ignore_mismatched_sizes)
        ):
            # It raises transformers' own error, and then nothing is published.
            model._finalize_model_loading(model, config, info)

        used = {id(way) for way in model._weight_conversions}
        report = {
            "missing": sorted(info.missing_keys | stream.dropped),
            "unexpected": sorted(info.unexpected_keys),
            "mismatched": [(key, list(a), list(b)) for key, a, b in info.mismatched_keys],
            "conversions": [i for i, way in enumerate(config.weight_mapping) if id(way) in used],
        }
        return tensors, {_resident.REPORT_KEY: json.dumps(report)}

    def _attach(
        self, model: Any, slots: dict[str, _modules.Slot], bundle: Bundle, config: Any
    ) -> LoadStateDictInfo:
        """Leaves the model as transformers' own step would. What is missing, it then makes."""
        arrays, report = bundle.torch(), json.loads(bundle.metadata[_resident.REPORT_KEY])
        mismatched = {
            (key, torch.Size(a), torch.Size(b))
            for key, a, b in report["mismatched"]
            if key not in arrays
        }
        ties = model.all_tied_weights_keys
        if faults := list(
            _list_misfits(slots, arrays, _resident.list_own_keys(bundle) | ties.keys())
        ):
            raise _modules.refuse(
                f"the model does not match {bundle._title}, version {bundle.version}", faults
            )

        # transformers ties what is missing. Otherwise it would first compare all the values.
        missing = {key for key in ties if key not in arrays or arrays[key] is arrays.get(ties[key])}
        missing -= {key for key, _, _ in mismatched}
        missing |= set(report["missing"]) - arrays.keys()
        arrays = {key: array for key, array in arrays.items() if key not in missing}
        for key, array in arrays.items():
            slot = slots[key]
            if slot.is_buffer:
                tensor = array.to("cpu", copy=True)
            else:
                tensor = torch.nn.Parameter(array, array.is_cpu and array.is_floating_point())
                self.shared[key] = array
            tensor._is_hf_initialized = True
            setattr(slot.owner, slot.name, tensor)

        model._weight_conversions = [config.weight_mapping[i] for i in report["conversions"]]
        return LoadStateDictInfo(
            missing_keys=missing,
            unexpected_keys=set(report["unexpected"]),
            mismatched_keys=mismatched,
            conversion_errors={},
            error_msgs=[],
            skipped_pp_keys=set(),
        )

    def finish(self, model: Any) -> None:
        if self.model is None or not isinstance(model, torch.nn.Module):
            raise Unsupported(
                f"{type(model).__name__} of transformers {transformers.__version__} reads its "
                "weights in a way that tcopy does not know: share it with tcopy.torch"
            )
        if self.device.device != "cpu":
            torch.nn.Module.to(model, self.device.device)
        slots = _modules.find_slots(self.model)
        in_use = {slot.tensor.data_ptr() for slot in _modules.find_slots(model).values()}
        for key, array in self.shared.items():
            if array.data_ptr() in in_use or key in self.model.all_tied_weights_keys:
                continue
            # Tying pads a bias, usually by nothing, and so copies it.
            tensor = slots[key].tensor if key in slots else None
            if tensor is None or tensor.dtype != array.dtype or not torch.equal(tensor, array):
                raise Unsupported(
                    f"{key} is changed after it is loaded, so it would be a private copy: "
                    "share this model with tcopy.torch"
                )
            tensor.data = array


def from_pretrained(
    model_class: Any,
    pretrained_model_name_or_path: Path,
    *model_arguments: Any,
    device: Any = "cpu",
    name: str | None = None,
    client: Client | None = None,
    **options: Any,
) -> Any:
    """Give what `model_class.from_pretrained` gives for these arguments, on shared weights.

    The first caller loads them into tcopy, and every later one maps them. They are loaded again if
    the files have changed. `name` is by default made from the source, the user, and all that
    changes the weights. An option that would need a private copy is refused.

    The name is a cache: once no process has the model, it gives way to others that need the room.
    """
    source = pretrained_model_name_or_path
    if not isinstance(source, str | os.PathLike):
        raise wrong_type("the source", "a hub id or a folder", source)
    if not (isinstance(model_class, type) and hasattr(model_class, "from_pretrained")):
        raise wrong_type("model_class", "a class such as AutoModelForCausalLM", model_class)
    device, client = _check_options(options, device), choose_client(client)
    name = None if name is None else to_text(name, "name")
    given = os.path.abspath(source) if os.path.exists(source) else source
    alias = repr(
        [given, *map(options.get, ("revision", "subfolder", "variant", "use_safetensors"))]
    )
    load = _Load(client, client.empty(0, device=device), name, alias, contextlib.ExitStack())

    _stand_in_for_loading()
    token = _current.set(load)
    try:
        with load.building:
            load.building.enter_context(_NoRandomValuesOnMeta())
            result = model_class.from_pretrained(source, *model_arguments, **options)
    finally:
        _current.reset(token)
    load.finish(result[0] if isinstance(result, tuple) else result)
    return result
