"""Turn the `backend` parameter into an engine."""

import functools
import importlib.util
import warnings

from .cpu import NumbaBackend
from .keops import KeOpsBackend, missing_cuda_parts
from .probe import gpu_is_present, probe
from .protocol import Backend, HostBackend, Unavailable, work

BACKEND_NAMES = ("auto", "numba", "keops", "triton", "dask")

# Below this many multiply-adds in a sweep, a whole fit on the CPU takes less time than KeOps
# needs to start and to compile.
_WORK_WORTH_A_GPU = 2e10
_NUMBA = NumbaBackend()


def host_backend() -> HostBackend:
    """Return the engine for the work that no device takes over."""
    return _NUMBA


def backend_for_fit(name: str, n: int, m: int, d: int) -> Backend:
    """Return the engine for an n×m problem in d dimensions, or raise if it can't run."""
    backend = _choose(name, n, m, d)
    if isinstance(backend, Unavailable):
        message = f"backend={name!r} can't run: {backend}. backend='numba' needs nothing more."
        raise RuntimeError(message) from backend
    return backend


def backend_for_queries(name: str, n: int, m: int, d: int) -> Backend:
    """Return the engine for a fitted model, which falls back to Numba."""
    backend = _choose(name, n, m, d)
    return _NUMBA if isinstance(backend, Unavailable) else backend


def _choose(name: str, n: int, m: int, d: int) -> Backend | Unavailable:
    if name == "auto":
        return _best_device() if work(n, m, d) >= _WORK_WORTH_A_GPU else _NUMBA
    if name == "dask":  # not cached, because clients come and go
        return _on_cluster()
    return _NUMBA if name == "numba" else _load(name)


def _on_cluster() -> Backend | Unavailable:
    if importlib.util.find_spec("distributed") is None:
        return Unavailable('Dask is missing: run `pip install "dask[array,distributed]"`')
    from .dask import DaskBackend

    try:
        return DaskBackend(functools.partial(backend_for_fit, "auto"))
    except Unavailable as error:
        return error


@functools.cache
def _load(name: str) -> Backend | Unavailable:
    try:
        backend = KeOpsBackend() if name == "keops" else _triton()
        probe(backend)
    except Unavailable as error:
        return error
    return backend


def _triton() -> Backend:
    if not all(importlib.util.find_spec(package) for package in ("torch", "triton")):
        raise Unavailable("it needs torch and triton: run `pip install torch triton`")
    from .triton import TritonBackend

    return TritonBackend()


@functools.cache
def _best_device() -> Backend:
    if not gpu_is_present():
        return _NUMBA
    backend = _load("keops")
    if not isinstance(backend, Unavailable) and backend.on_gpu:
        return backend
    failure = str(backend) if isinstance(backend, Unavailable) else "KeOps sees no GPU"
    warnings.warn(
        "A GPU is present but unusable, so the CPU does the work: "
        f"{missing_cuda_parts() or failure}. Pass backend='numba' to silence this.",
        RuntimeWarning,
        stacklevel=2,
    )
    return _NUMBA
