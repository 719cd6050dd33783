"""Conditional averages of values that some rows lack."""

import numpy as np
from scipy import sparse

from .._utils.typing import Array
from .projection import BarycentricProjection

# Below this chance of landing on a known value, what the sum skipped or rounded could matter.
_FAINT = 1e-6


class ConditionalMeans:
    """The mean of a matrix's columns over where points land. Rows without a value don't vote."""

    def __init__(
        self, projection: BarycentricProjection, matrix: Array, gaps: list[tuple[Array, list[int]]]
    ) -> None:
        """Take a matrix with 0 for what is missing, and the known rows of some of its columns."""
        merging, self._projection = projection.end.merging(), projection
        self.width, self._gaps = matrix.shape[1], [columns for _, columns in gaps]
        self._matrix = merging @ matrix
        if gaps:
            self._known = merging @ np.array([known for known, _ in gaps], np.float64).T
            if not self._known.any(axis=0).all():
                raise ValueError(
                    "values, or one of its columns, is missing (None or NaN) for all training rows "
                    "on that side: pass the values that these rows hold."
                )
            self._matrix = _beside(self._matrix, self._known)
        if sparse.issparse(self._matrix):  # the form that each chunk of points needs
            self._matrix = sparse.csc_array(self._matrix)

    def __call__(self, points: Array) -> Array:
        unit, conditional = self._projection.to_unit(points), self._projection.conditional
        sums = conditional.average(unit, self._matrix)[1]
        for k, columns in enumerate(self._gaps):
            own = [*columns, self.width + k]
            if (faint := sums[:, own[-1]] < _FAINT).any():
                voters = self._known[:, k] > 0
                again = conditional.among(voters).average(unit[faint], self._matrix[:, own][voters])
                sums[np.flatnonzero(faint)[:, None], own] = again[1]
            sums[:, columns] /= sums[:, own[-1:]]
        return sums[:, : self.width]


def _beside(matrix: Array, more: Array) -> Array:
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, sparse.csr_array(more)], "csr")
    return np.hstack([matrix, more])
