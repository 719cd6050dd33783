"""Keep a sweep's terms, where reading them back is quicker than computing them again."""

import math
from collections.abc import Iterator

import numpy as np

from ..._utils.jit import jit
from ..._utils.threads import run_shares
from ..._utils.typing import Array
from ..protocol import Logits
from .layout import LOG2_E, Columns, Rows, aligned_empty
from .simd import filled, fma, load, store, total
from .sweeping import CACHE_GAIN, LIGHTEST32, collect_sums, row_mass

BUDGET_BYTES = 2**28
_LOWEST_DIMENSION = 16
_LEAST_WORK = 1e7
# Terms below 2^−80 are not kept. A bias that has drifted by 2^40 leaves them below 2^−40.
_WIDEST_DRIFT = 40 / LOG2_E


def may_be_kept(n: int, m: int, d: int, dtype: type) -> bool:
    """Tell whether a kernel's terms fit in the budget, and are worth keeping."""
    pays = d >= _LOWEST_DIMENSION and n * m * d >= _LEAST_WORK
    return pays and dtype is np.float32 and 4 * n * m <= BUDGET_BYTES


class KernelCache:
    """The float32 conditionals at one bias. Another bias only rescales their columns."""

    def __init__(self, rows: Rows, shape: tuple[int, ...]) -> None:
        self._rows, self._d = rows, shape[1]
        self._terms: Array | None = None
        self._logits: Logits | None = None

    def open(self, logits: Logits, columns: Columns, *, wanted: bool) -> Array:
        """Return the array for a sweep to fill, which is empty if caching doesn't pay."""
        packs, _, lanes = columns.table.shape
        shape = len(self._rows.points), packs, lanes
        self._logits, self._index = None, columns.index
        kept = may_be_kept(shape[0], packs * lanes, self._d, logits.dtype)
        if not (wanted and kept) or self._rows.peaks:
            return np.empty((0, 0, 0), logits.dtype)
        if self._terms is None:
            self._terms = aligned_empty(shape, np.float32)
        return self._terms

    def filled(self, logits: Logits, lse: Array) -> None:
        """Note what the terms now hold."""
        self._logits, self._lse = logits._replace(bias=logits.bias.copy()), lse * LOG2_E

    def serves(self, logits: Logits) -> bool:
        """Tell whether the terms are close enough to these logits."""
        held = self._logits
        return (
            held is not None
            and (held.scale, held.dtype) == (logits.scale, logits.dtype)
            and bool(np.ptp(logits.bias - held.bias) <= _WIDEST_DRIFT)
        )

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, blocks: list[Array], sums: Array
    ) -> Array:
        """Fill each worker's column sums, and return the rows' log-sum-exp."""
        terms, held, shares = self._terms, self._logits, self._rows.shares
        assert terms is not None
        assert held is not None
        drift = logits.bias - held.bias
        top = drift.max()
        padded = np.zeros(terms.shape[1:], np.float32)
        scaling = padded.reshape(-1)[: len(drift)]
        scaling[:] = np.exp(drift - top)
        lse = self._lse + top * LOG2_E

        def share(worker: int) -> Iterator[None]:
            for tiles in shares[worker]:
                _sweep(
                    terms,
                    tiles,
                    padded,
                    self._index,
                    blocks[worker],
                    lse,
                    log_mass,
                    damping,
                    sums[worker],
                )
                yield

        run_shares(share, len(shares))
        if sums.size:
            sums *= scaling
            sums[:, 1] *= scaling
        return lse / LOG2_E


@jit
def _sweep(
    cache: Array,
    tiles: Array,
    scaling: Array,
    index: Array,
    block: Array,
    lse: Array,
    log_mass: Array,
    damping: float,
    mass: Array,
) -> None:
    """Sweep cached terms whose columns are multiplied by `scaling`, adding to `lse`.

    The caller multiplies the column sums by the scaling and by its square.
    """
    packs = len(scaling)
    zeros = filled(load(scaling, (0, 0)), 0.0)
    sums, inverses, weights = np.empty(4), np.empty(4, cache.dtype), np.empty(4, cache.dtype)
    for t in range(len(tiles)):
        block.fill(LIGHTEST32)
        stop = tiles[t, 1]
        for i in range(tiles[t, 0], stop, 4):
            i1, i2, i3 = min(i + 1, stop - 1), min(i + 2, stop - 1), min(i + 3, stop - 1)
            s0 = s1 = s2 = s3 = zeros + LIGHTEST32
            for p in range(packs):
                factors = load(scaling, (p, 0))
                s0 = fma(load(cache, (i, p, 0)), factors, s0)
                s1 = fma(load(cache, (i1, p, 0)), factors, s1)
                s2 = fma(load(cache, (i2, p, 0)), factors, s2)
                s3 = fma(load(cache, (i3, p, 0)), factors, s3)
            sums[0], sums[1], sums[2], sums[3] = total(s0), total(s1), total(s2), total(s3)
            rows = min(4, stop - i)
            for r in range(rows):
                lse[i + r] += math.log2(sums[r] / CACHE_GAIN)
                inverses[r] = 1.0 / sums[r]
                weights[r] = row_mass(log_mass[i + r], damping, lse[i + r]) * inverses[r]
            for p in range(packs if mass.size else 0):
                masses, squares = load(block, (0, p, 0)), load(block, (1, p, 0))
                for r in range(rows):
                    terms = load(cache, (i + r, p, 0))
                    flow = fma(weights[r], terms, zeros + LIGHTEST32)
                    masses, squares = (
                        masses + flow,
                        fma(fma(inverses[r], terms, zeros), flow, squares),
                    )
                store(block, (0, p, 0), masses)
                store(block, (1, p, 0), squares)
        collect_sums(block, index, mass)
