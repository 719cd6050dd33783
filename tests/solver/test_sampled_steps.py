"""Steps from samples of the pairs reach the same solution, in a few full sweeps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skentropicmap import EntropicMap
from skentropicmap._backends.protocol import Sample
from skentropicmap._solver import sampler

from .. import hard_problems, reference
from ..hard_problems import promise_errors


@pytest.fixture
def large():
    with hard_problems.as_if_large():
        yield


def samples(rng, n=1100, m=1000, d=12):
    return hard_problems.gaussian(rng, n, d), np.tanh(hard_problems.gaussian(rng, m, d)) + 1


def test_a_large_default_fit_takes_few_sweeps(rng):
    X, Y = samples(rng, 9000, 9000, 30)
    model = EntropicMap(0.05, relative=True).fit(X, Y)
    assert model.n_iter_ <= 10
    f, g = model.source_potential_, model.target_potential_
    plan = reference.plan_from_potentials(X, Y[:300], f, g[:300], model.epsilon_)
    assert np.abs(plan.sum(axis=0) - 1 / 300).sum() <= 2 * model.marginal_error_ <= 1e-4


def test_uneven_weights_take_few_sweeps_too(rng):
    """The lightest columns are missing from some samples, and have a pair or two in others."""
    X, Y = samples(rng, 5000, 5000, 6)
    a, b = rng.exponential(size=(2, 5000))
    model = EntropicMap().fit(X, Y, a, b)
    assert model.n_iter_ <= 8
    f, g = model.source_potential_, model.target_potential_
    light = np.argsort(b)[:300]
    plan = reference.plan_from_potentials(X, Y[light], f, g[light], model.epsilon_, a)
    assert_allclose(plan.sum(axis=0), 1 / 300, rtol=1e-2)


@pytest.mark.parametrize(("tol", "many", "draws"), [("auto", 10**6, 2), (0.05, 1000, 0)])
def test_not_every_sweep_draws(large, rng, monkeypatch, tol, many, draws):
    drawn, empty = [], Sample.empty
    monkeypatch.setattr(Sample, "empty", lambda n, width: drawn.append(n) or empty(n, width))
    monkeypatch.setattr(sampler, "_MANY_POINTS", many)
    model = EntropicMap(0.1, relative=True, tol=tol).fit(*samples(rng, 2000, 2000, 3))
    assert drawn.count(2000) <= draws < model.n_iter_


@pytest.mark.parametrize(
    ("seed", "size"), [(3, (800, 800, 30)), (8, (1200, 800, 2)), (16, (500, 1600, 20))]
)
def test_the_promise_holds(large, seed, size):
    case = hard_problems.random_case(seed, size=size)
    model = EntropicMap(case.epsilon).fit(case.X, case.Y, case.a, case.b)
    start = model.source_potential_, model.target_potential_
    assert max(promise_errors(case, model.transform, False, start)) <= 1


@pytest.mark.parametrize(
    ("seed", "size"),
    [(2, (1200, 800, 2)), (19, (800, 800, 30)), (26, (1200, 1000, 2))],
    ids=["weak links", "a far row", "a residual needed below the skipped mass"],
)
def test_where_samples_fail_they_cost_few_sweeps(seed, size):
    case = hard_problems.random_case(seed, size=size)
    model = EntropicMap(case.epsilon, max_iter=1000)
    plain = model.fit(case.X, case.Y, case.a, case.b).n_iter_
    with hard_problems.as_if_large():
        assert model.fit(case.X, case.Y, case.a, case.b).n_iter_ <= 2.5 * plain


@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-7])
@pytest.mark.parametrize("shape", [hard_problems.gaussian, hard_problems.many_clusters])
def test_marginal_error_bounds_the_full_problem(large, rng, shape, tol):
    X, Y = shape(rng, 1100, 12), shape(rng, 1000, 12)
    model = EntropicMap(0.01, relative=True, tol=tol).fit(X, Y)
    f, g = model.source_potential_, model.target_potential_
    assert reference.marginal_error(X, Y, f, g, model.epsilon_) <= model.marginal_error_ <= tol


@pytest.mark.parametrize("rho", [(20.0, 20.0), (2.0, 200.0), (30.0, np.inf), (np.inf, 30.0)])
def test_unbalanced_potentials_are_a_fixed_point(large, rng, rho):
    X, Y = samples(rng)
    model = EntropicMap(0.2, unbalanced=rho).fit(X, Y)
    f, g = model.source_potential_, model.target_potential_
    plan = reference.plan_from_potentials(X, Y, f, g, 0.2)
    assert_allclose(plan.sum(axis=1), np.exp(-f / rho[0]) / len(X), rtol=1e-3)
    assert_allclose(plan.sum(axis=0), np.exp(-g / rho[1]) / len(Y), rtol=1e-3)
    assert model.n_iter_ <= 12


def test_an_unbalanced_fit_settles_weakly_linked_columns_in_few_sweeps():
    rng = np.random.default_rng([0, 10])
    X, Z = rng.normal(size=(2, 4000, 10))
    Z = Z @ (np.eye(10) + 0.3 * rng.normal(size=(10, 10)) / np.sqrt(10))
    Y = Z + 0.5 * np.tanh(2 * Z) + 1 / np.sqrt(10)
    model = EntropicMap(0.05, relative=True, unbalanced=10).fit(X, Y)
    assert model.n_iter_ <= 40
    f, g = model.source_potential_, model.target_potential_
    plan = reference.plan_from_potentials(X, Y, f, g, model.epsilon_)
    assert_allclose(plan.sum(axis=0), np.exp(-g / (200 * model.epsilon_)) / 4000, rtol=3e-4)


def test_fits_repeat_to_the_bit_and_leave_the_global_generator_alone(large, rng):
    X, Y = samples(rng)
    before = np.random.get_bit_generator().state["state"]["pos"]
    first, second = (EntropicMap().fit(X, Y) for _ in range(2))
    assert_array_equal(first.target_potential_, second.target_potential_)
    assert np.random.get_bit_generator().state["state"]["pos"] == before
