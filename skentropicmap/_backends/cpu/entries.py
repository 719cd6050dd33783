"""Write out a plan's entries, or multiply them by a sparse matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._utils.jit import jit
from ..._utils.threads import run_shares, thread_limit
from ..._utils.typing import Array
from ..protocol import Logits
from .kernels import four_rows
from .layout import LOG2_E, Columns, Rows, aligned_empty
from .simd import PACK_BYTES, exp2, filled, fma, load, maximum, store

_LANES = PACK_BYTES // 8
# `exp2` goes no lower than just below this, which so stands for 0.
NOTHING = 2.0**-899
# So many rows share each chunk of columns, while it is in the cache.
_ROWS_FOR_A_CHUNK = 64


def fill(x: Array, y: Array, logits: Logits, offsets: Array, out: Array) -> None:
    rows, columns = Rows(x, len(y), may_skip=False), Columns(y, np.float64)
    columns.set_bias(logits.bias)
    scaled, powers = rows.scaled(logits.scale, np.float64), offsets * LOG2_E

    def share(worker: int) -> Iterator[None]:
        block = aligned_empty((4, columns.chunk, _LANES), np.float64)
        for tiles in rows.shares[worker]:
            _fill(scaled, tiles, columns.table, block, powers, out)
            yield

    run_shares(share, len(rows.shares))


def times_sparse(dense: Array, values: Any, out: Array) -> None:
    starts = range(0, len(dense), _LANES)
    workers = min(thread_limit(), len(starts))

    def share(worker: int) -> Iterator[None]:
        turned = aligned_empty((dense.shape[1], _LANES), np.float64)
        for start in starts[worker::workers]:
            rows = slice(start, start + _LANES)
            turned[:, : len(dense[rows])], turned[:, len(dense[rows]) :] = dense[rows].T, 0.0
            _times_sparse(turned, values.indptr, values.indices, values.data, out[rows])
            yield

    run_shares(share, workers)


@jit
def _fill(x: Array, tiles: Array, table: Array, block: Array, offsets: Array, out: Array) -> None:
    (packs, _, lanes), chunk, m = table.shape, block.shape[1], out.shape[1]
    zeros = filled(load(block, (0, 0, 0)), 0.0)
    for t in range(len(tiles)):
        for begin in range(tiles[t, 0], tiles[t, 1], _ROWS_FOR_A_CHUNK):
            end = min(begin + _ROWS_FOR_A_CHUNK, tiles[t, 1])
            for first in range(0, packs, chunk):
                last = min(packs, first + chunk)
                for i in range(begin, end):
                    r = (i - begin) % 4
                    if r == 0:
                        four_rows(x, i, table, first, last, block, np.intp(0), first)
                    for p in range(first, last):
                        terms = exp2(load(block, (r, p - first, 0)) + offsets[i])
                        terms = maximum(terms - NOTHING, zeros)
                        if (p + 1) * lanes <= m:
                            store(out, (i, p * lanes), terms)
                        else:
                            store(block, (r, p - first, 0), terms)
                            for j in range(p * lanes, m):
                                out[i, j] = block[r, p - first, j - p * lanes]


@jit
def _times_sparse(turned: Array, starts: Array, places: Array, data: Array, out: Array) -> None:
    """Multiply a pack of rows, held as columns, by a matrix in CSC form."""
    zeros, result = filled(load(turned, (0, 0)), 0.0), np.empty(turned.shape[1])
    for column in range(len(starts) - 1):
        sums = zeros
        for k in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            sums = fma(data[k], load(turned, (places[k], 0)), sums)
        store(result, (0,), sums)
        for r in range(len(out)):
            out[r, column] = result[r]
