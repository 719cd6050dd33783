"""What a solve will ask of an engine, and whether that is worth timing, or too long."""

import math

import numpy as np

from .._backends import Job, Logits
from .._backends.protocol import work
from .._utils.progress import duration
from .problem import Problem
from .rounding import first_precision
from .start import gaussian_start

LONGEST_SWEEP_SECONDS = 3600.0
# Below this much work, a sweep takes a few seconds at most. Below the second, minutes at most.
_WORK_WORTH_TIMING, _WORK_WORTH_A_REFUSAL = 1e11, 2e12
# A default fit skips pairs below about this density.
_USUAL_SKIP = 1e-6


def job_of(problem: Problem, sweeps: float) -> Job:
    """Describe a solve that should take so many sweeps."""
    source, target = problem.source.measure, problem.target.measure

    def logits(dtype: type) -> Logits:
        log_weights = np.log(target.weights)
        floor = log_weights + math.log(_USUAL_SKIP)
        return Logits(problem.scale, log_weights + gaussian_start(problem), dtype, floor)

    return Job(source.unit, target.unit, logits, first_precision(problem), sweeps)


def is_worth_timing(n: int, m: int, d: int, *, watched: bool, may_refuse: bool) -> bool:
    """Tell whether a sweep is long enough to need a progress bar's forecast, or a refusal."""
    least = _WORK_WORTH_TIMING if watched else _WORK_WORTH_A_REFUSAL
    return (watched or may_refuse) and work(n, m, d) >= least


def refuse_if_too_long(seconds: float, job: Job) -> None:
    """Stop a job that nobody is likely to have meant, given the seconds of one sweep."""
    if seconds > LONGEST_SWEEP_SECONDS:
        (n, d), m = job.x.shape, len(job.y)
        raise ValueError(
            f"One sweep over {n:,} × {m:,} pairs of points with {d} features would take about "
            f"{duration(seconds)} here, and this job needs several. Use a random subsample (a map "
            "fitted on one can transform all rows), fewer features, a GPU, or backend='dask' on a "
            "cluster. To run it here all the same, pass backend='numba'."
        )
