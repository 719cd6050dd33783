"""Keep the fewest entries of each row that hold a share of its sum.

Sorting a row would take far longer than computing it. So a subsample suggests a threshold, one pass
collects what reaches it, and a histogram of those leaves only a few entries to sort.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..._utils.jit import jit, jit_helper
from ..._utils.threads import run_shares
from ..._utils.typing import Array
from ..protocol import Kept, Logits
from .entries import NOTHING
from .kernels import exponentiate, whole_rows
from .layout import LOG2_E, Columns, Rows, Scratch, aligned_empty
from .narrowing import narrow
from .simd import PACK_BYTES, first_lane, lanes_at_least, load

_LANES = PACK_BYTES // 8
# Skipped pairs hold at most this share of what may be left out.
_SKIP = 1e-6
# The subsample has about so many entries, counted by octaves below the row's largest.
_SAMPLED, _OCTAVES = 1024, 64
# It aims to leave out this share of what may be, or to find this multiple of k and a few more.
_AIMED_TAIL, _AIMED_MULTIPLE, _A_FEW = 0.7, 2.0, 4.0
# A threshold that proves too high falls by this factor, and then by its square.
_FALL = 4.0
_BINS, _MANTISSA_BITS = 512, 52


class _Room(NamedTuple):
    """One worker's candidates for a row, and the entries kept for a block of rows."""

    candidates: Array
    places: Array
    values: Array
    columns: Array

    @classmethod
    def of(cls, rows: int, width: int) -> "_Room":
        candidates, places = np.empty(width), np.empty(width, np.int32)
        return cls(candidates, places, np.empty(rows * width), np.empty(rows * width, np.int32))

    def kept(self, rows: Array, counts: Array) -> Kept:
        size = counts.sum()
        return Kept(rows, counts, self.columns[:size].copy(), self.values[:size].copy())


def heaviest(
    x: Array,
    y: Array,
    logits: Logits,
    offsets: Array,
    limits: tuple[float, int],
    take: Callable[[Kept], None],
) -> None:
    mass = limits[0]
    rows, columns = Rows(x, len(y), may_skip=mass < 1), Columns(y, np.float64)
    floor = np.full(len(y), math.log(_SKIP * (1 - mass) / len(y))) if rows.boxes else None
    columns.set_bias(logits.bias, floor)
    scaled, powers = rows.scaled(logits.scale, np.float64), rows.arranged(offsets) * LOG2_E
    order = np.arange(len(x)) if rows.order is None else rows.order

    def share(worker: int) -> Iterator[None]:
        scratch = Scratch(columns)
        room, held = (
            _Room.of(len(scratch.whole_rows), scratch.whole_rows[0].size),
            scratch.whole_rows,
        )
        for start, stop in np.concatenate(rows.shares[worker]):
            table, index = columns.table, columns.index
            if rows.boxes:
                spare = scratch.room, *scratch.tile_spare
                table, index, _ = narrow(scaled[start:stop], table, index, *spare)
            height = held.size // (4 * len(table) * _LANES) * 4
            block = held.ravel()[: height * len(table) * _LANES].reshape(height, -1, _LANES)
            for first in range(start, stop, height):
                own = slice(first, min(stop, first + height))
                operands = scaled[own], table, index, columns.chunk, block, powers[own]
                take(room.kept(order[own], _of_logits(*operands, *limits, *room)))
                yield

    run_shares(share, len(rows.shares))


