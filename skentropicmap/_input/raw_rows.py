"""Sparse matrices and data frames that go to a transformer as they are."""

import importlib
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._geometry.measure import distinct_points
from .._utils.memory import require_memory
from .._utils.typing import Array
from .arrays import check_points
from .frames import stack_frames
from .labels import listed
from .names import column_names
from .output import table


class RawRows:
    """Rows that can be cut and counted like an array's, and become one only when asked."""

    def __init__(self, data: Any) -> None:
        self.data, self.shape = data, tuple(data.shape)
        self.dtype = data.dtype if sparse.issparse(data) else np.dtype(np.float64)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, key: Any) -> "RawRows":
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if sparse.issparse(self.data):
            return RawRows(self.data[rows][:, columns])
        rows = rows if isinstance(rows, slice) else np.arange(len(self))[rows]
        return RawRows(nw.maybe_reset_index(nw.from_native(self.data)[rows, columns]).to_native())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if sparse.issparse(self.data):
            require_memory(8 * len(self) * self.shape[1], self.shape, "pass fewer rows at a time")
            return np.asarray(self.data.toarray(), dtype)
        if text := _text_columns(self.data):
            raise ValueError(
                f"The columns {listed(text)} hold text, which can't be moved or averaged. Use "
                "sample to draw whole target rows, or pull for each column's mean or classes."
            )
        return np.asarray(check_points(self.data, "A table whose rows are moved"), dtype)


Rows = Array | RawRows


class Form(NamedTuple):
    """How a transformer takes its rows: as an array, a sparse matrix or a data frame."""

    kind: str = "array"
    """Or "sparse", or the name of the frame's library."""
    columns: list[Any] | None = None

    @classmethod
    def of(cls, source: Rows, target: Rows) -> "Form":
        raw = [side.data for side in (source, target) if isinstance(side, RawRows)]
        if not raw or any(map(sparse.issparse, raw)):
            return cls("sparse" if raw else "array")
        return cls(nw.get_native_namespace(raw[0]).__name__, column_names(raw[0]))

    def handed(self, rows: Rows) -> Any:
        """Return a copy in this form, because some transformers work in place."""
        data: Any = rows.data if isinstance(rows, RawRows) else rows
        if self.kind == "sparse":
            return sparse.csr_matrix(data if sparse.issparse(data) else np.asarray(rows), copy=True)
        if self.kind == "array":
            return np.array(rows)
        if column_names(data) is not None:
            return nw.from_native(data).clone().to_native()
        return table(np.array(rows), self.columns, None, importlib.import_module(self.kind))

    def stacked(self, source: Rows, target: Rows) -> Rows:
        """Return the rows of both."""
        if self.kind == "array":
            return np.concatenate([source, target])
        parts = self.handed(source), self.handed(target)
        if self.kind == "sparse":
            return RawRows(sparse.vstack(parts, "csr"))
        return RawRows(stack_frames(*map(nw.from_native, parts)).to_native())[:]


def read_rows(data: Any, name: str, *, any_frame: bool) -> Rows:
    """Check points, but let sparse matrices pass, and frames that hold text or else all frames."""
    if sparse.issparse(data):
        floats = np.float64, np.float32
        return RawRows(check_array(data, accept_sparse="csr", dtype=floats, input_name=name))
    is_frame = column_names(data) is not None and 0 not in data.shape
    if is_frame and (any_frame or _text_columns(data)):
        return RawRows(data)
    return check_points(data, name)


def distinct_count(rows: Rows, weights: Array) -> int:
    """Return the number of distinct rows that have weight."""
    if isinstance(rows, RawRows):
        if not sparse.issparse(rows.data):
            return len(nw.from_native(rows[weights > 0].data).unique())
        rows = rows.data @ np.random.default_rng(0).random((rows.shape[1], 1))
    return len(distinct_points(np.asarray(rows), weights)[1])


def to_plain(rows: Rows) -> Any:
    """Return a copy in arrays and plain values, for a pickle."""
    if not isinstance(rows, RawRows):
        return rows.copy()
    if sparse.issparse(data := rows.data):
        return data.data.copy(), data.indices.copy(), data.indptr.copy(), rows.shape
    frame = nw.from_native(data)
    if all(kind.is_numeric() for kind in frame.schema.dtypes()):
        numbers = frame.to_numpy().astype(np.float64)
        if np.isfinite(numbers).all():
            return numbers
    categorical = frame.implementation.is_pandas_like()
    return {
        "library": nw.get_native_namespace(frame).__name__,
        "columns": {
            name: column.to_numpy().copy()
            for name, column in zip(frame.columns, frame.iter_columns(), strict=True)
        },
        "categories": {
            name: (np.array(kind.categories), bool(kind.ordered))
            for name, kind in (data.dtypes.items() if categorical else ())
            if hasattr(kind, "categories")
        },
    }


def from_plain(plain: Any) -> Any:
    """Undo `to_plain`."""
    if isinstance(plain, tuple):
        return RawRows(sparse.csr_matrix(plain[:3], plain[3]))
    if not isinstance(plain, dict):
        return plain
    library, columns = importlib.import_module(plain["library"]), dict(plain["columns"])
    for name, (categories, ordered) in plain["categories"].items():
        columns[name] = library.Categorical(columns[name], categories, ordered)
    return RawRows(nw.from_dict(columns, backend=library).to_native())


def _text_columns(frame: Any) -> list[Any]:
    schema = nw.from_native(frame).schema
    return [name for name, kind in schema.items() if kind in (nw.String, nw.Categorical, nw.Enum)]
