"""A vLLM platform for the CPU that needs no compiled kernel, as the wheel on PyPI has none."""

from typing import Any
from unittest import mock

from vllm.platforms.cpu import CpuPlatform


class PlainPlatform(CpuPlatform):
    @classmethod
    def import_kernels(cls) -> None:
        pass

    @classmethod
    def uses_standalone_cpu_model_runner(cls) -> bool:
        """The other runner's kernels are in Triton."""
        return True

    @classmethod
    def check_and_update_config(cls, config: Any) -> None:
        with mock.patch("vllm.triton_utils.HAS_TRITON", True):
            super().check_and_update_config(config)
        config.compilation_config.custom_ops = ["none"]
