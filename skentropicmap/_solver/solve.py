"""Solve a transport problem: from a coarse start, through falling ε, to the end."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backends.protocol import Backend, Logits, Pairs
from .._utils.typing import Array
from .ascent import LEAST_REACH, Ascent, Steps
from .far_groups import FarGroups, far_mass
from .lbfgs import QuasiNewton
from .problem import Problem
from .rounding import first_precision
from .sampler import Sampler, bind
from .semi_dual import Iterate, SemiDual
from .start import centroids, gaussian_start
from .stopping import Promise, Tolerance
from .surrogate import SampledNewton
from .unbalanced import finish_unbalanced

Report = Callable[[float], None]

# Each stage divides ε by this.
COOLING = 4.0
# No marginal error is larger. The stages report it, since the final ε has not begun.
LARGEST_ERROR = 2.0
# A guess is tried in one rough sweep, and dropped if its residual is above this: from a poor one
# the climb is far longer than from the cold start.
_TRIAL_SKIP, _WORST_GUESS = 1e-3, 0.5
# The stages leave so many sweeps for the final ε.
_RESERVED_SWEEPS = 2
# A cold start is at an ε where typical logits are about the first, and no outlier's is above the
# second. There Sinkhorn still converges in a few sweeps.
_TYPICAL_FIRST_LOGIT, _LARGEST_FIRST_LOGIT = 30.0, 400.0
# Centroids pay from so many points, up to this dimension. Above it they resemble their points less
# and cost more to find, so they need a number that grows with each dimension.
_FEWEST_FOR_CENTROIDS, _LOW_DIMENSION = 1500, 4
_FEWEST_ABOVE, _MORE_FOR_EACH_DIMENSION = 5000, 200
_POINTS_PER_CENTROID = 6
# Centroids stand for their points while the variance that they lose makes logits of at most this.
# A loss below the second counts as that much, since the coarse problem must be annealed too.
_LOST_LOGIT, _LEAST_LOSS = 10.0, 1e-4
# The coarse problem's tolerance, and that beyond so many points. There the last of the error sits
# in the tails and takes many sweeps, which are far cheaper coarse than fine.
_COARSE_TOL, _FINER_COARSE_TOL, _MANY_POINTS = 1e-3, 2e-4, 10_000
# Far points are placed in the fine problem, since a far row tells a centroid from its points. So
# the coarse tolerance covers this multiple of their mass, up to a bound.
_TOL_PER_FAR_MASS, _LOOSEST_COARSE_TOL = 4.0, 1e-2
# A sweep between centroids costs 1/36 of a full one, so this is about fourteen of those.
_MOST_COARSE_SWEEPS = 500


class Solution(NamedTuple):
    """Potentials in the solver's units, and how they were reached."""

    u: Array
    lse: Array
    marginal_error: float
    sweeps: int
    converged: bool


class Start(NamedTuple):
    """A guess at u, and the scale that it is for."""

    scale: float
    u: Array
    trusted: bool = False
    """Whether it comes from the same problem at a nearby ε, and so needs no check."""


def silent(error: float) -> None:
    """Ignore a report of progress."""


def solve(
    problem: Problem,
    backend: Backend,
    tol: float | None,
    max_sweeps: int,
    guess: Start | None = None,
    report: Report = silent,
) -> Solution:
    """Solve to a marginal error of `tol`, or to the accuracy promise if that is None."""
    criterion = Promise(problem) if tol is None else Tolerance(tol)
    pairs, sampler = bind(problem, backend, criterion.tol)
    spent = 0
    if guess is not None and not guess.trusted and max_sweeps > 1:
        dual = SemiDual(problem.at(guess.scale), pairs)
        iterate, spent = dual.evaluate(guess.u, first_precision(problem), _TRIAL_SKIP), dual.sweeps
        guess = guess if iterate.residual < _WORST_GUESS else None
    start, left = guess or _cold_start(problem, backend), max(1, max_sweeps - spent)
    far = FarGroups(problem, backend) if problem.balanced else None
    iterate, sweeps = _anneal(problem, pairs, sampler, criterion, left, start, report, far)
    sweeps, settled = spent + sweeps, True
    if not problem.balanced and criterion.met(iterate):
        dual = SemiDual(problem, pairs)
        iterate, settled = finish_unbalanced(dual, backend, iterate, criterion, max_sweeps - sweeps)
        sweeps += dual.sweeps
    u, lse = iterate.u + iterate.shift, iterate.lse + iterate.shift
    return Solution(u, lse, iterate.marginal_error, sweeps, settled and criterion.met(iterate))


