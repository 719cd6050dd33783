"""Sweep a sample of the pairs as if it were all of them."""

from collections.abc import Iterator

import numpy as np

from ..._utils.jit import jit
from ..._utils.threads import run_shares, thread_limit
from ..._utils.typing import Array
from ..protocol import Draw, Logits, Sample, Sweep
from .layout import LOG2_E
from .simd import fma, load_two, store
from .sweeping import row_mass

_PAIRS_WORTH_A_THREAD = 150_000
# Factors stay above e to minus this, so that their squares and inverses are finite.
_WIDEST_DRIFT = 300.0


class SampledPairs:
    """A sample of the conditionals at one bias. Another bias only rescales its columns."""

    def __init__(self, sample: Sample, bias: Array) -> None:
        self._sample, self._bias = sample, bias
        workers = sample.columns.size // _PAIRS_WORTH_A_THREAD
        workers = min(workers, thread_limit()) if workers > 1 else 1
        self._bounds = np.arange(workers + 1) * len(sample.counts) // workers
        self._sums = np.empty((workers, len(bias), 2))

    def log_sums(self, logits: Logits) -> tuple[Array, Array]:
        sweep = self.sweep(logits, np.zeros(len(self._sample.counts)), 0.0)
        return sweep.lse, sweep.lost

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, draw: Draw | None = None
    ) -> Sweep:
        drift = logits.bias - self._bias
        top = drift.max()
        factors, totals = np.exp(np.maximum(drift - top, -_WIDEST_DRIFT)), np.empty(len(log_mass))
        masses = LOG2_E * (log_mass + damping * top)

        def share(worker: int) -> Iterator[None]:
            rows = self._bounds[worker : worker + 2]
            _sweep(*self._sample, *rows, factors, masses, damping, totals, self._sums[worker])
            yield

        run_shares(share, len(self._sums))
        mass, overlap = (self._sums.sum(axis=0) if len(self._sums) > 1 else self._sums[0]).T
        lse = np.log(totals) + top
        return Sweep(lse, mass * factors, overlap * factors * factors, np.zeros(len(lse)))


@jit
def _sweep(
    columns: Array,
    estimates: Array,
    counts: Array,
    start: int,
    stop: int,
    factors: Array,
    log_mass: Array,
    damping: float,
    totals: Array,
    sums: Array,
) -> None:
    """Sweep some rows. The caller multiplies the column sums by the factors and their squares."""
    weights, one = np.zeros((2, 2)), np.uint64(1)
    sums.fill(0.0)
    for i in range(start, stop):
        # Two running sums hide the additions' latency. Vector gathers are slower than either.
        count, even, odd = np.uint64(counts[i]), 0.0, 0.0
        for k in range(one, count, one + one):
            even += estimates[i, k - one] * factors[np.uint32(columns[i, k - one])]
            odd += estimates[i, k] * factors[np.uint32(columns[i, k])]
        if count & one:
            even += estimates[i, count - one] * factors[np.uint32(columns[i, count - one])]
        totals[i], inverse = even + odd, 1.0 / (even + odd)
        mass = row_mass(log_mass[i], damping, np.log2(totals[i]) if damping else 0.0)
        weights[0, 0], weights[1, 1] = mass * inverse, mass * inverse * inverse
        for_mass, for_overlap = load_two(weights, (0, 0)), load_two(weights, (1, 0))
        for k in range(count):
            p, at = estimates[i, k], (np.uint32(columns[i, k]), 0)
            store(sums, at, fma(p, fma(p, for_overlap, for_mass), load_two(sums, at)))