def heaviest_of(dense: Array, rows: Array, limits: tuple[float, int]) -> Kept:
    padded = aligned_empty((-(-dense.shape[1] // _LANES) * _LANES,), np.float64)
    room = _Room.of(len(dense), len(padded))
    return room.kept(rows, _of_entries(np.ascontiguousarray(dense), padded, *limits, *room))


@jit
def _of_logits(
    x: Array,
    table: Array,
    index: Array,
    chunk: int,
    block: Array,
    offsets: Array,
    mass: float,
    k: int,
    candidates: Array,
    places: Array,
    values: Array,
    columns: Array,
) -> Array:
    counts, end = np.zeros(len(x), np.intp), 0
    whole_rows(x, np.intp(0), len(x), table, chunk, block)
    for r in range(len(x)):
        top, total = exponentiate(block, r, np.intp(0), len(table), -np.inf)
        factor = np.exp2(top + offsets[r])
        if factor > 0.0:
            counts[r] = _pick(block[r].ravel(), total, mass, k, candidates, places)
        for c in range(counts[r]):
            values[end + c], columns[end + c] = factor * candidates[c], index[np.uint32(places[c])]
        end += counts[r]
    return counts


@jit
def _of_entries(
    dense: Array,
    terms: Array,
    mass: float,
    k: int,
    candidates: Array,
    places: Array,
    values: Array,
    columns: Array,
) -> Array:
    counts, end = np.zeros(len(dense), np.intp), 0
    terms.fill(0.0)
    for r in range(len(dense)):
        top = np.abs(dense[r]).max()
        if top > 0.0:
            for j in range(dense.shape[1]):
                terms[j] = abs(dense[r, j]) / top
            counts[r] = _pick(terms, terms.sum(), mass, k, candidates, places)
        for c in range(counts[r]):
            values[end + c], columns[end + c] = dense[r, places[c]], places[c]
        end += counts[r]
    return counts


@jit_helper
def _pick(terms: Array, total: float, mass: float, k: int, found: Array, places: Array) -> int:
    """Write a row's heaviest terms and their places, in the row's order. Its largest is 1."""
    wanted = mass * total if mass < 1.0 else np.inf
    threshold, fall = _suggested(terms, (1.0 - mass) * total, k), _FALL
    while True:
        count, held = 0, 0.0
        for start in range(0, len(terms), _LANES):
            lanes = lanes_at_least(load(terms, (start,)), threshold)
            while lanes:
                place = np.uint64(start + first_lane(lanes))
                lanes &= lanes - 1
                found[np.uint64(count)], places[np.uint64(count)] = terms[place], place
                count, held = count + 1, held + terms[place]
        if held >= wanted or count >= k:
            break
        if threshold <= NOTHING:
            return count
        threshold, fall = max(NOTHING, threshold / fall), fall * fall

    least, ties = _lightest_kept(found[:count], threshold, wanted, k)
    kept = np.uint64(0)
    for c in range(count):
        tied = (found[c] == least) & (ties > 0)
        found[kept], places[kept] = found[c], places[c]
        kept, ties = kept + np.uint64((found[c] > least) | tied), ties - tied
    return int(np.intp(kept))


@jit_helper
def _suggested(terms: Array, tail: float, k: int) -> float:
    """Guess a threshold just below the lightest term to keep, if `tail` may be left out."""
    stride = 1 + len(terms) // _SAMPLED
    sums, counts, bits = np.zeros(_OCTAVES), np.zeros(_OCTAVES), terms.view(np.int64)
    one = np.float64(1.0).view(np.int64) >> _MANTISSA_BITS
    for start in range(0, len(terms), stride * _LANES):
        for j in range(start, start + _LANES):
            octave = min(_OCTAVES - 1, max(0, one - (bits[j] >> _MANTISSA_BITS)))
            sums[octave] += terms[j]
            counts[octave] += 1.0
    by_mass, left = _OCTAVES - 1, 0.0
    while by_mass and stride * (left + sums[by_mass]) < _AIMED_TAIL * tail:
        by_mass, left = by_mass - 1, left + sums[by_mass]
    by_count, reached = 0, counts[0]
    while by_count < _OCTAVES - 1 and reached < _AIMED_MULTIPLE * k / stride + _A_FEW:
        by_count, reached = by_count + 1, reached + counts[by_count + 1]
    return max(min(2.0**-by_mass, tail), 2.0**-by_count)


@jit_helper
def _lightest_kept(found: Array, threshold: float, wanted: float, k: int) -> tuple[float, int]:
    """Return the lightest term that is needed, and how many of those that equal it."""
    bits, lowest = found.view(np.int64), np.float64(threshold).view(np.int64)
    shift = 0
    while (np.float64(2.0).view(np.int64) - lowest) >> shift >= _BINS:
        shift += 1
    sums, counts = np.zeros(_BINS), np.zeros(_BINS, np.intp)
    for c in range(len(found)):
        own = np.uint64((bits[c] - lowest) >> shift)
        sums[own] += found[c]
        counts[own] += 1
    last, held, count = _BINS - 1, 0.0, 0
    while last and held + sums[last] < wanted and count + counts[last] < k:
        last, held, count = last - 1, held + sums[last], count + counts[last]

    tail, size = np.empty(counts[last]), 0
    for c in range(len(found)):
        if (bits[c] - lowest) >> shift == last:
            tail[size], size = found[c], size + 1
    tail.sort()
    least, ties = 0.0, 0
    for c in range(size - 1, -1, -1):
        least, ties = tail[c], ties + 1 if tail[c] == least else 1
        held, count = held + least, count + 1
        if held >= wanted or count >= k:
            break
    return least, ties
