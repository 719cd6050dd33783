"""Far rows in both samples, whose weights differ, so that they must trade mass with the rest."""

import numpy as np
import pytest

from skentropicmap import EntropicMap

from .. import reference


@pytest.mark.parametrize("tol", ["auto", 1e-6])
@pytest.mark.parametrize(
    ("n", "m", "weighted"),
    [(1000, 1030, False), (1030, 1000, False), (2000, 1500, False), (3000, 3050, False),
     (2000, 2000, True)],
)  # fmt: skip
def test_a_placeholder_in_each_sample_takes_few_sweeps(rng, n, m, weighted, tol):
    X, Y = rng.normal(size=(n, 4)), rng.normal(1, 2, size=(m, 4))
    X[0] = Y[0] = 9999
    a = rng.exponential(size=n) if weighted else None
    model = EntropicMap(tol=tol, max_iter=200).fit(X, Y, a)
    f, g = model.source_potential_, model.target_potential_
    plan = reference.plan_from_potentials(X, Y, f, g, model.epsilon_, a)
    assert np.abs(plan.sum(axis=0) - 1 / m).sum() < 2e-5
    assert plan[:, 0].sum() == pytest.approx(1 / m, rel=2e-3)
    assert plan[0, 0] == pytest.approx(min(reference.normalised(a, n)[0], 1 / m), rel=2e-3)


def test_far_clusters_that_balance_are_not_pushed_to_an_edge(rng):
    """No mass crosses the gap, and new points near either cluster must stay on their side."""
    X, Y = rng.normal(size=(2, 600, 3))
    X[:300, 0] += 500
    Y[:300, 0] += 500
    new = X + 3 * rng.normal(size=X.shape)
    assert ((EntropicMap().fit(X, Y).transform(new)[:, 0] > 250) == (X[:, 0] > 250)).all()
