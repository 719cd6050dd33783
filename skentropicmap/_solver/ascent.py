"""Climb the semi-dual in guarded steps, at the lowest precision that serves."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from .._utils.linalg import dot
from .._utils.typing import Array
from .far_groups import FarGroups
from .semi_dual import Iterate, SemiDual
from .stopping import LEAST_SKIP, Tolerance

# A step may always move a log-mass this far, and otherwise this multiple of the last step's
# longest move. Further out the quadratic model means nothing.
LEAST_REACH, _REACH_GROWTH = 5.0, 2.0
# Polishing may take as many sweeps again as meeting the criterion did, and this many more.
_SPARE_POLISHING_SWEEPS = 50
# A run has stalled when its residual is within this multiple of the rounding, and has not fallen
# to this share of its best for so many sweeps. float32 gives up soon, since float64 takes over.
_NEAR_ROUNDING, _PROGRESS = 4.0, 0.9
_PATIENCE: dict[type, int] = {np.float32: 5, np.float64: 50}
# A sampled step should gain far more than that, so float32 gives up sooner still.
_PATIENCE_WITH_SAMPLES = 1
# Where skipped pairs make up more than this share of the error, their bound is divided by this.
_MOST_LOST, _SKIP_TIGHTENING = 1 / 3, 16.0
# Sampled steps remember nothing, so their sweeps may skip this share of the last residual, up to a
# bound. That loses far less than the next step will leave.
_SKIP_PER_RESIDUAL, _ROUGHEST_SKIP = 0.03, 1e-3
# A step whose slope fell by less than this share says nothing of the curvature.
_FLAT = 1e-4
# Wolfe's curvature condition: while the slope keeps this share, the step grows by this factor.
_STILL_STEEP, _EXPANSION = 0.9, 4.0
# A step that went too far is cut to where the slope would vanish, within these shares.
_SHORTEST_CUT, _LONGEST_CUT = 0.1, 0.5
# Then the step has grown or shrunk at least a thousandfold, and Sinkhorn's takes over.
_MOST_TRIALS = 12
# Short runs don't repay the extra sweep that brings back a column whose log-mass is this far off.
_LONG_RUN, _STRAYED = 20, 0.25
# A far group's move is dropped unless it changes a log-mass by the first. Beyond the second,
# float32 could not tell where the group has landed.
_WORTH_A_SWEEP, _LONGEST_SINGLE_MOVE = 1.0, 1e3


class Steps(Protocol):
    """A way to choose the direction of each step."""

    def direction(self, iterate: Iterate, reach: float) -> Array:
        """Return a step of weighted mean zero, with no entry far beyond the reach."""

    def record(self, step: Array, fall: Array, least_curvature: float) -> None:
        """Learn how much a step made the gradient fall."""

    def clear(self) -> None:
        """Forget what was learnt, after a step that failed."""


class Ascent:
    """One run of the optimiser, at one ε."""

    def __init__(
        self,
        dual: SemiDual,
        steps: Steps,
        criterion: Tolerance,
        max_sweeps: int,
        dtype: type,
        report: Callable[[float], None] | None = None,
        far: FarGroups | None = None,
    ) -> None:
        self._dual, self._steps, self._criterion = dual, steps, criterion
        self._max_sweeps, self._report, self._far = max_sweeps, report, far
        self._dtype, self._weights = dtype, dual.problem.target.measure.weights
        self._skip_below = criterion.skip_below
        self._reach, self._residual = LEAST_REACH, math.inf

    def run(self, u: Array) -> Iterate:
        """Return an iterate that meets the criterion, or else the best one found."""
        criterion, dual = self._criterion, self._dual
        iterate = best = self._evaluate(u - dot(self._weights, u))
        best_sweep, passed = 0, None
        while True:
            if criterion.met(iterate):
                if criterion.polished(iterate):
                    return iterate
                if passed is None:
                    self._max_sweeps = min(
                        self._max_sweeps, 2 * dual.sweeps + _SPARE_POLISHING_SWEEPS
                    )
                passed = iterate
            single = self._dtype is np.float32
            patience = _PATIENCE_WITH_SAMPLES if single and dual.sampler else _PATIENCE[self._dtype]
            stalled = (
                iterate.residual < _NEAR_ROUNDING * iterate.rounding
                and dual.sweeps > best_sweep + patience
            )
            if not self._sweeps_left() or (stalled and not single):
                return passed or min(iterate, best, key=lambda found: found.marginal_error)

            at_the_noise = iterate.residual < max(iterate.rounding, 2 * criterion.tol)
            if single and (stalled or (at_the_noise and not criterion.precise(iterate))):
                self._dtype = np.float64
                # A sampled step remembers nothing, so it can cross to the new precision.
                iterate = self._advance(iterate) if dual.sampler else self._evaluate(iterate.u)
                best, best_sweep = iterate, dual.sweeps
            elif self._skips_too_much(iterate):
                self._skip_below, self._residual = self._skip_below / _SKIP_TIGHTENING, 0.0
                iterate = self._evaluate(iterate.u)
            else:
                iterate = self._unstuck(iterate, self._advance(iterate))
            if iterate.residual < _PROGRESS * best.residual:
                best, best_sweep = iterate, dual.sweeps

    def _skips_too_much(self, iterate: Iterate) -> bool:
        """Tell whether skipped pairs hide the residual, which far points can need below `tol`."""
        goal = self._criterion.tol
        if iterate.marginal_error <= goal and not self._criterion.met(iterate):
            goal = 0.0
        too_much = iterate.lost > _MOST_LOST * max(goal, iterate.residual)
        return too_much and self._skip_below > LEAST_SKIP

    def _sweeps_left(self) -> bool:
        return self._dual.sweeps < self._max_sweeps

    def _evaluate(self, u: Array) -> Iterate:
        skip_below = self._skip_below
        if self._dual.sampler:
            skip_below = max(skip_below, min(_ROUGHEST_SKIP, _SKIP_PER_RESIDUAL * self._residual))
        iterate = self._dual.evaluate(u, self._dtype, skip_below)
        self._residual = iterate.residual
        if self._report:
            self._report(iterate.marginal_error)
        return iterate

    def _advance(self, iterate: Iterate) -> Iterate:
        """Take a step, or Sinkhorn's if that fails to raise the objective."""
        direction = self._steps.direction(iterate, self._reach)
        slope = dot(direction, iterate.gradient)
        found = self._line_search(iterate, direction, slope) if slope > 0 else None
        if found is None:
            self._steps.clear()
            return self._evaluate(iterate.u + iterate.step) if self._sweeps_left() else iterate
        reached, length = found
        self._reach = max(LEAST_REACH, _REACH_GROWTH * length * float(np.abs(direction).max()))
        self._steps.record(
            reached.u - iterate.u, iterate.gradient - reached.gradient, _FLAT * length * slope
        )
        return reached

    def _unstuck(self, before: Iterate, iterate: Iterate) -> Iterate:
        """Move any far groups for which the last step did nothing."""
        far, scale, criterion = self._far, self._dual.problem.scale, self._criterion
        if far is None or not self._sweeps_left() or criterion.met(iterate):
            return iterate
        groups = far.stuck(scale, before, iterate, criterion.tol)
        if not len(groups):
            return iterate
        u = far.moved(scale, iterate, groups)
        move = np.abs(u - iterate.u).max()
        if move < _WORTH_A_SWEEP:
            return iterate
        if move > _LONGEST_SINGLE_MOVE:
            self._dtype = np.float64
        self._steps.clear()
        self._reach = LEAST_REACH
        return self._evaluate(u)

    def _line_search(
        self, iterate: Iterate, direction: Array, slope: float
    ) -> tuple[Iterate, float] | None:
        """Go further while the objective is flat, and back while it has fallen."""
        noise, length = iterate.rounding + iterate.lost, 1.0
        found: tuple[Iterate, float] | None = None
        for _ in range(_MOST_TRIALS):
            trial = self._trial(iterate.u + length * direction)
            end_slope, gain = dot(direction, trial.gradient), trial.value - iterate.value
            # Below the noise, the trapezium rule on the slopes is the better guide.
            rose = end_slope >= 0 or (gain > 0 if abs(gain) > noise else end_slope > -slope)
            if self._criterion.met(trial) or not self._sweeps_left():
                return trial, length
            if end_slope > _STILL_STEEP * slope and length >= 1.0:
                found, length = (trial, length), _EXPANSION * length
            elif rose and (found is None or trial.value > found[0].value - noise):
                return trial, length
            elif found is not None:
                break
            else:
                length *= min(_LONGEST_CUT, max(_SHORTEST_CUT, slope / (slope - end_slope)))
        return found

    def _trial(self, u: Array) -> Iterate:
        """Evaluate u. In a long run, first bring back any columns that have strayed.

        The objective is blind to light columns, so a step can fling them far. Sinkhorn's step
        puts each back where its neighbours want it.
        """
        iterate = self._evaluate(u)
        if (
            self._dual.sweeps > _LONG_RUN
            and self._sweeps_left()
            and np.abs(iterate.step).max() > _STRAYED
        ):
            return self._evaluate(iterate.u + iterate.step)
        return iterate
