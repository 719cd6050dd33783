"""At home in scikit-learn: the estimator checks, pipelines, searches and the scorer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold, cross_validate, validation_curve
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import estimator_checks

from skentropicmap import EntropicMap, GaussianMap, SinkhornMap, TransformedMap, TransportMapCV
from skentropicmap.metrics import w2_scorer, wasserstein2
from skentropicmap.model_selection import stack_samples
from skentropicmap.preprocessing import UnitBallScaler

from .. import reference

ESTIMATORS = [
    EntropicMap(),
    EntropicMap(unbalanced=5.0),
    SinkhornMap(),
    SinkhornMap(reference="gaussian"),
    GaussianMap(),
    TransformedMap(StandardScaler(), EntropicMap()),
    TransportMapCV(epsilons=[0.1, 1.0], cv=3),
    UnitBallScaler(),
]
GRID = [0.05, 0.5, 5.0]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:.*feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_feature_names_and_set_output(estimator, pair):
    Z, domain = stack_samples(*(pd.DataFrame(side, columns=["a", "b"]) for side in pair))
    model = sklearn.clone(estimator).set_output(transform="pandas")
    result = model.fit_transform(Z, domain)
    assert list(result.columns) == list(model.get_feature_names_out()) == ["a", "b"]
    assert result.index.equals(Z.index)
    assert_array_equal(model.set_output(transform="polars").transform(Z).to_numpy(), result)


@pytest.mark.parametrize(("n", "m"), [(90, 120), (3, 100), (100, 3), (7, 7)])
def test_stacking_keeps_order_and_fills_every_fold(rng, n, m):
    X, Y = rng.normal(size=(n, 2)), rng.normal(size=(m, 2))
    Z, domain = stack_samples(X, Y)
    assert_array_equal(Z[domain == 0], X)
    assert_array_equal(Z[domain == 1], Y)
    assert_array_equal(stack_samples(X[:, 0], Y[:, 0])[0], Z[:, 0])
    assert all(set(domain[test]) == {0, 1} for _, test in KFold(3).split(Z))


def test_stacking_frames():
    X = pd.DataFrame({"a": [1, 2], "kind": pd.Categorical(["p", "q"])}, index=["c1", "c2"])
    Y = pd.DataFrame({"kind": pd.Categorical(["r"]), "a": [0.5]}, index=["d1"])
    Z, _ = stack_samples(X, Y)
    assert Z.to_dict("split") == {
        "index": ["c1", "d1", "c2"],
        "columns": ["a", "kind"],
        "data": [[1, "p"], [0.5, "r"], [2, "q"]],
    }
    Z, _ = stack_samples(pl.DataFrame({"a": [1, 2]}), pl.DataFrame({"a": [0.5]}))
    assert Z["a"].to_list() == [1, 0.5, 2]
    with pytest.raises(ValueError, match="Only one of X and Y has the columns"):
        stack_samples(X, Y[["a"]])


def held_out_scores(X, Y, folds, epsilon, a=None, b=None):
    """What a search must report, from the dense reference."""
    a, b = np.ones(len(X)) if a is None else a, np.ones(len(Y)) if b is None else b
    scores = []
    for (i, k), (j, l) in folds:  # noqa: E741
        exact = reference.ExactMap(X[i], Y[j], epsilon, a[i], b[j])
        scores.append(-wasserstein2(exact(X[k]), Y[l], a[k], b[l]))
    return np.mean(scores)


def stacked_folds(domain):
    def within(rows, label):
        return (np.cumsum(domain == label) - 1)[rows[domain[rows] == label]]

    return [
        [[within(rows, label) for rows in fold] for label in (0, 1)]
        for fold in KFold(3).split(domain)
    ]


@pytest.mark.parametrize("scoring", [w2_scorer, None])
@pytest.mark.parametrize("weighted", [False, True])
def test_search_in_the_paired_form(pair, weights, scoring, weighted):
    X, Y, a, b = pair[0], pair[1][:90], weights[0], weights[1][:90]
    params = {"sample_weight": a, "target_weight": b} if weighted else {}
    with sklearn.config_context(enable_metadata_routing=weighted):
        search = GridSearchCV(EntropicMap(), {"epsilon": GRID}, scoring=scoring, cv=3).fit(
            X, Y, **params
        )
    folds = [(fold, fold) for fold in KFold(3).split(X)]
    expected = [held_out_scores(X, Y, folds, epsilon, *params.values()) for epsilon in GRID]
    assert_allclose(search.cv_results_["mean_test_score"], expected, rtol=1e-3)


def test_a_target_weight_that_misses_the_scorer_warns(pair, weights):
    search = GridSearchCV(EntropicMap(), {"epsilon": [1.0]}, scoring=w2_scorer, cv=2)
    with pytest.warns(UserWarning, match="enable_metadata_routing"):
        search.fit(pair[0], pair[1][:90], target_weight=weights[1][:90])


@pytest.mark.parametrize("routing", [False, True])
def test_search_in_the_stacked_form_with_weights(pair, weights, routing):
    Z, domain = stack_samples(*pair)
    scoring = {"w2": w2_scorer}
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(EntropicMap(), {"epsilon": GRID}, scoring=scoring, refit="w2", cv=3)
        search.fit(Z, domain, sample_weight=stack_samples(*weights)[0])
    expected = [
        held_out_scores(*pair, stacked_folds(domain), epsilon, *weights) for epsilon in GRID
    ]
    assert_allclose(search.cv_results_["mean_test_w2"], expected, rtol=1e-3)


def test_validation_curve_on_two_jobs(pair):
    Z, domain = stack_samples(*pair)
    _, scores = validation_curve(
        EntropicMap(), Z, domain, param_name="epsilon", param_range=GRID, scoring=w2_scorer, cv=3
    )
    search = GridSearchCV(EntropicMap(), {"epsilon": GRID}, scoring=w2_scorer, cv=3, n_jobs=2)
    expected = [held_out_scores(*pair, stacked_folds(domain), epsilon) for epsilon in GRID]
    assert_allclose(scores.mean(axis=1), expected, rtol=1e-3)
    assert_allclose(search.fit(Z, domain).cv_results_["mean_test_score"], expected, rtol=1e-3)


PIPELINES = {
    "plain": lambda: make_pipeline(StandardScaler(), PCA(2), EntropicMap(0.3)),
    "nested": lambda: make_pipeline(
        make_pipeline(StandardScaler()), make_pipeline(PCA(2), EntropicMap(0.3))
    ),
    "passthrough": lambda: make_pipeline(
        StandardScaler(), "passthrough", PCA(2), EntropicMap(0.3), None
    ),
    "searched": lambda: GridSearchCV(
        PIPELINES["plain"](), {"pca__whiten": [False]}, scoring=w2_scorer
    ),
    "search inside": lambda: make_pipeline(
        StandardScaler(), PCA(2), GridSearchCV(EntropicMap(), {"epsilon": [0.3]}, scoring=w2_scorer)
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_scorer_sends_the_target_through_the_preprocessing(pair, name):
    Z, domain = stack_samples(*(10 * side for side in pair))
    inner = make_pipeline(StandardScaler(), PCA(2)).fit_transform(Z)
    X, Y = inner[domain == 0], inner[domain == 1]
    expected = -wasserstein2(reference.ExactMap(X, Y, 0.3)(X), Y)
    model = PIPELINES[name]().fit(Z, domain)
    assert w2_scorer(model, Z, domain) == pytest.approx(expected, rel=1e-3)
    assert w2_scorer(FrozenEstimator(model), Z, domain) == pytest.approx(expected, rel=1e-3)


def test_nested_cross_validation_with_routed_weights(pair, weights):
    (Z, domain), params = stack_samples(*pair), {"sample_weight": stack_samples(*weights)[0]}
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        pipeline = Pipeline([("scale", scaler), ("map", EntropicMap(0.3))])
        search = GridSearchCV(pipeline, {"map__epsilon": [0.3]}, scoring=w2_scorer, cv=2)
        nested = cross_validate(search, Z, domain, scoring=w2_scorer, params=params, cv=3)
        plain = cross_validate(pipeline, Z, domain, params=params, cv=3)
    assert_allclose(nested["test_score"], plain["test_score"])


def test_scorer_reads_string_labels_through_a_pipeline(pair):
    Z, domain = stack_samples(*pair)
    labels = np.array(["before", "after"])[domain]
    model = make_pipeline(PCA(2), EntropicMap(source="before")).fit(Z, labels)
    assert w2_scorer(model, Z, labels) == pytest.approx(
        EntropicMap().fit(*pair).score(*pair), rel=1e-3
    )


def test_other_transformers_are_baselines(pair):
    (Z, domain), distance = stack_samples(*pair), wasserstein2(*pair)
    assert w2_scorer(FunctionTransformer(), *pair) == -distance
    assert w2_scorer(FunctionTransformer(lambda X: X + 1), Z, domain) == -wasserstein2(
        pair[0] + 1, pair[1]
    )
    rotated = make_pipeline(PCA(2), "passthrough").fit(Z)
    assert w2_scorer(rotated, Z, domain) == pytest.approx(-distance)


def test_a_paired_pipeline_may_scale_but_not_mix(pair):
    X, Y = pair
    scaled = make_pipeline(StandardScaler(), EntropicMap()).fit(X, Y)
    assert w2_scorer(scaled, X, Y) == -wasserstein2(scaled.transform(X), Y)
    for mixer in (PCA(2), make_column_transformer(("passthrough", [1, 0]))):
        with pytest.raises(ValueError, match=r"mixes or reorders.*stacked form.*TransformedMap"):
            w2_scorer(make_pipeline(mixer, EntropicMap()).fit(X, Y), X, Y)


def test_scorer_refuses_steps_after_the_map(pair):
    with pytest.raises(ValueError, match="last step"):
        w2_scorer(make_pipeline(EntropicMap(), StandardScaler()).fit(*pair), *pair)


def test_fit_transform_moves_every_stacked_row(pair):
    Z, domain = stack_samples(*pair)
    assert_array_equal(
        EntropicMap().fit_transform(Z, domain), EntropicMap().fit(*pair).transform(Z)
    )


def test_transformed_map_works_in_input_units(pair, weights):
    (X, Y), (a, b) = (side * [1, 1000] for side in pair), weights
    scaler = StandardScaler().fit(
        np.r_[X, Y], sample_weight=np.r_[88 * a / a.sum(), 118 * b / b.sum()]
    )
    x, y = scaler.transform(X), scaler.transform(Y)
    forward, backward = reference.ExactMap(x, y, 0.1, a, b), reference.ExactMap(y, x, 0.1, b, a)
    expected = scaler.inverse_transform(forward(x))

    model = TransformedMap(StandardScaler(copy=False), EntropicMap(0.1, tol=1e-10)).fit(X, Y, a, b)
    assert_allclose(model.transform(X), expected, rtol=1e-6)
    assert_allclose(model.inverse_transform(Y), scaler.inverse_transform(backward(y)), rtol=1e-5)
    distance = wasserstein2(expected, Y, a, b)
    assert model.score(X, Y, a, b) == w2_scorer(model, X, Y, a, b) == pytest.approx(-distance)
    assert_allclose(model.pull(Y, X), expected, rtol=1e-6)
    assert_allclose(model.plan("source") @ Y, expected, rtol=1e-6)
    assert np.abs(model.sample(X, 0)[:, None] - Y).sum(axis=2).min(axis=1).max() < 1e-9


def test_transformed_map_offers_what_its_map_does(pair):
    assert not hasattr(TransformedMap(PCA(1), GaussianMap()), "pull")
    Z, domain = stack_samples(*pair)
    model = TransformedMap(PCA(1), TransportMapCV(source="a")).fit(Z, np.array(["a", "b"])[domain])
    assert model.push(Z, pair[1]).shape == (120, 2)
    assert model.jacobian(pair[0]).shape == (90, 2, 2)
    with pytest.raises(ValueError, match="needs a transformer with inverse_transform"):
        TransformedMap(sklearn.preprocessing.Normalizer(), SinkhornMap()).fit(*pair)
