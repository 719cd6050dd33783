"""A time course, against products of exact dense plans."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import NotFittedError

from skentropicmap import EntropicMap, GaussianMap, SinkhornMap, TimeCourse, TransformedMap

from ..reference import ExactMap, normalised

TIMES, TYPES = [0, 1, 3, 3.5], ["stem", "blood", "nerve"]


def rows_sum_to_one(matrix):
    return matrix / matrix.sum(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def case():
    """Shuffled rows at uneven times, with weights, growth and the exact plan of each step."""
    rng = np.random.default_rng(0)
    time = rng.permutation(np.repeat(TIMES, [30, 45, 38, 52]))
    Z = rng.normal(size=(len(time), 2)) * (1 + time[:, None] / 3) + time[:, None]
    weights, growth = rng.uniform(0.5, 2, (2, len(time)))
    at = [time == t for t in TIMES]
    shares, plans = [normalised(weights[rows], rows.sum()) for rows in at], []
    for k, gap in enumerate(np.diff(TIMES)):
        a, X = normalised(shares[k] * growth[at[k]] ** gap, at[k].sum()), Z[at[k]]
        plans.append(a[:, None] * ExactMap(X, Z[at[k + 1]], 0.4, a, shares[k + 1]).conditional(X))

    def chained(first, last):
        plan = plans[first]
        for k in range(first + 1, last):
            plan = plan / shares[k] @ plans[k]
        return plan

    index = pd.Index([f"cell {i}" for i in range(len(time))], name="barcode")
    codes = np.digitize(Z[:, 0] - time, [-0.5, 0.5])
    labels = pd.Series(pd.Categorical.from_codes(codes, TYPES), index)
    course = TimeCourse(EntropicMap(0.4, tol=1e-11)).fit(Z, pd.Series(time, index), weights, growth)
    return SimpleNamespace(**locals(), onehot=np.eye(3)[codes])


@pytest.mark.parametrize(("first", "last"), [(0, 1), (1, 3), (0, 3)])
@pytest.mark.parametrize(("normalize", "axis"), [(None, None), ("source", 1), ("target", 0)])
def test_plans_and_tables(case, first, last, normalize, axis):
    dense, span = case.chained(first, last), (TIMES[first], TIMES[last])
    plan = case.course.plan(*span, normalize)
    assert_allclose(plan.toarray(), dense / dense.sum(axis, keepdims=True), atol=1e-9)
    expected = case.onehot[case.at[first]].T @ dense @ case.onehot[case.at[last]]
    table = case.course.transitions(case.labels[::-1], *span, normalize)
    assert_allclose(table, expected / expected.sum(axis, keepdims=True), atol=1e-9)
    assert list(table.index) == list(table.columns) == TYPES


def test_fates_are_rows_of_the_chained_plan(case):
    obs = pd.DataFrame(index=case.index)
    obs[TYPES] = fates = case.course.fates(case.labels, 3)
    assert fates.index.equals(case.index[case.time <= 3])
    for k in (0, 1):
        expected = rows_sum_to_one(case.chained(k, 2)) @ case.onehot[case.at[2]]
        assert_allclose(obs[case.at[k]], expected, atol=1e-9)
    assert_array_equal(obs[case.at[2]], case.onehot[case.at[2]])
    assert obs[case.at[3]].isna().all(axis=None)
    assert case.course.fates(case.labels[case.at[2]][::-1], 3).equals(fates)


def test_rows_without_a_label_do_not_vote(case):
    known = np.arange(len(case.Z)) % 4 > 0
    labels, onehot = case.labels.where(known), case.onehot * known[:, None]
    reach = case.chained(0, 3) @ onehot[case.at[3]]
    assert_allclose(case.course.fates(labels, 3.5)[case.at[0]], rows_sum_to_one(reach), atol=1e-9)
    table = rows_sum_to_one(onehot[case.at[0]].T @ reach)
    assert_allclose(case.course.transitions(labels, 0, 3.5), table, atol=1e-9)
    shares = [own @ onehot[rows] for own, rows in zip(case.shares, case.at, strict=True)]
    assert_allclose(case.course.composition(labels), rows_sum_to_one(np.array(shares)))


def test_ancestors_and_descendants(case):
    mask = (case.labels == "blood") & (case.time == 1)
    chosen = mask[case.at[1]].to_numpy()
    before, after = case.course.ancestors(mask[::-1]), case.course.descendants(mask.to_numpy())
    assert before.index.equals(case.index)
    assert after.index.equals(case.index)
    expected = [case.chained(0, 1) @ chosen, case.shares[1] * chosen]
    expected += [chosen @ case.chained(1, k) for k in (2, 3)]
    for k, (rows, mass) in enumerate(zip(case.at, expected, strict=True)):
        assert_allclose(before[rows], mass / mass.sum() * (k <= 1), atol=1e-9)
        assert_allclose(after[rows], mass / mass.sum() * (k >= 1), atol=1e-9)


def test_the_transition_matrix_is_a_markov_chain_in_the_rows_order(case):
    expected = np.diag(case.at[3] * 1.0)
    for k, plan in enumerate(case.plans):
        expected[np.ix_(case.at[k], case.at[k + 1])] = rows_sum_to_one(plan)
    assert_allclose(case.course.transition_matrix(1).toarray(), expected, atol=1e-9)
    matrix = case.course.transition_matrix()
    assert_allclose(matrix.sum(axis=1), 1)
    assert np.abs(matrix - expected).sum(axis=1).max() <= 0.002
    assert_array_equal(case.course.transition_matrix(k=1).indices, expected.argmax(axis=1))


def test_a_balanced_fit_keeps_the_prior_and_leaves_it_alone(case):
    assert_allclose(case.course.growth_, case.growth)
    assert not np.shares_memory(case.course.growth_, case.growth)
    assert list(case.course.maps_) == [(0, 1), (1, 3), (3, 3.5)]
    assert_array_equal(case.course.times_, TIMES)


@pytest.mark.parametrize("prior", [1.0, 3.0])
def test_an_unbalanced_fit_finds_which_rows_grew(rng, prior):
    """In two units of time, one of two equal clusters becomes four times the other."""
    centres, time = np.repeat([0, 9, 0, 9], [100, 100, 40, 160]), np.repeat([0, 2], 200)
    estimator = EntropicMap(0.05, unbalanced=(0.5, np.inf))
    Z, growth = rng.normal(centres, 0.1)[:, None], np.full(400, prior)
    course = TimeCourse(estimator).fit(Z, time, growth=growth)
    assert_allclose(course.growth_[:200] / prior, np.repeat([0.4, 1.6], 100) ** 0.5, rtol=0.03)
    sent = course.plan(0, 2).sum(axis=1)
    assert_allclose((course.growth_[:200] / prior) ** 2, sent / sent.mean(), rtol=1e-3)
    assert (growth == prior).all()


def test_fates_follow_the_plan_after_an_unbalanced_fit(case):
    estimator = EntropicMap(0.4, unbalanced=1.0, tol=1e-10)
    course = TimeCourse(estimator).fit(case.Z, case.time, case.weights, case.growth)
    expected = course.plan(0, 3.5, "source") @ case.onehot[case.at[3]]
    assert_allclose(course.fates(case.codes, 3.5)[case.at[0]], expected, atol=1e-8)


@pytest.mark.parametrize(("start", "end"), [(0, 3.5), (0.5, 3.25), (2, 2.5), (3.25, 0), (2, 2)])
def test_transport_follows_a_known_flow(rng, start, end):
    """Every point moves steadily, as x·(1 + t) + t."""
    x, new = rng.normal(size=(50, 2)), rng.normal(size=(7, 2))
    Z = np.concatenate([x * (1 + t) + t for t in TIMES])
    course = TimeCourse(GaussianMap()).fit(Z, np.repeat(TIMES, 50))
    found = course.transport(new * (1 + start) + start, start, end)
    assert_allclose(found, new * (1 + end) + end, atol=1e-3)
    with pytest.raises(ValueError, match="has no plan"):
        course.plan(0, 1)


@pytest.mark.parametrize("estimator", [EntropicMap(), SinkhornMap(), EntropicMap(metric="cosine")])
def test_transport_may_stop_on_the_way(case, estimator):
    Z = pd.DataFrame(case.Z, case.index, ["a", "b"])
    course, X = TimeCourse(estimator).fit(Z, case.time), Z[case.at[1]]
    direct = course.transport(X, 1, 3)
    assert direct.index.equals(X.index)
    assert_allclose(direct, course.maps_[1, 3].transform(X))
    assert_allclose(course.transport(X, 1, 1.5), course.maps_[1, 3].interpolate(X, 0.25))
    assert_allclose(course.transport(course.transport(X, 1, 2), 2, 3), direct, atol=5e-3)
    assert_allclose(course.transport(X, 1, 0), course.maps_[0, 1].inverse_transform(X))


@pytest.mark.parametrize(
    "written",
    [
        lambda days: days.tolist(),
        lambda days: pd.Series(days, dtype=object),
        lambda days: pd.Categorical(days, np.unique(days)[::-1]),
        lambda days: pd.Timestamp("2024-02-27") + pd.to_timedelta(days, "D"),
        lambda days: pd.Timestamp("2024-02-27", tz="UTC") + pd.to_timedelta(days, "D"),
        lambda days: pd.to_timedelta(days, "D"),
    ],
)
def test_times_as_people_hold_them(case, written):
    times = written(np.array([0, 1, 2, 3, 3.5]))
    course = TimeCourse(case.course.estimator).fit(
        case.Z, written(case.time), case.weights, case.growth
    )
    course = pickle.loads(pickle.dumps(course))
    assert_allclose(course.plan(times[0], times[4]).toarray(), case.chained(0, 3), atol=1e-9)
    assert_allclose(
        course.transport(case.Z, times[1], times[2]), case.course.transport(case.Z, 1, 2)
    )


def test_named_stages_are_one_unit_apart(case):
    stages, steps = ["egg", "larva", "pupa", "adult"], np.searchsorted(TIMES, case.time)
    time = pd.Categorical.from_codes(steps, stages, ordered=True)
    named, counted = (TimeCourse().fit(case.Z, own, growth=case.growth) for own in (time, steps))
    assert list(named.times_) == stages
    assert_array_equal(named.plan("egg", "pupa").toarray(), counted.plan(0, 2).toarray())
    with pytest.raises(ValueError, match="ordered categorical"):
        named.fit(case.Z, time.as_unordered())
    assert list(named.times_) == stages


def test_weightless_and_dying_rows(case):
    weights, growth = case.weights.copy(), case.growth.copy()
    weights[:20], growth[20:40] = 0, 0
    whole = TimeCourse(case.course.estimator).fit(case.Z, case.time, weights, growth)
    rest = TimeCourse(case.course.estimator).fit(
        case.Z[20:], case.time[20:], weights[20:], growth[20:]
    )
    fates = whole.fates(case.codes, 3.5)
    assert_allclose(fates[20:], rest.fates(case.codes[20:], 3.5), atol=1e-8)
    assert_allclose(fates.sum(axis=1), 1)
    assert_allclose(whole.transition_matrix().sum(axis=1), 1)
    assert not whole.ancestors(case.at[3])[:40][case.time[:40] < 3.5].any()


def test_sparse_counts(rng):
    counts, time = rng.poisson(0.3, (90, 40)), np.repeat([0, 1, 2], 30)
    estimator = TransformedMap(TruncatedSVD(3, random_state=0), EntropicMap(tol=1e-9))
    held, dense = (TimeCourse(estimator).fit(Z, time) for Z in (sparse.csr_matrix(counts), counts))
    assert_allclose(held.plan(0, 2).toarray(), dense.plan(0, 2).toarray(), atol=1e-8)
    found = held.transport(sparse.csr_matrix(counts[:5]), 0, 1.5)
    assert_allclose(found, dense.transport(counts[:5], 0, 1.5), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: TimeCourse().fit(c.Z, np.zeros(len(c.Z))), "at least two times"),
        (lambda c: TimeCourse().fit(c.Z, c.time[1:]), "time"),
        (lambda c: TimeCourse().fit(c.Z, np.where(c.at[0], np.nan, c.time)), "missing"),
        (lambda c: TimeCourse().fit(c.Z, np.where(c.at[0], np.inf, c.time)), "infinity"),
        (lambda c: TimeCourse().fit(c.Z, c.time, growth=-c.growth), "growth"),
        (lambda c: TimeCourse().fit(c.Z, c.time, growth=1.0 * c.at[0]), "growth.*time 1"),
        (lambda c: TimeCourse().fit(c.Z, c.time, 1.0 * ~c.at[2]), "sample_weight.*time 3"),
        (lambda c: TimeCourse().fit(c.Z, c.Z[:, 0]), "group them"),
        (lambda c: TimeCourse().fit(c.Z, 1440 * c.time, growth=c.growth), "rates' unit"),
        (lambda c: c.course.fates(c.Z[:, 0], 1), "fractions"),
        (lambda c: TimeCourse("entropic").fit(c.Z, c.time), "a map"),
        (lambda c: c.course.plan(3, 1), "must come before"),
        (lambda c: c.course.plan(0, 2), "end"),
        (lambda c: c.course.plan(0, 1, "rows"), "normalize"),
        (lambda c: c.course.transport(c.Z, 0, 4), "outside the course"),
        (lambda c: c.course.transport(c.Z, np.nan, 1), "outside the course"),
        (lambda c: c.course.transport(c.Z[:, :1], 0, 1), "features"),
        (lambda c: c.course.transitions(c.codes[1:], 0, 1), "labels has"),
        (lambda c: c.course.fates(c.labels.where(c.at[0]), 1), "missing for all rows"),
        (lambda c: c.course.ancestors(c.codes == 0), "one time"),
        (lambda c: c.course.descendants([1, 2]), "mask"),
        (lambda c: EntropicMap().fit(c.Z, np.searchsorted(TIMES, c.time)), "TimeCourse"),
    ],
)
def test_bad_input_is_named(case, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(case)


def test_an_unfitted_course_says_so():
    with pytest.raises(NotFittedError):
        TimeCourse().transition_matrix()
