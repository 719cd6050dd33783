"""Turn the `backend` parameter into an engine."""

import importlib.util

from . import automatic, driver
from .keops import why_keops_is_on_the_cpu
from .loading import host_backend, load, warn_of_an_unused_gpu
from .protocol import Backend, Job, Unavailable

BACKEND_NAMES = ("auto", "numba", "keops", "triton", "dask")


def backend_for_fit(name: str, job: Job) -> Backend:
    """Return the engine for a job, or raise if it can't run."""
    backend = _choose(name, job)
    if isinstance(backend, Unavailable):
        message = f"backend={name!r} can't run: {backend}. backend='numba' needs nothing more."
        raise RuntimeError(message) from backend
    return backend


def backend_for_queries(name: str, job: Job) -> Backend:
    """Return the engine for a fitted model's job, which falls back to Numba."""
    backend = _choose(name, job)
    return host_backend() if isinstance(backend, Unavailable) else backend


def may_use_a_gpu(name: str) -> bool:
    """Tell, without starting CUDA, whether work may go to a GPU."""
    return name != "numba" and driver.is_installed()


def _choose(name: str, job: Job) -> Backend | Unavailable:
    if name == "auto":
        return automatic.quickest(job)
    if name == "dask":  # not cached, because clients come and go
        return _on_cluster()
    if name == "numba":
        return host_backend()
    backend = load(name)
    on_the_cpu = not isinstance(backend, Unavailable) and not backend.on_gpu
    if name == "keops" and on_the_cpu and driver.gpu_count():
        warn_of_an_unused_gpu(why_keops_is_on_the_cpu(), "KeOps")
    return backend


def _on_cluster() -> Backend | Unavailable:
    if importlib.util.find_spec("distributed") is None:
        return Unavailable('Dask is missing: run `pip install "dask[array,distributed]"`')
    from .dask import DaskBackend

    try:
        return DaskBackend()
    except Unavailable as error:
        return error
