"""The model loader that vLLM knows as "tcopy".

Every vLLM beside which tcopy is installed imports this file, whatever its version and load format.
So vLLM's internals are imported only by `_vllm_engine`, once the version has been checked.
"""

from typing import Any, NoReturn

import vllm
from vllm.model_executor.model_loader import register_model_loader
from vllm.model_executor.model_loader.base_loader import BaseModelLoader

from . import _vllm_refusals


class Loader(BaseModelLoader):  # type: ignore[misc]
    def __init__(self, load_config: Any) -> None:
        _vllm_refusals.check_version(vllm.__version__)
        super().__init__(load_config)
        from . import _vllm_engine

        self._engine = _vllm_engine

    def download_model(self, model_config: Any) -> None:
        self._engine.FileLoader(self.load_config).download_model(model_config)

    def get_external_weight_memory(self, vllm_config: Any) -> int:
        return self._engine.prepare(vllm_config)

    def load_model(self, vllm_config: Any, model_config: Any, prefix: str = "") -> Any:
        _vllm_refusals.check_is_main_model(vllm_config, model_config, prefix)
        return self._engine.attach(vllm_config, self)

    def load_weights(self, model: Any, model_config: Any) -> NoReturn:
        raise _vllm_refusals.refuse_writing("load_weights")

    def on_sleep(self, level: int) -> NoReturn:
        raise _vllm_refusals.refuse("sleep", _vllm_refusals.NOT_THE_ENGINES)


register_model_loader("tcopy")(Loader)
