"""The semi-dual objective: one sweep gives its value, its gradient and the marginal error.

Both marginals are normalised to 1, also in an unbalanced problem. That makes the objective
blind to a constant added to u, and the right constant is found at the end.
"""

import math
from typing import NamedTuple

import numpy as np

from .._backends.protocol import HEAVIEST_LOG_MASS, Draw, Logits, Pairs, Sample
from .._utils.jit import jit_sums
from .._utils.linalg import dot
from .._utils.typing import Array
from .problem import Problem
from .rounding import rounding_allowance
from .sampler import Sampler

# Wanted masses stay above e to this power, so that their ratios are finite.
_LIGHTEST_LOG_MASS = -600.0
# Masses are swept relative to the last total. If that has moved by more than e to this power, they
# may have met the backend's cap.
_WIDEST_LOG_DRIFT = HEAVIEST_LOG_MASS / 2
# The share of scale·‖x‖·‖y‖ that counts as a typical term, where the sums themselves cancel.
_TYPICAL_PRODUCT = 0.25
# A bound on lost probability above this is no longer worth inflating: the sweep is repeated anyway.
_MOST_LOST = 0.5
# A column that shares no rows has no curvature. It gets this multiple of the residual, within these
# bounds, which keeps its step short until the rest has settled.
_CURVATURE_PER_RESIDUAL, _LEAST_CURVATURE, _MOST_CURVATURE = 10.0, 0.01, 0.1
# Below this step, gradient over step is mostly rounding, and its limit is the wanted mass.
_SMALLEST_STEP = 1e-6
_TINY = float(np.finfo(np.float64).tiny)


class Iterate(NamedTuple):
    """What is known at one value of u."""

    u: Array
    lse: Array
    value: float
    gradient: Array
    """The mass wanted of each column, less the mass that it has."""
    step: Array
    """Sinkhorn's step: the logarithm of the ratio of those masses."""
    preconditioner: Array
    overlap: Array
    """Each column's Σᵢ wᵢ pᵢⱼ². Its mass less this is the Hessian's diagonal."""
    wanted: Array
    row_masses: Array
    residual: float
    """The L1 norm of the gradient."""
    lost: float
    """The most that skipped pairs can add to the marginal error."""
    rounding: float
    """An allowance for what rounding can add to it."""
    shift: float
    """The constant to add to u."""
    dtype: type

    @property
    def marginal_error(self) -> float:
        return self.residual + self.lost + self.rounding


