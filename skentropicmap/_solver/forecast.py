"""How long a sweep will take, measured on a part of it before any is begun."""

import math
import time

import numpy as np

from .._backends import Backend, Logits
from .._backends.protocol import work
from .._utils.linalg import squared_norms
from .._utils.progress import duration
from .._utils.typing import Array
from .problem import Problem
from .rounding import SCALES_FOR_SINGLE
from .start import gaussian_start

LONGEST_SWEEP_SECONDS = 3600.0
# Below this much work, a sweep takes a few seconds at most. Below the second, minutes at most.
_WORK_WORTH_TIMING, _WORK_WORTH_A_REFUSAL = 1e11, 2e12
# A trial has this much work at its fewest rows, and takes more rows until a clock can time it.
_WORK_OF_A_TRIAL, _SHORTEST_TRIAL_SECONDS = 4e9, 0.1
# Several patches even out dense and empty regions. A GPU needs many rows to show its speed.
_PATCHES, _PATCH_ROWS = 4, (512, 2048, 8192, 32_768)
# Enough columns to fill the widest vectors several times, and enough rows to compile every path.
_FEWEST_COLUMNS, _WARM_UP_ROWS = 64, 8
# A default fit skips pairs below about this density.
_USUAL_SKIP = 1e-6


def is_worth_timing(n: int, m: int, d: int, *, watched: bool, may_refuse: bool) -> bool:
    """Tell whether a sweep is long enough to need a progress bar's forecast, or a refusal."""
    least = _WORK_WORTH_TIMING if watched else _WORK_WORTH_A_REFUSAL
    return (watched or may_refuse) and work(n, m, d) >= least


def sweep_seconds(problem: Problem, backend: Backend, *, every_pair: bool = False) -> float:
    """Time a pass over some rows and columns, and scale it up.

    The rows are a few compact patches, so that the backend skips what it would skip in the whole.
    With `every_pair` it skips nothing, and works in float64.
    """
    x, y = problem.source.measure.unit, problem.target.measure.unit
    (n, d), m, random = x.shape, len(y), np.random.default_rng(0)
    count = max(_FEWEST_COLUMNS, int(_WORK_OF_A_TRIAL / work(_PATCHES * _PATCH_ROWS[0], 1, d)))
    columns = np.sort(random.choice(m, min(m, count), replace=False))
    log_weights = np.full(len(columns), -math.log(len(columns)))
    logits = Logits(problem.scale, log_weights + gaussian_start(problem)[columns], np.float64)
    if not every_pair:
        single = np.float32 if problem.scale < SCALES_FOR_SINGLE[1] else np.float64
        logits = logits._replace(dtype=single, floor=log_weights + math.log(_USUAL_SKIP))
    run = backend.averager(y[columns], logits, np.empty((len(columns), 0)))

    lengths = squared_norms(x)
    patches = [_nearest(x, lengths, x[k]) for k in random.choice(n, _PATCHES)]
    run(x[:_WARM_UP_ROWS])
    for size in _PATCH_ROWS:
        rows = x[np.concatenate([patch[:size] for patch in patches])]
        start = time.perf_counter()
        run(rows)
        seconds = time.perf_counter() - start
        if seconds >= _SHORTEST_TRIAL_SECONDS:
            break
    return seconds * (n / len(rows)) * (m / len(columns))


def refuse_if_too_long(seconds: float, problem: Problem) -> None:
    """Stop a job that nobody is likely to have meant."""
    if seconds > LONGEST_SWEEP_SECONDS:
        (n, d), m = problem.source.measure.unit.shape, len(problem.target.measure.unit)
        raise ValueError(
            f"One sweep over {n:,} × {m:,} pairs of points with {d} features would take about "
            f"{duration(seconds)} here, and this job needs several. Use a random subsample (a map "
            "fitted on one can transform all rows), fewer features, a GPU, or backend='dask' on a "
            "cluster. To run it here all the same, pass backend='numba'."
        )


def _nearest(x: Array, lengths: Array, centre: Array) -> Array:
    """Return the rows nearest to a centre, in order."""
    distances = lengths - 2 * np.einsum("ij,j->i", x, centre)
    count = min(len(x), _PATCH_ROWS[-1])
    near = np.argpartition(distances, count - 1)[:count]
    return near[np.argsort(distances[near])]
