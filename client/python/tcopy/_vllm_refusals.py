"""What a vLLM engine cannot do on shared weights. It imports nothing of vLLM."""

import operator
from typing import Any

from ._errors import Unsupported

RELEASE = "0.36"

NOT_THE_ENGINES = "the weights' memory is the daemon's, and an engine cannot give it up"
_READ_ONLY = "it writes to the weights, which are shared and read-only"
_ONE_DEVICE = "shared weights stay on one device"
_OWN_ALLOCATOR = "it needs weights that the engine has allocated"

# The option as a user gives it, its place in a VllmConfig, and the reason.
_REFUSED = [
    ("--enable-sleep-mode", "model_config.enable_sleep_mode", NOT_THE_ENGINES),
    ("--weight-transfer-config", "weight_transfer_config", _READ_ONLY),
    ("--enable-elastic-ep", "parallel_config.enable_elastic_ep", _READ_ONLY),
    ("--enable-eplb", "parallel_config.enable_eplb", _READ_ONLY),
    ("--cpu-offload-gb", "offload_config.uva.cpu_offload_gb", _ONE_DEVICE),
    ("--offload-group-size", "offload_config.prefetch.offload_group_size", _ONE_DEVICE),
    ("a device in the load config", "load_config.device", _ONE_DEVICE),
    ("--model-share-config", "model_share_config", _OWN_ALLOCATOR),
]
_REFUSED_FOR_ENGRAM = "cpu_offload", "disk_offload", "peer_group_size"


def refuse(what: str, reason: str) -> Unsupported:
    return Unsupported(f"--load-format tcopy cannot honour {what}: {reason}")


def refuse_writing(what: str) -> Unsupported:
    return refuse(what, _READ_ONLY)


def check_version(version: str) -> None:
    if version.split(".")[:2] != RELEASE.split("."):
        raise Unsupported(
            f"--load-format tcopy needs vLLM {RELEASE}, whose internals it uses, not {version}"
        )


def check_settings(config: Any, environment: Any) -> None:
    """`config` is a VllmConfig, and `environment` is `vllm.envs`."""
    for option, path, reason in _REFUSED:
        if operator.attrgetter(path)(config):
            raise refuse(option, reason)
    for field in _REFUSED_FOR_ENGRAM:
        if getattr(config.engram_config, field, None):
            raise refuse(f"{field} in --engram-config", _ONE_DEVICE)
    if environment.VLLM_USE_LOCALITY_DOMAINS:
        raise refuse("VLLM_USE_LOCALITY_DOMAINS", _OWN_ALLOCATOR)


def check_is_main_model(config: Any, model_config: Any, prefix: str) -> None:
    speculation = config.speculative_config
    is_draft = (
        speculation is not None
        and model_config is speculation.draft_model_config
        and model_config is not speculation.target_model_config
    )
    if is_draft or prefix or model_config is not config.model_config:
        raise refuse(
            "a draft model",
            "vLLM rearranges its weights after loading. For a private copy of it, add "
            '"draft_load_config": {"load_format": "auto"} to --speculative-config',
        )
