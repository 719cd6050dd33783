"""Start an engine once in each process, and check it against a known answer."""

import functools
import importlib.util
import warnings

import numpy as np

from . import driver
from .compiler import require_compiler
from .cpu import NumbaBackend
from .keops import KeOpsBackend
from .protocol import Backend, HostBackend, Logits, Unavailable

_NUMBA = NumbaBackend()


def host_backend() -> HostBackend:
    """Return the engine for the work that no device takes over."""
    return _NUMBA


def load(name: str, device: int = 0) -> Backend | Unavailable:
    """Return "keops" or "triton", on one of the GPUs."""
    if driver.is_lost_in_a_fork():
        return Unavailable(
            "this process was forked after its parent had started CUDA, which a fork can't use: "
            "start processes with multiprocessing's 'spawn' method, or with joblib"
        )
    return _started(name, device)


@functools.cache
def warn_of_an_unused_gpu(cause: str, instead: str) -> None:
    """Warn once for each cause."""
    warnings.warn(
        f"A GPU is present but unusable, so {instead} does the work on the CPU: {cause}. Pass "
        "backend='numba' to silence this.",
        RuntimeWarning,
        stacklevel=2,
    )


@functools.cache
def _started(name: str, device: int) -> Backend | Unavailable:
    driver.gpu_count()  # notes that this process holds CUDA
    try:
        backend = KeOpsBackend(device) if name == "keops" else _triton(device)
        _probe(backend)
    except Unavailable as error:
        return error
    return backend


def has_triton() -> bool:
    """Tell without importing torch, which takes seconds."""
    return all(map(importlib.util.find_spec, ["torch", "triton"]))


def _triton(device: int) -> Backend:
    if not has_triton():
        raise Unavailable("it needs torch and triton: run `pip install torch triton`")
    require_compiler("Triton", "CC", "gcc", "clang")
    from .triton import TritonBackend

    return TritonBackend(device)


def _probe(backend: Backend) -> None:
    """Raise `Unavailable` unless a small sweep agrees with NumPy."""
    x, y = np.random.default_rng(0).normal(size=(2, 37, 2))
    terms = np.exp(0.5 * x @ y.T + y[:, 0])
    expected = np.log(terms.sum(axis=1)), (terms / terms.sum(axis=1, keepdims=True)).sum(axis=0)
    logits = Logits(0.5, y[:, 0].copy(), np.float32)
    try:
        with np.errstate(all="ignore"):  # a faulty device returns anything
            sweep = backend.bind(x, y).sweep(logits, np.zeros(37), 0.0)
    except Exception as error:
        raise Unavailable(
            f"a small test failed ({error!r}): check the compiler and the CUDA installation"
        ) from error
    if not np.allclose((sweep.lse, sweep.mass), expected, rtol=1e-4, atol=1e-4):
        raise Unavailable("a small test gave a wrong answer: check the driver and the CUDA toolkit")
