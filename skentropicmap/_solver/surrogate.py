"""Steps that solve the problem on a sample of the pairs.

A full sweep gives the true gradient, and a sparse random copy of the plan. The copy's marginal is
moved by its own defect, so that its gradient is the true one, and L-BFGS climbs it in cheap sweeps.
That cuts the true error about thirtyfold. Only full sweeps accept a step, or certify a result.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from .._backends import Logits
from .._backends.protocol import Sweep
from .._utils.linalg import dot
from .._utils.typing import Array
from .ascent import Ascent
from .lbfgs import QuasiNewton
from .problem import Problem, Side
from .semi_dual import Iterate, SemiDual
from .stopping import Tolerance

# The copy is solved to this share of the true residual, which is below what its noise will leave,
# but no further than this share of the tolerance, and in no more than so many sweeps.
_SHARE_OF_RESIDUAL, _SHARE_OF_TOL, _MOST_SWEEPS = 0.01, 0.25, 100
# A sample can miss the few pairs that link two groups, or that reach a light column. So samples
# are given up when the residual has not fallen to this share of its best for so many sweeps.
_PROGRESS, _PATIENCE = 0.5, 8
# Drawing makes a sweep half as long again, so a sample serves again while steps leave this share.
_FULL_CONTRACTION = 1 / 15
# A column of the copy is rescaled towards its true mass by at most e to this power.
_WIDEST_RESCALING = 2.0
# The log-mass wanted of it is no further from the true ratio of wanted to held than this share of
# Sinkhorn's step, up to a bound. Else a light column, whose copy is mostly noise, would not settle.
_DEFECT_PER_STEP, _WIDEST_DEFECT = 0.25, 0.7
# L-BFGS's memory comes from other copies, and would blow up on a column that this one nearly lacks.
# So its curvature counts as at least this share of its true mass.
_LEAST_CURVATURE = 0.01
# The barrier lies this far beyond the reach, so that it hardly bends a step within it.
_BARRIER_MARGIN = 7.0
# A starved column has few pairs in the sample, and would be flung far to fill up from those alone.
# So its barrier is no further than this over Sinkhorn's step.
_STARVED_BARRIER = 18.0
# Where the copy has less than this share of a column's curvature, the barrier supplies the rest.
_LEAST_SEEN = 0.5
# Like any sample's variance, the copy's curvature is too low by about one part in its size. Steps
# are shortened by that ratio, down to this.
_LEAST_BESSEL = 0.97
# The mass of a column or row that the copy lacks.
_NEGLIGIBLE = 1e-200
# Exponents stay below this, to be finite.
_LARGEST_EXPONENT = 300.0


class SampledNewton:
    """Steps from the semi-dual's latest sample, or L-BFGS's while there is none."""

    def __init__(self, dual: SemiDual, tol: float) -> None:
        self._dual, self._tol = dual, tol
        self._weights = dual.problem.target.measure.weights
        # One copy is much like the last and like the whole, so what L-BFGS has learnt carries over.
        self._lbfgs = QuasiNewton(self._weights)
        self._best, self._best_sweep, self._last = math.inf, 0, 0.0

    def direction(self, iterate: Iterate, reach: float) -> Array:
        dual = self._dual
        if dual.sample is None:
            return self._lbfgs.direction(iterate, reach)
        dual.keeps_sample = iterate.residual < _FULL_CONTRACTION * self._last
        self._last = iterate.residual
        if iterate.residual < _PROGRESS * self._best:
            self._best, self._best_sweep = iterate.residual, dual.sweeps
        elif dual.sweeps > self._best_sweep + _PATIENCE:
            dual.sampler = dual.sample = None
        return (self._solve_a_copy if dual.sample else self._lbfgs.direction)(iterate, reach)

    def record(self, step: Array, fall: Array, least_curvature: float) -> None:
        if self._dual.sample is None:
            self._lbfgs.record(step, fall, least_curvature)

    def clear(self) -> None:
        self._lbfgs.clear()
        self._dual.keeps_sample = False

    def _solve_a_copy(self, iterate: Iterate, reach: float) -> Array:
        copy = _Surrogate(self._dual, iterate, reach + _BARRIER_MARGIN)
        goal = Tolerance(max(_SHARE_OF_TOL * self._tol, _SHARE_OF_RESIDUAL * iterate.residual))
        found = Ascent(copy, self._lbfgs, goal, _MOST_SWEEPS, np.float64).run(iterate.step)
        direction = copy.bessel * found.u
        direction += dot(found.wanted, iterate.step - direction)
        direction[copy.unseen] = iterate.step[copy.unseen]
        return direction - dot(self._weights, direction)


class _Surrogate(SemiDual):
    """The semi-dual of the copy, whose unknown is the step from an iterate."""

    def __init__(self, dual: SemiDual, iterate: Iterate, barrier: float) -> None:
        assert dual.sampler is not None
        assert dual.sample is not None
        (sample, drawn_at), problem = dual.sample, dual.problem
        bind = functools.partial(dual.sampler.bind_sample, sample)
        rows, mass = np.maximum(iterate.row_masses, _NEGLIGIBLE), iterate.wanted - iterate.gradient

        def sweep(u: Array) -> Sweep:
            return pairs.sweep(Logits(problem.scale, u, np.float64), log_rows, 0.0)

        # Giving the copy's columns their true masses takes the noise off the Hessian's diagonal.
        pairs, log_rows = bind(drawn_at), np.log(rows)
        own = sweep(iterate.u).mass
        self.unseen = np.flatnonzero(own < _NEGLIGIBLE)
        ratio = np.maximum(mass, _NEGLIGIBLE) / (own + _NEGLIGIBLE)
        origin = iterate.u + np.clip(np.log(ratio), -_WIDEST_RESCALING, _WIDEST_RESCALING)
        lse, own, overlap = sweep(origin)[:3]

        in_ratio = own * np.exp(iterate.step * (1.0 + problem.column_damping))
        leeway = np.exp(np.minimum(_WIDEST_DEFECT, _DEFECT_PER_STEP * np.abs(iterate.step)))
        wanted = np.clip(own + iterate.gradient, in_ratio / leeway, in_ratio * leeway)
        wanted = np.maximum(wanted / wanted.sum(), _NEGLIGIBLE)
        source = _reweighted(problem.source, rows, lse / problem.scale)
        target = _reweighted(problem.target, wanted, np.zeros(len(wanted)))
        super().__init__(
            Problem(source, target, problem.scale), bind(np.log(wanted) + drawn_at - origin)
        )

        true, seen = np.maximum(mass - iterate.overlap, _NEGLIGIBLE), np.maximum(own - overlap, 0.0)
        self.bessel = float(np.clip(seen.sum() / true.sum(), _LEAST_BESSEL, 1.0))
        seen[self.unseen] = true[self.unseen]  # they take Sinkhorn's step, and need no barrier
        self._centre, self._height = (
            iterate.step,
            _height(iterate.step, wanted, true, seen, barrier),
        )
        self._most_gain = 1.0 / (_LEAST_CURVATURE * iterate.wanted)

    def evaluate(self, u: Array, dtype: type, skip_below: float) -> Iterate:
        iterate = super().evaluate(u, dtype, skip_below)
        np.minimum(iterate.preconditioner, self._most_gain, out=iterate.preconditioner)
        return iterate

    def _restrain(self, u: Array, wanted: Array, mass: Array) -> tuple[float, Array, Array]:
        """Add a barrier 2·height·cosh(u − Sinkhorn's step), as the copy may have no solution."""
        weights, away = self.problem.target.measure.weights, u - self._centre
        growth = np.exp(np.clip(away - dot(weights, away), -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        too_high, too_low = self._height * growth, self._height / growth
        high, low = float(too_high.sum()), float(too_low.sum())
        demand = (wanted + too_low + high * weights) / (1.0 + high + low)
        mass = mass + too_high + low * weights
        mass[self.unseen] = demand[self.unseen] * (1.0 + high + low)
        return high + low, demand, mass


def _height(step: Array, wanted: Array, true: Array, seen: Array, distance: float) -> Array:
    """Return the barrier's height, given each column's true curvature and the copy's."""
    near = _STARVED_BARRIER / np.maximum(step, _NEGLIGIBLE)
    height = wanted * np.exp(-np.minimum(near, min(distance, _LARGEST_EXPONENT)))
    return np.maximum(height, np.where(seen < _LEAST_SEEN * true, true - seen, 0.0) / 2)


def _reweighted(side: Side, weights: Array, own_cost: Array) -> Side:
    measure = replace(side.measure, weights=weights, notes={})
    return Side(measure, side.rho, None if side.own_cost is None else own_cost)
