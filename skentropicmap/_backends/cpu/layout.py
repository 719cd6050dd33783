"""Lay points out for the kernels: columns in packs, rows in tiles, tiles in batches."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..._geometry.kdtree import kd_order
from ..._utils.threads import thread_limit
from ..._utils.typing import Array
from ..protocol import work
from .simd import PACK_BYTES

LOG2_E = math.log2(math.e)
# The most of a row's logits that are computed at once.
CHUNK_BYTES = 2**13

# Work is counted in multiply-adds.
_WORK_WORTH_A_THREAD = 1e7
_WORK_BETWEEN_INTERRUPTS = 1e10
# Skipping pays from these sizes. Boxes bound more loosely as the dimension grows.
_FEWEST_SKIPPING_POINTS = 1000
_FEWEST_SKIPPING_PAIRS = {1: 4e6, 2: 4e6, 3: 4e6, 4: 1e8, 5: 1e9}
_TILE_ROWS, _DENSE_TILE_ROWS, _BRANCH_ROWS = 128, 512, 4096
# Below this, the whole kernel fits in the cache's budget, and too little is skipped to pay.
_FEWEST_PAIRS_FOR_PEAKS = 2**26
# Shorter branches skip more, but each copies its columns, and holds a byte for every column.
_FEWEST_PEAK_ROWS, _MOST_PEAK_ROWS, _MOST_BRANCHES = 256, 640, 400
# A sweep holds whole rows in this much room in 32-D, and otherwise a chunk of so many rows.
_BLOCK_BYTES, MOST_ROWS_AT_ONCE = 2**23, 48
# Kernels that need whole rows hold four, and four more for each time that one fits in this.
_WHOLE_ROW_BYTES = 2**22


def aligned_empty(shape: tuple[int, ...], dtype: type) -> Array:
    """Allocate an array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


