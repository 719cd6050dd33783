"""Read columns that belong to rows: domains, batches, groups, classes and numbers."""

import datetime
import decimal
import numbers
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from .._utils.typing import Array
from .arrays import as_array
from .names import Index, in_row_order

_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)


class Column(NamedTuple):
    """One value for each row, whatever container held them."""

    present: Array
    """The values that are not missing. For a categorical, their positions among `categories`."""
    known: Array
    """For each row, whether it has a value."""
    categories: Array | None = None
    ordered: bool = False

    @classmethod
    def read(cls, data: Any, name: str) -> "Column":
        held = nw.from_native(data, allow_series=True, eager_only=True, pass_through=True)
        if isinstance(held, nw.DataFrame) and held.shape[1] == 1:
            held = next(held.iter_columns())
        data = held.to_native() if isinstance(held, nw.Series) else data
        if hasattr(categorical := getattr(data, "array", data), "categories"):  # pandas
            codes, categories = np.asarray(categorical.codes), np.asarray(categorical.categories)
            return cls(codes[codes >= 0], codes >= 0, categories, bool(categorical.ordered))

        if isinstance(held, nw.Series):
            # With its nulls, a column of integers would come out as floats.
            known = ~held.is_null().to_numpy()
            array = np.asarray(held.drop_nulls().to_native())
            if isinstance(held.dtype, nw.Enum):
                categories = np.array(held.dtype.categories, object)
                order = np.argsort(categories)
                return cls(
                    order[np.searchsorted(categories[order], array)], known, categories, True
                )
        else:
            masked = np.ma.isMaskedArray(data)
            array = as_array(data.data if masked else data, name)
            if array.ndim == 0 or array.shape[1:] not in [(), (1,)]:
                raise ValueError(f"{name} must be one column; got shape {array.shape}.")
            known = ~np.ma.getmaskarray(data if masked else array).ravel()
            array = array.ravel()[known]
        there = ~_missing(array)
        known[known] = there
        return cls(_unboxed(array[there]), known)

    @classmethod
    def of_rows(cls, data: Any, name: str, index: Index, count: int, rows: str) -> "Column":
        """Read the labels of the `count` rows of the argument `rows`, which has this index."""
        column = cls.read(in_row_order(data, index, name, rows), name)
        if len(column.known) != count:
            raise ValueError(
                f"{name} has {len(column.known)} labels and {rows} has {count} rows: pass one "
                "label for each row."
            )
        return column

    def take(self, rows: Array) -> "Column":
        """Return the column of some rows, given by position."""
        positions = (np.cumsum(self.known) - 1)[rows[self.known[rows]]]
        return self._replace(present=self.present[positions], known=self.known[rows])

    def classes(self, name: str) -> tuple[Array, Array]:
        """Return the categories, or else the sorted labels, and each present value's position."""
        if self.categories is not None:
            return self.categories, self.present
        try:
            return np.unique(self.present, return_inverse=True)
        except TypeError as error:
            raise ValueError(
                f"{name} has labels of mixed types, such as numbers and text: give all one type."
            ) from error


class Labels(NamedTuple):
    """A label for every row."""

    distinct: Array
    """The labels that occur: in the order of their categories, or else ascending."""
    codes: Array
    ordered: bool
    """Whether the caller declared that order to mean something."""

    @classmethod
    def read(cls, data: Any, name: str, index: Index, count: int, rows: str) -> "Labels":
        """Read as `Column.of_rows` does, and refuse missing labels."""
        column = Column.of_rows(data, name, index, count, rows)
        if not column.known.all():
            raise ValueError(
                f"{name} has missing labels, first in row {column.known.argmin()}: drop or relabel "
                "those rows."
            )
        return cls.of(column, name)

    @classmethod
    def of(cls, column: Column, name: str) -> "Labels":
        """Return the labels of a column's rows that have one."""
        classes, codes = column.classes(name)
        used = np.bincount(codes, minlength=len(classes)) > 0
        return cls(classes[used], (np.cumsum(used) - 1)[codes], column.ordered)

    def first(self) -> int:
        """Return the position of the label that comes first, or raise where that is a guess."""
        if self.ordered:
            return 0
        labels, times = _unboxed(self.distinct), (datetime.date, datetime.timedelta)
        if labels.dtype.kind in "iuf" and labels.min() < 0 <= labels.max():
            doubt = "differ in sign, and a negative one may mark the target, as in SKADA"
        elif labels.dtype.kind in "iufmM" or all(isinstance(label, times) for label in labels):
            return int(np.argmin(labels))
        else:
            doubt = "have no natural order"
        raise ValueError(
            f"The domain labels {listed(labels)} {doubt}: set source= to the label of the rows to "
            "be moved."
        )

    def find(self, wanted: Any, name: str) -> int:
        """Return the position of the label that the argument `name` asks for."""
        if (found := position_of(wanted, self.distinct)) is None:
            raise ValueError(
                f"{name}={wanted!r} is not among the labels: pass one of {listed(self.distinct)}."
            )
        return found


def position_of(wanted: Any, labels: Array) -> int | None:
    """Return where a label is, if it is there. A time may be given in any form."""
    key, is_time = wanted, isinstance(wanted, str | datetime.date | datetime.timedelta)
    if labels.dtype.kind in "mM" and is_time:
        try:
            key = labels.dtype.type(wanted)
        except ValueError:  # not a time, so it matches no label
            return None
    return next((k for k, label in enumerate(labels) if np.ndim(key) == 0 and label == key), None)


def _missing(array: Array) -> Array:
    """Mark None, NaN, NaT and pandas's NA. All but the first differ from themselves."""
    if array.dtype.kind not in "OT":
        return np.asarray(array != array)
    return np.fromiter(
        (
            value is None or not ((same := value == value) is True or same is np.True_)
            for value in array
        ),
        bool,
        len(array),
    )


def _unboxed(array: Array) -> Array:
    """Return numbers that are held as objects in their own dtype."""
    if array.dtype != object or not all(issubclass(k, _NUMBERS) for k in set(map(type, array))):
        return array
    inferred = np.array(array.tolist())
    return inferred.astype(np.float64) if inferred.dtype == object else inferred


def joined(first: Array, second: Array) -> Array:
    """Concatenate two arrays. NumPy would turn the numbers beside text, NaN too, into text."""
    mixed = (first.dtype.kind in "US") != (second.dtype.kind in "US")
    return np.concatenate([first, second], dtype=object if mixed else None)


def plain_label(label: Any) -> Any:
    """Return a NumPy scalar as a Python one, except for times, which would turn into integers."""
    is_time = isinstance(label, np.datetime64 | np.timedelta64)
    return label.item() if isinstance(label, np.generic) and not is_time else label


def listed(labels: Any) -> str:
    """Show a few labels in a message."""
    shown = ", ".join(repr(plain_label(label)) for label in labels[:6])
    return f"[{shown}{', ...' if len(labels) > 6 else ''}]"