def _anneal(
    problem: Problem,
    pairs: Pairs,
    sampler: Sampler | None,
    criterion: Tolerance,
    max_sweeps: int,
    start: Start,
    report: Report = silent,
    far: FarGroups | None = None,
) -> tuple[Iterate, int]:
    """Solve loosely at each ε from the start's down, and then to the criterion."""
    scale, u, sweeps = start.scale, start.u, 0
    dtype = first_precision(problem)

    def begin(scale: float, goal: Tolerance) -> tuple[SemiDual, Steps]:
        dual = SemiDual(problem.at(scale), pairs, sampler)
        weights = problem.target.measure.weights
        return dual, SampledNewton(dual, goal.tol) if sampler else QuasiNewton(weights)

    while COOLING * scale <= 2 * problem.scale and sweeps < max_sweeps - _RESERVED_SWEEPS:
        stage, left = criterion.stage(), max_sweeps - sweeps - _RESERVED_SWEEPS
        dual, steps = begin(scale, stage)
        goal = stage.before_a_sampled_step() if sampler else stage
        ascent = Ascent(dual, steps, goal, left, dtype, lambda _: report(LARGEST_ERROR), far)
        iterate = ascent.run(u)
        sweeps, dtype = sweeps + dual.sweeps, iterate.dtype
        step = steps.direction(iterate, LEAST_REACH) if dual.sampler else iterate.step
        u, scale = COOLING * (iterate.u + step), COOLING * scale
        if not goal.met(iterate):
            break
    dual, steps = begin(problem.scale, criterion)
    ascent = Ascent(dual, steps, criterion, max_sweeps - sweeps, dtype, report, far)
    return ascent.run(u * (problem.scale / scale)), sweeps + dual.sweeps


def _cold_start(problem: Problem, backend: Backend) -> Start:
    source, target = problem.source.measure.unit, problem.target.measure.unit
    smaller, d = min(len(source), len(target)), source.shape[1]
    above = _FEWEST_ABOVE + _MORE_FOR_EACH_DIMENSION * d
    if smaller >= (_FEWEST_FOR_CENTROIDS if d <= _LOW_DIMENSION else above):
        return _start_from_centroids(problem, backend)
    farthest = problem.farthest_product
    scale = _warmer(
        problem, min(_TYPICAL_FIRST_LOGIT * math.sqrt(d), _LARGEST_FIRST_LOGIT / (farthest or 1.0))
    )
    return Start(scale, gaussian_start(problem.at(scale)))


def _start_from_centroids(problem: Problem, backend: Backend) -> Start:
    """Solve between centroids, at an ε that hides the difference, and extend the potential."""
    (rows, row_loss), (columns, column_loss) = (
        centroids(side, len(side.measure.unit) // _POINTS_PER_CENTROID)
        for side in (problem.source, problem.target)
    )
    scale = _warmer(problem, _LOST_LOGIT / max(math.sqrt(abs(row_loss * column_loss)), _LEAST_LOSS))
    coarse = Problem(rows, columns, scale)
    tol = _FINER_COARSE_TOL if len(problem.target.measure.unit) > _MANY_POINTS else _COARSE_TOL
    criterion = Tolerance(
        max(tol, min(_LOOSEST_COARSE_TOL, _TOL_PER_FAR_MASS * far_mass(problem.at(scale))))
    )
    (pairs, sampler), start = bind(coarse, backend, criterion.tol), _cold_start(coarse, backend)
    iterate, _ = _anneal(coarse, pairs, sampler, criterion, _MOST_COARSE_SWEEPS, start)
    log_rows = coarse.log_masses()[0] + (coarse.row_damping - 1.0) * iterate.lse
    logits = Logits(scale, log_rows, iterate.dtype, np.log(_COARSE_TOL * rows.measure.weights))
    lse, _ = backend.bind(problem.target.measure.unit, rows.measure.unit).log_sums(logits)
    return Start(scale, problem.at(scale).best_response(lse))


def _warmer(problem: Problem, limit: float) -> float:
    """Return the first scale within a limit, going up in ε from the problem's."""
    if problem.sharpness <= limit:
        return problem.scale
    return float(problem.scale / COOLING ** math.ceil(math.log(problem.scale / limit, COOLING)))
