"""The GPU kernels. Arrays are C-ordered, and the rows x come already scaled.

Plain TF32 keeps only 10 bits of a logit, so float32 products use three of its passes.
"""
# mypy: disable-error-code="no-untyped-def"
# Triton reads annotations as its own types, so pointers and sizes go without.

import math

import triton
import triton.language as tl

from ..levels import LEVELS, LIGHTEST_KEPT

# Columns are dealt into slots, and about 0.6 pairs for each reach the geometric mean of the slots'
# highest priorities. log τ is the logarithm of that mean, plus a shift.
SLOTS = tl.constexpr(64)
_LAST_LEVEL, _LOG_LIGHTEST = tl.constexpr(LEVELS - 1), tl.constexpr(math.log(LIGHTEST_KEPT))


@triton.jit
def _logits(x, y, bias, i, j, n, m, D: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr):
    """Return a tile of logits, with −∞ past the last column."""
    z = tl.zeros((i.shape[0], j.shape[0]), x.dtype.element_ty)
    for start in range(0, D, DEPTH):
        k = start + tl.arange(0, DEPTH)
        rows = tl.load(x + i[:, None] * D + k[None, :], (i[:, None] < n) & (k[None, :] < D), 0.0)
        columns = tl.load(y + j[None, :] * D + k[:, None], (j[None, :] < m) & (k[:, None] < D), 0.0)
        z = tl.dot(rows, columns, z, input_precision=PRECISION, out_dtype=z.dtype)
    return z + tl.load(bias + j, j < m, -float("inf"))[None, :]


@triton.jit
def row_averages(
    x,
    y,
    bias,
    values,
    lse,
    out,
    n,
    m,
    width,
    span,
    D: tl.constexpr,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
    VALUES: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """An online softmax over a span of the columns, for a tile of rows and some of the values."""
    part = tl.program_id(2)
    i = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    top = tl.full((TILE,), -float("inf"), x.dtype.element_ty)
    total = tl.zeros((TILE,), tl.float64)
    if VALUES:
        k = tl.program_id(1) * VALUES + tl.arange(0, VALUES)
        sums = tl.zeros((TILE, VALUES), x.dtype.element_ty)
    for start in range(part * span, tl.minimum(m, (part + 1) * span), TILE):
        j = (start + tl.arange(0, TILE)).to(tl.int64)
        z = _logits(x, y, bias, i, j, n, m, D, DEPTH, PRECISION)
        raised = tl.maximum(top, tl.max(z, 1))
        shrink, terms = tl.exp(top - raised), tl.exp(z - raised[:, None])
        top, total = raised, total * shrink + tl.sum(terms, 1)
        if VALUES:
            mask = (j[:, None] < m) & (k[None, :] < width)
            tile = tl.load(values + j[:, None] * width + k[None, :], mask, 0.0)
            sums = sums * shrink[:, None]
            sums = tl.dot(terms, tile, sums, input_precision=PRECISION, out_dtype=sums.dtype)
    if tl.program_id(1) == 0:
        tl.store(lse + part * n + i, top + tl.log(total), i < n)
    if VALUES:
        mask = (i[:, None] < n) & (k[None, :] < width)
        tl.store(out + (part * n + i[:, None]) * width + k[None, :], sums / total[:, None], mask)


@triton.jit
def column_sums(
    x,
    y,
    bias,
    lse,
    weights,
    mass,
    overlap,
    n,
    m,
    span,
    D: tl.constexpr,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """Find Σᵢ wᵢ·pᵢⱼ and Σᵢ wᵢ·pᵢⱼ² over a span of the rows, for a tile of columns."""
    part = tl.program_id(1)
    j = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    masses, squares = tl.zeros((TILE,), tl.float64), tl.zeros((TILE,), tl.float64)
    for start in range(part * span, tl.minimum(n, (part + 1) * span), TILE):
        i = (start + tl.arange(0, TILE)).to(tl.int64)
        z = _logits(x, y, bias, i, j, n, m, D, DEPTH, PRECISION)
        # The float64 log-sum-exp is taken off in two parts, so that rows still sum to 1.
        exact = tl.load(lse + i, i < n, 0.0)
        high = exact.to(z.dtype)
        low = (exact - high).to(z.dtype)
        p = tl.exp(tl.minimum(z - high[:, None] - low[:, None], 0.0))
        flow = tl.load(weights + i, i < n, 0.0)[:, None] * p
        masses += tl.sum(flow, 0)
        squares += tl.sum(flow * p, 0)
    tl.store(mass + part * m + j, masses, j < m)
    tl.store(overlap + part * m + j, squares, j < m)


@triton.jit
def _priorities(
    x,
    y,
    bias,
    lse,
    levels,
    places,
    i,
    start,
    n,
    m,
    D: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """Return a tile's columns, and the logarithms of its probabilities and priorities."""
    j = (start + tl.arange(0, SLOTS)).to(tl.int64)
    log_p = _logits(x, y, bias, i, j, n, m, D, DEPTH, PRECISION) - lse[:, None]
    # A row's high bits are its stride through the table, so that no two rows read it alike.
    first = places + ((places >> 15) | 1) * (start // SLOTS)
    level = tl.load(levels + ((first[:, None] + tl.arange(0, SLOTS)[None, :]) & _LAST_LEVEL))
    return j, log_p, log_p - level


@triton.jit
def draw(
    x,
    y,
    bias,
    lse,
    levels,
    places,
    columns,
    estimates,
    counts,
    n,
    m,
    width,
    shift,
    D: tl.constexpr,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """Draw a sample for a tile of rows: one pass finds their thresholds, and another the pairs."""
    i = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    own_lse = tl.load(lse + i, i < n, 0.0).to(x.dtype.element_ty)
    own_places = tl.load(places + i, i < n, 0)
    highest = tl.full((TILE, SLOTS), _LOG_LIGHTEST, x.dtype.element_ty)
    for start in range(0, m, SLOTS):
        _, _, priority = _priorities(
            x, y, bias, own_lse, levels, own_places, i, start, n, m, D, DEPTH, PRECISION
        )
        highest = tl.maximum(highest, priority)
    threshold = tl.sum(highest, 1) / SLOTS + shift

    count = tl.zeros((TILE,), tl.int32)
    for start in range(0, m, SLOTS):
        j, log_p, priority = _priorities(
            x, y, bias, own_lse, levels, own_places, i, start, n, m, D, DEPTH, PRECISION
        )
        kept = ((priority >= threshold[:, None]) & (i[:, None] < n)).to(tl.int32)
        at = count[:, None] + tl.cumsum(kept, 1) - 1
        place, mask = i[:, None] * width + at, (kept > 0) & (at < width)
        tl.store(columns + place, j[None, :].to(tl.int32) + 0 * at, mask)
        tl.store(estimates + place, tl.exp(tl.maximum(log_p, threshold[:, None])), mask)
        count += tl.sum(kept, 1)
    tl.store(counts + i, tl.minimum(count, width), i < n)
