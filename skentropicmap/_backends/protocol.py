"""What a backend offers: reductions over the pairs of rows xᵢ and columns yⱼ.

A pair's logit is zᵢⱼ = scale·⟨xᵢ, yⱼ⟩ + biasⱼ, a row's log-sum-exp is lseᵢ = log Σⱼ exp zᵢⱼ,
and its conditional is pᵢⱼ = exp(zᵢⱼ − lseᵢ). Arguments and results are finite, C-ordered
float64 NumPy arrays, whatever the precision of the arithmetic.
"""

from typing import NamedTuple, Protocol

import numpy as np

from .._typing import Array

HEAVIEST_LOG_MASS = 20.0
WORST_OVER_MEAN = 100.0


class Logits(NamedTuple):
    """The logits' parameters, and how exactly to compute with them."""

    scale: float
    bias: Array
    dtype: type
    floor: Array | None = None
    """A backend may leave out the pairs for which it can prove that log pᵢⱼ < floorⱼ.

    A sweep may also go on leaving out an earlier sweep's pairs, while the mean row loses no more
    than this allows, and no row or column `WORST_OVER_MEAN` times as much.
    """


class Sweep(NamedTuple):
    """One Sinkhorn iteration's sums, in which row i has mass wᵢ."""

    lse: Array
    mass: Array
    """Σᵢ wᵢ pᵢⱼ, which may underflow."""
    overlap: Array
    """Σᵢ wᵢ pᵢⱼ², to a few digits: mass − overlap is the diagonal of the Hessian."""
    lost: Array
    """A bound on the probability that each row lost with the pairs left out."""


class Pairs(Protocol):
    """Two point sets, held wherever and in whatever order suits the backend."""

    def log_sums(self, logits: Logits) -> tuple[Array, Array]:
        """Return `lse` and `lost`, without the column sums."""

    def sweep(self, logits: Logits, log_mass: Array, damping: float) -> Sweep:
        """Sum over rows and columns, with log wᵢ = log_massᵢ + damping·lseᵢ, up to the heaviest."""


class Averager(Protocol):
    """Columns and their values, ready for any rows. Many threads may call it at once."""

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Return lseᵢ and Σⱼ pᵢⱼ·valuesⱼ."""


class Backend(Protocol):
    """An engine for the reductions."""

    name: str
    on_gpu: bool

    def bind(self, x: Array, y: Array) -> Pairs:
        """Prepare to sweep the same pairs many times."""

    def averager(self, y: Array, logits: Logits, values: Array) -> Averager:
        """Prepare to average an (m, k) array of values, which may be `y` itself."""


class Unavailable(RuntimeError):
    """A backend can't run here. The message gives the cause and the cure."""


def row_masses(log_mass: Array, damping: float, lse: Array) -> Array:
    """Return a sweep's wᵢ."""
    return np.exp(np.minimum(log_mass + damping * lse, HEAVIEST_LOG_MASS))


def row_slices(rows: int, columns: tuple[int, ...], on_gpu: bool) -> list[slice]:
    """Cut rows into calls that are short enough for Ctrl-C, and within 32-bit indices."""
    m, d = columns
    step = int((2e12 if on_gpu else 2e9) / (m * (d + 16)))
    step = max(2**16 if on_gpu else 16, min(step, 2**30 // (d + 2)))
    return [slice(start, start + step) for start in range(0, rows, step)]
