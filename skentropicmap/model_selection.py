"""Put two samples in the one table that scikit-learn's tools expect."""

from typing import Any

import narwhals as nw
import numpy as np

from ._labels import listed
from ._typing import Array
from ._validation import column_names, on_host

__all__ = ["stack_samples"]


def stack_samples(X: Any, Y: Any) -> tuple[Any, Array]:
    """Interleave two samples evenly, keeping the order of each.

    Every run of rows holds both samples in proportion, so even unshuffled folds have both. The
    pattern depends only on the two sizes, so the same call stacks weights, groups and labels.

    Parameters
    ----------
    X : array-like of length n_sources
        The source sample, or one value for each of its rows.
    Y : array-like of length n_targets
        The same for the target. Columns of data frames are matched by name.

    Returns
    -------
    Z : ndarray or DataFrame of length n_sources + n_targets
        The rows of both. It is a data frame if both inputs are.
    domain : ndarray of shape (n_sources + n_targets,)
        0 for the source's rows and 1 for the target's, so that ``Z[domain == 1]`` is Y.

    Examples
    --------
    >>> from skentropicmap.model_selection import stack_samples
    >>> stack_samples([1, 2, 3, 4], [10, 20])
    (array([ 1, 10,  2,  3, 20,  4]), array([0, 1, 0, 0, 1, 0]))
    """
    names, target_names = column_names(X), column_names(Y)
    if names is None or target_names is None:
        X, Y = np.asarray(on_host(X)), np.asarray(on_host(Y))
        if X.ndim == 0 or Y.ndim == 0:
            raise ValueError(
                "X and Y must be dense tables or vectors: call .toarray() on sparse ones."
            )
        if X.shape[1:] != Y.shape[1:]:
            raise ValueError(
                f"X has shape {X.shape} and Y has {Y.shape}: give both the same columns."
            )
    elif unshared := sorted(set(names) ^ set(target_names), key=str):
        raise ValueError(
            f"Only one of X and Y has the columns {listed(unshared)}: give both the same."
        )
    n, m = len(X), len(Y)
    if not n or not m:
        raise ValueError(
            f"{'Y' if n else 'X'} has no rows: pass at least one point in each sample."
        )

    # Row k of a sample of n sits at (k + ½)/n of the way down.
    order = np.argsort(
        np.concatenate([(2 * np.arange(n) + 1) * m, (2 * np.arange(m) + 1) * n]), kind="stable"
    )
    domain = (order >= n).astype(np.int64)
    if names is None or target_names is None:
        return np.concatenate([X, Y])[order], domain
    return _stack_frames(nw.from_native(X, eager_only=True), nw.from_native(Y, eager_only=True))[
        order
    ].to_native(), domain


def _stack_frames(first: Any, second: Any) -> Any:
    if first.implementation != second.implementation:
        raise ValueError("X and Y are data frames of different libraries: convert one of them.")
    pair = [first, second.select(nw.nth(*map(second.columns.index, first.columns)))]
    # polars joins only equal types, and one sample may hold integers where the other has floats.
    mixed = [
        k for k, (a, b) in enumerate(zip(*(f.schema.dtypes() for f in pair), strict=True)) if a != b
    ]
    return nw.concat(
        [f.with_columns(nw.nth(*mixed).cast(nw.Float64)) if mixed else f for f in pair]
    )
