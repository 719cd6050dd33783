"""Values that `pull` and `push` carry: numbers, labels, or a frame of both."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from .._utils.typing import Array
from .arrays import as_array, on_host, refuse_containers
from .labels import Column, plain_label
from .names import Index, index_of, row_order
from .output import table


class Holders(NamedTuple):
    """One side's training rows, to which values belong."""

    name: str
    size: int
    labels: Index
    among: Array | None = None
    """After a stacked fit, which of the stacked rows these are."""
    stacked_index: Index = None

    def positions(self, length: int, index: Index, name: str = "values") -> Array:
        """Return where each of these rows is, in values for them or for all stacked rows."""
        if self.among is not None and length == len(self.among):
            order = row_order(index, self.stacked_index, name, "the stacked rows")
            return np.flatnonzero(self.among) if order is None else order[self.among]
        if length != self.size:
            either = "" if self.among is None else f", or of the {len(self.among)} stacked rows"
            raise ValueError(
                f"{name} has {length} entries: pass one for each of the {self.size} training "
                f"rows of {self.name}{either}."
            )
        order = row_order(index, self.labels, name, f"the training rows of {self.name}")
        return np.arange(length) if order is None else order


class Values:
    """Values as a matrix with a column for each number and each class, and the way back."""

    def __init__(self, values: Any, holders: Holders) -> None:
        values = on_host(refuse_containers(values, "values"))
        data = nw.from_native(values, allow_series=True, eager_only=True, pass_through=True)
        self._frame: Any = data if isinstance(data, nw.DataFrame | nw.Series) else None
        values = values if hasattr(values, "shape") else as_array(values, "values")
        shape = values.shape if self._frame is None else data.shape
        if len(shape) not in (1, 2) or 0 in shape:
            raise ValueError(f"values must be a vector or a table; got shape {shape}.")
        rows = holders.positions(shape[0], index_of(values))

        self._names: list[Any] = []
        self._is_vector = len(shape) == 1
        self._gaps: dict[bytes, tuple[Array, list[int]]] = {}
        if isinstance(data, nw.DataFrame):
            # Several columns of integers and nothing else are a table of counts.
            counts = shape[1] > 1 and all(kind.is_integer() for kind in data.schema.dtypes())
            blocks = [
                self._encode(column.to_native(), rows, column.name, counts)
                for column in data.iter_columns()
            ]
            any_sparse = any(sparse.issparse(block) for block in blocks)
            self.matrix = sparse.hstack(blocks, "csr") if any_sparse else np.hstack(blocks)
        elif self._is_vector:
            self.matrix = self._encode(values, rows, None, False)
        elif sparse.issparse(values):
            self.matrix = _numbers(sparse.csr_array(values)[rows])
            if np.isnan(self.matrix.data).any():
                raise ValueError("values is sparse and contains NaN: fill those entries in.")
        else:
            self.matrix = np.ma.filled(_numbers(np.asanyarray(values)[rows]), np.nan)
            missing = np.isnan(self.matrix)
            for k in np.flatnonzero(missing.any(axis=0)):
                self._note(~missing[:, k], [k])
            self.matrix[missing] = 0.0

    @property
    def gaps(self) -> list[tuple[Array, list[int]]]:
        """For each pattern of missing values: which rows are known, and the columns with it."""
        return list(self._gaps.values())

    def _note(self, known: Array, columns: Any) -> None:
        if not known.all():
            self._gaps.setdefault(known.tobytes(), (known, []))[1].extend(columns)

    def _encode(self, data: Any, rows: Array, name: Any, counts: bool) -> Any:
        """Return one column as numbers, or as the indicators of its classes, with 0 if missing."""
        subject = "values" if name is None else f"The column {name!r} of values"
        whole, first = Column.read(data, subject), len(self._names)
        column, kind = whole.take(rows), whole.present.dtype.kind
        if column.categories is None and kind in "biufc":
            if kind in "iu" and not counts and len(np.unique(whole.present)) > 2:
                raise ValueError(
                    f"{subject} holds integers, which could be class labels or counts. For the "
                    "chance of each class, pass a categorical or strings: .astype('category'). "
                    "For the average, pass floats: .astype(float)."
                )
            self._names.append(name)
            block = np.zeros((len(rows), 1))
            block[column.known, 0] = _numbers(column.present)
        else:
            classes, codes = column.classes(subject)
            self._names += [plain_label(c) if name is None else f"{name}_{c}" for c in classes]
            self._is_vector = False
            entries = np.ones(len(codes)), (np.flatnonzero(column.known), codes)
            block = sparse.csr_array(entries, (len(rows), len(classes)))
        self._note(column.known, range(first, len(self._names)))
        return block

    def wrap(self, averages: Array, index: Index) -> Any:
        """Return averages in the kind of container that came in."""
        if self._frame is None:
            return averages[:, 0] if self._is_vector else averages
        library = nw.get_native_namespace(self._frame)
        if not self._is_vector:
            return table(averages, self._names, index, library)
        if self._frame.implementation.is_pandas_like():
            return library.Series(averages[:, 0], index=index, name=self._frame.name)
        return nw.new_series(self._frame.name, averages[:, 0], backend=library).to_native()


def _numbers(matrix: Any) -> Any:
    try:
        if np.iscomplexobj(matrix) or matrix.dtype.kind in "mMUS":
            raise TypeError(f"Its dtype is {matrix.dtype}.")
        matrix = matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"values must hold real numbers. Pass labels as a vector or in a DataFrame. {error}"
        ) from error
    if np.isinf(matrix.data if sparse.issparse(matrix) else matrix).any():
        raise ValueError("values contains infinity: replace it, with NaN for a missing value.")
    return matrix
