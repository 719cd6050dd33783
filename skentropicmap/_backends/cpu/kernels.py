"""What the compiled kernels share. All logarithms here are in base 2.

Columns live in a `table` of shape (packs, fields, lanes). Fields 0 to d − 1 are the
coordinates, field d is the bias, and field d + 1 the floor: the log-probability below which
a column may be skipped. Further fields are values to average. The logit of a pair is
⟨x, y⟩ + bias, and unused lanes have a bias of −∞.

Rows are taken four at a time, and columns in chunks that stay in the cache.
"""

import numpy as np

from ..._utils.jit import jit_helper
from ..._utils.typing import Array
from .simd import (
    PACK_BYTES,
    STRIP_BYTES,
    exp2,
    filled,
    fma,
    largest,
    load,
    load_strip,
    maximum,
    store,
    total,
)


@jit_helper
def four_rows(
    x: Array, row: int, table: Array, first: int, last: int, out: Array, r: int, shift: int
) -> None:
    """Write the logits of four rows against some packs to out[r:r + 4, first − shift:]."""
    n, d = x.shape
    width = STRIP_BYTES // x.itemsize
    # Rows past the end repeat the last one.
    x0, x1 = x[min(row, n - 1)], x[min(row + 1, n - 1)]
    x2, x3 = x[min(row + 2, n - 1)], x[min(row + 3, n - 1)]
    for p in range(first, last):
        for strip in range(PACK_BYTES // STRIP_BYTES):
            lane = strip * width
            z0 = z1 = z2 = z3 = load_strip(table, (p, d, lane))
            for k in range(d):
                y = load_strip(table, (p, k, lane))
                z0 = fma(x0[k], y, z0)
                z1 = fma(x1[k], y, z1)
                z2 = fma(x2[k], y, z2)
                z3 = fma(x3[k], y, z3)
            store(out, (r, p - shift, lane), z0)
            store(out, (r + 1, p - shift, lane), z1)
            store(out, (r + 2, p - shift, lane), z2)
            store(out, (r + 3, p - shift, lane), z3)


@jit_helper
def exponentiate(block: Array, r: int, first: int, last: int, top: float) -> tuple[float, float]:
    """Replace a row's logits by 2^(logit − top), first raising `top` to their maximum."""
    tops = filled(load(block, (r, first, 0)), top)
    for p in range(first, last):
        tops = maximum(tops, load(block, (r, p, 0)))
    top = largest(tops)
    sums = filled(tops, 0.0)
    for p in range(first, last):
        terms = exp2(load(block, (r, p, 0)) - top)
        store(block, (r, p, 0), terms)
        sums = sums + terms
    return float(top), float(total(sums))


@jit_helper
def power_of_two(exponent: float) -> float:
    return 1.0 if exponent == 0.0 else np.exp2(exponent)


@jit_helper
def whole_rows(x: Array, start: int, rows: int, table: Array, chunk: int, block: Array) -> None:
    """Write some rows' logits against all columns to the block."""
    for first in range(0, len(table), chunk):
        last = min(len(table), first + chunk)
        for r in range(0, rows, 4):
            four_rows(x, start + r, table, first, last, block, r, np.intp(0))
