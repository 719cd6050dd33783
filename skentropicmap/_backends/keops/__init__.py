"""The `keops` backend: the reductions through pykeops, on a GPU where there is one."""

from .backend import KeOpsBackend
from .startup import has_run_on_a_gpu, why_keops_is_on_the_cpu

__all__ = ["KeOpsBackend", "has_run_on_a_gpu", "why_keops_is_on_the_cpu"]
