"""Checks on points and weights. Each error names the argument and the cure."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._utils.typing import Array
from .names import Index, in_row_order

LARGEST_VALUE = 1e150


def on_host(data: Any) -> Any:
    """Fetch a torch tensor from its device, or compute a Dask array. All else passes through."""
    if is_dask_array(data):
        return data.compute()
    return data.detach().cpu().numpy() if hasattr(type(data), "detach") else data


def is_dask_array(data: Any) -> bool:
    """Tell whether data are a Dask array, without importing Dask."""
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "map_blocks")


def refuse_containers(data: Any, name: str) -> Any:
    """Pass data through, unless they come in an object that holds more than a table."""
    if hasattr(type(data), "obsm"):
        raise ValueError(
            f"{name} is an {type(data).__name__} object: pass one of its tables or columns, such "
            "as adata.obsm['X_pca'], adata.X, adata.to_df() or adata.obs['day']."
        )
    if hasattr(type(data), "getbands"):
        raise ValueError(
            f"{name} is an image: to use its pixels as points, pass "
            f"np.asarray(image).reshape(-1, {len(data.getbands())})."
        )
    return data


def refuse_masked(data: Any, name: str) -> None:
    """Refuse masked entries, whose hidden values NumPy would hand over."""
    parts = data if isinstance(data, list | tuple) else [data]
    if any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in parts):
        raise ValueError(
            f"{name} has masked entries: drop those rows, or fill them in with .filled(value)."
        )


def as_array(data: Any, name: str) -> Array:
    """Return `np.asarray(data)`, without hiding a mask or turning NaN beside text into "nan"."""
    refuse_masked(data, name)
    array = np.asarray(on_host(refuse_containers(data, name)))
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        objects = np.asarray(data, object)
        return array if all(isinstance(value, str | bytes) for value in objects.flat) else objects
    return array


def _as_floats(points: Any, name: str) -> Array:
    points = on_host(refuse_containers(points, name))
    refuse_masked(points, name)
    if sparse.issparse(points):
        raise TypeError(
            f"{name} is sparse, and dense data is required here: call .toarray(), or reduce many "
            "columns first, as TransformedMap(TruncatedSVD(30), EntropicMap()) does."
        )
    shape: Any = getattr(points, "shape", ())
    if len(shape) > 2:
        raise ValueError(
            f"{name} has shape {tuple(shape)}, and must have a row for each point. For the pixels "
            f"of an image, pass {name}.reshape(-1, {shape[-1]}). For a stack of images, pass "
            f"{name}.reshape(len({name}), -1)."
        )
    dtypes = (
        points.dtypes
        if hasattr(points, "iloc") and len(shape) == 2
        else [getattr(points, "dtype", None)]
    )
    if any(getattr(dtype, "kind", None) in ("m", "M") for dtype in dtypes):
        raise ValueError(
            f"{name} holds dates or durations: drop those columns, or convert them to numbers in "
            "a unit that suits the other features."
        )
    try:
        return check_array(
            points,
            dtype=(np.float64, np.float32),
            ensure_all_finite=False,
            ensure_min_samples=0,
            ensure_min_features=0,
            input_name=name,
        )
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            f"{name} must be a table of numbers, with a row for each point, and no text or "
            f"missing entries. {error}"
        ) from error


def check_points(points: Any, name: str) -> Array:
    """Return a finite, two-dimensional float32 or float64 array, which may be the caller's."""
    # check_array would take longer than a small transform.
    plain = type(points) is np.ndarray and points.dtype.char in "fd" and points.ndim == 2
    array: Array = points if plain else _as_floats(points, name)
    if not len(array):
        raise ValueError(f"{name} has no rows (0 sample(s)): pass at least one point.")
    if not array.size:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    extreme = max(float(array.max()), -float(array.min()))
    if not math.isfinite(extreme):
        row = np.flatnonzero(~np.isfinite(array).all(axis=1))[0]
        raise ValueError(
            f"{name} contains NaN or infinity, first in row {row}: drop those rows, or impute them."
        )
    if extreme > LARGEST_VALUE:
        raise ValueError(
            f"{name} holds values as large as {extreme:.3g}, whose squares can overflow: rescale "
            f"both samples to below {LARGEST_VALUE:g}."
        )
    return array


def check_weights(
    weights: Any, count: int, name: str, rows: str, index: Index = None
) -> Array | None:
    """Return a float64 copy of the weights of `count` rows, in the order of their index."""
    if weights is None:
        return None
    array = as_array(in_row_order(weights, index, name, rows), name)
    try:
        if array.dtype.kind in "cmM":
            raise TypeError(f"Its dtype is {array.dtype}.")
        array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold one number for each row of {rows}. {error}") from error
    if array.ndim == 0:
        array = np.full(count, array)
    if array.shape != (count,):
        raise ValueError(
            f"{name} has shape {array.shape}: pass one weight for each of the {count} rows of "
            f"{rows}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity: give those rows a weight of 0.")
    if array.min() < 0:
        raise ValueError(f"{name} has negative values: weights are masses, so pass 0 or more.")
    if array.max() == 0:
        raise ValueError(f"{name} is all zero on {rows}: make at least one weight positive.")
    array[array / array.max() < 1e-200] = 0.0  # lighter rows would underflow
    return array
