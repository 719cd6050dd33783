"""Sparse counts, frames with text, and transformers that have no inverse."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    Normalizer,
    OneHotEncoder,
    StandardScaler,
)

from skentropicmap import EntropicMap, SinkhornMap, TransformedMap, TransportMapCV
from skentropicmap.model_selection import stack_samples

from ..reference import ExactMap

SPARSE_FORMS = [sparse.csr_matrix, sparse.csc_array, sparse.coo_array]


@pytest.fixture
def counts(rng):
    rates = rng.gamma(0.4, size=(2, 30))
    return rng.poisson(rates[0], (50, 30)), rng.poisson(rates[1], (60, 30))


@pytest.fixture
def patients(rng):
    def frame(n, name):
        columns = {
            "site": rng.choice(["north", "south"], n),
            "age": rng.integers(20, 80, n),
            "dose": rng.normal(size=n),
            "note": [f"{name} {i}" for i in range(n)],
        }
        return pd.DataFrame(columns, index=[f"{name}{i}" for i in range(n)])

    return frame(40, "a"), frame(50, "b")


def svd():
    return TruncatedSVD(4, algorithm="arpack", random_state=0)


def encoder(by_name=True):
    numbers, text = (["age", "dose"], ["site"]) if by_name else ([1, 2], [0])
    return make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(), text))


@pytest.mark.parametrize("form", SPARSE_FORMS)
@pytest.mark.parametrize(
    "model",
    [
        TransformedMap(svd(), SinkhornMap(1.0, tol=1e-10)),
        TransformedMap(svd(), EntropicMap(1.0, tol=1e-10), residual="drop"),
        TransformedMap(make_pipeline(Normalizer(), svd()), EntropicMap(0.1, tol=1e-10)),
        TransformedMap(MaxAbsScaler(), EntropicMap(1.0, tol=1e-10)),
    ],
    ids=["keep", "drop", "no inverse", "still sparse"],
)
def test_sparse_counts_give_what_dense_ones_do(counts, form, model):
    def results(X, Y):
        fitted = pickle.loads(pickle.dumps(model.fit(X, Y, np.arange(50) % 3)))
        drawn = fitted.sample(X, 0)
        return [
            fitted.transform(X),
            fitted.inverse_transform(Y),
            fitted.interpolate(X, 0.5),
            fitted.jacobian(X),
            fitted.pull(Y, X),
            fitted.score(X, Y),
            drawn.toarray() if sparse.issparse(drawn) else drawn,
        ]

    for found, expected in zip(results(*map(form, counts)), results(*counts), strict=True):
        assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("form", SPARSE_FORMS)
def test_sparse_samples_stack(counts, form):
    Z, domain = stack_samples(*counts)
    for X, Y in [map(form, counts), (form(counts[0]), counts[1])]:
        held, own = stack_samples(X, Y)
        assert_array_equal(held.toarray(), Z)
        assert_array_equal(own, domain)
    grid = {"transport__epsilon": [0.3, 3.0]}
    search = GridSearchCV(TransformedMap(svd(), EntropicMap(tol=1e-9)), grid, cv=2)
    scores = [search.fit(rows, domain).cv_results_["mean_test_score"] for rows in (held, Z)]
    assert_allclose(*scores, rtol=1e-6)


@pytest.mark.parametrize("transformer", [svd(), make_pipeline(Normalizer(), svd())])
def test_a_fit_never_writes_out_sparse_rows(transformer):
    X, Y = (sparse.random_array((500, 40_000), density=0.002, random_state=seed) for seed in (0, 1))
    model = TransformedMap(transformer, EntropicMap()).fit(X, Y)
    tracemalloc.start()
    model.fit(*stack_samples(X, Y))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, len(pickle.dumps(model))) < 8 * 500 * 40_000 / 5
    with pytest.raises(ValueError, match="TruncatedSVD"):
        TransformedMap(MaxAbsScaler(), EntropicMap()).fit(X, Y)


def test_a_plain_map_names_the_cure_for_sparse_rows(counts):
    with pytest.raises((TypeError, ValueError), match="TransformedMap"):
        EntropicMap().fit(*map(sparse.csr_matrix, counts))


@pytest.mark.parametrize(
    "transformer",
    [
        make_column_transformer(("passthrough", ["b"])),
        FunctionTransformer(lambda frame: frame[["b"]]),
    ],
)
def test_a_transformer_without_an_inverse_steers_the_matching(pair, transformer):
    X, Y = (pd.DataFrame(side, columns=["a", "b"]) for side in pair)
    model = TransformedMap(transformer, EntropicMap(0.1, tol=1e-10)).fit(X, Y[["b", "a"]])
    forward, backward = (
        ExactMap(p[["b"]], q[["b"]], 0.1).conditional(p[["b"]]) for p, q in [(X, Y), (Y, X)]
    )
    assert_allclose(model.transform(X), forward @ pair[1], atol=1e-7)
    assert_allclose(model.inverse_transform(Y), backward @ pair[0], atol=1e-7)
    rows, index = model.sample(X, 0, return_index=True)
    assert_array_equal(rows, pair[1][index])
    slopes = (model.transform(X + [0, 1e-6]) - model.transform(X - [0, 1e-6])) / 2e-6  # noqa: RUF005
    assert_allclose(model.jacobian(X), np.stack([0 * slopes, slopes], axis=2), atol=1e-4)
    for debiased in (SinkhornMap(), TransportMapCV()):
        with pytest.raises(ValueError, match="inverse_transform"):
            TransformedMap(transformer, debiased).fit(X, Y)


@pytest.mark.parametrize(
    "held",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"site": "category", "note": "string"}),
        lambda frame: pl.DataFrame(frame.to_dict("list")),
    ],
    ids=["objects", "categories", "polars"],
)
@pytest.mark.parametrize("stacked", [False, True])
def test_rows_with_text_are_matched_but_not_moved(patients, held, stacked):
    X, Y = map(held, patients)
    # scikit-learn 1.8 can't pick columns by name from the latest polars.
    model = TransformedMap(
        encoder(by_name=isinstance(X, pd.DataFrame)), EntropicMap(0.2, tol=1e-10)
    )
    model = pickle.loads(pickle.dumps(model.fit(*(stack_samples(X, Y) if stacked else (X, Y)))))
    x, y = map(encoder().fit(pd.concat(patients)).transform, patients)
    conditional = ExactMap(x, y, 0.2).conditional(x)
    assert_allclose(model.plan("source").toarray(), conditional, atol=1e-8)
    assert_allclose(model.pull(Y["dose"], X), conditional @ patients[1]["dose"], atol=1e-7)
    assert_allclose(model.push(X["dose"], Y), 1.25 * conditional.T @ patients[0]["dose"], atol=1e-7)
    rows, index = model.sample(X, 0, return_index=True)
    assert type(rows) is type(Y)
    assert_array_equal(rows.to_numpy(), Y.to_numpy()[index])
    assert list(getattr(rows, "index", [])) == list(getattr(X, "index", []))
    for method in (model.transform, model.inverse_transform, model.jacobian):
        with pytest.raises(ValueError, match=r"'site', 'note'.*text.*sample"):
            method(X)


def test_one_column_of_text_is_a_sample(patients):
    X, Y = (frame[["site"]][:40] for frame in patients)
    model = TransformedMap(OneHotEncoder(), EntropicMap(0.01)).fit(X, Y)
    kept = np.mean(model.sample(X, 0)["site"] == X["site"])
    shares = [np.mean(frame["site"] == "north") for frame in (X, Y)]
    assert kept == pytest.approx(1 - abs(shares[0] - shares[1]), abs=0.1)
    with pytest.raises(ValueError, match="text"):
        model.transform(X)
