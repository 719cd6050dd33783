"""The kernel that averages values under each row's conditional."""

import math

import numpy as np

from ..._utils.jit import jit, jit_helper
from ..._utils.typing import Array
from .kernels import exponentiate, four_rows
from .narrowing import narrow
from .simd import PACK_BYTES, STRIP_BYTES, filled, fma, load_half, total


@jit_helper
def _add_products(
    block: Array, table: Array, first: int, last: int, field: int, out: Array, r: int
) -> None:
    """Add the products of the block's four rows with the fields from `field` on to out[r:]."""
    half, width = STRIP_BYTES // 2 // table.itemsize, out.shape[1]
    for k in range(0, width, 2):
        left, right = field + k, min(field + k + 1, table.shape[1] - 1)
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = filled(load_half(block, (0, 0, 0)), 0.0)
        for p in range(first, last):
            for part in range(2 * PACK_BYTES // STRIP_BYTES):
                lane = part * half
                u, v = load_half(table, (p, left, lane)), load_half(table, (p, right, lane))
                terms = load_half(block, (0, p - first, lane))
                a0, b0 = fma(terms, u, a0), fma(terms, v, b0)
                terms = load_half(block, (1, p - first, lane))
                a1, b1 = fma(terms, u, a1), fma(terms, v, b1)
                terms = load_half(block, (2, p - first, lane))
                a2, b2 = fma(terms, u, a2), fma(terms, v, b2)
                terms = load_half(block, (3, p - first, lane))
                a3, b3 = fma(terms, u, a3), fma(terms, v, b3)
        out[r, k] += total(a0)
        out[r + 1, k] += total(a1)
        out[r + 2, k] += total(a2)
        out[r + 3, k] += total(a3)
        out[r, k + 1] += total(b0)
        out[r + 1, k + 1] += total(b1)
        out[r + 2, k + 1] += total(b2)
        out[r + 3, k + 1] += total(b3)


@jit_helper
def _average_tile(
    x: Array, table: Array, field: int, chunk: int, block: Array, lse: Array, out: Array
) -> None:
    n, width, packs = len(x), out.shape[1], len(table)
    tops, sums = np.empty(n), np.zeros(n)
    products = np.zeros((n + 3, width + width % 2))
    for first in range(0, packs, chunk):
        last = min(packs, first + chunk)
        for row in range(0, n, 4):
            four_rows(x, row, table, first, last, block, np.intp(0), first)
            for i in range(row, min(n, row + 4)):
                before = tops[i] if first else -np.inf
                tops[i], part = exponentiate(block, i - row, np.intp(0), last - first, before)
                if first and tops[i] > before:
                    shrink = np.exp2(before - tops[i])
                    sums[i] *= shrink
                    for k in range(width):
                        products[i, k] *= shrink
                sums[i] += part
            _add_products(block, table, first, last, field, products, row)
    for i in range(n):
        lse[i] = tops[i] + math.log2(sums[i])
        for k in range(width):
            out[i, k] = products[i, k] / sums[i]


@jit
def average(
    x: Array,
    tiles: Array,
    table: Array,
    index: Array,
    chunk: int,
    room: Array,
    spare: Array,
    spare_index: Array,
    lse: Array,
    lost: Array,
    field: int,
    out: Array,
) -> None:
    """Find each row's log-sum-exp, and its softmax average of the fields from `field` on."""
    held = min(len(table), chunk)
    block = room[: 4 * held].reshape(4, held, room.shape[1])
    for t in range(len(tiles)):
        start, stop = tiles[t, 0], tiles[t, 1]
        rows, near = x[start:stop], table
        if spare.size:
            near = narrow(rows, table, index, room, spare, spare_index)[0]
        _average_tile(rows, near, field, chunk, block, lse[start:stop], out[start:stop])
