"""The random levels with which a sweep draws its `Sample`.

A pair's priority is its probability over a uniform random level, and it is kept if that reaches
the row's threshold τ. Its estimate is then max(p, τ), which is unbiased (Duffield, Lund and Thorup,
2007). Each row has its own τ, so a sharp row keeps all that matters, with a margin.
"""

import functools

import numpy as np

from .._utils.typing import Array

LEVELS = 2**16
# τ stays above this share of a row's largest term.
LIGHTEST_KEPT = 2.0**-40


@functools.cache
def shuffled_levels() -> Array:
    """Return evenly spaced levels in a random order. Each row reads on from a place of its own."""
    return (np.random.default_rng(0).permutation(LEVELS) + 0.5) / LEVELS
