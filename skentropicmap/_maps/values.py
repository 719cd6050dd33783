"""Values that `pull` and `push` carry: numbers, labels, or a frame of both."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from .._labels import encode_labels, plain_label
from .._typing import Array
from .._validation import on_host


class Values:
    """Values as a matrix with a column for each number and each class, and the way back."""

    def __init__(self, values: Any, rows: int, stacked: Array | None) -> None:
        """Take values for one side's rows, or for all rows, among which `stacked` marks these."""
        values = on_host(values)
        data = nw.from_native(values, allow_series=True, eager_only=True, pass_through=True)
        self._frame: Any = data if isinstance(data, nw.DataFrame | nw.Series) else None
        if self._frame is None and not sparse.issparse(values):
            # A bare pandas Categorical holds labels, also where they are numbers.
            data = np.asarray(values, object if hasattr(values, "categories") else None)
        if len(data.shape) not in (1, 2) or 0 in data.shape:
            raise ValueError(f"values must be a vector or a table; got shape {data.shape}.")
        keep: Any = slice(None)
        if stacked is not None and data.shape[0] == len(stacked):
            keep = np.flatnonzero(stacked)
        elif data.shape[0] != rows:
            either = "" if stacked is None else f", or for each of the {len(stacked)} stacked rows"
            raise ValueError(
                f"values has {data.shape[0]} entries: pass one for each of the {rows} training "
                f"rows that hold them{either}."
            )

        self._names: list[Any] = []
        self._is_vector = len(data.shape) == 1
        if isinstance(data, nw.DataFrame):
            blocks = [self._encode(column[keep], column.name) for column in data.iter_columns()]
            any_sparse = any(sparse.issparse(block) for block in blocks)
            self.matrix = sparse.hstack(blocks, "csr") if any_sparse else np.hstack(blocks)
        elif self._is_vector:
            self.matrix = self._encode(data[keep], None)
        else:
            self.matrix = _numbers(
                (sparse.csr_array(data) if sparse.issparse(data) else data)[keep]
            )

    def _encode(self, column: Any, name: Any) -> Any:
        """Return one column as numbers, or as the indicators of its classes."""
        if isinstance(column, nw.Series):
            numeric, array = (
                column.dtype.is_numeric() or column.dtype == nw.Boolean,
                column.to_numpy(),
            )
        else:
            numeric, array = column.dtype.kind in "biufc", column
        if numeric:
            self._names.append(name)
            return _numbers(array[:, None])
        classes, codes = encode_labels(array, "values")
        self._names += [plain_label(c) if name is None else f"{name}_{c}" for c in classes]
        self._is_vector = False
        return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))

    def wrap(self, averages: Array, queries: Any) -> Any:
        """Return averages in the kind of container that came in, with the queries' index."""
        if self._frame is None:
            return averages[:, 0] if self._is_vector else averages
        library = nw.get_native_namespace(self._frame)
        if not self._frame.implementation.is_pandas_like():
            if self._is_vector:
                return nw.new_series(self._frame.name, averages[:, 0], backend=library).to_native()
            return nw.from_numpy(averages, list(map(str, self._names)), backend=library).to_native()
        index = queries.index if nw.dependencies.is_pandas_like_dataframe(queries) else None
        if self._is_vector:
            return library.Series(averages[:, 0], index=index, name=self._frame.name)
        return library.DataFrame(averages, index=index, columns=self._names)


def _numbers(matrix: Any) -> Any:
    try:
        if np.iscomplexobj(matrix):
            raise TypeError("Complex numbers are not supported.")
        matrix = matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"values must hold real numbers. Pass labels as a vector or in a DataFrame. {error}"
        ) from error
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        raise ValueError("values contains NaN or infinity: fill those entries in.")
    return matrix
