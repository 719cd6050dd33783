"""The kernel of a sweep: each row's log-sum-exp, and the sums down the columns."""

import math

import numpy as np

from ..._utils.jit import jit, jit_helper
from ..._utils.typing import Array
from ..protocol import HEAVIEST_LOG_MASS
from .kernels import exponentiate, four_rows, power_of_two
from .layout import MOST_ROWS_AT_ONCE
from .narrowing import narrow
from .peaks import note_leader, peak_factor
from .sampling import begin_row, draw_pairs, fill_slots, slot_packs
from .simd import exp2, filled, fma, load, maximum, store, stream

# Lighter terms would be denormal, which is slow on many processors.
LIGHTEST32, _LIGHTEST64 = 1e-30, 1e-290
_HEAVIEST_POWER = HEAVIEST_LOG_MASS / math.log(2)
# Cached probabilities are multiplied by this, to use both halves of float32's range.
CACHE_GAIN = 2.0**40


@jit_helper
def row_mass(log_mass: float, damping: float, lse: float) -> float:
    """Return a sweep's wᵢ."""
    return np.exp2(min(log_mass + damping * lse, _HEAVIEST_POWER))


@jit_helper
def collect_sums(sums: Array, index: Array, mass: Array) -> None:
    """Add a tile's column sums to the float64 totals, so that rounding doesn't build up."""
    for kind in range(2 if mass.size else 0):
        own = sums[kind].ravel()
        for k in range(len(index)):
            mass[kind, np.uint64(index[k])] += own[k]


@jit_helper
def _add_to_columns(
    block: Array, rows: int, packs: range, shift: int, factors: Array, sums: Array, peaks: Array
) -> None:
    """Add some rows' terms and their squares to the tile's column sums, and raise any peaks."""
    lightest = filled(load(sums, (0, 0, 0)), LIGHTEST32 if sums.itemsize == 4 else _LIGHTEST64)
    for p in packs:
        masses, squares = load(sums, (0, p, 0)), load(sums, (1, p, 0))
        highest = load(peaks, (p, 0)) if peaks.size else lightest
        for r in range(rows):
            terms = load(block, (r, p - shift, 0))
            masses = fma(factors[0, r], terms, masses)
            squares = fma(fma(factors[1, r], terms, lightest), terms, squares)
            if peaks.size:
                highest = maximum(highest, terms * factors[2, r])
        store(sums, (0, p, 0), masses)
        store(sums, (1, p, 0), squares)
        if peaks.size:
            store(peaks, (p, 0), highest)


@jit
def sweep(
    x: Array,
    tiles: Array,
    whole_table: Array,
    whole_index: Array,
    chunk: int,
    room: Array,
    spare: Array,
    spare_index: Array,
    lse: Array,
    lost: Array,
    log_mass: Array,
    damping: float,
    whole_height: int,
    column_sums: Array,
    mass: Array,
    cache: Array,
    peaks: tuple[Array, Array, Array],
    sample: tuple[int, Array, Array, Array, Array, Array],
) -> None:
    """Find each row's log-sum-exp, and fill those of the last four that are not empty."""
    lanes, lightest = room.shape[1], LIGHTEST32 if x.itemsize == 4 else _LIGHTEST64
    zeros, noting, drawing = filled(load(room, (0, 0)), 0.0), peaks[0].size, sample[1].size
    # A row's terms are taken relative to its highest logit so far, which can rise at each chunk.
    tops = np.empty((MOST_ROWS_AT_ONCE, (len(whole_table) + chunk - 1) // chunk))
    sums, weights, thresholds = np.empty((3, MOST_ROWS_AT_ONCE))
    factors = np.empty((3, MOST_ROWS_AT_ONCE), x.dtype)
    slots = np.empty((MOST_ROWS_AT_ONCE, slot_packs(sample, lanes), lanes), x.dtype)

    for t in range(len(tiles)):
        begin, end, table, index = tiles[t, 0], tiles[t, 1], whole_table, whole_index
        if spare.size:
            table, index, loss = narrow(x[begin:end], table, index, room, spare, spare_index)
            for i in range(begin, end):
                lost[i] += loss
        packs = len(table)
        height, held = whole_height, packs
        if height * held > len(room):
            height, held = MOST_ROWS_AT_ONCE, chunk
        block, chunks = room[: height * held].reshape(height, held, lanes), -(-packs // chunk)
        for p in range(packs):
            store(column_sums, (0, p, 0), zeros + lightest)
            store(column_sums, (1, p, 0), zeros + lightest)

        for start in range(begin, end, height):
            rows = min(height, end - start)
            for c in range(chunks):
                first, last = c * chunk, min(packs, (c + 1) * chunk)
                shift = 0 if held == packs else first
                for r in range(rows):
                    own = r if held == packs else r % 4
                    if r % 4 == 0:
                        four_rows(x, start + r, table, first, last, block, own, shift)
                    before = tops[r, c - 1] if c else -np.inf
                    tops[r, c], part = exponentiate(block, own, first - shift, last - shift, before)
                    shrink = power_of_two(before - tops[r, c]) if c else 0.0
                    sums[r] = sums[r] * shrink + part if c else part
                    if drawing:
                        terms = block[own, first - shift : last - shift]
                        fill_slots(terms, first, shrink, slots[r], start + r, sample)
            for r in range(rows):
                lse[start + r] = tops[r, chunks - 1] + math.log2(sums[r])
                weights[r] = row_mass(log_mass[start + r], damping, lse[start + r])
                if drawing:
                    thresholds[r] = begin_row(slots[r, :packs], sums[r], start + r, sample)

            for c in range(chunks if mass.size or cache.size or noting else 0):
                first, last = c * chunk, min(packs, (c + 1) * chunk)
                shift = 0 if held == packs else first
                for r in range(rows):
                    i, top = start + r, tops[r, chunks - 1]
                    if held < packs:
                        if r % 4 == 0:
                            four_rows(x, i, table, first, last, block, r, shift)
                        own_top = filled(zeros, tops[r, c])
                        for p in range(last - first):
                            store(block, (r, p, 0), exp2(load(block, (r, p, 0)) - own_top))
                    terms = block[r, first - shift : last - shift]
                    normaliser = power_of_two(tops[r, c] - top) / sums[r]
                    factor, square = weights[r] * normaliser, weights[r] * normaliser**2
                    factors[0, r] = factor if factor > lightest else 0.0
                    factors[1, r] = square if square > lightest else 0.0
                    gain = normaliser * CACHE_GAIN if normaliser * CACHE_GAIN**2 > 1.0 else 0.0
                    for p in range(last - first if cache.size else 0):
                        stream(cache, (i, first + p, 0), fma(gain, load(terms, (p, 0)), zeros))
                    factors[2, r] = peak_factor(normaliser)
                    if noting and tops[r, c] == top and (c == 0 or tops[r, c - 1] < top):
                        note_leader(terms, index[first * lanes :], normaliser, i, peaks)
                    if drawing:
                        thresholds[r] = draw_pairs(
                            terms, first, index, normaliser, thresholds[r], i, sample
                        )
                _add_to_columns(
                    block, rows, range(first, last), shift, factors, column_sums, peaks[0]
                )
        collect_sums(column_sums, index, mass)
