"""The closed forms, and the paper's six claims at small size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline

from skentropicmap import EntropicMap, SinkhornMap, datasets, gaussian
from skentropicmap.metrics import map_mse, w2_scorer
from skentropicmap.preprocessing import UnitBallScaler

from . import reference

A, B = np.array([[1.0, 0.3], [0.3, 0.7]]), np.array([[2.0, -0.5], [-0.5, 0.6]])
MAPS = [EntropicMap, SinkhornMap]


@pytest.mark.parametrize("epsilon", [0, 0.1, 3])
def test_closed_form_is_the_papers(epsilon):
    assert_allclose(
        gaussian.entropic_matrix(A, B, epsilon), reference.gaussian_matrix(A, B, epsilon)
    )


def test_monge_matrix_pushes_one_covariance_onto_the_other():
    for target in (B, np.diag([4.0, 0.0])):
        matrix = gaussian.monge_matrix(A, target)
        assert_allclose(matrix @ A @ matrix, target, atol=1e-12)


@pytest.mark.parametrize("bad", [[[1, 2], [0, 1]], -np.eye(2), np.eye(3), np.ones((2, 3))])
def test_a_bad_covariance_is_refused(bad):
    with pytest.raises(ValueError, match="target_cov"):
        gaussian.monge_matrix(A, bad)


def test_claim_1_orders_as_epsilon_falls():
    for risk, order in [(gaussian.entropic_risk, 2), (gaussian.sinkhorn_risk, 4)]:
        assert np.log10(risk(A, B, 1e-2) / risk(A, B, 1e-3)) == pytest.approx(order, abs=0.02)


@pytest.mark.parametrize(
    ("variances", "limits"), [([2, 1], (3, 0.172)), ([0.1, 0.1], (0.2, 0.935))]
)
def test_claim_2_limits_as_epsilon_grows(variances, limits, pair):
    risks = [
        f(np.eye(2), np.diag(variances), np.inf)
        for f in (gaussian.entropic_risk, gaussian.sinkhorn_risk)
    ]
    assert_allclose(risks, limits, atol=1e-3)
    X, Y = pair
    assert_allclose(EntropicMap(1e9).fit_transform(X, Y) - Y.mean(axis=0), 0, atol=1e-7)
    assert_allclose(
        SinkhornMap(1e9).fit_transform(X, Y), X + Y.mean(axis=0) - X.mean(axis=0), atol=1e-7
    )


@pytest.mark.parametrize(("sigma", "ratio"), [(0.1, 2.9), (0.01, 457), (0.001, 47_813)])
def test_claim_3_debiasing_can_be_worse_by_any_factor(sigma, ratio):
    found = gaussian.sinkhorn_risk(1, sigma**2, 0.5) / gaussian.entropic_risk(1, sigma**2, 0.5)
    assert found == pytest.approx(ratio, rel=0.015)


def risks(data, epsilon):
    return [
        map_mse(kind(epsilon).fit(data.source, data.target), data.true_map, data.test)
        for kind in MAPS
    ]


@pytest.mark.parametrize("kind", ["linear", "exp", "sign", "tanh", "elliptical"])
def test_claim_4_debiasing_helps_with_many_samples(kind):
    sizes = {"n_samples": 3000, "n_features": 5, "n_test": 2000, "random_state": 0}
    data = (
        datasets.make_elliptical(**sizes)
        if kind == "elliptical"
        else datasets.make_cube(kind, **sizes)
    )
    entropic, debiased = risks(data, 0.25)
    assert debiased < entropic


@pytest.mark.parametrize("epsilon", [0.03, 0.25, 1])
def test_claim_5_debiasing_hurts_on_a_concentrated_target(epsilon):
    entropic, debiased = risks(
        datasets.make_concentrated_gaussian(n_test=2000, random_state=0), epsilon
    )
    assert debiased > 2 * entropic


def real_data(name):
    if name == "digits":
        pixels, digit = load_digits(return_X_y=True)
        return pixels, (digit >= 5).astype(int)
    try:
        cells = datasets.fetch_cite([2, 3], download_if_missing=False)
    except OSError:
        pytest.skip("needs the cells: run skentropicmap.datasets.fetch_cite() once")
    return cells.data, cells.day


@pytest.mark.parametrize("name", ["digits", "cells"])
def test_claim_6_the_entropic_map_wins_on_real_data_and_collapses(name):
    Z, domain = real_data(name)
    Z = make_pipeline(PCA(30, random_state=0), UnitBallScaler()).fit_transform(Z)
    halves, grid = StratifiedShuffleSplit(1, test_size=0.5, random_state=0), [0.003, 0.01, 10]
    entropic, debiased = (
        -GridSearchCV(kind(), {"epsilon": grid}, scoring=w2_scorer, cv=halves)
        .fit(Z, domain)
        .cv_results_["mean_test_score"]
        for kind in MAPS
    )
    identity = -w2_scorer("passthrough", Z, domain)
    assert entropic.min() < debiased.min() < identity
    assert entropic[-1] == pytest.approx(reference.spread(Z[domain == domain.max()]), rel=0.03)
