"""Draw a sample of each row's pairs while a sweep holds its terms. See `levels`."""

import functools

import numpy as np

from ..._utils.jit import jit_helper
from ..._utils.typing import Array
from ..levels import LEVELS, LIGHTEST_KEPT, shuffled_levels
from ..protocol import Draw, Sample
from .layout import CHUNK_BYTES
from .simd import (
    filled,
    first_lane,
    lanes_at_least,
    load,
    maximum,
    rough_log2,
    store,
    total,
)

_ToFill = tuple[int, Array, Array, Array, Array, Array]

# Columns are dealt into slots, and τ is the geometric mean of the slots' highest priorities. About
# e^−γ = 0.56 pairs for each slot reach that, which leaves a quarter of the row's room spare.
_SLOTS_PER_PLACE = 4 / 3
# A row that fills up all the same raises its τ by this factor.
_THINNING = 1.25


@functools.cache
def _inverse_levels(dtype: type) -> Array:
    return np.resize(1.0 / shuffled_levels(), LEVELS + CHUNK_BYTES).astype(dtype)


@functools.cache
def no_sample(dtype: type) -> _ToFill:
    """Return the kernel's argument for a sweep that draws nothing."""
    return 0, np.empty(0, dtype), np.empty(0, np.intp), *Sample.empty(0, 0)


def sample_to_fill(draw: Draw, order: Array, dtype: type) -> _ToFill:
    """Return the kernel's argument, which ends with the sample's arrays."""
    return draw.seed, _inverse_levels(dtype), order, *Sample.empty(len(order), draw.width)


@jit_helper
def _hash(seed: int, row: int, place: int) -> int:
    """Pick a level from three numbers, so that the threads make no difference."""
    golden, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    bits = np.uint64(seed) * golden + np.uint64((place << 32) + row)
    for _ in range(3):
        bits = (bits ^ (bits >> half)) * golden
    return int(np.intp((bits >> half) % np.uint64(LEVELS)))


@jit_helper
def slot_packs(sample: _ToFill, lanes: int) -> int:
    """Return how many packs of slots a row has."""
    return max(1, round(sample[3].shape[1] * _SLOTS_PER_PLACE) // lanes)


@jit_helper
def fill_slots(
    terms: Array, first: int, shrink: float, slots: Array, i: int, sample: _ToFill
) -> None:
    """Shrink a row's slots as its top has risen, and raise them to a chunk's priorities."""
    (packs, lanes), groups, levels = terms.shape, len(slots), sample[1]
    place, zeros = _hash(sample[0], i, first), filled(load(terms, (0, 0)), 0.0)
    for group in range(groups):
        highest = zeros + LIGHTEST_KEPT
        if shrink > LIGHTEST_KEPT**2:  # a smaller one would leave denormals
            highest = maximum(highest, load(slots, (group, 0)) * shrink)
        for p in range((group - first) % groups, packs, groups):
            highest = maximum(highest, load(terms, (p, 0)) * load(levels, (place + p * lanes,)))
        store(slots, (group, 0), highest)


@jit_helper
def begin_row(slots: Array, terms_total: float, i: int, sample: _ToFill) -> float:
    """Empty a row's sample, and return its threshold."""
    logs = 0.0
    for group in range(len(slots)):
        logs += total(rough_log2(load(slots, (group, 0))))
    sample[5][sample[2][i]] = 0
    return np.exp2(logs / slots.size) / terms_total


@jit_helper
def draw_pairs(
    terms: Array,
    first: int,
    index: Array,
    normaliser: float,
    threshold: float,
    i: int,
    sample: _ToFill,
) -> float:
    """Add a chunk's pairs to a row's sample. Return its threshold, which rises if it fills up."""
    seed, levels, order, columns, estimates, counts = sample
    if normaliser < LIGHTEST_KEPT**2:
        return threshold
    (packs, lanes), row, place = terms.shape, order[i], _hash(seed, i, first)
    count, least = counts[row], filled(load(terms, (0, 0)), threshold / normaliser)
    for p in range(packs):
        found = lanes_at_least(load(terms, (p, 0)) * load(levels, (place + p * lanes,)), least)
        while found:
            lane = np.uint64(first_lane(found))
            found &= found - 1
            columns[row, np.uint64(count)] = index[np.uint64((first + p) * lanes) + lane]
            estimates[row, np.uint64(count)] = max(terms[p, lane] * normaliser, threshold)
            count += 1
            while count == columns.shape[1]:
                threshold *= _THINNING
                count = _thin(columns[row], estimates[row], threshold, levels, place)
                least = filled(least, threshold / normaliser)
                found &= lanes_at_least(
                    load(terms, (p, 0)) * load(levels, (place + p * lanes,)), least
                )
    counts[row] = count
    return threshold


@jit_helper
def _thin(columns: Array, estimates: Array, threshold: float, levels: Array, place: int) -> int:
    """Sample a full row's sample again at a higher threshold, and return its new count."""
    count, place = 0, _hash(place, int(np.intp(-4 * np.log2(threshold))), columns[-1])
    for k in range(len(columns)):
        if estimates[k] * levels[(place + k) % LEVELS] >= threshold:
            columns[count], estimates[count] = columns[k], max(estimates[k], threshold)
            count += 1
    return count
