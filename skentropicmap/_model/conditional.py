"""The softmax over a set of points that every map, average and plan is made of."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from .._backends import Backend, Job, Logits, backend_for_queries, host_backend
from .._backends.protocol import Averager
from .._solver.rounding import rounding_allowance
from .._utils.linalg import squared_norms
from .._utils.typing import Array

# Values are averaged in slices of about this many entries, to bound the backend's copy, or of the
# second on a GPU.
_ENTRIES_AT_ONCE, _ENTRIES_FOR_A_GPU = 2**23, 2**27
_MOMENTS_AT_ONCE = 2**19
# Each slice computes the logits again, which a narrower one would not repay.
_FEWEST_VALUES = 32
# Beyond so many dense or sparse values, a matrix product is quicker than the backend's averages.
_FEWEST_WIDE = {False: 256, True: 64}


class Conditional:
    """pⱼ(x) ∝ bⱼ·exp(scale·⟨x, yⱼ⟩ + uⱼ), for x and yⱼ in the solver's units."""

    def __init__(self, points: Array, weights: Array, u: Array, scale: float, backend: str) -> None:
        self.points, self.scale, self._backend = points, scale, backend
        self._weights, self._u, self._log_weights = weights, u, np.log(weights)
        # The bias is kept small, for float32's sake.
        self._offset = float(np.einsum("i,i", weights, u))
        self._bias = self._log_weights + (u - self._offset)
        self._farthest = math.sqrt(squared_norms(points).max())
        self._largest_bias = float(np.abs(self._bias).max())
        self._ready: dict[tuple[str, type], Averager] = {}

    def among(self, chosen: Array) -> "Conditional":
        """Return the conditional, given that it lands on one of some points."""
        weights = self._weights[chosen] / self._weights[chosen].sum()
        return Conditional(self.points[chosen], weights, self._u[chosen], self.scale, self._backend)

    def prepare(self, single: bool) -> None:
        """Lay the points out now, so that the first small query doesn't have to."""
        self._mean_averager(self.points[:1], np.float32 if single else np.float64)

    def mean(self, x: Array, allowed: float = 0.0) -> Array:
        """Return Σⱼ pⱼ(x)·yⱼ, in float32 for the rows where its error is within `allowed`."""
        magnitude = self._magnitude(x)
        rounding = rounding_allowance(magnitude, x.shape[1], np.float32)
        mild = rounding * max(1.0, self._farthest / 4) < allowed
        if not mild.any():
            return self._mean_averager(x, np.float64)(x)[1]
        if mild.all():
            return self._mean_averager(x, np.float32)(x)[1]
        result = np.empty(x.shape)
        for rows, dtype in [(mild, np.float32), (~mild, np.float64)]:
            own = x[rows]
            result[rows] = self._mean_averager(own, dtype)(own)[1]
        return result

    def average(self, x: Array, values: Any) -> tuple[Array, Array]:
        """Return the log-sum-exp, and Σⱼ pⱼ(x)·valuesⱼ for a dense or sparse matrix."""
        self._magnitude(x)
        result, is_sparse = np.empty((len(x), values.shape[1])), sparse.issparse(values)
        is_wide, longer = values.shape[1] > _FEWEST_WIDE[is_sparse], max(len(x), len(self.points))
        if is_wide and is_sparse:
            return self._through_entries(x, values, result), result
        backend = self._engine(x, np.float64, min(values.shape[1], _FEWEST_WIDE[False]))
        if is_wide and not backend.on_gpu:
            return self._through_entries(x, values, result), result
        entries = _ENTRIES_FOR_A_GPU if backend.on_gpu else _ENTRIES_AT_ONCE
        width = max(_FEWEST_VALUES, entries // longer)
        for k in range(0, max(1, values.shape[1]), width):
            part = values[:, k : k + width]
            part = np.ascontiguousarray(
                part.toarray() if sparse.issparse(part) else part, np.float64
            )
            lse, result[:, k : k + width] = backend.averager(self.points, self._logits(), part)(x)
        return lse + self._offset, result

    def log_sum(self, x: Array) -> Array:
        """Return log Σⱼ bⱼ·exp(scale·⟨x, yⱼ⟩ + uⱼ)."""
        return self.average(x, np.empty((len(self.points), 0)))[0]

    def add_covariance(self, x: Array, factor: float, out: Array) -> None:
        """Add a multiple of the covariance of y under each row's conditional, in small pieces."""
        (n, d), y, mean = x.shape, self.points, self.mean(x)
        width = max(_FEWEST_VALUES, _MOMENTS_AT_ONCE // max(n, len(y)))
        # The lower triangle, row by row: entry (i, j) is number starts[i] + j.
        starts = np.cumsum(np.arange(d + 1))
        for first in range(0, starts[-1], width):
            entries = np.arange(first, min(first + width, starts[-1]))
            i = np.searchsorted(starts, entries, side="right") - 1
            j = entries - starts[i]
            moments = self.average(x, y[:, i] * y[:, j])[1]
            moments -= mean[:, i] * mean[:, j]
            moments *= factor
            out[:, i, j] += moments
            moments[:, i == j] = 0.0
            out[:, j, i] += moments

    def draw(self, x: Array, levels: Array) -> Array:
        """Return the index of one point for each row, given uniform random levels."""
        self._magnitude(x)
        return host_backend().draw(x, self.points, self._logits(), levels)

    def _through_entries(self, x: Array, values: Any, out: Array) -> Array:
        """Write out a few rows' conditionals at a time and multiply. Return the log-sum-exp."""
        host, lse, m = host_backend(), self.log_sum(x), len(self.points)
        if sparse.issparse(values):
            values = sparse.csc_array(values).astype(np.float64, copy=False)
        block = np.empty((min(len(x), max(_FEWEST_VALUES, _ENTRIES_AT_ONCE // m)), m))
        for start in range(0, len(x), len(block)):
            rows = slice(start, start + len(block))
            entries = block[: len(lse[rows])]
            host.fill(x[rows], self.points, self._logits(), self._offset - lse[rows], entries)
            if sparse.issparse(values):
                host.times_sparse(entries, values, out[rows])
            else:
                np.matmul(entries, values, out=out[rows])
        return lse

    def _magnitude(self, x: Array) -> Array:
        """Bound each row's logits, and refuse rows for which they overflow."""
        with np.errstate(over="ignore", invalid="ignore"):
            lengths = np.sqrt(squared_norms(x))
            magnitude = self.scale * max(self._farthest, 1.0) * lengths + self._largest_bias
        if not magnitude.max() < 1e300:
            raise ValueError(
                "Some points are so far from the training data that their costs overflow: check "
                "that they are in the same units."
            )
        return magnitude

    def _logits(self, dtype: type = np.float64) -> Logits:
        # Skipped pairs stay below the rounding, so a row doesn't depend on its neighbours.
        negligible = 1e-7 if dtype is np.float32 else 1e-16
        floor = self._log_weights + math.log(negligible / max(1.0, self._farthest))
        return Logits(self.scale, self._bias, dtype, floor)

    def _engine(self, x: Array, dtype: type, width: int) -> Backend:
        job = Job(x, self.points, self._logits, dtype, width=width)
        return backend_for_queries(self._backend, job)

    def _mean_averager(self, x: Array, dtype: type) -> Averager:
        backend = self._engine(x, dtype, self.points.shape[1])
        key = backend.name, dtype
        if key not in self._ready:  # threads that race here build equal objects
            self._ready[key] = backend.averager(self.points, self._logits(dtype), self.points)
        return self._ready[key]
