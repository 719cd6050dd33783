"""Read columns of labels: domains, batches and classes."""

import datetime
from typing import Any

import numpy as np

from ._typing import Array
from ._validation import is_number


def encode_labels(labels: Any, name: str) -> tuple[Array, Array]:
    """Return the distinct labels in ascending order, and each row's position among them."""
    array = np.asarray(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be one column of labels; got shape {array.shape}.")
    message = f"{name} has missing labels, or labels of mixed types: drop or relabel those rows."
    try:
        distinct, codes = np.unique(array, return_inverse=True)
        missing = any(label is None or label != label for label in distinct)
    except TypeError as error:
        raise ValueError(message) from error
    if missing:
        raise ValueError(message)
    return distinct, codes


def have_an_order(labels: Array) -> bool:
    """Tell whether labels are numbers or times, so that the smaller comes first."""
    times = (datetime.date, datetime.timedelta)
    return labels.dtype.kind in "iufmM" or all(
        is_number(label) or isinstance(label, times) for label in labels
    )


def find_label(labels: Array, wanted: Any, name: str) -> int:
    """Return the position of the label that the argument `name` asks for."""
    key = wanted
    if labels.dtype.kind in "mM" and isinstance(wanted, str | datetime.date | datetime.timedelta):
        try:
            key = labels.dtype.type(wanted)
        except ValueError:  # not a time, so it matches no label
            key = None
    for position, label in enumerate(labels):
        if np.ndim(key) == 0 and label == key:
            return position
    raise ValueError(f"{name}={wanted!r} is not among the labels: pass one of {listed(labels)}.")


def plain_label(label: Any) -> Any:
    """Return a NumPy scalar as a Python one, except for times, which would turn into integers."""
    is_time = isinstance(label, np.datetime64 | np.timedelta64)
    return label.item() if isinstance(label, np.generic) and not is_time else label


def listed(labels: Any) -> str:
    """Show a few labels in a message."""
    shown = ", ".join(repr(plain_label(label)) for label in labels[:6])
    return f"[{shown}{', ...' if len(labels) > 6 else ''}]"
