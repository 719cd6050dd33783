"""Finish an unbalanced problem where the marginal error is blind.

A point can lose all its mass, down to underflow, and still be asked for its image. Plain
log-domain updates put such points right, and each contracts the error by ρ/(ρ + ε).
"""

import functools

import numpy as np

from .._backends.protocol import Backend, Logits
from .._utils.linalg import dot
from .._utils.typing import Array
from .ascent import Ascent
from .lbfgs import QuasiNewton
from .semi_dual import Iterate, SemiDual
from .stopping import PROMISED_ERROR, Tolerance

# Skipped pairs may take this share of the tolerance.
_SKIP_PER_TOL = 0.25
# A column is at rest once it moves by less than this multiple of the tolerance, or than a fifth of
# the promised error, or than this share of its own size, which is rounding.
_MOVE_PER_TOL, _SMALLEST_MOVE, _ROUNDING = 20.0, PROMISED_ERROR / 5, 1e-14
# A sweep's own column masses serve while none is lighter, and so none is near underflow.
_LIGHTEST_MEASURED = 1e-12
# If so many sweeps don't suffice, float32's rounding may be what still moves. Or it is a group of
# columns with weak links to the rest, which plain updates would take hundreds of sweeps to settle.
_SINGLE_SWEEPS = 3


def finish_unbalanced(
    dual: SemiDual, backend: Backend, iterate: Iterate, criterion: Tolerance, max_sweeps: int
) -> tuple[Iterate, bool]:
    """Update all columns until none moves. Also tell whether that happened in time."""
    problem, dtype = dual.problem, iterate.dtype
    source, target = problem.source.measure, problem.target.measure
    transposed = functools.cache(lambda: backend.bind(target.unit, source.unit))
    log_weights = np.log(source.weights)
    skip_below, largest_move = (
        _SKIP_PER_TOL * criterion.tol,
        max(_SMALLEST_MOVE, _MOVE_PER_TOL * criterion.tol),
    )

    def in_the_log_domain(iterate: Iterate) -> Array:
        v = problem.reversed().best_response(iterate.lse + iterate.shift)
        offset = dot(source.weights, v)  # float32 needs a small bias
        logits = Logits(
            problem.scale, log_weights + (v - offset), dtype, log_weights + np.log(skip_below)
        )
        return problem.best_response(transposed().log_sums(logits)[0] + offset)

    while True:
        u = iterate.u + iterate.shift
        measured = iterate.wanted.min() > _LIGHTEST_MEASURED and np.abs(iterate.step).max() < 1.0
        response = u + iterate.step if measured else in_the_log_domain(iterate)
        if (np.abs(response - u) <= largest_move + _ROUNDING * np.abs(u)).all() and criterion.met(
            iterate
        ):
            return iterate, True
        if dual.sweeps >= max_sweeps:
            return iterate, False
        dtype = np.float64 if dual.sweeps >= _SINGLE_SWEEPS else dtype
        if measured and dual.sweeps == _SINGLE_SWEEPS:
            goal = Tolerance(criterion.tol, largest_move, skip_below)
            ascent = Ascent(dual, QuasiNewton(target.weights), goal, max_sweeps, dtype)
            iterate = ascent.run(response - iterate.shift)
        else:
            iterate = dual.evaluate(response - iterate.shift, dtype, skip_below)