class Columns:
    """The table that the kernels read: coordinates, bias, floor, then any values."""

    def __init__(self, y: Array, dtype: type, values: Array | None = None) -> None:
        self.count, self.dimension = y.shape
        lanes = PACK_BYTES // np.dtype(dtype).itemsize
        fields = self.dimension + 2 + (0 if values is None else values.shape[1])
        self.table = aligned_empty((-(-self.count // lanes), fields, lanes), dtype)
        self.table[-1] = 0.0
        self._padded: Array = np.empty((2, len(self.table), lanes), dtype)
        self._padded[0], self._padded[1] = -np.inf, np.inf
        self.index = np.arange(self.count)
        self.chunk = max(1, min(CHUNK_BYTES // PACK_BYTES, 2**18 // (fields * PACK_BYTES)))
        self._write(0, y)
        if values is not None:
            self._write(self.dimension + 2, values)

    def set_bias(self, bias: Array, floor: Array | None = None) -> None:
        """Write the bias and the floor, given in natural logarithms."""
        flat = self._padded.reshape(2, -1)
        flat[0, : self.count] = bias * LOG2_E
        self.table[:, self.dimension] = self._padded[0]
        if floor is not None:
            flat[1, : self.count] = floor * LOG2_E
            self.table[:, self.dimension + 1] = self._padded[1]

    def _write(self, field: int, columns: Array) -> None:
        lanes, width = self.table.shape[2], columns.shape[1]
        full, rest = divmod(self.count, lanes)
        fields = self.table[:, field : field + width].transpose(0, 2, 1)
        fields[:full] = columns[: full * lanes].reshape(full, lanes, width)
        fields[-1, :rest] = columns[full * lanes :]


class Scratch:
    """One worker's room: for logits, and for the columns in reach of a tile and of a branch."""

    def __init__(self, columns: Columns) -> None:
        self._columns, (packs, _, lanes) = columns, columns.table.shape
        self._shape, self._dtype = (packs, lanes), columns.table.dtype.type
        self.no_spare = columns.table[:0], columns.index[:0]
        # More rows share each load of the table. Whole rows are held until their sums are known,
        # unless they would fall out of the cache and computing them twice is quicker.
        d = columns.dimension
        self.height = 4 * max(1, min(8, d // 5))
        most = max(_BLOCK_BYTES, _BLOCK_BYTES * d**2 // 32**2) // PACK_BYTES
        least = max(2 * packs, MOST_ROWS_AT_ONCE * min(packs, columns.chunk))
        size = max(least, min(self.height * packs, most))
        self.room = aligned_empty((size, lanes), self._dtype)

    @cached_property
    def whole_rows(self) -> Array:
        fours = min(self.height // 4, _WHOLE_ROW_BYTES // (self._shape[0] * PACK_BYTES))
        return aligned_empty((4 * max(1, fours), *self._shape), self._dtype)

    @cached_property
    def column_sums(self) -> Array:
        return aligned_empty((2, *self._shape), self._dtype)

    @cached_property
    def tile_spare(self) -> tuple[Array, Array]:
        return self._spare()

    @cached_property
    def branch_spare(self) -> tuple[Array, Array]:
        return self._spare()

    @cached_property
    def bounds(self) -> Array:
        return aligned_empty(self._shape, self._dtype)

    @cached_property
    def peaks(self) -> Array:
        return aligned_empty(self._shape, self._dtype)

    def _spare(self) -> tuple[Array, Array]:
        table = self._columns.table
        return aligned_empty(table.shape, table.dtype.type), np.empty_like(self._columns.index)


class Rows:
    """Rows in the order in which the kernels take them, and each worker's batches of tiles."""

    def __init__(
        self, x: Array, columns: int, *, values: int = 0, may_skip: bool = True, again: bool = False
    ) -> None:
        n, d = x.shape
        row_work = work(1, columns, d + values)
        workers = 1
        if n * row_work > 2 * _WORK_WORTH_A_THREAD:
            workers = min(thread_limit(), int(n * row_work / _WORK_WORTH_A_THREAD), -(-n // 4))
        batch_rows = max(4, int(_WORK_BETWEEN_INTERRUPTS / row_work))

        may_skip = may_skip and min(n, columns) >= _FEWEST_SKIPPING_POINTS
        self.boxes = may_skip and n * columns >= _FEWEST_SKIPPING_PAIRS.get(d, math.inf)
        self.peaks = may_skip and again and not self.boxes and n * columns > _FEWEST_PAIRS_FOR_PEAKS
        # Among many rows a batch is a branch of the tree, and is narrowed before its tiles are.
        self.branches = self.boxes and n >= 8 * _BRANCH_ROWS * math.sqrt(workers)
        self.order: Array | None = None
        if self.boxes:
            tree = kd_order(x, np.ones(n), _TILE_ROWS)
            self.order, tiles = tree.order, _spans(tree.runs(_TILE_ROWS))
            if self.branches:
                longest = min(_BRANCH_ROWS, max(_TILE_ROWS, 4 * batch_rows))
                ends = np.searchsorted(tiles[:, 0], tree.runs(longest))
                batches = [tiles[start:stop] for start, stop in pairwise(ends)]
        elif self.peaks:
            longest = min(_MOST_PEAK_ROWS, max(_FEWEST_PEAK_ROWS, n // 32), -(-n // (2 * workers)))
            longest = max(longest, n // _MOST_BRANCHES)
            tree = kd_order(x, np.ones(n), longest)
            self.order, bounds = tree.order, _merged(tree.runs(longest), longest)
            self.branch_starts = bounds[:-1]
            tile_rows = min(batch_rows, _MOST_PEAK_ROWS)
            batches = [_even(a, b, -(-(b - a) // tile_rows)) for a, b in pairwise(bounds)]
        else:
            tiles = _even(0, n, workers * -(-n // (workers * min(batch_rows, _DENSE_TILE_ROWS))))
        if not (self.branches or self.peaks):
            count = min(len(tiles), workers * -(-n // (workers * batch_rows)))
            batches = [tiles[start::count].copy() for start in range(count)]
        self.points = self.arranged(x)
        # A fixed deal, so that sums are taken in the same order on every run.
        self.shares = [batches[worker::workers] for worker in range(workers)]

    def scaled(self, scale: float, dtype: type) -> Array:
        """Return the rows times a scale given in natural logarithms."""
        return np.multiply(self.points, scale * LOG2_E, out=np.empty(self.points.shape, dtype))

    def arranged(self, values: Array) -> Array:
        """Put per-row values in the kernels' order."""
        return values if self.order is None else values[self.order]

    def restored(self, values: Array) -> Array:
        """Put per-row values back in the caller's order."""
        if self.order is None:
            return values
        result = np.empty_like(values)
        result[self.order] = values
        return result


def _spans(bounds: Array) -> Array:
    spans = np.empty((len(bounds) - 1, 2), np.intp)
    spans[:, 0], spans[:, 1] = bounds[:-1], bounds[1:]
    return spans


def _even(start: int, stop: int, count: int) -> Array:
    return _spans(start + np.arange(count + 1) * (stop - start) // count)


def _merged(bounds: Array, longest: int) -> Array:
    """Join neighbouring runs while they are short: outliers leave many runs of a few rows."""
    kept = [bounds[0]]
    for start, stop in pairwise(bounds):
        if stop - kept[-1] > longest:
            kept.append(start)
    return np.array([*kept, bounds[-1]])
