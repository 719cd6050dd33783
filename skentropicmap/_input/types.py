"""The types of some rows, such as cell types, and the tables that are named by them."""

import sys
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.memory import require_memory
from .._utils.typing import Array
from .labels import Column, plain_label
from .names import Index, index_of
from .output import table
from .values import Holders


class Types(NamedTuple):
    """A label for each row, which may be missing. Integers are labels like any other."""

    names: list[Any]
    codes: Array
    """−1 for a row without a label."""
    indexed: bool

    @classmethod
    def read(cls, labels: Any, holders: Holders) -> "Types":
        column, index = Column.read(labels, "labels"), index_of(labels)
        names, present = column.classes("labels")
        if column.categories is None and names.dtype.kind == "f" and (names != names.round()).any():
            raise ValueError(
                "labels holds fractions, and not types: make it categorical, or to average such "
                "values, multiply them by plan(start, end, 'source')."
            )
        shape = len(column.known), len(names)
        require_memory(8 * shape[0] * shape[1], shape, "pass labels of fewer types")
        codes = np.full(len(column.known), -1)
        codes[column.known] = present
        rows = holders.positions(len(codes), index, "labels")
        indexed = index is not None or holders.labels is not None
        return cls(list(map(plain_label, names)), codes[rows], indexed)

    def indicators(self, rows: Array | slice, time: Any) -> sparse.csr_array:
        """Return which type each of some rows has. They are those of a time."""
        codes = self.codes[rows]
        if not len(known := np.flatnonzero(codes >= 0)):
            raise ValueError(f"labels is missing for all rows at time {time}: label some of them.")
        entries = np.ones(len(known)), (known, codes[known])
        return sparse.csr_array(entries, (len(codes), len(self.names)))

    def named(self, values: Array, index: Index) -> Any:
        """Name the columns of a table by the types, if the rows or the labels came from pandas."""
        return table(values, self.names, index, sys.modules["pandas"]) if self.indexed else values
