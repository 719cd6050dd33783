"""Batch correction: one map for each batch, onto a reference."""

from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import clone

from .._labels import encode_labels, find_label, plain_label
from .._samples import Samples
from .._typing import Array
from .._validation import check_points, column_names, require
from .base import BaseMap


def align(
    estimator: BaseMap, Z: Any, batch: Any, *, reference: Any, within: Any = None
) -> tuple[Any, dict[Any, BaseMap]]:
    """Map each batch of a table onto a reference batch.

    A balanced map makes each batch look like the whole reference. Where the batches hold
    different proportions of cell types, that moves cells between types: use `within`, or an
    unbalanced map.

    Parameters
    ----------
    estimator : map
        A clone is fitted for each batch. :class:`SinkhornMap` keeps a batch's spread.
    Z : array-like of shape (n_samples, n_features)
        The rows of all batches.
    batch : array-like of shape (n_samples,)
        Each row's batch.
    reference : label
        The batch to map onto. Its rows stay as they are.
    within : array-like of shape (n_samples,), default=None
        Each row's stratum, such as its cell type or donor. Rows are mapped onto the reference's
        rows of the same stratum.

    Returns
    -------
    aligned : ndarray or DataFrame of shape (n_samples, n_features)
        The table, in its own order, and with its own index and columns.
    maps : dict
        The fitted maps, by batch, or by (batch, stratum).

    Examples
    --------
    >>> from skentropicmap import GaussianMap, align
    >>> aligned, maps = align(GaussianMap(), [[0], [10], [1], [12]], list("abab"), reference="a")
    >>> aligned.ravel(), list(maps)
    (array([0., 0., 1., 1.]), ['b'])
    """
    require(isinstance(estimator, BaseMap), "estimator", estimator, "a map, such as SinkhornMap()")
    estimator._check_parameters()
    points = check_points(Z, "Z")
    batches, batch_codes = _labels_of_rows(batch, len(points), "batch")
    strata, stratum_codes = _labels_of_rows(
        np.zeros(len(points)) if within is None else within, len(points), "within"
    )
    home = find_label(batches, reference, "reference")

    codes = batch_codes * len(strata) + stratum_codes
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    rows_of = {
        divmod(code, len(strata)): rows
        for code, rows in zip(present, np.split(order, starts[1:]), strict=True)
    }
    for moved, stratum in rows_of:
        if (home, stratum) not in rows_of:
            raise ValueError(
                f"Batch {plain_label(batches[moved])!r} has rows with within="
                f"{plain_label(strata[stratum])!r}, and the reference has none: drop those rows, "
                "merge that stratum with another, or choose another reference."
            )

    aligned, maps = points.copy(), {}
    for (moved, stratum), rows in rows_of.items():
        if moved != home:
            samples = Samples(points[rows], points[rows_of[home, stratum]])
            fitted = clone(estimator)._fit_samples(samples, Z)
            aligned[rows] = fitted._mapped(samples).source
            name = plain_label(batches[moved])
            maps[name if within is None else (name, plain_label(strata[stratum]))] = fitted
    return _like(Z, aligned), maps


def _labels_of_rows(labels: Any, count: int, name: str) -> tuple[Array, Array]:
    distinct, codes = encode_labels(labels, name)
    if len(codes) != count:
        raise ValueError(f"{name} has {len(codes)} labels: pass one for each of Z's {count} rows.")
    return distinct, codes


def _like(table: Any, values: Array) -> Any:
    names = column_names(table)
    if names is None:
        return values
    if nw.dependencies.is_pandas_like_dataframe(table):
        return type(table)(values, index=table.index, columns=table.columns)
    return nw.from_numpy(values, names, backend=nw.get_native_namespace(table)).to_native()
