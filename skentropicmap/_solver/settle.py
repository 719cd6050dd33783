"""Finish an unbalanced problem where the marginal error is blind.

A point can lose all its mass, down to underflow, and still be asked for its image. Plain
log-domain updates put such points right, and each contracts the error by ρ/(ρ + ε).
"""

import functools

import numpy as np

from .._backends.protocol import Backend, Logits
from .._linalg import dot
from .._typing import Array
from .dual import Dual, Point
from .goals import Tolerance


def settle(
    dual: Dual, backend: Backend, point: Point, goal: Tolerance, max_sweeps: int
) -> tuple[Point, bool]:
    """Update all columns until none moves. Also tell whether that happened in time."""
    problem, dtype = dual.problem, point.dtype
    source, target = problem.source.measure, problem.target.measure
    transposed = functools.cache(lambda: backend.bind(target.unit, source.unit))
    log_weights = np.log(source.weights)
    skip_below, largest_move = goal.tol / 4, max(2e-4, 20 * goal.tol)

    def in_the_log_domain(point: Point) -> Array:
        v = problem.reversed().best_response(point.lse + point.shift)
        offset = dot(source.weights, v)  # float32 needs a small bias
        logits = Logits(
            problem.scale, log_weights + (v - offset), dtype, log_weights + np.log(skip_below)
        )
        return problem.best_response(transposed().log_sums(logits)[0] + offset)

    while True:
        u = point.u + point.shift
        # A sweep's own column masses serve while none is near underflow.
        measured = point.wanted.min() > 1e-12 and np.abs(point.step).max() < 1.0
        response = u + point.step if measured else in_the_log_domain(point)
        if (np.abs(response - u) <= largest_move + 1e-14 * np.abs(u)).all() and goal.met(point):
            return point, True
        if dual.sweeps >= max_sweeps:
            return point, False
        dtype = np.float64 if dual.sweeps >= 3 else dtype
        point = dual.evaluate(response - point.shift, dtype, skip_below)
