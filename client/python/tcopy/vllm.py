"""vLLM on shared weights. vLLM finds this module by its entry point, so nobody need import it.

vllm serve MODEL --load-format tcopy
"""

__all__ = ["register"]


def register() -> None:
    """Give vLLM the load format "tcopy". vLLM calls this in each of its processes."""
    from . import _vllm_loader  # noqa: F401
