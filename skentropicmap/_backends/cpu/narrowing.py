"""Leave out the columns that a compact group of rows can't reach."""

import math

import numpy as np

from ..._utils.jit import jit, jit_helper
from ..._utils.typing import Array
from .kernels import exponentiate
from .simd import (
    count_lanes,
    exp2,
    filled,
    first_lane,
    fma,
    lanes_at_least,
    load,
    maximum,
    only_below,
    store,
    total,
)

# Copying the columns doesn't pay where more than this share of them stay.
_MOST_KEPT = 0.8


@jit
def narrow(
    x: Array, table: Array, index: Array, room: Array, spare: Array, spare_index: Array
) -> tuple[Array, Array, float]:
    """Keep the columns whose probability may reach their floor for some row of x.

    The log-sum-exp is convex, so with c the centre of the rows' box and T(c) its image,
    log pⱼ(x) ≤ log pⱼ(c) + ⟨x − c, yⱼ − T(c)⟩. Returns the smaller table and index, held in
    the spares, and a bound on the probability that any row loses.
    """
    n, d = x.shape
    packs = len(table)
    block = room[: 2 * packs].reshape(2, packs, room.shape[1])
    centre, radius, image = np.empty(d, x.dtype), np.empty(d, x.dtype), np.empty(d, x.dtype)
    for k in range(d):
        low = high = x[0, k]
        for i in range(n):
            low, high = min(low, x[i, k]), max(high, x[i, k])
        centre[k] = (low + high) / 2
        radius[k] = max(high - centre[k], centre[k] - low)

    for p in range(packs):
        logits = load(table, (p, d, 0))
        for k in range(d):
            logits = fma(centre[k], load(table, (p, k, 0)), logits)
        store(block, (0, p, 0), logits)
        store(block, (1, p, 0), logits)
    top, terms = exponentiate(block, np.intp(1), np.intp(0), packs, -np.inf)
    zeros = filled(load(block, (0, 0, 0)), 0.0)
    for k in range(d):
        sums = zeros
        for p in range(packs):
            sums = fma(load(block, (1, p, 0)), load(table, (p, k, 0)), sums)
        image[k] = total(sums) / terms

    lse = top + math.log2(terms)
    for p in range(packs):
        bound = load(block, (0, p, 0)) - lse
        for k in range(d):
            offset = load(table, (p, k, 0)) - image[k]
            bound = fma(radius[k], maximum(offset, zeros - offset), bound)
        store(block, (0, p, 0), bound)
    return keep_in_reach(block[0], table, index, d, spare, spare_index)


@jit_helper
def keep_in_reach(
    bounds: Array, table: Array, index: Array, d: int, spare: Array, spare_index: Array
) -> tuple[Array, Array, float]:
    """Copy the columns whose bound reaches their floor, and sum the others' bounds."""
    packs, fields, lanes = table.shape
    kept, lost = 0, filled(load(bounds, (0, 0)), 0.0)
    for p in range(packs):
        bound, floor = load(bounds, (p, 0)), load(table, (p, d + 1, 0))
        lost = lost + exp2(only_below(bound, floor))
        kept += count_lanes(lanes_at_least(bound, floor))
    if kept == 0 or kept > _MOST_KEPT * len(index):
        return table, index, 0.0

    pack = slot = 0
    for p in range(packs):
        survivors = lanes_at_least(load(bounds, (p, 0)), load(table, (p, d + 1, 0)))
        while survivors:
            lane = first_lane(survivors)
            survivors &= survivors - 1
            for field in range(fields):
                spare[pack, field, slot] = table[p, field, lane]
            spare_index[pack * lanes + slot] = index[p * lanes + lane]
            slot += 1
            if slot == lanes:
                pack, slot = pack + 1, 0
    if slot:
        for lane in range(slot, lanes):
            for field in range(fields):
                spare[pack, field, lane] = 0.0
            spare[pack, d, lane], spare[pack, d + 1, lane] = -np.inf, np.inf
        pack += 1
    return spare[:pack], spare_index[:kept], float(total(lost))
