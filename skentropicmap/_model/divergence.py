"""The Sinkhorn divergence between two samples."""

import math

import numpy as np

from .._geometry.measure import Measure, covariance_product
from .._solver import Start
from .._solver.problem import own_cost
from .._solver.rounding import rounding_allowance
from .._solver.stopping import LOOSEST_PROMISE_TOL
from .._utils.linalg import dot, squared_norms
from .._utils.typing import Array
from .conditional import Conditional
from .correction import SelfProblem
from .plan import EntropicPlan
from .settings import Settings
from .solving import fit_plan, fit_self_problem, self_forecast
from .training_rows import TrainingRows

# Below this largest logit, the second-order expansion is closer than a sum of exponentials.
_FLAT_LOGIT = 1e-3
_DIVERGENCE_ERROR, _TIGHTEST_TOL = 1e-3, 1e-11


def divergence(source: TrainingRows, target: TrainingRows, settings: Settings) -> float:
    """Return the Sinkhorn divergence, also where it is far smaller than its three terms.

    It is ½‖μ_X − μ_Y‖², plus the divergence between the centred samples. Each term of that is
    taken from the semi-dual in float64, where an error in the potential counts only squared.
    """
    x, y = source.measure, target.measure
    shift = float(np.sum((x.mean - y.mean) ** 2)) / 2
    farthest = max(side.spread**2 * squared_norms(side.unit).max() for side in (x, y))
    if farthest < _FLAT_LOGIT * settings.epsilon:
        return shift + _flat_divergence(x, y, settings.epsilon)

    self_forecast(max(x, y, key=lambda side: len(side.unit)), settings)  # refuse before any work
    guess, earlier = None, math.inf
    while True:
        plan, *_ = fit_plan(source, target, settings, guess)
        across = _semi_dual(plan.forward.conditional, plan.u, x, y)
        own = [fit_self_problem(SelfProblem(side), settings) for side in (x, y)]
        within = [
            _semi_dual(found.conditional, found.u, side, side)
            for found, side in zip(own, (x, y), strict=True)
        ]
        centred = across - sum(within) / 2
        size = abs(across) - settings.epsilon * math.log(min(x.weights.min(), y.weights.min()))
        total = shift + (centred if centred > rounding_allowance(size, 0, np.float64) else 0.0)

        # Near a permutation, the error can be as large as ε·tol.
        tol = settings.tol or LOOSEST_PROMISE_TOL
        error = min(settings.epsilon * tol, abs(centred - earlier))
        if error <= _DIVERGENCE_ERROR * total or tol <= _TIGHTEST_TOL:
            return total
        settings, earlier = settings._replace(tol=max(tol / 100, _TIGHTEST_TOL)), centred
        # Between samples this alike, the source's own potential may be the better start.
        u = -own[0].conditional.log_sum(y.unit * (y.unit_length / x.unit_length))
        scale = plan.problem.scale
        other = Conditional(y.unit, y.weights, u, scale, settings.backend)
        guess = Start(scale, u if _semi_dual(other, u, x, y) >= across else plan.u, True)


def unbalanced_divergence(source: TrainingRows, target: TrainingRows, settings: Settings) -> float:
    """Return the divergence of Séjourné et al. (2019), whose term in the masses is 0 here."""
    self_forecast(max(source.measure, target.measure, key=lambda side: len(side.unit)), settings)
    pairs = (source, target), (source, source), (target, target)
    across, *within = (_unbalanced_cost(fit_plan(*pair, settings)[0], settings) for pair in pairs)
    difference = across - sum(within) / 2
    return difference if difference > rounding_allowance(across, 0, np.float64) else 0.0


def _unbalanced_cost(plan: EntropicPlan, settings: Settings) -> float:
    """Return the dual's value at g and its best response, where an error counts only squared."""
    x, y, epsilon, rho = plan.source.measure, plan.target.measure, settings.epsilon, settings.rho[0]
    v = plan.problem.reversed().best_response(plan.forward.conditional.log_sum(x.unit))
    f = plan.problem.epsilon * v + own_cost(x.unit, x, y)
    g = plan.problem.epsilon * plan.u + own_cost(y.unit, y, x)
    lost = dot(x.weights, -np.expm1(-f / rho)), dot(y.weights, -np.expm1(-g / rho))
    return (rho + epsilon) * lost[0] + rho * lost[1]


def _semi_dual(conditional: Conditional, u: Array, source: Measure, target: Measure) -> float:
    """Return OT_ε between the centred samples, less their halved variances, which cancel."""
    value = dot(target.weights, u) - dot(source.weights, conditional.log_sum(source.unit))
    return value * (source.unit_length * target.unit_length / conditional.scale)


def _flat_divergence(x: Measure, y: Measure, epsilon: float) -> float:
    """Return ‖Cov X − Cov Y‖²/4ε, the centred divergence as ε → ∞."""

    def product(first: Measure, second: Measure) -> float:
        lengths = first.spread * second.spread
        return covariance_product(first, second) * lengths * (lengths / epsilon)

    own = product(x, x) + product(y, y)
    difference = own - 2 * product(x, y)
    return difference / 4 if difference > rounding_allowance(1.0, 0, np.float64) * own else 0.0
