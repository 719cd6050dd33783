"""Remember how much each branch of rows gave to each column, and skip the columns that got little.

Boxes bound nothing in high dimension, but an earlier sweep does. If the scale has since grown γ
times, log p′ᵢⱼ = γ·log pᵢⱼ + driftⱼ − riseᵢ, where drift = bias′ − γ·bias and rise = lse′ − γ·lse.
So a column's highest probability over a branch, its peak, bounds what the branch can give it now.
The rise is guessed to choose the columns, and known by the time that the loss is bounded.
"""

import functools

import numpy as np

from ..._utils.jit import jit, jit_helper
from ..._utils.typing import Array
from ..protocol import Logits
from .layout import LOG2_E, Columns, Rows, Scratch
from .narrowing import keep_in_reach
from .simd import first_lane, lanes_at_least, load, rough_log2, store

# A byte holds −log₂ of a peak in this unit, rounded to the safe side.
_UNIT = 0.5
# Peaks are multiplied by 2 to this power, and a smaller normaliser than the second counts as that,
# so that their products are neither infinite nor denormal.
_GAIN_BITS, _LEAST_NORMALISER = 100.0, 2.0**-140
# The most that `rough_log2` is too low by.
_ROUGHNESS = 0.09
# The term of a row's highest logit is 1, but for rounding.
_NEARLY_ONE = 0.999
# Peaks are noted afresh once the drift is this wide, in bits.
_WIDEST_DRIFT = 1.0


class Peaks:
    """A byte for each branch and column, and each row's likeliest column, from an earlier sweep."""

    def __init__(self, rows: Rows, count: int) -> None:
        self._depths = np.zeros((len(rows.branch_starts), count), np.uint8)
        self._starts = rows.branch_starts
        self._leaders, self._leads = np.empty(len(rows.points), np.intp), np.empty(len(rows.points))
        self._last: tuple[float, Array, Array] | None = None
        self._known = self._noting = False

    def begin(self, logits: Logits) -> None:
        """Prepare for a sweep. If it is interrupted while noting, the next remembers nothing."""
        last, self._noting = self._last, True
        self._known = last is not None and logits.floor is not None
        if last is not None:
            scale, bias, lse = last
            self._growth = logits.scale / scale
            drift = LOG2_E * (logits.bias - self._growth * bias)
            # The guess is that each row's likeliest column keeps its probability.
            rises = drift[self._leaders] + (self._growth - 1.0) * np.log2(self._leads)
            self._drift, self._lse = drift, self._growth * lse
            self._rises = np.minimum.reduceat(rises, self._starts)
            self._noting = self._growth != 1.0 or bool(np.ptp(drift) > _WIDEST_DRIFT)
        if self._noting:
            self._last = None

    def finish(self, logits: Logits, lse: Array) -> None:
        """Note the sweep that the peaks now describe."""
        if self._noting:
            self._last = logits.scale, logits.bias.copy(), lse

    def to_fill(self, scratch: Scratch) -> tuple[Array, Array, Array]:
        """Return the kernel's argument."""
        dtype: type = scratch.peaks.dtype.type
        return (scratch.peaks, self._leaders, self._leads) if self._noting else no_peaks(dtype)

    def narrow(self, rows: slice, columns: Columns, scratch: Scratch) -> tuple[Array, Array, float]:
        """Return the columns in reach of a branch, and what a row loses if the guess is right."""
        scratch.peaks.fill(2.0**-_GAIN_BITS)
        if not self._known:
            return columns.table, columns.index, 0.0
        k = np.searchsorted(self._starts, rows.start)
        bounds = self._depths[k], self._growth, self._drift, self._rises[k], scratch.bounds
        table = columns.table, columns.index, columns.dimension
        return tuple(_recall(*bounds, *table, *scratch.branch_spare))

    def remember(
        self, rows: slice, index: Array, scratch: Scratch, lse: Array, lost: Array
    ) -> None:
        """Update a branch's peaks after its sweep, and correct its loss for the true rises."""
        k, shortfall = np.searchsorted(self._starts, rows.start), 0.0
        if len(index) < self._depths.shape[1]:
            shortfalls = self._rises[k] - (lse[rows] - self._lse[rows])
            lost[rows] = np.minimum(1.0, lost[rows] * np.exp2(np.minimum(shortfalls, _GAIN_BITS)))
            shortfall = float(shortfalls.max())
        if self._noting:
            _remember(self._depths[k], scratch.bounds, shortfall, scratch.peaks, index)


@functools.cache
def no_peaks(dtype: type) -> tuple[Array, Array, Array]:
    """Return the kernel's argument for a sweep that remembers nothing."""
    return np.empty((0, 0), dtype), np.empty(0, np.intp), np.empty(0)


@jit
def _recall(
    depths: Array,
    growth: float,
    drift: Array,
    rise: float,
    bounds: Array,
    table: Array,
    index: Array,
    d: int,
    spare: Array,
    spare_index: Array,
) -> tuple[Array, Array, float]:
    flat = bounds.ravel()
    for j in range(len(depths)):
        flat[j] = drift[j] - rise - growth * _UNIT * depths[j]
    for j in range(len(depths), len(flat)):
        flat[j] = -np.inf
    return keep_in_reach(bounds, table, index, d, spare, spare_index)


@jit_helper
def _depth(log_peak: float) -> int:
    return int(np.int32(min(255.0, max(0.0, -log_peak / _UNIT))))


@jit
def _remember(depths: Array, bounds: Array, shortfall: float, peaks: Array, index: Array) -> None:
    lanes, flat_bounds, flat_peaks = peaks.shape[1], bounds.ravel(), peaks.ravel()
    for j in range(len(depths) if len(index) < len(depths) else 0):
        depths[j] = _depth(flat_bounds[j] + shortfall)
    for p in range((len(index) + lanes - 1) // lanes):
        store(peaks, (p, 0), rough_log2(load(peaks, (p, 0))) + (_ROUGHNESS - _GAIN_BITS))
    for k in range(len(index)):
        depths[np.uint64(index[k])] = _depth(flat_peaks[k])


@jit_helper
def peak_factor(normaliser: float) -> float:
    """Return what a sweep multiplies a row's terms by, to raise the peaks with them."""
    return max(normaliser, _LEAST_NORMALISER) * 2.0**_GAIN_BITS


@jit_helper
def note_leader(
    terms: Array, index: Array, lead: float, i: int, peaks: tuple[Array, Array, Array]
) -> None:
    """Note row i's likeliest column and its probability, in the chunk that holds them."""
    peaks[1][i], peaks[2][i] = index[0], lead
    for p in range(len(terms)):
        found = lanes_at_least(load(terms, (p, 0)), _NEARLY_ONE)
        if found:
            peaks[1][i] = index[p * terms.shape[1] + first_lane(found)]
            break
