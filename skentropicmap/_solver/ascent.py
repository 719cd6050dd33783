"""Climb the semi-dual by preconditioned L-BFGS, at the lowest precision that serves."""

from collections.abc import Callable

import numpy as np

from .._linalg import dot
from .._typing import Array
from .dual import Dual, Point
from .goals import Tolerance
from .lbfgs import Memory

_MEMORY_BYTES = 2**26
_LEAST_REACH = 5.0


class Ascent:
    """One run of the optimiser, at one ε."""

    def __init__(
        self,
        dual: Dual,
        goal: Tolerance,
        max_sweeps: int,
        dtype: type,
        report: Callable[[float], None],
    ) -> None:
        self._dual, self._goal, self._max_sweeps, self._report = dual, goal, max_sweeps, report
        self._dtype, self._weights = dtype, dual.problem.target.measure.weights
        self._skip_below = goal.skip_below
        self._reach = _LEAST_REACH
        size = len(self._weights)
        self._memory = Memory(size, max(5, min(20, _MEMORY_BYTES // (16 * size))))

    def run(self, u: Array) -> Point:
        """Return a point that meets the goal, or else the best one found."""
        goal, dual = self._goal, self._dual
        point = best = self._evaluate(u - dot(self._weights, u))
        best_sweep, passed = 0, None
        while True:
            if goal.met(point):
                if goal.polished(point):
                    return point
                if passed is None:
                    self._max_sweeps = min(self._max_sweeps, 2 * dual.sweeps + 50)
                passed = point
            single = self._dtype is np.float32
            stalled = point.residual < 4 * point.rounding and dual.sweeps > best_sweep + (
                5 if single else 50
            )
            if not self._sweeps_left() or (stalled and not single):
                return passed or min(point, best, key=lambda found: found.marginal_error)

            at_the_noise = point.residual < max(point.rounding, 2 * goal.tol)
            if single and (stalled or (at_the_noise and not goal.precise(point))):
                self._dtype = np.float64
                point = best = self._evaluate(point.u)
                best_sweep = dual.sweeps
            elif point.lost > max(goal.tol, point.residual) / 3 and self._skip_below > 1e-30:
                self._skip_below /= 16
                point = self._evaluate(point.u)
            else:
                point = self._advance(point)
            if point.residual < 0.9 * best.residual:
                best, best_sweep = point, dual.sweeps

    def _sweeps_left(self) -> bool:
        return self._dual.sweeps < self._max_sweeps

    def _evaluate(self, u: Array) -> Point:
        point = self._dual.evaluate(u, self._dtype, self._skip_below)
        self._report(point.marginal_error)
        return point

    def _advance(self, point: Point) -> Point:
        """Take a quasi-Newton step, or Sinkhorn's if that fails to raise the objective."""
        direction = self._direction(point)
        slope = dot(direction, point.gradient)
        found = self._line_search(point, direction, slope) if slope > 0 else None
        if found is None:
            self._memory.clear()
            return self._evaluate(point.u + point.step) if self._sweeps_left() else point
        reached, length = found
        self._reach = max(_LEAST_REACH, 2 * length * float(np.abs(direction).max()))
        self._memory.record(
            reached.u - point.u, point.gradient - reached.gradient, 1e-4 * length * slope
        )
        return reached

    def _direction(self, point: Point) -> Array:
        """Return the L-BFGS direction, with no entry far beyond the last step's longest."""
        direction = self._memory.direction(point.gradient, point.preconditioner)
        direction -= dot(self._weights, direction)
        longest = float(np.abs(direction).max())
        if longest <= self._reach:
            return direction
        clipped = np.clip(direction, -self._reach, self._reach)
        return clipped if dot(clipped, point.gradient) > 0 else direction * (self._reach / longest)

    def _line_search(
        self, point: Point, direction: Array, slope: float
    ) -> tuple[Point, float] | None:
        """Go further while the objective is flat, and back while it has fallen."""
        noise, length = point.rounding + point.lost, 1.0
        found: tuple[Point, float] | None = None
        for _ in range(12):
            trial = self._trial(point.u + length * direction)
            end_slope, gain = dot(direction, trial.gradient), trial.value - point.value
            # Below the noise, the trapezium rule on the slopes is the better guide.
            rose = end_slope >= 0 or (gain > 0 if abs(gain) > noise else end_slope > -slope)
            if self._goal.met(trial) or not self._sweeps_left():
                return trial, length
            if end_slope > 0.9 * slope and length >= 1.0:
                found, length = (trial, length), 4.0 * length
            elif rose and (found is None or trial.value > found[0].value - noise):
                return trial, length
            elif found is not None:
                break
            else:
                length *= min(0.5, max(0.1, slope / (slope - end_slope)))
        return found

    def _trial(self, u: Array) -> Point:
        """Evaluate a point. In a long run, first bring back any columns that have strayed.

        The objective is blind to light columns, so a step can fling them far. Sinkhorn's step
        puts each back where its neighbours want it.
        """
        point = self._evaluate(u)
        if self._dual.sweeps > 20 and self._sweeps_left() and np.abs(point.step).max() > 0.25:
            return self._evaluate(point.u + point.step)
        return point
