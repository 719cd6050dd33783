"""A transport plan as a matrix that is never formed, and products of such plans."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._backends import Logits, host_backend
from .._backends.protocol import Kept
from .._geometry.measure import Measure
from .._utils.jit import jit
from .._utils.memory import dense_result, require_memory
from .._utils.typing import Array
from .conditional import Conditional
from .plan import EntropicPlan

# A product's rows are written out so many entries at a time.
_ENTRIES_AT_ONCE = 2**22
# The memory for a sparse result is checked whenever it has grown by so many entries.
_ENTRIES_BETWEEN_CHECKS, _BYTES_PER_ENTRY = 2**22, 12


class Side(NamedTuple):
    """A plan's rows or columns."""

    unit: Array
    logs: Array
    """Each one's part of the entries' logarithms. It is −∞ for one without weight."""
    measure: Measure


class Kernel:
    """The matrix exp(rowsᵢ + scale·⟨xᵢ, yⱼ⟩ + columnsⱼ)."""

    def __init__(self, rows: Side, columns: Side, scale: float, backend: str) -> None:
        self.rows, self.columns, self._scale, self._backend = rows, columns, scale, backend
        self.shape = len(rows.unit), len(columns.unit)

    @classmethod
    def of(cls, plan: EntropicPlan, normalize: str | None) -> "Kernel":
        """Return the plan between the caller's rows, or with one side's sums made 1."""
        x, y = plan.source.unit_rows(), plan.target.unit_rows()
        v, u = (potential / plan.problem.epsilon for potential in plan.centred_potentials)
        with np.errstate(divide="ignore"):
            rows, columns = np.log(plan.source.weights) + v, np.log(plan.target.weights) + u
        if normalize == "source":
            rows = -plan.forward.conditional.log_sum(x)
        elif normalize == "target":
            columns = -plan.backward.conditional.log_sum(y)
        sides = Side(x, rows, plan.source.measure), Side(y, columns, plan.target.measure)
        return cls(*sides, plan.problem.scale, plan.backend)

    @functools.cached_property
    def T(self) -> "Kernel":
        return Kernel(self.columns, self.rows, self._scale, self._backend)

    def __matmul__(self, values: Any) -> Array:
        """Multiply by a real matrix, dense or sparse."""
        shape, kept = (self.shape[0], values.shape[1]), np.isfinite(self.columns.logs)
        require_memory(8 * shape[0] * shape[1], shape, "multiply by fewer columns at a time")
        lse, average = self._conditional.average(
            self.rows.unit, values if kept.all() else values[kept]
        )
        average *= np.exp(self.rows.logs + lse)[:, None]
        return average

    def fill(self, rows: Array, out: Array) -> None:
        """Write out some rows."""
        x, offsets = self.rows.unit[rows], self.rows.logs[rows]
        host_backend().fill(x, self.columns.unit, self._logits, offsets, out)

    def heaviest(self, limits: tuple[float, int], take: Callable[[Kept], None]) -> None:
        """Hand over each row's heaviest entries, up to a share of its sum and a number."""
        x, y = self.rows.unit, self.columns.unit
        host_backend().heaviest(x, y, self._logits, self.rows.logs, limits, take)

    @property
    def _logits(self) -> Logits:
        return Logits(self._scale, self.columns.logs, np.float64)

    @functools.cached_property
    def _conditional(self) -> Conditional:
        kept = np.isfinite(self.columns.logs)
        even = np.full(kept.sum(), 1 / kept.sum())
        u = self.columns.logs[kept] - np.log(even)
        return Conditional(self.columns.unit[kept], even, u, self._scale, self._backend)


