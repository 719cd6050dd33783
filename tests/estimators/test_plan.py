"""The plan as a matrix, against the dense formula."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler

from skentropicmap import EntropicMap, SinkhornMap, TransformedMap
from skentropicmap._utils import memory

from ..reference import ExactMap, normalised, plan_from_potentials, softmax

FORMS = [None, "source", "target"]


def dense_plan(model, X, Y, a=None, b=None, normalize=None):
    logits = (
        model.source_potential_[:, None] + model.target_potential_ - cdist(X, Y, "sqeuclidean") / 2
    ) / model.epsilon_
    with np.errstate(divide="ignore"):
        if normalize == "source":
            return softmax(logits + np.log(normalised(b, len(Y))))
        if normalize == "target":
            return softmax(logits.T + np.log(normalised(a, len(X)))).T
    return plan_from_potentials(
        X, Y, model.source_potential_, model.target_potential_, model.epsilon_, a, b
    )


def assert_keeps_the_heaviest(kept, dense, mass, k):
    """Sorted values are compared, since equal entries may stand in for one another."""
    assert sparse.issparse(kept)
    assert kept.format == "csr"
    kept.check_format(full_check=True)
    for i, row in enumerate(dense):
        own, ordered = kept[[i]], np.sort(row)[::-1]
        assert_allclose(own.data, row[own.indices], rtol=1e-6, atol=1e-120)
        assert len(set(own.indices)) == own.nnz
        if row.sum() == 0:
            assert own.nnz == 0
            continue
        sums = np.cumsum(ordered) / row.sum()
        fewest, most = (1 + np.searchsorted(sums, mass + slack) for slack in (-1e-9, 1e-9))
        assert min(fewest, k or np.inf) <= own.nnz <= min(most, k or np.inf)
        assert_allclose(np.sort(own.data)[::-1], ordered[: own.nnz], rtol=1e-6, atol=1e-120)


@pytest.fixture
def awkward(pair, weights):
    """Repeated rows, of which one is weightless, and other weightless rows."""
    X, Y = pair
    X[[5, 7, 60]], Y[[9, 11, 50]] = X[4], Y[2]
    return X, Y, *weights


def test_the_dense_form_is_the_exact_plan(awkward):
    X, Y, a, b = awkward
    exact = np.zeros((90, 120))
    exact[:, b > 0] = normalised(a, 90)[:, None] * ExactMap(X, Y, 0.2, a, b).conditional(X)
    assert_allclose(EntropicMap(0.2, tol=1e-10).fit(*awkward).plan().toarray(), exact, atol=1e-10)


@pytest.mark.parametrize("normalize", FORMS)
@pytest.mark.parametrize("unbalanced", [None, 2.0])
def test_every_view_agrees_with_the_formula(awkward, normalize, unbalanced):
    model = EntropicMap(0.2, unbalanced=unbalanced).fit(*awkward)
    own, formula = model.plan(normalize), dense_plan(model, *awkward, normalize)
    cost = np.sum(formula * cdist(*awkward[:2], "sqeuclidean")) / 2
    for plan, dense in [(own, formula), (own.T, formula.T), (3 * own / 2, 1.5 * formula)]:
        assert_allclose(plan.toarray(), dense, rtol=1e-9, atol=1e-100)
        assert_array_equal(np.asarray(plan), plan.toarray())
        for axis in (None, 0, 1, -1):
            assert_allclose(plan.sum(axis), dense.sum(axis), rtol=1e-9, atol=1e-100)
        assert np.sum(plan) == plan.sum()
        assert plan.cost() == pytest.approx(cost * dense.sum() / formula.sum(), rel=1e-9)
        for mass, k in [(0.999, None), (0.5, None), (0.999, 3), (1, 7)]:
            assert_keeps_the_heaviest(plan.tocsr(mass, k), dense * (dense > 1e-120), mass, k)


@pytest.mark.parametrize(
    "key",
    [
        3,
        -1,
        np.s_[10:70:7],
        np.s_[::-1],
        [5, 5, 0],
        [],
        np.arange(90) % 3 == 0,
        (4, 2),
        np.s_[:, 3],
        np.s_[2:9, [1, 2]],
        np.s_[[1, 8], 3:6],
        ([1, 8, 1], [2, 2, 5]),
        np.ix_([3, 1], [2, 9, 4]),
    ],
    ids=str,
)
def test_indexing_is_that_of_numpy(awkward, key):
    model = EntropicMap(0.2).fit(*awkward)
    found, expected = model.plan()[key], dense_plan(model, *awkward)[key]
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=1e-9, atol=1e-100)


def test_a_mask_is_matched_by_its_index(pair):
    X = pd.DataFrame(pair[0], index=[f"cell {i}" for i in range(90)])
    plan = EntropicMap().fit(X, pair[1]).plan()
    assert_array_equal(plan[(X[0] > 0)[::-1]], plan.toarray()[X[0] > 0])
    with pytest.raises(IndexError, match="not by labels"):
        plan["cell 3"]
    with pytest.raises(IndexError):
        plan[90]


@given(st.integers(0, 99), st.integers(1, 70), st.integers(1, 300), st.floats(-3, 2))
def test_the_sparse_form_at_any_size_and_blur(seed, n, m, power):
    rng = np.random.default_rng(seed)
    X, Y = rng.normal(size=(n, 3)), rng.normal(size=(m, 3)).round(seed % 3)  # with ties
    model, mass, k = EntropicMap(10**power).fit(X, Y), rng.uniform(0.1, 1), [None, 1, 20][seed % 3]
    dense = dense_plan(model, X, Y, normalize="source")
    assert_keeps_the_heaviest(model.plan("source").tocsr(mass, k), dense, mass, k)


@pytest.mark.parametrize("d", [2, 12])
def test_a_large_sparse_form_needs_memory_only_for_what_it_keeps(rng, d):
    X, Y = rng.normal(size=(2, 6000, d))
    model = EntropicMap(0.02 * d, tol=1e-2).fit(X, Y)
    plan, rows = model.plan("source"), np.arange(0, 6000, 150)
    dense = softmax(
        (model.target_potential_ - cdist(X[rows], Y, "sqeuclidean") / 2) / model.epsilon_
    )
    assert_keeps_the_heaviest(plan.tocsr()[rows], dense, 0.999, None)
    tracemalloc.start()
    kept = plan.tocsr(k=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_keeps_the_heaviest(kept[rows], dense, 0.999, 10)
    assert peak < 8 * 6000**2 / 4


def test_both_forms_have_the_memory_guard(rng, monkeypatch):
    plan = EntropicMap(100.0).fit(*rng.normal(size=(2, 4000, 2))).plan()
    monkeypatch.setattr(memory, "_allowances", lambda: [2**26])
    for form in (plan.toarray, lambda: np.asarray(plan), lambda: plan[:]):
        with pytest.raises(MemoryError, match="tocsr"):
            form()
    with pytest.raises(MemoryError, match="pass a k"):
        plan.tocsr()
    assert plan.tocsr(k=2).nnz == 8000


def test_a_product_of_plans_is_a_plan(rng, pair):
    X, Z = pair[0], rng.normal(size=(40, 2)) + 5
    Y = pd.DataFrame(pair[1], index=np.arange(120) + 7)
    shuffled = Y.sample(frac=1, random_state=0)
    first, second = EntropicMap(0.3).fit(X, Y), SinkhornMap(0.3).fit(shuffled, Z)
    order = shuffled.index.get_indexer(Y.index)
    dense = dense_plan(first, X, Y) @ dense_plan(second, shuffled, Z, normalize="source")[order]
    plan = first.plan() @ second.plan("source")
    assert_allclose(plan.toarray(), dense, rtol=1e-9)
    assert_allclose(plan.T[[3, 1]], dense.T[[3, 1]], rtol=1e-9)
    assert_allclose(plan.sum(0), dense.sum(0), rtol=1e-9)
    assert plan.cost() == pytest.approx(np.sum(dense * cdist(X, Z, "sqeuclidean")) / 2)
    assert_keeps_the_heaviest(plan.tocsr(0.9), dense, 0.9, None)
    with pytest.raises(ValueError, match="same middle sample"):
        first.plan() @ first.plan()


def test_the_cost_is_in_the_fitted_space_and_survives_an_offset(pair):
    X, Y = pair
    near, far = (EntropicMap(0.2, tol=1e-9).fit(X + s, Y + s).plan().cost() for s in (0, 1e8))
    assert far == pytest.approx(near, rel=1e-6)
    model = TransformedMap(StandardScaler(), EntropicMap()).fit(X, Y)
    costs = cdist(*map(model.transformer_.transform, pair), "sqeuclidean") / 2
    assert model.plan().cost() == pytest.approx(np.sum(model.plan().toarray() * costs))
    with pytest.raises(ValueError, match="no common cost"):
        (model.plan() @ EntropicMap().fit(Y, X).plan()).cost()


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, np.array])
@pytest.mark.parametrize("width", [5, 700])
def test_wide_and_sparse_values(awkward, rng, form, width):
    model = EntropicMap(0.2).fit(*awkward)
    for method, normalize, rows in [(model.pull, "source", 120), (model.push, "target", 90)]:
        values = rng.poisson(0.1, (rows, width))
        dense = dense_plan(model, *awkward, normalize)
        dense, plan = (
            (dense, model.plan("source")) if rows == 120 else (dense.T, model.plan("target").T)
        )
        assert_allclose(method(form(values)), dense @ values, rtol=1e-8, atol=1e-12)
        assert_allclose(plan @ form(values), dense @ values, rtol=1e-8, atol=1e-12)


def test_sample_says_which_rows_it_drew(awkward):
    X, Y = awkward[:2]
    model = EntropicMap(0.5).fit(*awkward)
    point = np.repeat(X[[np.argmax(model.plan("source")[:, 2])]], 40_000, axis=0)
    rows, index = model.sample(point, 0, return_index=True)
    assert_array_equal(rows, Y[index])
    assert_array_equal(rows, model.sample(point, 0))
    chances = dense_plan(model, *awkward, "source")[(point[0] == X).all(axis=1)][0]
    assert_allclose(np.bincount(index, minlength=120) / len(index), chances, atol=0.01)
    assert 11 not in index


@pytest.mark.parametrize(
    ("arguments", "name"),
    [({"mass": bad}, "mass") for bad in (0, 1.5, np.nan, "all", None)]
    + [({"k": bad}, "k") for bad in (0, 2.5, True)],
)
def test_bad_limits_are_refused(pair, arguments, name):
    with pytest.raises((ValueError, TypeError), match=name):
        EntropicMap().fit(*pair).plan().tocsr(**arguments)
