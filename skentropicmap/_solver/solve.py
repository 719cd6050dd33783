"""Solve a transport problem: from a coarse start, through falling ε, to the goal."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backends.protocol import Backend, Logits, Pairs
from .._linalg import squared_norms
from .._typing import Array
from .ascent import Ascent
from .dual import Dual, Point
from .goals import Promise, Tolerance
from .problem import Problem
from .settle import settle
from .start import centroids, gaussian_start

Report = Callable[[float], None]

# Each stage divides ε by this.
COOLING = 4.0
_POINTS_PER_CENTROID = 6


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
    goal = Promise(problem) if tol is None else Tolerance(tol)
    pairs = backend.bind(problem.source.measure.unit, problem.target.measure.unit)
    spent = 0
    if guess is not None and not guess.trusted and max_sweeps > 1:
        # From a poor guess the climb is far longer than from the cold start.
        dual = Dual(problem.at(guess.scale), pairs)
        point, spent = dual.evaluate(guess.u, first_precision(problem), 1e-3), dual.sweeps
        guess = guess if point.residual < 0.5 else None
    start = guess or _cold_start(problem, backend)
    point, sweeps = _anneal(problem, pairs, goal, max(1, max_sweeps - spent), start, report)
    sweeps, settled = spent + sweeps, True
    if not problem.balanced and goal.met(point):
        dual = Dual(problem, pairs)
        point, settled = settle(dual, backend, point, goal, max_sweeps - sweeps)
        sweeps += dual.sweeps
    u, lse = point.u + point.shift, point.lse + point.shift
    return Solution(u, lse, point.marginal_error, sweeps, settled and goal.met(point))


def first_precision(problem: Problem) -> type:
    """Return float32 unless it would save nothing, or could not serve.

    Potentials are ε times logarithms, so a large ε magnifies its rounding. A tiny ε overflows it.
    """
    pairs = len(problem.source.measure.unit) * len(problem.target.measure.unit)
    return np.float32 if pairs > 5000 and 1e-2 < problem.scale < 1e6 else np.float64


def _anneal(
    problem: Problem, pairs: Pairs, goal: Tolerance, max_sweeps: int, start: Start, report: Report
) -> tuple[Point, int]:
    """Solve loosely at each ε from the start's down, and then to the goal."""
    scale, u, sweeps = start.scale, start.u, 0
    dtype = first_precision(problem)
    while COOLING * scale <= 2 * problem.scale and sweeps < max_sweeps - 2:
        dual, stage = Dual(problem.at(scale), pairs), goal.stage()
        point = Ascent(dual, stage, max_sweeps - sweeps - 2, dtype, lambda _: report(2.0)).run(u)
        sweeps, dtype = sweeps + dual.sweeps, point.dtype
        u, scale = COOLING * (point.u + point.step), COOLING * scale
        if not stage.met(point):
            break
    dual = Dual(problem, pairs)
    point = Ascent(dual, goal, max_sweeps - sweeps, dtype, report).run(u * (problem.scale / scale))
    return point, sweeps + dual.sweeps


def _cold_start(problem: Problem, backend: Backend) -> Start:
    source, target = problem.source.measure.unit, problem.target.measure.unit
    smaller, d = min(len(source), len(target)), source.shape[1]
    # In high dimension centroids resemble their points less, and cost more to find.
    if smaller >= (1500 if d <= 4 else 5000 + 200 * d):
        return _start_from_centroids(problem, backend)
    farthest = math.sqrt(squared_norms(source).max() * squared_norms(target).max())
    # Start where typical logits are about 30, and no outlier's is above 400.
    scale = _warmer(problem, min(30 * math.sqrt(d), 400 / max(farthest, 1e-100)))
    return Start(scale, gaussian_start(problem.at(scale)))


def _start_from_centroids(problem: Problem, backend: Backend) -> Start:
    """Solve between centroids, at an ε that hides the difference, and extend the potential."""
    (rows, row_loss), (columns, column_loss) = (
        centroids(side, len(side.measure.unit) // _POINTS_PER_CENTROID)
        for side in (problem.source, problem.target)
    )
    scale = _warmer(problem, 10 / max(math.sqrt(abs(row_loss * column_loss)), 1e-4))
    coarse = Problem(rows, columns, scale)
    pairs = backend.bind(rows.measure.unit, columns.measure.unit)
    # The last of the error sits in the tails, and takes many sweeps: far better coarse than fine.
    goal = Tolerance(2e-4 if len(problem.target.measure.unit) > 10_000 else 1e-3)
    point, _ = _anneal(coarse, pairs, goal, 500, _cold_start(coarse, backend), silent)
    log_rows = coarse.log_masses()[0] + (coarse.row_damping - 1.0) * point.lse
    logits = Logits(scale, log_rows, point.dtype, np.log(1e-3 * rows.measure.weights))
    lse, _ = backend.bind(problem.target.measure.unit, rows.measure.unit).log_sums(logits)
    return Start(scale, problem.at(scale).best_response(lse))


def _warmer(problem: Problem, limit: float) -> float:
    """Return the first scale within a limit, going up in ε from the problem's."""
    if problem.sharpness <= limit:
        return problem.scale
    return float(problem.scale / COOLING ** math.ceil(math.log(problem.scale / limit, COOLING)))
