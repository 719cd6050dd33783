"""Drive the kernels over batches of tiles."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..._utils.threads import run_shares
from ..._utils.typing import Array
from ..protocol import Averager, Draw, Logits, Pairs, Sample, Sweep
from . import averaging, entries, selection, sweeping, thinning
from .cache import KernelCache
from .layout import LOG2_E, Columns, Rows, Scratch
from .narrowing import narrow
from .peaks import Peaks, no_peaks
from .sampled import SampledPairs
from .sampling import no_sample, sample_to_fill
from .truncated import TruncatedKernel


def _reduce(
    kernel: Callable[..., None],
    x: Array,
    rows: Rows,
    columns: Columns,
    scratches: list[Scratch],
    arguments: Callable[[int], tuple[Any, ...]],
    *,
    boxes: bool,
    peaks: Peaks | None = None,
) -> tuple[Array, Array]:
    """Run a kernel on all rows, and return their log-sum-exp and lost probability."""
    lse, lost = np.empty(len(x)), np.zeros(len(x))

    def share(worker: int) -> Iterator[None]:
        scratch = scratches[worker]
        spare = scratch.tile_spare if boxes else scratch.no_spare
        rest = columns.chunk, scratch.room, *spare, lse, lost, *arguments(worker)
        for tiles in rows.shares[worker]:
            table, index = columns.table, columns.index
            branch = slice(tiles[0, 0], tiles[-1, 1])
            if peaks:
                table, index, lost[branch] = peaks.narrow(branch, columns, scratch)
                for tile in tiles[:, None]:
                    kernel(x, tile, table, index, *rest)
                    yield
                peaks.remember(branch, index, scratch, lse, lost)
                continue
            if boxes and rows.branches:
                table, index, lost[branch] = narrow(
                    x[branch], table, index, scratch.room, *scratch.branch_spare
                )
            kernel(x, tiles, table, index, *rest)
            yield

    run_shares(share, len(rows.shares))
    return lse, lost


class _Pairs:
    def __init__(self, x: Array, y: Array) -> None:
        self._rows, self._y = Rows(x, len(y), again=True), y
        self._dtype: type | None = None
        self._scale: float | None = None
        self._cache = KernelCache(self._rows, y.shape)
        self._peaks = Peaks(self._rows, len(y)) if self._rows.peaks else None

    def log_sums(self, logits: Logits) -> tuple[Array, Array]:
        no_mass = np.empty((len(self._rows.shares), 2, 0))
        no_weights = np.zeros(len(self._rows.points))
        return self._run(logits, no_weights, 0.0, no_mass, no_sample(logits.dtype))

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, draw: Draw | None = None
    ) -> Sweep:
        rows, sample = self._rows, no_sample(logits.dtype)
        if draw:
            order = np.arange(len(log_mass)) if rows.order is None else rows.order
            sample = sample_to_fill(draw, order, logits.dtype)
        sums = np.zeros((len(rows.shares), 2, len(self._y)))
        lse, lost = self._run(logits, rows.arranged(log_mass) * LOG2_E, damping, sums, sample)
        mass, overlap = sums.sum(axis=0) if len(sums) > 1 else sums[0]
        return Sweep(lse, mass, overlap, lost, Sample(*sample[-3:]) if draw else None)

    def _run(
        self, logits: Logits, log_mass: Array, damping: float, sums: Array, sample: tuple[Any, ...]
    ) -> tuple[Array, Array]:
        rows, peaks, dtype = self._rows, self._peaks, logits.dtype
        drawing = len(sample[-1]) > 0
        if dtype is not self._dtype:
            self._columns = Columns(self._y, dtype)
            self._scratches = [Scratch(self._columns) for _ in rows.shares]
            self._truncated = TruncatedKernel(rows, self._columns, self._scratches)
            self._dtype, self._scale = dtype, None
        if logits.scale != self._scale:
            self._x, self._scale = rows.scaled(logits.scale, dtype), logits.scale
        keeping = logits.often and not drawing
        if keeping and (found := self._from_kept_terms(logits, log_mass, damping, sums)):
            return rows.restored(found[0]), rows.restored(found[1])

        self._columns.set_bias(logits.bias, logits.floor)
        cache = self._cache.open(logits, self._columns, wanted=keeping)
        if peaks:
            peaks.begin(logits)

        def arguments(worker: int) -> tuple[Any, ...]:
            scratch = self._scratches[worker]
            to_fill = cache, peaks.to_fill(scratch) if peaks else no_peaks(dtype), sample
            own = scratch.height, scratch.column_sums, sums[worker]
            return log_mass, float(damping), *own, *to_fill

        operands = self._x, rows, self._columns, self._scratches, arguments
        boxes = rows.boxes and logits.floor is not None
        lse, lost = _reduce(sweeping.sweep, *operands, boxes=boxes, peaks=peaks)
        if peaks:
            peaks.finish(logits, lse)
        if cache.size:
            self._cache.filled(logits, lse / LOG2_E)
        return rows.restored(lse / LOG2_E), rows.restored(lost)

    def _from_kept_terms(
        self, logits: Logits, log_mass: Array, damping: float, sums: Array
    ) -> tuple[Array, Array] | None:
        """Sweep the whole kernel or the truncated one, if either serves."""
        if self._cache.serves(logits):
            blocks = [scratch.column_sums for scratch in self._scratches]
            lse = self._cache.sweep(logits, log_mass, float(damping), blocks, sums)
            return lse, np.zeros(len(lse))
        truncated = functools.partial(self._truncated.sweep, logits, log_mass, float(damping), sums)
        return truncated() or (truncated() if self._truncated.choose(self._x, logits) else None)


class _Averager:
    def __init__(self, y: Array, logits: Logits, values: Array) -> None:
        self._columns = Columns(y, logits.dtype, None if values is y else values)
        self._columns.set_bias(logits.bias, logits.floor)
        self._field = 0 if values is y else y.shape[1] + 2
        self._width, self._logits = values.shape[1], logits

    def __call__(self, x: Array) -> tuple[Array, Array]:
        columns, logits = self._columns, self._logits
        rows = Rows(x, columns.count, values=self._width, may_skip=logits.floor is not None)
        scratches = [Scratch(columns) for _ in rows.shares]
        out = np.empty((len(x), self._width))
        operands = rows.scaled(logits.scale, logits.dtype), rows, columns, scratches
        lse, _ = _reduce(
            averaging.average, *operands, lambda _: (self._field, out), boxes=rows.boxes
        )
        return rows.restored(lse / LOG2_E), rows.restored(out)


class NumbaBackend:
    """The CPU backend, which needs no C compiler."""

    name = "numba"
    on_gpu = False
    lead = 1.0
    select, draw = staticmethod(selection.select), staticmethod(selection.draw)
    fill, times_sparse = staticmethod(entries.fill), staticmethod(entries.times_sparse)
    heaviest, heaviest_of = staticmethod(thinning.heaviest), staticmethod(thinning.heaviest_of)

    def bind(self, x: Array, y: Array) -> Pairs:
        return _Pairs(x, y)

    def bind_sample(self, sample: Sample, bias: Array) -> Pairs:
        return SampledPairs(sample, bias)

    def averager(self, y: Array, logits: Logits, values: Array) -> Averager:
        return _Averager(y, logits, values)
