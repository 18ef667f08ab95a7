"""engine.py OPTIONS REPORT: runs one engine, with LLM's options in JSON, and writes what it saw."""

import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

import tcopy

PROMPTS = ["The capital of France is", "def fibonacci(n):"]
N_TOKENS = 24


def _list_clean_mappings() -> list[range]:
    """The addresses of tcopy's mappings in which this process has written to no page."""
    pattern = r"^(\w+)-(\w+) [^\n]*/memfd:tcopy.*?^Anonymous: +(\d+) kB"
    found = re.findall(pattern, Path("/proc/self/smaps").read_text(), re.M | re.S)
    return [range(int(start, 16), int(end, 16)) for start, end, n_kb in found if n_kb == "0"]


class Inspector:
    """vLLM mixes these methods into each worker."""

    def init_worker_extension(self: Any) -> None:
        """Asks for the weights' memory before the model is loaded, as only a GPU's worker does."""
        from vllm.model_executor.model_loader import get_model_loader

        if os.environ.get("ASK_FOR_WEIGHT_MEMORY"):
            loader = get_model_loader(self.load_config)
            assert loader.get_external_weight_memory(self.vllm_config) == 0, "none is on a GPU"

    def inspect(self: Any) -> dict[str, Any]:
        mappings, model = _list_clean_mappings(), self.get_model()

        def count_shared(tensors: Any) -> int:
            return sum(any(t.data_ptr() in mapping for mapping in mappings) for t in tensors)

        refused = []
        for method in "reload_weights", "reset_weights":
            try:
                getattr(self, method)()
            except tcopy.Unsupported:
                refused.append(method)
        return {
            "parameters": len(list(model.parameters())),
            "shared_parameters": count_shared(model.parameters()),
            "shared_buffers": count_shared(model.buffers()),
            "refused": refused,
        }


def main() -> None:
    from vllm import LLM, SamplingParams

    start = time.monotonic()
    llm = LLM(
        load_format="tcopy",
        enforce_eager=True,
        max_model_len=128,
        max_num_seqs=2,
        kv_cache_memory_bytes=64 << 20,
        worker_extension_cls="engine.Inspector",
        **json.loads(sys.argv[1]),
    )
    start_s = time.monotonic() - start
    greedy = SamplingParams(temperature=0, max_tokens=N_TOKENS, ignore_eos=True)
    tokens = [list(result.outputs[0].token_ids) for result in llm.generate(PROMPTS, greedy)]
    report = {"start_s": start_s, "tokens": tokens, "ranks": llm.collective_rpc("inspect")}
    Path(sys.argv[2]).write_text(json.dumps(report))


if __name__ == "__main__":
    main()
