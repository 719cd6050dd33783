"""`BatchCorrector`, on clusters whose true shift is known."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skentropicmap import (
    BatchCorrector,
    EntropicMap,
    GaussianMap,
    SinkhornMap,
    TransformedMap,
    TransportMapCV,
    align,
)
from skentropicmap._batches import counterparts

CENTRES = np.array([[0, 0], [14, 0], [3, 11], [20, 17], [-13, 6]], float)
ALL = [1, 1, 1, 1, 1]
MIXES = {
    "equal": (ALL, ALL),
    "thinned": ([10, 10, 1, 10, 10], ALL),
    "absent from the batch": ([1, 0, 1, 1, 0], ALL),
    "absent from the reference": (ALL, [1, 1, 0, 1, 0]),
    "absent from each": ([1, 1, 1, 1, 0], [0, 1, 1, 1, 1]),
}


def cells(rng, mix, n=400, d=2):
    kind = rng.choice(5, n, p=np.divide(mix, sum(mix)))
    return np.pad(CENTRES, [(0, 0), (0, d - 2)])[kind] + rng.normal(size=(n, d)), kind


def kind_of(points):
    return cdist(np.asarray(points)[:, :2], CENTRES).argmin(axis=1)


def stacked(*parts):
    return np.concatenate(parts), np.repeat(list("abc")[: len(parts)], list(map(len, parts)))


@pytest.mark.parametrize("shift", [3.0, 60.0])
@pytest.mark.parametrize("mix", MIXES)
def test_every_population_gets_the_true_shift(rng, mix, shift):
    (X, kind), (Y, their_kind), (new, _) = (cells(rng, MIXES[mix][k]) for k in (0, 1, 0))
    Z, batch = stacked(Y, X + shift)
    corrector = BatchCorrector(reference="a").fit(Z, batch=batch)
    for rows in (X, new):
        corrected = corrector.transform(rows + shift, batch=["b"] * len(rows))
        assert_array_equal(kind_of(corrected), kind_of(rows))
        assert np.sqrt(np.mean((corrected - rows) ** 2)) < 0.5
    theirs, ours = np.split(corrector.weights_, [len(Y)])
    for weights, own, other in [(ours, kind, their_kind), (theirs, their_kind, kind)]:
        assert not weights[~np.isin(own, other)].any()
        assert np.mean(weights[np.isin(own, other)] > 0) > 0.9


def test_equal_proportions_are_forced(rng):
    (X, _), (Y, their_kind) = cells(rng, MIXES["thinned"][0]), cells(rng, ALL)
    Z, batch = stacked(Y, X + 3)
    corrector = BatchCorrector(SinkhornMap(), reference="a", proportions="equal")
    corrected = corrector.fit_transform(Z, batch=batch)[batch == "b"]
    assert_array_equal(corrected, SinkhornMap().fit_transform(X + 3, Y))
    assert_allclose(np.bincount(kind_of(corrected)), np.bincount(their_kind), atol=15)
    assert_array_equal(corrector.weights_, 1)


@pytest.mark.parametrize(
    "estimator",
    [EntropicMap(), SinkhornMap(), GaussianMap(), TransportMapCV(),
     TransformedMap(StandardScaler(), SinkhornMap())],
    ids=lambda estimator: type(estimator).__name__,
)  # fmt: skip
@pytest.mark.parametrize("reference", ["a", None])
def test_any_map_leaves_unmatched_populations_apart(rng, estimator, reference):
    (X, kind), (Y, _) = (cells(rng, mix, 300) for mix in MIXES["absent from each"])
    Z, batch = stacked(Y, X + 2)
    aligned, _ = align(estimator, Z, batch, reference=reference)
    assert np.mean(kind_of(aligned[batch == "b"]) == kind) > 0.98


def test_beyond_the_subsample_populations_still_balance(rng, monkeypatch):
    monkeypatch.setattr(counterparts, "_FOR_THE_PLAN", 200)
    (X, kind), (Y, their_kind) = cells(rng, [9, 3, 1, 3, 0], 1200), cells(rng, ALL, 1000)
    Z, batch = stacked(Y, X + 3)
    theirs, ours = np.split(BatchCorrector(reference="a").fit(Z, batch=batch).weights_, [len(Y)])
    shares = [np.bincount(k, w, 5) / w.sum() for k, w in [(kind, ours), (their_kind, theirs)]]
    assert_allclose(*shares, atol=1e-3)


def test_close_pairs_beyond_the_subsample_take_no_more_than_their_mass(rng, monkeypatch):
    monkeypatch.setattr(counterparts, "_FOR_THE_PLAN", 150)
    X, Y = rng.standard_t(5, size=(2, 2000, 20))
    X[:20] = Y[:20]
    Z, batch = stacked(Y, X + 1)
    weights = BatchCorrector(reference="a").fit(Z, batch=batch).weights_
    assert weights.max() < 3
    assert np.median(weights) > 0.3


@pytest.mark.parametrize("shift", [0.5, 1, 2, 4])
@pytest.mark.parametrize("d", [1, 2, 10])
def test_one_shifted_population_is_not_taken_for_another_mix(rng, d, shift):
    X, Y = rng.normal(size=(2, 300, d))
    Z, batch = stacked(Y, X + shift / np.sqrt(d))
    corrected = BatchCorrector(reference="a").fit_transform(Z, batch=batch)[batch == "b"]
    assert_allclose(corrected.mean(axis=0), Y.mean(axis=0), atol=0.15)


def test_a_lone_population_stays_on_its_rare_counterpart(rng):
    X, Y = rng.normal(size=(400, 10)), rng.normal(size=(1500, 10))
    Y[150:, 0] += 4
    Y[:150, 1] *= 1.3
    Z, batch = stacked(Y, X + 0.3)
    corrected = BatchCorrector(reference="a").fit_transform(Z, batch=batch)[batch == "b"]
    assert abs(corrected[:, 0].mean()) < 0.5


@pytest.mark.parametrize("d", [30, 2000])
def test_training_and_new_rows_keep_the_references_variance(rng, d):
    def draw(mix):
        rows, kind = cells(rng, mix, 300, d)
        rows[:, :2] += 2 * CENTRES[kind]
        return rows, kind

    (Y, their_kind), *ours = draw([1, 1, 2, 0, 0]), draw([3, 1, 1, 0, 0]), draw([3, 1, 1, 0, 0])
    Z, batch = stacked(Y, 1.5 * ours[0][0] + 1)
    corrector = BatchCorrector(reference="a").fit(Z, batch=batch)
    for rows, kind in ours:
        corrected = corrector.transform(1.5 * rows + 1, batch=["b"] * len(rows))
        for k in range(3):
            ratio = corrected[kind == k].var(axis=0).sum() / Y[their_kind == k].var(axis=0).sum()
            assert 0.9 < ratio < 1.1


@pytest.mark.parametrize("proportions", ["auto", "equal"])
def test_a_common_centre_is_the_mean_by_size_and_hides_the_batch(rng, proportions):
    shifts, sizes = np.array([[0, 0], [4, 0], [0, -8]]), [500, 250, 250]
    rows = [CENTRES[np.arange(n) % 5] + rng.normal(size=(n, 2)) for n in sizes]
    Z, batch = stacked(*(own + shift for own, shift in zip(rows, shifts, strict=True)))
    corrected = BatchCorrector(proportions=proportions).fit_transform(Z, batch=batch)
    assert np.sqrt(np.mean((corrected - np.concatenate(rows) - [1, -2]) ** 2)) < 0.3
    assert cross_val_score(KNeighborsClassifier(15), corrected, batch).mean() < 0.55


def test_a_common_centre_joins_a_population_that_the_largest_batch_lacks(rng):
    parts = cells(rng, [1, 1, 1, 1, 0], 600), cells(rng, ALL), cells(rng, ALL)
    own_shift = 1.5 * (parts[2][1] == 4)[:, None]
    Z, batch = stacked(parts[0][0], parts[1][0] + 2, parts[2][0] - 2 + own_shift)
    corrected = BatchCorrector().fit_transform(Z, batch=batch)
    means = [corrected[batch == b][parts[k][1] == 4].mean(axis=0) for k, b in [(1, "b"), (2, "c")]]
    assert np.linalg.norm(means[0] - means[1]) < 1.5


@pytest.mark.parametrize("proportions", ["auto", "equal"])
def test_missing_labels_and_strata_that_the_reference_lacks(rng, proportions):
    (X, kind), (Y, their_kind) = cells(rng, ALL), cells(rng, [3, 1, 1, 1, 0])
    Z, batch = stacked(Y, X + 3)
    within = pd.Series(np.r_[their_kind, kind], dtype="Int64").mask(rng.random(len(Z)) < 0.2)
    corrector = BatchCorrector(reference="a", proportions=proportions)
    corrected = corrector.fit_transform(Z, batch=batch, within=within)
    assert list(corrector.maps_) == [("b", None), ("b", 0), ("b", 1), ("b", 2), ("b", 3)]
    assert_array_equal(corrected[batch == "a"], Y)
    assert not corrector.weights_[batch == "b"][kind == 4].any()
    unseen = corrector.transform(Z, batch=batch, within=within + 10)
    assert_array_equal(unseen, corrector.transform(Z, batch=batch))
    for result in (corrected, unseen):
        assert np.sqrt(np.mean((result[batch == "b"] - X) ** 2)) < 0.5


def test_a_far_row_changes_nothing_for_the_rest(rng):
    (X, _), (Y, _) = cells(rng, MIXES["thinned"][0]), cells(rng, ALL)
    Z, batch = stacked(np.r_[Y, [[9999, 0]]], np.r_[X + 3, [[0, 9999]]])
    corrector = BatchCorrector(reference="a")
    corrected = corrector.fit_transform(Z, batch=batch)
    assert np.sqrt(np.mean((corrected[batch == "b"][:-1] - X) ** 2)) < 0.3
    assert corrector.weights_[[len(Y), -1]].tolist() == [0, 0]


@pytest.fixture
def frame(rng):
    (X, kind), (Y, their_kind) = cells(rng, MIXES["thinned"][0], 200), cells(rng, ALL, 200)
    Z, batch = stacked(Y, X + 8)
    table = pd.DataFrame(Z, [f"cell{k}" for k in range(400)], ["u", "v"])
    return table.assign(batch=batch, kind=np.r_[their_kind, kind]).sample(frac=1, random_state=0)


def test_frames_order_units_clones_and_pickles(frame):
    Z, corrector = frame[["u", "v"]], BatchCorrector(reference="a")
    corrected = corrector.fit_transform(Z, batch=frame.batch.sort_index())
    assert corrected.index.equals(Z.index)
    assert corrected.columns.equals(Z.columns)
    assert corrected.equals(align(None, Z, frame.batch, reference="a")[0])
    stored = pickle.dumps(corrector)
    assert b"skentropicmap._" not in stored
    assert pickle.loads(stored).transform(Z, batch=frame.batch).equals(corrected)
    assert corrector.transform(Z[:1], batch=frame.batch[:1]).round(9).equals(corrected[:1].round(9))
    other = clone(corrector).fit_transform(1e6 + Z.sort_index() / 100, batch=frame.batch)
    assert_allclose(100 * (other.loc[Z.index] - 1e6), corrected, atol=0.02)
    single = corrector.fit_transform(Z.to_numpy(np.float32), batch=frame.batch)
    assert single.dtype == np.float32
    assert not hasattr(corrector, "feature_names_in_")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_corrector_opens():
    """Fitted with strata, on rows of which some have no counterpart."""
    stored = (Path(__file__).parents[1] / "data" / "format_2_corrector.pickle").read_bytes()
    corrector, Z, batch, within, expected = pickle.loads(stored)
    assert_allclose(corrector.transform(Z, batch=batch, within=within), expected, atol=1e-9)


@pytest.mark.parametrize("frozen", [True, False])
def test_before_a_classifier(frame, frozen):
    Z, known = frame[["u", "v"]], frame.batch == "a"
    corrector = BatchCorrector(reference="a")
    if frozen:
        corrector = FrozenEstimator(corrector.fit(Z, batch=frame.batch))
    train = known if frozen else slice(None)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(corrector, KNeighborsClassifier(3))
        model.fit(Z[train], frame.kind[train], batch=frame.batch[train])
        assert_array_equal(model.predict(Z[~known], batch=frame.batch[~known]), frame.kind[~known])


def test_refusals_name_the_cure_and_leave_the_fit(frame):
    Z, batch = frame[["u", "v"]], frame.batch
    corrector = BatchCorrector(reference="a").fit(Z, batch=batch)
    expected = corrector.transform(Z, batch=batch)
    for call, message in [
        (
            lambda: corrector.transform(Z, batch=batch.replace("b", "z")),
            "unknown label 'z'.*fit again",
        ),
        (lambda: corrector.transform(Z), "batch is missing.*enable_metadata_routing"),
        (lambda: corrector.transform(Z, batch=batch, within=frame.kind), "pass it to fit too"),
        (lambda: corrector.transform(Z[["v", "u"]], batch=batch), "same order"),
        (lambda: corrector.fit(Z, batch=batch.replace("a", "z")), "reference='a' is not among"),
        (lambda: corrector.fit(Z.mask(Z > 20), batch=batch), "Z contains NaN"),
        (lambda: BatchCorrector(proportions="free").fit(Z, batch=batch), "'auto' or 'equal'"),
        (lambda: BatchCorrector(StandardScaler()).fit(Z, batch=batch), "a map, such as"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert corrector.transform(Z, batch=batch).equals(expected)


@pytest.mark.parametrize("reference", ["a", None])
@pytest.mark.parametrize("data", ["one batch", "one row", "few values", "a constant column"])
def test_degenerate_batches(rng, data, reference):
    Y = rng.integers(6, size=(300, 2)) if data == "few values" else rng.normal(size=(300, 2))
    Y = Y * [1, data != "a constant column"]
    X = {"one batch": Y[:0], "one row": Y.mean(axis=0)[None]}.get(data, Y[::-1])
    Z, batch = stacked(Y, X + 5)
    corrected = BatchCorrector(reference=reference).fit_transform(Z, batch=batch)
    if data == "one batch":
        assert_array_equal(corrected, Z)
    else:
        means = [corrected[batch == name].mean(axis=0) for name in "ab"]
        assert_allclose(*means, atol=0.1)
