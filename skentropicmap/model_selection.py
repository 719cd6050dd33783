"""Put two samples in the one table that scikit-learn's tools expect."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from ._input.arrays import as_array
from ._input.frames import stack_frames
from ._input.labels import joined, listed
from ._input.names import column_names
from ._utils.typing import Array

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
    Z : ndarray, CSR matrix, Series or DataFrame of length n_sources + n_targets
        The rows of both. Two data frames, series or categoricals give another, with their index
        and their categories. If either sample is sparse, so is this.
    domain : ndarray of shape (n_sources + n_targets,)
        0 for the source's rows and 1 for the target's, so that ``Z[domain == 1]`` is Y.

    Examples
    --------
    >>> from skentropicmap.model_selection import stack_samples
    >>> stack_samples([1, 2, 3, 4], [10, 20])
    (array([ 1, 10,  2,  3, 20,  4]), array([0, 1, 0, 0, 1, 0]))
    """
    if hasattr(X, "categories") and hasattr(Y, "categories"):
        import pandas

        stacked, domain = stack_samples(pandas.Series(X), pandas.Series(Y))
        return stacked.array, domain
    tables = [_as_frame(side) for side in (X, Y)]
    names, target_names = map(column_names, (X, Y))
    framed = all(table is not None for table in tables) and (names is None) == (
        target_names is None
    )
    if not framed:
        X = X if sparse.issparse(X) else as_array(X, "X")
        Y = Y if sparse.issparse(Y) else as_array(Y, "Y")
        if X.ndim == 0 or Y.ndim == 0:
            raise ValueError("X and Y must be tables or vectors, with an entry for each row.")
        if X.shape[1:] != Y.shape[1:]:
            raise ValueError(
                f"X has shape {X.shape} and Y has {Y.shape}: give both the same columns."
            )
    elif unshared := sorted(set(names or []) ^ set(target_names or []), key=str):
        raise ValueError(
            f"Only one of X and Y has the columns {listed(unshared)}: give both the same."
        )
    n, m = X.shape[0], Y.shape[0]
    if not n or not m:
        raise ValueError(
            f"{'Y' if n else 'X'} has no rows: pass at least one point in each sample."
        )

    # Row k of a sample of n sits at (k + ½)/n of the way down.
    order = np.argsort(
        np.concatenate([(2 * np.arange(n) + 1) * m, (2 * np.arange(m) + 1) * n]), kind="stable"
    )
    domain = (order >= n).astype(np.int64)
    if sparse.issparse(X) or sparse.issparse(Y):
        parts = [own if sparse.issparse(own) else sparse.csr_matrix(own) for own in (X, Y)]
        return sparse.vstack(parts, "csr")[order], domain
    if not framed:
        return joined(X, Y)[order], domain
    stacked = stack_frames(*tables)[order]
    if names is None:
        return stacked["values"].alias(nw.from_native(X, series_only=True).name).to_native(), domain
    return stacked.to_native(), domain


def _as_frame(data: Any) -> Any:
    """Return a data frame or a series as a narwhals frame, or else None."""
    held = nw.from_native(data, allow_series=True, eager_only=True, pass_through=True)
    if isinstance(held, nw.Series):
        return held.alias("values").to_frame()
    return held if isinstance(held, nw.DataFrame) else None
