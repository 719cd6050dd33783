"""The plan as its users see it: a linear operator that matches rows by their index."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from .._input.arrays import as_array, refuse_masked
from .._input.names import Index, in_row_order, row_order
from .._input.parameters import is_count, is_positive, require
from .._model.plan_matrix import PlanMatrix
from .._utils.typing import Array


class TransportPlan(LinearOperator):
    """How much of each source row goes to each target row, as a matrix that is not formed.

    It comes from a map's or a :class:`TimeCourse`'s `plan`. It is a
    :class:`scipy.sparse.linalg.LinearOperator`: each product with it, or with its transpose, is
    one pass over the pairs. A pandas operand, or another plan, is matched by its index. Results
    are plain arrays, in the order of the training rows.

    ``plan[rows]`` writes out some rows, given by position or by a mask, and ``plan[rows, columns]``
    some of their entries.

    Examples
    --------
    >>> from skentropicmap import EntropicMap
    >>> plan = EntropicMap(0.01).fit([[0], [1]], [[5], [3]]).plan()
    >>> plan.toarray().round(3)
    array([[0. , 0.5],
           [0.5, 0. ]])
    >>> plan.tocsr().nnz, round(plan.cost(), 2)
    (2, 6.25)
    """

    def __init__(self, matrix: PlanMatrix, rows: Index, columns: Index, spaces: set[Any]) -> None:
        factors = (factor.dtype for factor in matrix.factors if sparse.issparse(factor))
        super().__init__(np.result_type(float, *factors), matrix.shape)
        self.matrix, self.row_index, self.column_index = matrix, rows, columns
        self.spaces = spaces
        """What tells apart the spaces in which its steps were fitted."""

    def toarray(self) -> Array:
        """Write out all entries.

        Returns
        -------
        ndarray of shape (n_sources, n_targets)
            The plan. If the free memory can't hold it, a `MemoryError` comes before any work.
        """
        return self.matrix.dense(np.arange(self.shape[0]))

    def tocsr(self, mass: float = 0.999, k: int | None = None) -> sparse.csr_matrix:
        """Keep the heaviest entries of each row, with memory for those alone.

        Parameters
        ----------
        mass : float, default=0.999
            Each row keeps the fewest entries that hold this share of its sum.
        k : int, default=None
            The most entries that a row keeps.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_sources, n_targets)
            The entries as they are in the plan, so rows sum to a little less.
        """
        require(is_positive(mass) and mass <= 1, "mass", mass, "a share above 0, up to 1")
        require(k is None or is_count(k), "k", k, "a positive integer or None")
        return self.matrix.heaviest(float(mass), int(min(k or np.inf, self.shape[1])))

    def sum(self, axis: int | None = None, out: None = None) -> Any:
        """Add up the entries, in one pass over the pairs.

        Parameters
        ----------
        axis : {None, 0, 1}, default=None
            0 gives the mass that each target row receives, and 1 what each source row sends.
        out : None
            Only there for `numpy.sum`.

        Returns
        -------
        float or ndarray
            The total mass, or the sums.
        """
        valid = axis is None or (isinstance(axis, int | np.integer) and -2 <= axis <= 1)
        require(valid, "axis", axis, "None, 0 or 1")
        require(out is None, "out", out, "None")
        sums = (self.matrix.T if axis in (0, -2) else self.matrix).row_sums()
        return sums.sum().item() if axis is None else sums

    def cost(self) -> float:
        """Return the transport cost, without the entropy: the sum of each entry times ½‖x − y‖².

        Returns
        -------
        float
            The cost, in the space in which the plan was fitted. For the cosine it is 1 − cos.
        """
        if len(self.spaces) > 1:
            raise ValueError(
                "These plans were fitted after different transformers, so their ends have no "
                "common cost: transform all rows first, or take each step's cost."
            )
        return self.matrix.cost()

    def rescaled(self, rows: Any = 1.0, columns: Any = 1.0) -> "TransportPlan":
        """Multiply the rows and the columns by some factors, without forming the plan.

        Parameters
        ----------
        rows, columns : float or array-like, default=1.0
            One factor for all, or one for each, matched by a pandas index.

        Returns
        -------
        TransportPlan
            The product.
        """
        factors = in_row_order(rows, self.row_index, "rows", "the plan"), self._matched(columns)
        return self._with(self.matrix.scaled(*map(np.asarray, factors)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("A plan holds no array: call toarray().")
        return np.asarray(self.toarray(), dtype)

    def __getitem__(self, key: Any) -> Any:
        rows, *columns = key if isinstance(key, tuple) else (key,)
        positions = np.arange(self.shape[0])[_positions(rows, self.row_index, "the plan's rows")]
        columns = [_positions(own, self.column_index, "the plan's columns") for own in columns]
        if isinstance(rows, slice):
            return self.matrix.dense(positions)[:, *columns]
        if not columns:
            return self.matrix.dense(positions.ravel()).reshape(*positions.shape, self.shape[1])
        distinct, places = np.unique(positions, return_inverse=True)
        return self.matrix.dense(distinct)[places.reshape(positions.shape), *columns]

    def dot(self, x: Any) -> Any:
        if np.isscalar(x):
            return self.rescaled(columns=x)
        if sparse.issparse(x):
            return self.matmat(x) if x.ndim == 2 else self.matmat(x.reshape(-1, 1))[:, 0]
        if not isinstance(x, TransportPlan):
            return super().dot(self._matched(x))
        if x.shape[0] != self.shape[1]:
            raise ValueError(
                f"The first plan ends at {self.shape[1]} rows, and the second starts from "
                f"{x.shape[0]}: fit both on the same middle sample."
            )
        order = row_order(
            x.row_index, self.column_index, "the second plan's source", "the first's target"
        )
        matching = [] if order is None else [sparse.eye_array(len(order), format="csr")[order]]
        product = self.matrix.then(*matching, *x.matrix.factors)
        return TransportPlan(product, self.row_index, x.column_index, self.spaces | x.spaces)

    def matvec(self, x: Any) -> Array:
        return super().matvec(self._matched(x))

    def matmat(self, X: Any) -> Array:
        return super().matmat(self._matched(X))

    def rmatvec(self, x: Any) -> Array:
        return self.H.matvec(x)

    def rmatmat(self, X: Any) -> Array:
        return self.H.matmat(X)

    def __rmul__(self, x: Any) -> Any:
        return self.dot(x) if np.isscalar(x) else super().__rmul__(x)

    def __truediv__(self, x: Any) -> "TransportPlan":
        require(np.isscalar(x), "A plan's divisor", x, "a number")
        return self.rescaled(columns=1 / x)

    def _with(self, matrix: PlanMatrix) -> "TransportPlan":
        return TransportPlan(matrix, self.row_index, self.column_index, self.spaces)

    def _matched(self, x: Any) -> Any:
        refuse_masked(x, "The operand")
        return in_row_order(x, self.column_index, "the operand", "the plan's columns")

    def _matmat(self, X: Array) -> Array:
        return self.matrix.times(X)

    def _transpose(self) -> "TransportPlan":
        return TransportPlan(self.matrix.T, self.column_index, self.row_index, self.spaces)

    def _adjoint(self) -> "TransportPlan":
        factors = (own.conj() if sparse.issparse(own) else own for own in self.matrix.factors)
        return self._with(PlanMatrix(tuple(factors))).T


def _positions(key: Any, index: Index, name: str) -> Any:
    """Return an index as NumPy takes it. A mask with a pandas index is put in order."""
    if isinstance(key, slice):
        return key
    if (positions := as_array(key, "The index")).dtype == bool:
        return np.asarray(in_row_order(key, index, "the mask", name))
    if positions.dtype.kind not in "iu" and positions.size:
        raise IndexError("Index a plan by positions, a slice or a mask, and not by labels.")
    return positions.astype(np.intp)
