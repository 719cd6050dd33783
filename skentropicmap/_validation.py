"""Checks on single arguments. Each error names the argument and the cure."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import check_array

from ._typing import Array

LARGEST_VALUE = 1e150


def on_host(data: Any) -> Any:
    """Fetch a torch tensor from its device, or compute a Dask array. All else passes through."""
    if is_dask_array(data):
        return data.compute()
    return data.detach().cpu().numpy() if hasattr(type(data), "detach") else data


def is_dask_array(data: Any) -> bool:
    """Tell whether data are a Dask array, without importing Dask."""
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "map_blocks")


def check_points(points: Any, name: str) -> Array:
    """Return a finite, two-dimensional float32 or float64 array, which may be the caller's."""
    if type(points) is np.ndarray and points.dtype.char in "fd" and points.ndim == 2:
        array = points  # check_array would take longer than a small transform
    else:
        try:
            array = check_array(
                on_host(points),
                dtype=(np.float64, np.float32),
                ensure_all_finite=False,
                ensure_min_samples=0,
                ensure_min_features=0,
                input_name=name,
            )
        except ValueError as error:
            raise ValueError(
                f"{name} must be a table of numbers, with a row for each point and no text "
                f"columns. {error}"
            ) from error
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


def check_weights(weights: Any, count: int, name: str, rows: str) -> Array | None:
    """Return a float64 copy of the weights of `count` rows."""
    if weights is None:
        return None
    try:
        array = np.array(np.asarray(on_host(weights)), np.float64)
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


def is_number(value: Any) -> bool:
    """Tell whether a value is a real number, and not a boolean."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def is_positive(value: Any) -> bool:
    """Tell whether a value is a finite number above zero."""
    return is_number(value) and 0 < value < math.inf


def is_share(value: Any) -> bool:
    """Tell whether a value is a number from 0 to 1."""
    return is_number(value) and 0 <= value <= 1


def is_count(value: Any) -> bool:
    """Tell whether a value is a whole number above zero."""
    return is_positive(value) and isinstance(value, numbers.Integral)


def is_option(value: Any, options: Collection[str]) -> bool:
    """Tell whether a value is one of some strings."""
    return isinstance(value, str) and value in options


def require(condition: bool, name: str, value: Any, expected: str) -> None:
    """Refuse a bad parameter."""
    if not condition:
        raise ValueError(f"{name} must be {expected}; got {value!r}.")


def column_names(data: Any) -> list[Any] | None:
    """Return a data frame's column labels, or None for anything else."""
    if isinstance(data, np.ndarray) or not nw.dependencies.is_into_dataframe(data):
        return None
    return list(nw.from_native(data).columns)


def dense_result(shape: tuple[int, ...], dtype: Any, cure: str) -> Array:
    """Allocate a result, or refuse one that the memory can't hold."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > 2**28:
        import psutil

        free = psutil.virtual_memory().available
        if size > free:
            raise MemoryError(
                f"A result of shape {shape} needs {size / 2**30:.1f} GiB, and "
                f"{free / 2**30:.1f} GiB of memory is free: {cure}."
            )
    return np.empty(shape, dtype)