class SemiDual:
    """Evaluates the objective, and counts the sweeps."""

    def __init__(self, problem: Problem, pairs: Pairs, sampler: Sampler | None = None) -> None:
        self.problem, self.pairs, self.sampler = problem, pairs, sampler
        self.sample: tuple[Sample, Array] | None = None
        """The latest sample, and the u at which it was drawn."""
        self.keeps_sample = False
        self._log_weights = np.log(problem.target.measure.weights)
        self._log_rows, self._log_columns = problem.log_masses()
        self._log_row_total = 0.0
        self.sweeps = 0

    def evaluate(self, u: Array, dtype: type, skip_below: float) -> Iterate:
        """Sweep once. Pairs whose density against the marginals is below a bound may be skipped."""
        problem, source, target = self.problem, self.problem.source, self.problem.target
        row_damping, column_damping = problem.row_damping, problem.column_damping

        wanted, log_wanted, log_column_total = target.measure.weights, self._log_weights, 0.0
        if target.own_cost is None:
            gain = dot(wanted, u)
        else:
            log_wanted = self._log_columns - column_damping * u
            log_column_total = _logsumexp(log_wanted)
            log_wanted = np.maximum(log_wanted - log_column_total, _LIGHTEST_LOG_MASS)
            wanted, gain = np.exp(log_wanted), -log_column_total / column_damping

        bias = self._log_weights + u
        floor = log_wanted + math.log(skip_below)
        logits = Logits(problem.scale, bias, dtype, floor, often=self.sampler is None)
        draw = None
        if not self.keeps_sample:
            self.sample = None  # two need not be in memory at once
            if self.sampler and self.sweeps >= self.sampler.delay:
                draw = Draw(self.sampler.width, self.sweeps)
        sweep = self.pairs.sweep(logits, self._log_rows - self._log_row_total, row_damping, draw)
        self.sample = (sweep.sample, u) if sweep.sample else self.sample
        self.sweeps += 1
        rows, mass, overlap = source.measure.weights, sweep.mass, sweep.overlap
        if source.own_cost is None:
            loss = dot(rows, sweep.lse)
        else:
            log_rows = self._log_rows + row_damping * sweep.lse
            guess, self._log_row_total = self._log_row_total, _logsumexp(log_rows)
            if abs(self._log_row_total - guess) > _WIDEST_LOG_DRIFT:
                return self.evaluate(u, dtype, skip_below)
            factor = math.exp(guess - self._log_row_total)
            mass, overlap = factor * mass, factor * (1.0 - row_damping) * overlap
            rows, loss = np.exp(log_rows - self._log_row_total), self._log_row_total / row_damping

        penalty, demand, mass = self._restrain(u, wanted, mass)
        row_magnitude, lost = _summarise_rows(rows, sweep.lse, sweep.lost)
        gradient, step, preconditioner, residual, magnitude = _summarise_columns(
            demand, mass, overlap, bias, skip_below, column_damping
        )
        magnitude += row_magnitude + _TYPICAL_PRODUCT * problem.sharpness
        dampings = row_damping + column_damping
        return Iterate(
            u=u,
            lse=sweep.lse,
            value=gain - loss - penalty,
            gradient=gradient,
            step=step,
            preconditioner=preconditioner,
            overlap=overlap,
            wanted=wanted,
            row_masses=rows,
            residual=residual,
            lost=lost,
            rounding=rounding_allowance(magnitude, source.measure.unit.shape[1], dtype),
            shift=(log_column_total - self._log_row_total) / dampings if dampings else 0.0,
            dtype=dtype,
        )

    def _restrain(self, u: Array, wanted: Array, mass: Array) -> tuple[float, Array, Array]:
        """Return any penalty on u, and the two masses with its gradient shared between them."""
        return 0.0, wanted, mass


def _logsumexp(values: Array) -> float:
    top = float(values.max())  # SciPy's takes longer than a small sweep
    return top + math.log(np.exp(values - top).sum())


@jit_sums
def _summarise_rows(mass: Array, lse: Array, lost: Array) -> tuple[float, float]:
    """Return the mean magnitude of lse, and what skipped pairs can add to both marginals."""
    magnitude = extra = 0.0
    for i in range(len(mass)):
        magnitude += mass[i] * abs(lse[i])
        extra += mass[i] * lost[i] / (1.0 - min(lost[i], _MOST_LOST))
    return magnitude, 2.0 * extra


@jit_sums
def _summarise_columns(
    wanted: Array, mass: Array, overlap: Array, bias: Array, skip_below: float, damping: float
) -> tuple[Array, Array, Array, float, float]:
    """Return the gradient, the step, the preconditioner, the residual and the bias's magnitude.

    Far from the solution the preconditioner turns the gradient into Sinkhorn's step. Near it,
    it is the inverse of the Hessian's diagonal, which is much larger for columns that share
    no rows with others.
    """
    m, total = len(mass), 0.0
    gradient, step, preconditioner = np.empty(m), np.empty(m), np.empty(m)
    for j in range(m):
        total += mass[j]
    residual = magnitude = 0.0
    for j in range(m):
        # Rounding in the total would push u along the constants without end.
        gradient[j] = wanted[j] - mass[j] / total
        residual += abs(gradient[j])
        magnitude += wanted[j] * abs(bias[j])
        # A column with less mass than this may have had all its pairs skipped.
        step[j] = max(mass[j] / total / wanted[j], skip_below)
    for j in range(m):
        step[j] = -math.log(step[j]) / (1.0 + damping)
    least = max(min(_MOST_CURVATURE, _CURVATURE_PER_RESIDUAL * residual), _LEAST_CURVATURE)
    for j in range(m):
        size = abs(step[j]) * (1.0 + damping)
        mean_mass = abs(gradient[j]) / size if size > _SMALLEST_STEP else wanted[j]
        shared = max(0.0, 1.0 - overlap[j] / max(mass[j], _TINY))
        preconditioner[j] = 1.0 / (mean_mass * (min(1.0, shared + size + least) + damping))
    return gradient, step, preconditioner, residual, magnitude
