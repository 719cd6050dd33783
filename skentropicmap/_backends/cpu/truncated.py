"""Keep only the pairs that carry mass, where they are few, and sweep those while the bias drifts.

A pair was dropped because its term was below 2^floorⱼ of its row's largest. Since then column j's
terms have grown by a known factor, which bounds what the dropped pairs can hold now.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._utils.jit import jit, jit_sums
from ..._utils.threads import run_shares
from ..._utils.typing import Array
from ..protocol import Logits
from .kernels import whole_rows
from .layout import LOG2_E, Columns, Rows, Scratch
from .simd import exp2, first_lane, fma, lanes_at_least, largest, load, load_two, maximum, store
from .sweeping import row_mass

_MOST_PAIRS, _MOST_FOR_EACH_POINT = 2**24, 600
_FEWEST_PAIRS = 2e5
# A kept pair costs about five times as much as a pair of a dense sweep, and must first be picked.
_DENSEST = 0.1
# Pairs are kept this far below the floor, in natural logarithms, to leave room for drift.
_MARGIN = 5.0
_PROBE_ROWS = 16
# The pairs serve while the mean row loses no more than the floor allows, and no row or column
# this many times as much.
_WORST_OVER_MEAN = 100.0


class TruncatedKernel:
    """Each row's heavy terms at one bias, in one pair of arrays for each worker."""

    def __init__(self, rows: Rows, columns: Columns, scratches: list[Scratch]) -> None:
        self._rows, self._columns, self._scratches = rows, columns, scratches
        pairs = len(rows.points) * columns.count
        linear = _MOST_FOR_EACH_POINT * (len(rows.points) + columns.count)
        self._room = int(min(1.5 * _DENSEST * pairs, linear, _MOST_PAIRS))
        self._pays = pairs >= _FEWEST_PAIRS and not rows.boxes
        self._arenas: list[tuple[Array, Array]] = []
        self._logits: Logits | None = None

    def choose(self, x: Array, logits: Logits) -> bool:
        """Pick the pairs for these logits, and tell whether they were few enough."""
        self._logits, rows, columns = None, self._rows, self._columns
        if not self._pays or logits.floor is None:
            return False
        columns.set_bias(logits.bias, logits.floor - _MARGIN)
        spans, tops = np.empty((len(x), 2), np.intp), np.empty(len(x))

        def arena(size: int) -> tuple[Array, Array]:
            size += columns.table[:, 0].size + 64  # `_keep` wants room for a whole row more
            return np.empty(size, np.uint32), np.empty(size, logits.dtype)

        def keep(x: Array, tiles: Array, worker: int, into: tuple[Array, Array], end: int) -> int:
            block = self._scratches[worker].whole_rows
            return int(
                _keep(x, tiles, columns.table, columns.chunk, block, *into, spans, tops, end)
            )

        some = np.ascontiguousarray(x[:: max(1, len(x) // _PROBE_ROWS)])
        trial = arena(self._room * len(some) // len(x))
        expected = keep(some, np.array([[0, len(some)]]), 0, trial, 0) * len(x) / len(some)
        if not 0 < expected < self._room / 1.5:
            return False
        # Where pairs are few, a wider margin is cheap. Each unit adds about a fifth more.
        wider = min(14.0, max(0.0, 5 * math.log(self._room / 8 / expected)))
        floor = logits.floor - _MARGIN - wider
        columns.set_bias(logits.bias, floor)
        ends = [0] * len(rows.shares)
        self._arenas = self._arenas or [arena(self._room // len(ends)) for _ in ends]

        def share(worker: int) -> Iterator[None]:
            for tiles in rows.shares[worker]:
                if min(ends) >= 0:
                    ends[worker] = keep(x, tiles, worker, self._arenas[worker], ends[worker])
                    yield

        run_shares(share, len(ends))
        if min(ends) < 0:  # the probe missed the crowded rows, and would again
            self._pays = False
            return False
        self._logits = logits._replace(bias=logits.bias.copy())
        self._limits, self._spans, self._tops = np.exp(floor), spans, tops
        return True

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, sums: Array
    ) -> tuple[Array, Array] | None:
        """Fill the column sums and return `lse` and `lost`, unless too much may be lost."""
        held, shares = self._logits, self._rows.shares
        if held is None or logits.floor is None or held.scale != logits.scale:
            return None
        drift = logits.bias - held.bias
        top = drift.max()
        scaling = np.exp(np.maximum(drift - top, -300.0))
        inverses, lse = np.empty(len(log_mass)), self._tops + top * LOG2_E
        pairs = np.zeros((*sums.shape[::2], 2))

        def share(worker: int) -> Iterator[None]:
            kept = *self._arenas[worker], self._spans
            for tiles in shares[worker]:
                _sweep(*kept, tiles, scaling, log_mass, damping, lse, inverses, pairs[worker])
                yield

        run_shares(share, len(shares))
        # No dropped pair has a probability above boundsⱼ·inversesᵢ.
        bounds, allowed, typical = self._limits * scaling, np.exp(logits.floor), inverses.mean()
        if (
            max(typical, inverses.max() / _WORST_OVER_MEAN) * bounds.sum() > allowed.sum()
            or (typical * bounds > _WORST_OVER_MEAN * allowed).any()
        ):
            return None
        if sums.size:
            sums[:, 0], sums[:, 1] = pairs[..., 0] * scaling, pairs[..., 1] * scaling**2
        return lse / LOG2_E, inverses * bounds.sum()


@jit
def _keep(
    x: Array,
    tiles: Array,
    table: Array,
    chunk: int,
    block: Array,
    columns: Array,
    terms: Array,
    spans: Array,
    tops: Array,
    end: int,
) -> int:
    """Append each row's terms that reach the floor. Return the new end, or −1 if out of room."""
    packs, _, lanes = table.shape
    height, floor_field, group = len(block), x.shape[1] + 1, 64 // lanes
    for t in range(len(tiles)):
        for start in range(tiles[t, 0], tiles[t, 1], height):
            rows = min(height, tiles[t, 1] - start)
            whole_rows(x, start, rows, table, chunk, block)
            for r in range(rows):
                if end + (packs + 1) * lanes > len(terms):
                    return -1
                highest = load(block, (r, 0, 0))
                for p in range(packs):
                    highest = maximum(highest, load(block, (r, p, 0)))
                top, row, first = largest(highest), block[r].ravel(), end
                place = np.uint64(end)
                for head in range(0, packs, group):  # 64 columns to a branch
                    found = 0
                    for p in range(head, min(packs, head + group)):
                        floor = load(table, (p, floor_field, 0))
                        found |= (
                            lanes_at_least(load(block, (r, p, 0)) - top, floor)
                            << (p - head) * lanes
                        )
                    while found:
                        column = np.uint64(head * lanes + first_lane(found))
                        found &= found - 1
                        columns[place], terms[place] = column, row[column]
                        place += np.uint64(1)
                end = int(np.intp(place))
                for k in range(first, end, lanes):
                    store(terms, (k,), exp2(load(terms, (k,)) - top))
                spans[start + r, 0], spans[start + r, 1], tops[start + r] = first, end, top
    return end


@jit_sums
def _sweep(
    columns: Array,
    terms: Array,
    spans: Array,
    tiles: Array,
    scaling: Array,
    log_mass: Array,
    damping: float,
    lse: Array,
    inverses: Array,
    sums: Array,
) -> None:
    """Sweep the kept terms, with their columns scaled. The caller scales the column sums."""
    weights = np.zeros((2, 2))
    for t in range(len(tiles)):
        for i in range(tiles[t, 0], tiles[t, 1]):
            own_columns, own_terms = (
                columns[spans[i, 0] : spans[i, 1]],
                terms[spans[i, 0] : spans[i, 1]],
            )
            total = 0.0
            for k in range(len(own_terms)):
                total += own_terms[k] * scaling[own_columns[k]]
            lse[i] += math.log2(total)
            inverse = inverses[i] = 1.0 / total
            weights[0, 0] = weights[1, 1] = row_mass(log_mass[i], damping, lse[i])
            for_mass, for_overlap = load_two(weights, (0, 0)), load_two(weights, (1, 0))
            for k in range(len(own_terms) if sums.size else 0):
                p, at = own_terms[k] * inverse, (own_columns[k], 0)
                store(sums, at, fma(p, fma(p, for_overlap, for_mass), load_two(sums, at)))