class PlanMatrix(NamedTuple):
    """A product of kernels, and of sparse matrices that scale or reorder."""

    factors: tuple[Any, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.factors[0].shape[0], self.factors[-1].shape[1]

    @property
    def T(self) -> "PlanMatrix":
        return PlanMatrix(tuple(factor.T for factor in reversed(self.factors)))

    @property
    def kernels(self) -> list[Kernel]:
        return [factor for factor in self.factors if isinstance(factor, Kernel)]

    def then(self, *factors: Any) -> "PlanMatrix":
        return PlanMatrix((*self.factors, *factors))

    def scaled(self, rows: Array | float = 1.0, columns: Array | float = 1.0) -> "PlanMatrix":
        """Multiply the rows and the columns by some factors."""
        before, after = map(_diagonal, (rows, columns), self.shape)
        return PlanMatrix((*before, *self.factors, *after))

    def times(self, values: Any) -> Array:
        """Multiply by a matrix, dense or sparse."""
        if np.iscomplexobj(values):
            return self.times(values.real) + 1j * self.times(values.imag)
        values = sparse.csr_array(values) if sparse.issparse(values) else np.asarray(values)
        for factor in reversed(self.factors):
            values = factor @ values
        return np.asarray(values)

    def row_sums(self) -> Array:
        return self.times(np.ones((self.shape[1], 1)))[:, 0]

    def dense(self, rows: Array) -> Array:
        """Write out some rows."""
        first, *rest = self.factors
        dtype = np.result_type(float, *(own.dtype for own in self.factors if sparse.issparse(own)))
        shape, cure = (len(rows), self.shape[1]), "take fewer rows at a time, or call tocsr"
        out = dense_result(shape, dtype, cure)
        if not rest and len(rows):
            first.fill(rows, out)
        for part in self._blocks(len(rows)) if rest else ():
            if sparse.issparse(first):  # each of its rows has one entry
                picked = sparse.coo_array(sparse.csr_array(first)[rows[part]])
                out[part] = 0.0
                found = PlanMatrix(tuple(rest)).dense(picked.col)
                out[part][picked.row] = picked.data[:, None] * found
            else:
                start = PlanMatrix((first,)).dense(rows[part])
                out[part] = PlanMatrix(tuple(rest)).T.times(start.T).T
        return out

    def heaviest(self, mass: float, k: int) -> sparse.csr_matrix:
        """Keep the fewest entries that hold a share of each row, but at most k."""
        pieces = _Pieces(self.shape)
        if len(self.factors) == 1:
            self.factors[0].heaviest((mass, k), pieces.take)
        else:
            for part in self._blocks(self.shape[0]):
                rows = np.arange(self.shape[0])[part]
                pieces.take(host_backend().heaviest_of(self.dense(rows), rows, (mass, k)))
        return pieces.joined()

    def cost(self) -> float:
        """Return Σᵢⱼ πᵢⱼ·½‖xᵢ − yⱼ‖², from each row's distance to its mean and its spread."""
        start, end = self.kernels[0].rows, self.kernels[-1].columns
        y = end.unit * end.measure.unit_length
        sums = self.times(np.c_[np.ones(len(y)), np.einsum("ij,ij->i", y, y), y])
        sent = sums[:, 0] != 0
        mass, means = sums[sent, 0], sums[sent, 2:] / sums[sent, :1]
        gaps = start.unit[sent] * start.measure.unit_length - means
        gaps += start.measure.mean - end.measure.mean
        spreads = np.maximum(sums[sent, 1] / mass - np.einsum("ij,ij->i", means, means), 0.0)
        return float(mass @ (np.einsum("ij,ij->i", gaps, gaps) + spreads)) / 2

    def _blocks(self, count: int) -> list[slice]:
        step = max(1, _ENTRIES_AT_ONCE // max(max(factor.shape) for factor in self.factors))
        return [slice(start, start + step) for start in range(0, count, step)]


def _diagonal(values: Array | float, size: int) -> list[Any]:
    """Return the factors that scale by some values: none, if all are 1."""
    values = 1.0 * np.broadcast_to(values, size)
    return [sparse.diags_array(values, format="csr")] if (values != 1).any() else []


class _Pieces:
    """Rows of a sparse matrix, which come in any order and from any thread."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape, self._pieces, self._lock = shape, list[Kept](), threading.Lock()
        self._rows = self._entries = self._checked = 0

    def take(self, piece: Kept) -> None:
        with self._lock:
            self._pieces.append(piece)
            self._rows += len(piece.rows)
            self._entries += len(piece.values)
            if self._entries > self._checked + _ENTRIES_BETWEEN_CHECKS:
                self._checked = self._entries
                expected = self._entries * self._shape[0] // self._rows
                cure = f"it would keep about {expected:,} pairs, so pass a k, or a smaller mass"
                # The pieces and the whole are both held at the end.
                require_memory(_BYTES_PER_ENTRY * (2 * expected - self._entries), self._shape, cure)

    def joined(self) -> sparse.csr_matrix:
        index = np.int32 if self._entries < 2**31 else np.int64
        starts: Array = np.zeros(self._shape[0] + 1, index)
        for piece in self._pieces:
            starts[piece.rows + 1] = piece.counts
        np.cumsum(starts, out=starts)
        values, columns = np.empty(self._entries), np.empty(self._entries, index)
        while self._pieces:
            piece = self._pieces.pop()
            _place(*piece, starts, columns, values)
        return sparse.csr_matrix((values, columns, starts), self._shape)


@jit
def _place(
    rows: Array,
    counts: Array,
    own_columns: Array,
    own: Array,
    starts: Array,
    columns: Array,
    values: Array,
) -> None:
    first = 0
    for r in range(len(rows)):
        start = starts[rows[r]]
        for c in range(counts[r]):
            at, source = np.uint64(start + c), np.uint64(first + c)
            columns[at], values[at] = own_columns[source], own[source]
        first += counts[r]
