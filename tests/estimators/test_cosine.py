"""The cost 1 − cos, against the exact map between unit rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler, normalize

from skentropicmap import (
    BatchCorrector,
    EntropicMap,
    SinkhornMap,
    TransformedMap,
    TransportMapCV,
)
from skentropicmap.metrics import w2_scorer, wasserstein2

from ..reference import ExactMap, exact_sinkhorn_map, rms, spread


@pytest.fixture
def embeddings(rng):
    """Directions around two centres, at any lengths."""
    X, Y = rng.normal(size=(80, 5)) + 1, rng.normal(size=(70, 5)) + np.arange(5) / 2
    return X * rng.lognormal(0, 3, (80, 1)), Y * rng.lognormal(0, 3, (70, 1))


@pytest.mark.parametrize("epsilon", [0.02, "auto", 3.0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("centred", [False, True])
def test_the_promise_holds_for_the_unit_images(embeddings, rng, epsilon, dtype, centred):
    X, Y = rng.normal(size=(2, 80, 5)) if centred else embeddings  # centred images are short
    model = EntropicMap(epsilon, metric="cosine").fit(X.astype(dtype), Y.astype(dtype))
    x, y = normalize(X), normalize(Y)
    for found, start, end in [
        (model.transform(X.astype(dtype)), x, y),
        (model.inverse_transform(Y), y, x),
    ]:
        assert_allclose(np.linalg.norm(found, axis=1), 1, rtol=1e-6)
        assert rms(found - normalize(ExactMap(start, end, model.epsilon_)(start))) < 1e-3 * spread(
            end
        )


def test_the_debiased_map(embeddings):
    x, y = map(normalize, embeddings)
    found = SinkhornMap(0.1, metric="cosine").fit_transform(*embeddings)
    assert rms(found - normalize(exact_sinkhorn_map(x, y, 0.1)(x))) < 1e-3 * spread(y)


def test_the_other_methods_work_on_the_sphere(embeddings):
    X, Y = embeddings
    model = EntropicMap(0.1, metric="cosine", tol=1e-10).fit(X, Y)
    x, y, images = normalize(X), normalize(Y), model.transform(X)
    conditional = ExactMap(x, y, 0.1).conditional(x)
    assert model.plan().cost() == pytest.approx(np.sum(conditional * cdist(X, Y, "cosine")) / 80)
    assert_allclose(model.pull(Y[:, 0], X), conditional @ Y[:, 0], rtol=1e-6)
    assert_allclose(model.interpolate(X, 0.3), normalize(0.7 * x + 0.3 * images))
    assert model.score(X, Y) == pytest.approx(-wasserstein2(images, y))
    assert w2_scorer(model, X, Y) == pytest.approx(model.score(X, Y))
    rows, index = model.sample(X, 0, return_index=True)
    assert_allclose(rows, y[index])
    steps = 1e-6 * np.eye(5)
    slopes = [(model.transform(3 * x + h) - model.transform(3 * x - h)) / 2e-6 for h in steps]
    assert_allclose(model.jacobian(3 * x), np.stack(slopes, axis=2), atol=1e-7)


def test_any_length_but_zero_will_do(embeddings):
    X, Y = embeddings
    model = EntropicMap(metric="cosine").fit(X, Y)
    assert_allclose(model.transform(X * 1e-200), model.transform(X))
    X[3] = 0
    for call in (lambda: model.fit(X, Y), lambda: model.transform(X), lambda: model.sample(X)):
        with pytest.raises(ValueError, match="all zero"):
            call()
    with pytest.raises(ValueError, match="'sqeuclidean' or 'cosine'"):
        EntropicMap(metric="manhattan").fit(X, Y)


def test_a_change_of_metric_waits_for_the_next_fit(embeddings):
    model = EntropicMap(metric="cosine").fit(*embeddings)
    images = model.transform(embeddings[0])
    assert_allclose(model.set_params(metric="sqeuclidean").transform(embeddings[0]), images)


def test_estimators_around_a_cosine_map(embeddings):
    X, Y = embeddings
    search = TransportMapCV(EntropicMap(metric="cosine"), epsilons=[0.05, 0.5], cv=2).fit(X, Y)
    assert search.best_estimator_.metric == "cosine"
    assert_allclose(search.transform(X), search.best_estimator_.transform(X))
    assert search.score(X, Y) == pytest.approx(search.best_estimator_.score(X, Y))

    corrector = BatchCorrector(SinkhornMap(metric="cosine"), reference=1)
    corrected = corrector.fit_transform(np.r_[X, Y], batch=np.repeat([0, 1], [80, 70]))
    assert_allclose(np.linalg.norm(corrected, axis=1), 1)
    assert_allclose(corrected[80:], normalize(Y))

    scaled = TransformedMap(StandardScaler(), EntropicMap(0.1, metric="cosine")).fit(X, Y)
    costs = cdist(*map(scaled.transformer_.transform, embeddings), "cosine")
    assert scaled.plan().cost() == pytest.approx(np.sum(scaled.plan().toarray() * costs))
