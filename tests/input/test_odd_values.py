"""Missing, masked and boxed values mean what their owner meant, or are refused with the cure."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from skentropicmap import EntropicMap, GaussianMap, TransportMapCV, align, gaussian
from skentropicmap.metrics import map_mse, wasserstein2
from skentropicmap.model_selection import stack_samples
from skentropicmap.preprocessing import UnitBallScaler

from .. import reference

X, Y = np.random.default_rng(0).normal(size=(2, 12, 2))
TEXT = ["a", "b"] * 5
WITH_GAPS = {
    "NaN in a list": [*TEXT, np.nan, np.nan],
    "None in a tuple": (*TEXT, None, None),
    "objects": np.array([*TEXT, np.float32("nan"), pd.NA], object),
    "masked": np.ma.masked_equal([*TEXT, "?", "?"], "?"),
    "NumPy strings": np.array([*TEXT, None, None], np.dtypes.StringDType(na_object=None)),
    "pandas strings": pd.Series([*TEXT, None, None], dtype="string"),
    "a categorical": pd.Categorical([*TEXT, None, None]),
    "polars": pl.Series([*TEXT, None, None]),
    "an Enum": pl.Series([*TEXT, None, None], dtype=pl.Enum(["a", "b"])),
}


@pytest.fixture(scope="module")
def model():
    return EntropicMap(0.5, tol=1e-11).fit(X, Y)


@pytest.fixture(scope="module")
def conditional():
    return reference.ExactMap(X, Y, 0.5).conditional(X)


@pytest.mark.parametrize("name", WITH_GAPS)
def test_a_missing_label_is_no_batch_domain_or_group(name):
    labels = WITH_GAPS[name]
    for argument, call in {
        "batch": lambda: align(GaussianMap(), X, labels, reference="a"),
        "y": lambda: GaussianMap(source="a").fit(X, labels),
        "groups": lambda: TransportMapCV().fit(X, Y, groups=labels),
        "target_groups": lambda: TransportMapCV().fit(X, Y, groups=[1] * 12, target_groups=labels),
    }.items():
        with pytest.raises(ValueError, match=f"^{argument} has missing labels, first in row 10"):
            call()
    maps = align(GaussianMap(), X, [0, 0, 1] * 4, reference=1, within=labels)[1]
    assert set(maps) == {(0, "a"), (0, "b"), (0, None)}


def test_stacking_keeps_a_missing_label_missing():
    for first in (WITH_GAPS["NaN in a list"], np.full(12, np.nan)):
        stacked, _ = stack_samples(first, TEXT)
        with pytest.raises(ValueError, match="missing labels"):
            align(GaussianMap(), np.r_[X, Y[:10]], stacked, reference="a")


@pytest.mark.parametrize("name", WITH_GAPS)
def test_unannotated_rows_do_not_vote(model, conditional, name):
    votes = conditional[:, :10] @ np.eye(2)[np.arange(10) % 2]
    assert_allclose(np.asarray(model.pull(WITH_GAPS[name])), votes / votes.sum(1)[:, None])


def test_each_column_has_its_own_gaps(model, conditional):
    values = np.c_[Y, Y]
    values[[0, 3], 0] = values[5, 1] = values[[0, 3], 3] = np.nan
    expected = conditional @ np.nan_to_num(values) / (conditional @ ~np.isnan(values))
    masked = np.ma.array(np.nan_to_num(values, nan=99), mask=np.isnan(values))
    frames = pd.DataFrame(values).astype("Float64"), pl.DataFrame(values)
    for held in (values, masked, *frames, np.where(np.isnan(values), None, values).tolist()):
        assert_allclose(np.asarray(model.pull(held)), expected)
    mixed = model.pull(pd.DataFrame({"u": values[:, 0], "type": WITH_GAPS["a categorical"]}))
    assert_allclose(mixed, np.c_[expected[:, 0], model.pull(WITH_GAPS["a categorical"])])


def test_a_point_that_lands_only_on_unannotated_rows_takes_the_nearest_votes():
    points = np.array([[0.0, 0], [1, 0], [100, 0]])
    model = EntropicMap(0.01).fit(points, points)
    assert_allclose(model.pull(["a", "b", None]), [[1, 0], [0, 1], [0, 1]], atol=1e-9)
    assert_allclose(model.push([5.0, 7.0, np.nan]), [5, 7, 7])


@pytest.mark.parametrize(
    "box",
    [
        lambda v: v.astype(object),
        lambda v: pd.Series(v, dtype=object),
        lambda v: pd.DataFrame({"v": v}, dtype=object),
        lambda v: [Decimal(value) for value in v],
    ],
)
def test_numbers_held_as_objects_are_numbers(model, conditional, box):
    assert_allclose(np.ravel(model.pull(box(Y[:, 0]))), conditional @ Y[:, 0])


@pytest.mark.parametrize(
    "hold",
    [
        np.uint8,
        list,
        lambda k: k.astype(object),
        lambda k: pd.Series([None, *k[1:]], dtype="Int64"),
        lambda k: [None, *k[1:]],
        lambda k: pl.Series([None, *k[1:].tolist()]),
        lambda k: pd.DataFrame({"cluster": k}),
        lambda k: pd.DataFrame({"size": Y[:, 0], "cluster": k}),
    ],
)
def test_integers_could_be_classes_or_counts(model, hold):
    for method in (model.pull, model.push):
        with pytest.raises(ValueError, match=r"integers.*astype\('category'\).*astype\(float\)"):
            method(hold(np.arange(12) % 3))


def test_indicators_and_tables_of_counts_are_averaged(model, conditional):
    counts = np.arange(24).reshape(12, 2)
    for values in (counts, pd.DataFrame(counts), counts[:, 0] % 4, counts[:, 0] > 5):
        assert_allclose(model.pull(values), conditional @ np.asarray(values))
    assert_allclose(model.pull([None, *[True] * 11]), 1)


TAKE_POINTS = {
    "X": lambda data: EntropicMap().fit(data, Y),
    "y": lambda data: EntropicMap().fit(X, data),
    "transform": lambda data: GaussianMap().fit(X, Y).transform(data),
    "pull": lambda data: EntropicMap().fit(X, Y).pull(Y, data),
    "align": lambda data: align(GaussianMap(), data, [0, 1] * 6, reference=0),
    "wasserstein2": lambda data: wasserstein2(X, data),
    "map_mse": lambda data: map_mse(X, X, data),
    "the scaler": lambda data: UnitBallScaler().fit(data),
}


class AnnData:
    """Stands in for the real one, whose `obsm` is a property too."""

    obsm, shape = property(lambda self: {}), (12, 2)


ODD_POINTS = {
    "masked": (np.ma.masked_greater(X, 1), "masked entries.*filled"),
    "masked rows": (list(np.ma.masked_greater(X, 1)), "masked entries"),
    "AnnData": (AnnData(), r"adata\.obsm"),
    "pixels": (np.zeros((8, 6, 3), np.uint8), r"image.*reshape\(-1, 3\)"),
    "a picture": (Image.new("L", (2, 12)), r"image.*reshape\(-1, 1\)"),
    "dates": (np.full((12, 2), "NaT", "datetime64[s]"), "dates or durations"),
    "a date column": (pd.DataFrame({"a": X[:, 0], "b": pd.Timestamp(0)}), "dates or durations"),
}


@pytest.mark.parametrize("entry", TAKE_POINTS)
@pytest.mark.parametrize("name", ODD_POINTS)
def test_odd_points_are_refused_with_the_cure(entry, name):
    data, cure = ODD_POINTS[name]
    with pytest.raises(ValueError, match=cure):
        TAKE_POINTS[entry](data)


def test_masks_and_containers_in_the_other_arguments(model):
    masked = np.ma.masked_less(X[:, 0], 0)
    for call in [
        lambda: EntropicMap().fit(X, Y, masked),
        lambda: EntropicMap().fit(X[:, :1], masked),
        lambda: stack_samples(Y[:, 0], masked),
        lambda: model.plan() @ masked,
        lambda: gaussian.monge_matrix(np.ma.masked_equal(np.eye(2), 0), np.eye(2)),
    ]:
        with pytest.raises(ValueError, match="masked entries"):
            call()
    for call in (model.pull, lambda data: stack_samples(data, data)):
        with pytest.raises(ValueError, match=r"adata\.obsm"):
            call(AnnData())
    assert wasserstein2(np.ma.array(X), Y, np.ma.ones(12)) == wasserstein2(X, Y)
