"""Find out whether a GPU is present, and whether a backend gives right answers."""

import ctypes
import sys

import numpy as np

from .protocol import Backend, Logits, Unavailable


def gpu_is_present() -> bool:
    """Ask the CUDA driver, without importing anything that needs it."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int(0)
    return driver.cuInit(0) == 0 == driver.cuDeviceGetCount(ctypes.byref(count)) < count.value


def probe(backend: Backend) -> None:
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
