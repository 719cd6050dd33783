"""Engines for the reductions over pairs, behind one Protocol."""

from .choice import BACKEND_NAMES, backend_for_fit, backend_for_queries, may_use_a_gpu
from .loading import host_backend
from .protocol import Backend, Job, Logits

__all__ = [
    "BACKEND_NAMES",
    "Backend",
    "Job",
    "Logits",
    "backend_for_fit",
    "backend_for_queries",
    "host_backend",
    "may_use_a_gpu",
]
