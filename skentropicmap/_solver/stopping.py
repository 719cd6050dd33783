"""When to stop: at a marginal error that the caller names, or when the map is accurate."""

import math

import numpy as np

from .._geometry.locality import Bulk, bulks
from .._geometry.measure import Measure
from .._utils.linalg import dot, squared_norms
from .._utils.typing import Array
from .problem import Problem
from .rounding import rounding_allowance
from .semi_dual import Iterate

# The promise's unit is the spread of the target's bulk, but at least this share of its whole one.
SMALLEST_UNIT = 1e-4
# The error of the map that is promised, in that unit.
PROMISED_ERROR = 1e-3
# A query in float32 may use up half of it.
ROUNDING_OF_A_QUERY = PROMISED_ERROR / 2
# The estimate of the squared error must be this far below the promise's square.
_SAFETY = 0.1
# The promise's marginal error falls as this over √n, as the rows get lighter, within these bounds.
# The tightest is what float32 can still reach.
_TOL_TIMES_ROOT_SIZE, _TIGHTEST_TOL, LOOSEST_PROMISE_TOL = 5e-4, 5e-7, 1e-5
# Pairs may be skipped below this multiple of the tolerance, in density against the marginals. They
# hold far less mass than that bound, and the promise leaves them less room.
_SKIP_PER_TOL, _PROMISE_SKIP_PER_TOL = 6.0, 2.0
# The bounds on that density: above the first the plan would show it, and below the last none skip.
_MOST_SKIP, LEAST_SKIP = 1e-2, 1e-30
# A stage only starts the next, so its tolerance is this many times the final one, within bounds.
_STAGE_SLACK, _TIGHTEST_STAGE, _LOOSEST_STAGE = 100.0, 1e-4, 0.05
# From this marginal error, a sampled step leaves less than the next fall in ε will add.
_SAMPLED_STAGE = 0.1
# No column of a polished solution has its log-mass further off. A stage allows this many times it.
_POLISHED_STEP, _STAGE_STEP_SLACK = 1e-2, 10.0
# float32 serves if the farthest pair's rounding moves an image by less than this many units, and no
# weight is so light that its column's sum would be lost beside the others'.
_WORST_SINGLE_ERROR, _LIGHTEST_FOR_SINGLE = 1e-2, 1e-9
# Rounding perturbs the costs, not the masses: it need not be as small as the residual.
_MOST_ROUNDING = 1e-4


def promise_unit(bulk: Bulk, whole: Measure) -> float:
    """Return the promise's unit, in spreads of the whole sample."""
    return min(1.0, max(SMALLEST_UNIT, bulk.measure.unit_length / whole.unit_length))


class Tolerance:
    """Stop when the marginal error, with its allowances, is within `tol`."""

    def __init__(
        self, tol: float, largest_step: float = math.inf, skip_below: float | None = None
    ) -> None:
        self.tol, self._largest_step = tol, largest_step
        self.skip_below = skip_below or min(_MOST_SKIP, max(_SKIP_PER_TOL * tol, LEAST_SKIP))

    def stage(self) -> "Tolerance":
        """Return the criterion at each larger ε on the way down."""
        return Tolerance(
            max(self.tol, min(_LOOSEST_STAGE, _STAGE_SLACK * self.tol), _TIGHTEST_STAGE)
        )

    def before_a_sampled_step(self) -> "Tolerance":
        """Return what a stage must reach, for a last sampled step to do the rest unchecked."""
        return Tolerance(max(self.tol, _SAMPLED_STAGE)) if self._largest_step == math.inf else self

    def met(self, iterate: Iterate) -> bool:
        return iterate.marginal_error <= self.tol

    def polished(self, iterate: Iterate) -> bool:
        """Tell whether an iterate that meets the criterion is not worth a few more sweeps.

        Light columns hardly count in the residual, but new points can land on them.
        """
        return self._largest_step == math.inf or np.abs(iterate.step).max() <= self._largest_step

    def precise(self, iterate: Iterate) -> bool:
        """Tell whether rounding leaves room to meet the criterion."""
        return iterate.rounding <= self.tol / 2


class Promise(Tolerance):
    """Stop when the map is within 1e-3 of the exact one, in spreads of the target's bulk.

    A misplaced mass δ that crosses a distance D moves a row of weight a by D·min(1, δ/a). So
    the tolerance falls as the rows get lighter, and far columns are held to more. Mass that is
    misplaced within a group crosses only that group; what a whole group lacks crosses the gaps.
    """

    def __init__(self, problem: Problem) -> None:
        source, target = problem.source.measure, problem.target.measure
        size = max(source.effective_size, target.effective_size)
        tol = min(LOOSEST_PROMISE_TOL, max(_TOL_TIMES_ROOT_SIZE / math.sqrt(size), _TIGHTEST_TOL))
        largest_step = _POLISHED_STEP if problem.balanced else math.inf
        super().__init__(tol, largest_step, _PROMISE_SKIP_PER_TOL * tol)
        self._lightest_row = float(source.weights.min())
        _, bulk = bulks(source, target)
        unit = promise_unit(bulk, target)
        self._groups, self._reach = bulk.groups, squared_norms(target.unit)
        farthest = math.sqrt(squared_norms(source.unit).max()) * float(self._reach.max())
        if bulk.measure is not target:
            self._reach = squared_norms(target.unit - bulk.centres[bulk.groups]) / unit**2
        self._gaps = squared_norms(bulk.centres - bulk.centres[0]) / unit**2
        # The mean rounding error overlooks outliers and very light points.
        self._single_suffices = (
            rounding_allowance(problem.scale * farthest, 1, np.float32) < _WORST_SINGLE_ERROR * unit
            and min(self._lightest_row, target.weights.min()) > _LIGHTEST_FOR_SINGLE
        )

    def stage(self) -> Tolerance:
        if self._single_suffices:
            return Tolerance(_STAGE_SLACK * LOOSEST_PROMISE_TOL)
        # Outliers and light points that lag at one ε have four times as far to go at the next.
        return Tolerance(_TIGHTEST_STAGE, _STAGE_STEP_SLACK * self._largest_step)

    def met(self, iterate: Iterate) -> bool:
        if iterate.residual + iterate.lost > self.tol or not self.precise(iterate):
            return False
        error = self._squared_error(iterate.gradient, self._reach)
        if len(self._gaps) > 1:
            error += self._squared_error(np.bincount(self._groups, iterate.gradient), self._gaps)
        return error <= _SAFETY * PROMISED_ERROR**2

    def _squared_error(self, gradient: Array, squared_distances: Array) -> float:
        misplaced = np.abs(gradient)
        return dot(misplaced * np.minimum(1.0, misplaced / self._lightest_row), squared_distances)

    def precise(self, iterate: Iterate) -> bool:
        return iterate.rounding <= _MOST_ROUNDING and (
            iterate.dtype is np.float64 or self._single_suffices
        )
