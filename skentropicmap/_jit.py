"""The ways in which this package compiles a function."""

from collections.abc import Callable
from typing import Any

import numba


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that releases the GIL, cached on disk where that is allowed."""
    options.update(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # Numba found no folder that it may write to.
        return numba.njit(function, **options)


def jit_sums(function: Callable[..., Any]) -> Any:
    """Compile a function whose sums may be reordered, so that they vectorise."""
    return jit(function, fastmath={"reassoc", "contract"})


def jit_helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return numba.njit(function, error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True)
