"""The `numba` backend: fused, vectorised and threaded reductions on the CPU."""

from .backend import NumbaBackend
from .selection import draw, select

__all__ = ["NumbaBackend", "draw", "select"]
