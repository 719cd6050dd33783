"""The `numba` backend: fused, vectorised and threaded reductions on the CPU."""

from .backend import NumbaBackend
from .cache import may_be_kept

__all__ = ["NumbaBackend", "may_be_kept"]
