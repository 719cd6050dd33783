"""Turn the `backend` parameter into an engine."""

import functools
import warnings

from .cpu import NumbaBackend
from .probe import gpu_is_present, probe
from .protocol import Backend, Unavailable

BACKEND_NAMES = ("auto", "numba", "keops")

# Below this many multiply-adds in a sweep, a whole fit on the CPU takes less time than KeOps
# needs to start and to compile.
_WORK_WORTH_A_GPU = 2e10
_NUMBA = NumbaBackend()


def backend_for_fit(name: str, n: int, m: int, d: int) -> Backend:
    """Return the engine for an n×m problem in d dimensions, or raise if it can't run."""
    if name == "auto":
        return _best_device() if n * m * (d + 16) >= _WORK_WORTH_A_GPU else _NUMBA
    backend = _load(name)
    if isinstance(backend, Unavailable):
        message = f"backend={name!r} can't run: {backend}. backend='numba' needs nothing more."
        raise RuntimeError(message) from backend
    return backend


def backend_for_queries(name: str, n: int, m: int, d: int) -> Backend:
    """Return the engine for a fitted model, which falls back to Numba."""
    if name == "auto":
        return backend_for_fit(name, n, m, d)
    backend = _load(name)
    return _NUMBA if isinstance(backend, Unavailable) else backend


@functools.cache
def _load(name: str) -> Backend | Unavailable:
    if name == "numba":
        return _NUMBA
    from .keops import KeOpsBackend

    try:
        backend = KeOpsBackend()
        probe(backend)
    except Unavailable as error:
        return error
    return backend


@functools.cache
def _best_device() -> Backend:
    if not gpu_is_present():
        return _NUMBA
    backend = _load("keops")
    if getattr(backend, "on_gpu", False) and not isinstance(backend, Unavailable):
        return backend
    cause = backend if isinstance(backend, Unavailable) else "KeOps didn't find the CUDA toolkit"
    warnings.warn(
        f"A GPU is present but unusable, so the CPU does the work: {cause}. "
        "Pass backend='numba' to silence this.",
        RuntimeWarning,
        stacklevel=2,
    )
    return _NUMBA
