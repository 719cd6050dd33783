"""Stored models."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

from skentropicmap import EntropicMap, GaussianMap, SinkhornMap, TransformedMap, TransportMapCV
from skentropicmap.metrics import w2_scorer

from ..processes import ROOT, run_python

DATA = ROOT / "tests" / "data"


def test_a_pickle_loads_without_keops(pair, backend, tmp_path):
    model = SinkhornMap(backend=backend, reference="gaussian").fit(*pair)
    path = tmp_path / "model.pickle"
    path.write_bytes(pickle.dumps((model, pair[0], model.transform(pair[0]))))
    run_python(f"""
        import pickle, sys, numpy
        sys.modules["pykeops"] = sys.modules["triton"] = None
        model, X, expected = pickle.load(open({str(path)!r}, "rb"))
        numpy.testing.assert_allclose(model.transform(X), expected, atol=1e-10)
    """)


def stored_models():
    return [
        EntropicMap(unbalanced=(2.0, np.inf)),
        SinkhornMap(),
        SinkhornMap(reference="gaussian", shrinkage=0.2, correction=0.9),
        GaussianMap(),
        TransformedMap(StandardScaler(), SinkhornMap()),
        TransportMapCV(epsilons=[0.1, 0.5], cv=2),
    ]


@pytest.mark.parametrize("model", stored_models(), ids=repr)
def test_a_pickle_names_no_private_module(model, pair):
    restored = pickle.loads(stored := pickle.dumps(model.fit(*pair)))
    assert_array_equal(restored.inverse_transform(pair[1]), model.inverse_transform(pair[1]))
    words = [word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)]
    assert not [word for word in words if word.startswith("skentropicmap._")]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_format_1_still_opens():
    """The file holds `stored_models`, fitted, with points and their images. Never remake it."""
    stored = pickle.loads((DATA / "format_1.pickle").read_bytes())
    assert len(stored) == 6
    for model, X, forward, backward in stored:
        assert_allclose(model.transform(X), forward, atol=1e-9)
        assert_allclose(model.inverse_transform(X), backward, atol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_format_1_keeps_its_projections_and_its_scorer():
    """The first release wrote the file. Never remake it."""
    stored = pickle.loads((DATA / "format_1_projections.pickle").read_bytes())
    for model, X, images, jacobian in stored["maps"]:
        model = pickle.loads(pickle.dumps(model))
        assert_allclose(model.transform(X), images, atol=1e-9)
        assert_allclose(model.jacobian(X), jacobian, atol=1e-7)
    projected = stored["maps"][0][0]
    assert projected.get_params()["residual"] == "drop"
    assert projected.pull(pd.Series(np.ones(12))).index.equals(pd.RangeIndex(10))
    search, arguments, score = stored["search"]
    assert search.score(*arguments) == pytest.approx(score)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", [1, 2])
def test_stored_models_of_awkward_samples(version):
    """Each format's first code wrote its file. Never remake them.

    The samples have repeated and weightless rows, and some a far row, a large offset or float32.
    """
    for model, X, Y, expected in pickle.loads(
        (DATA / f"format_{version}_awkward.pickle").read_bytes()
    ):
        for own in (model, pickle.loads(pickle.dumps(model))):
            found = own.transform(X), own.inverse_transform(Y), own.plan() @ np.arange(len(Y))
            for images, stored in zip(found, expected, strict=True):
                rounding = 4 * np.spacing(np.abs(stored))
                assert (np.abs(images - stored) <= 1e-6 + rounding).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_course_and_maps_of_cosines_counts_and_text():
    """Each model comes with calls and their results. Never remake the file."""
    stored = pickle.loads((DATA / "format_2_course_and_raw_rows.pickle").read_bytes())
    assert len(stored) == 5
    for model, calls in stored:
        assert b"skentropicmap._" not in pickle.dumps(model)
        for name, arguments, expected in calls:
            assert_allclose(np.asarray(getattr(model, name)(*arguments)), expected, atol=1e-9)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_the_state_ignores_how_the_solver_merges_and_orders_points(pair, weights, rng, offset):
    """Shuffling the rows of a stored state changes every point's place in the solver."""
    (X, Y), (a, b) = pair, weights
    X[5], Y[9] = X[4], Y[2]
    model = SinkhornMap(0.2, reference="gaussian").fit(X, Y + offset, a, b)
    state = pickle.loads(pickle.dumps(model.__getstate__()))
    stored, i, j = state["_model"], rng.permutation(90), rng.permutation(120)
    (own,) = stored["maps"]
    for side, potential, order in [("source", "centred_f", i), ("target", "centred_g", j)]:
        stored[side] = {name: values[order] for name, values in stored[side].items()}
        own[potential] = own[potential][order]
    own["debiasing"]["centred_alpha"] = own["debiasing"]["centred_alpha"][i]
    shuffled = SinkhornMap()
    shuffled.__setstate__(state)
    assert_allclose(shuffled.transform(X) - offset, model.transform(X) - offset, atol=1e-7)


def test_the_state_gives_the_plan_by_the_documented_formula(pair, weights):
    stored = EntropicMap(0.2, tol=1e-10).fit(*pair, *weights).__getstate__()["_model"]
    (own,), sides = stored["maps"], (stored["source"], stored["target"])
    a, b = (side["weights"] / side["weights"].sum() for side in sides)
    x, y = (side["rows"] - w @ side["rows"] for side, w in zip(sides, (a, b), strict=True))
    density = np.exp((x @ y.T + own["centred_f"][:, None] + own["centred_g"]) / own["epsilon"])
    assert_allclose(density @ b, 1, rtol=1e-6)
    assert_allclose(a @ density, 1, rtol=1e-6)


def test_the_scorer_and_a_subclass_pickle(pair):
    assert b"skentropicmap._" not in pickle.dumps(w2_scorer)
    assert pickle.loads(pickle.dumps(w2_scorer)) is w2_scorer
    assert type(pickle.loads(pickle.dumps(OwnMap().fit(*pair)))) is OwnMap


class OwnMap(EntropicMap):
    pass


def test_a_later_format_is_refused(pair):
    state = EntropicMap().fit(*pair).__getstate__() | {"_format_version": 99}
    with pytest.raises(ValueError, match="upgrade"):
        EntropicMap().__setstate__(state)
