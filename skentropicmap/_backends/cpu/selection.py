"""Pick columns for each row."""

from collections.abc import Callable, Iterator

import numpy as np

from ..._utils.jit import jit, jit_helper
from ..._utils.threads import run_shares
from ..._utils.typing import Array
from ..protocol import Logits
from .kernels import exponentiate, whole_rows
from .layout import LOG2_E, Columns, Rows, Scratch
from .simd import (
    count_lanes,
    filled,
    first_lane,
    lanes_at_least,
    load,
    maximum,
    store,
    total,
)


def select(x: Array, y: Array, logits: Logits, count: int) -> tuple[Array, Array]:
    scores = np.full((len(x), min(count, len(y))), -np.inf)
    chosen = np.zeros(scores.shape, np.int32)
    _run(_select, x, y, logits, scores, chosen)
    return scores / LOG2_E, chosen


def draw(x: Array, y: Array, logits: Logits, levels: Array) -> Array:
    chosen = np.zeros(len(x), np.intp)
    _run(_draw, x, y, logits, levels, chosen)
    return np.minimum(chosen, len(y) - 1)  # rounding can carry a level past the last column


def _run(kernel: Callable[..., None], x: Array, y: Array, logits: Logits, *arrays: Array) -> None:
    rows, columns = Rows(x, len(y), may_skip=False), Columns(y, logits.dtype)
    columns.set_bias(logits.bias)
    scaled = rows.scaled(logits.scale, logits.dtype)

    def share(worker: int) -> Iterator[None]:
        block = Scratch(columns).whole_rows
        for tiles in rows.shares[worker]:
            kernel(scaled, tiles, columns.table, columns.chunk, block, *arrays)
            yield

    run_shares(share, len(rows.shares))


@jit_helper
def _offer(scores: Array, columns: Array, i: int, score: float, column: int) -> None:
    """Insert a column into a row's list, which is in descending order of score."""
    place = scores.shape[1] - 1
    if score > scores[i, place]:
        while place and scores[i, place - 1] < score:
            scores[i, place], columns[i, place] = scores[i, place - 1], columns[i, place - 1]
            place -= 1
        scores[i, place], columns[i, place] = score, column


@jit
def _select(
    x: Array, tiles: Array, table: Array, chunk: int, block: Array, scores: Array, columns: Array
) -> None:
    """Find each row's highest logits, and their columns. `scores` starts at −∞."""
    packs, lanes = len(table), table.shape[2]
    height, count = len(block), scores.shape[1]
    # The k-th highest of some groups' maxima is a floor under the k-th highest logit.
    groups = (2 * count + lanes - 1) // lanes
    maxima = np.empty(groups * lanes, x.dtype)
    for t in range(len(tiles)):
        for start in range(tiles[t, 0], tiles[t, 1], height):
            rows = min(height, tiles[t, 1] - start)
            whole_rows(x, start, rows, table, chunk, block)
            for r in range(rows):
                for group in range(groups):
                    tops = filled(load(block, (r, 0, 0)), -np.inf)
                    for p in range(group, packs, groups):
                        tops = maximum(tops, load(block, (r, p, 0)))
                    store(maxima, (group * lanes,), tops)
                floor = -np.inf
                for candidate in maxima:
                    reached = 0
                    for group in range(groups):
                        reached += count_lanes(
                            lanes_at_least(load(maxima, (group * lanes,)), candidate)
                        )
                    floor = max(floor, candidate if reached >= count else -np.inf)
                for p in range(packs):
                    found = lanes_at_least(load(block, (r, p, 0)), floor)
                    while found:
                        lane = first_lane(found)
                        found &= found - 1
                        _offer(scores, columns, start + r, block[r, p, lane], p * lanes + lane)


@jit
def _draw(
    x: Array, tiles: Array, table: Array, chunk: int, block: Array, levels: Array, columns: Array
) -> None:
    """Find the column at which each row's cumulative probability passes its level."""
    packs, lanes = len(table), table.shape[2]
    height = len(block)
    for t in range(len(tiles)):
        for start in range(tiles[t, 0], tiles[t, 1], height):
            rows = min(height, tiles[t, 1] - start)
            whole_rows(x, start, rows, table, chunk, block)
            for r in range(rows):
                rest = levels[start + r] * exponentiate(block, r, np.intp(0), packs, -np.inf)[1]
                p = lane = 0
                while p < packs - 1 and total(load(block, (r, p, 0))) < rest:
                    rest -= total(load(block, (r, p, 0)))
                    p += 1
                while lane < lanes - 1 and block[r, p, lane] < rest:
                    rest -= block[r, p, lane]
                    lane += 1
                columns[start + r] = p * lanes + lane
