"""Hand results back in the caller's kind of table."""

import importlib
from typing import Any

import narwhals as nw
import numpy as np
import sklearn

from .._utils.typing import Array
from .names import Index, column_names, index_of


def table(values: Array, columns: Any, index: Index, library: Any) -> Any:
    """Return a data frame of a library, given as its module. Only pandas's kind has an index."""
    if nw.Implementation.from_native_namespace(library).is_pandas_like():
        return library.DataFrame(values, index=index, columns=columns, copy=False)
    return nw.from_numpy(values, list(map(str, columns)), backend=library).to_native()


def like(values: Array, X: Any) -> Any:
    """Return new values for a table, with its columns and index if it is a data frame."""
    names, index = column_names(X), index_of(X)
    if names is None:
        return values
    return table(values, names if index is None else X.columns, index, nw.get_native_namespace(X))


def as_configured(transformer: Any, points: Any, X: Any) -> Any:
    """Apply `set_output` to the images of X, as scikit-learn does for `transform` alone."""
    own = getattr(transformer, "_sklearn_output_config", {})
    library = own.get("transform") or sklearn.get_config()["transform_output"]
    if library == "default" or not isinstance(points, np.ndarray):  # a Dask array stays lazy
        return points
    columns = transformer.get_feature_names_out()
    return table(points, columns, index_of(X), importlib.import_module(library))
