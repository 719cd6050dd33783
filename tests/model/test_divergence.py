"""The Sinkhorn divergence, where it is far smaller than its terms."""

import numpy as np
import ot
import pytest
from scipy.spatial.distance import cdist
from scipy.special import kl_div

from skentropicmap.metrics import sinkhorn_divergence

from .. import reference

SETTINGS = [{}, {"epsilon": 0.01}, {"epsilon": 30, "relative": True}, {"epsilon": 1e9}]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("shift", [0, 1e-9, 1e-4, 1.0])
def test_divergence_of_a_shift(rng, options, shift):
    X = rng.normal(size=(400, 3))
    found = sinkhorn_divergence(X, rng.permutation(X + shift), **options)
    assert found == pytest.approx(1.5 * shift**2, rel=1e-3, abs=1e-28)


def precise_divergence(X, Y, epsilon):
    """From Newton's plans, as ⟨π, c⟩ + ε·KL in extended precision."""

    def entropic_cost(X, Y):
        exact, wide = reference.ExactMap(X, Y, epsilon), np.longdouble
        g = epsilon * (exact.bias + np.log(len(Y))).astype(wide)
        x, y = (side.astype(wide) - side.astype(wide).mean(axis=0) for side in (X, Y))
        f = -epsilon * (reference.logsumexp((x @ y.T + g) / epsilon, 1) - np.log(wide(len(Y))))
        return f.mean() + g.mean()

    centred = entropic_cost(X, Y) - (entropic_cost(X, X) + entropic_cost(Y, Y)) / 2
    return float(centred) + np.sum((X.mean(axis=0) - Y.mean(axis=0)) ** 2) / 2


@pytest.mark.parametrize("epsilon", [0.01, 0.2, 50.0])
@pytest.mark.parametrize("size", [1e-2, 1e-4])
@pytest.mark.parametrize("change", ["noise", "a stretch", "one row"])
def test_divergence_of_a_small_change_of_shape(rng, epsilon, size, change):
    X = rng.normal(size=(200, 3))
    step = {"noise": rng.normal(size=X.shape), "a stretch": X, "one row": 10 * np.eye(200, 3)}
    Y = X + size * step[change]
    expected = precise_divergence(X, Y, epsilon)
    assert sinkhorn_divergence(X, Y, epsilon=epsilon) == pytest.approx(expected, rel=2e-3, abs=0)


@pytest.mark.parametrize("epsilon", [1e3, 1e6, 1e12])
def test_divergence_at_a_huge_epsilon_compares_the_covariances(rng, epsilon):
    X = rng.normal(size=(300, 3))
    X -= X.mean(axis=0)
    expected = np.sum((0.21 * reference.covariance(X)) ** 2) / (4 * epsilon)
    assert sinkhorn_divergence(X, 1.1 * X, epsilon=epsilon) == pytest.approx(
        expected, rel=2e-3, abs=0
    )


@pytest.mark.parametrize("rho", [0.3, 20.0])
@pytest.mark.parametrize("change", [None, 1e-2, 1e-3])
def test_the_unbalanced_divergence_is_that_of_pots_plans(pair, rng, rho, change):
    def primal(X, a, Y, b):
        cost = cdist(X, Y, "sqeuclidean") / 2
        plan = ot.sinkhorn_unbalanced(a, b, cost, 0.5, rho, stopThr=1e-14, numItermax=10**4)
        marginals = kl_div(plan.sum(axis=1), a).sum() + kl_div(plan.sum(axis=0), b).sum()
        return np.sum(plan * cost) + 0.5 * kl_div(plan, np.outer(a, b)).sum() + rho * marginals

    X, a = first = pair[0], rng.dirichlet(np.ones(90))
    second = (pair[1], rng.dirichlet(np.ones(120)))
    Y, b = second = (X + change * rng.normal(size=X.shape), a) if change else second
    expected = primal(*first, *second) - (primal(*first, *first) + primal(*second, *second)) / 2
    found = sinkhorn_divergence(X, Y, a, b, epsilon=0.5, unbalanced=rho)
    assert found == pytest.approx(expected, rel=1e-3)
    assert sinkhorn_divergence(X, X, unbalanced=rho) == 0
    with pytest.raises(ValueError, match="both sides alike"):
        sinkhorn_divergence(X, Y, unbalanced=(rho, 1.0))
