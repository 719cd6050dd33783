"""`align`."""

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from skentropicmap import (
    GaussianMap,
    SinkhornMap,
    align,
)
from skentropicmap.model_selection import stack_samples


@pytest.mark.parametrize("stratified", [False, True])
def test_align(rng, stratified):
    index = rng.permutation(300)
    Z = pd.DataFrame(rng.normal(size=(300, 2)), index, ["a", "b"])
    batch, kind = rng.choice(["x", "y", "ref"], 300), rng.integers(2 if stratified else 1, size=300)
    before, within = Z.copy(), kind if stratified else None
    options = {"reference": "ref", "within": within, "proportions": "equal"}
    aligned, maps = align(SinkhornMap(), Z, batch, **options)

    assert Z.equals(before)
    assert aligned[batch == "ref"].equals(Z[batch == "ref"])
    assert list(maps) == ([("x", 0), ("x", 1), ("y", 0), ("y", 1)] if stratified else ["x", "y"])
    for key, model in maps.items():
        name, stratum = key if stratified else (key, 0)
        rows, home = ((batch == label) & (kind == stratum) for label in (name, "ref"))
        assert_array_equal(aligned[rows], SinkhornMap().fit_transform(Z[rows], Z[home]))
        assert_array_equal(aligned[rows], model.transform(Z[rows]))
    as_polars, _ = align(SinkhornMap(), pl.DataFrame(Z.to_dict("list")), batch, **options)
    assert_array_equal(as_polars.select("a", "b"), aligned)


def test_align_refusals(pair):
    Z, batch = stack_samples(*pair)
    with pytest.raises(ValueError, match=r"reference=2 is not among the labels.*\[0, 1\]"):
        align(GaussianMap(), Z, batch, reference=2)
    with pytest.raises(ValueError, match="the reference has none"):
        align(GaussianMap(), Z, batch, reference=0, within=batch)
    with pytest.raises(ValueError, match="batch has 5 labels"):
        align(GaussianMap(), Z, batch[:5], reference=0)
