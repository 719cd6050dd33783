"""The exact W₂ between two samples, with a forecast and a progress bar."""

import math

import numpy as np

from .._backends import Job, Logits, host_backend
from .._backends.timing import pass_seconds
from .._solver.exact import Cloud, squared_wasserstein
from .._solver.forecast import is_worth_timing, refuse_if_too_long
from .._utils.progress import Verbose, is_shown, watching
from .._utils.typing import Array
from .solving import BRIEF_PAIRS

# The rough solution and the rounds take about as long as this many float64 passes.
_PASSES_OF_A_DISTANCE = 15


def squared_distance(
    source: Cloud, target: Cloud, backend: str = "auto", verbose: Verbose = False
) -> float:
    """Return the exact W₂². The backend finds a rough solution, and the CPU finishes it."""
    (n, d), m, forecast = source.points.shape, len(target.points), None
    if d > 1 and is_worth_timing(n, m, d, watched=is_shown(verbose), may_refuse=backend == "auto"):
        every_pair = Logits(1.0, np.zeros(m), np.float64)
        job = Job.at(
            source.measure().unit, target.measure().unit, every_pair, _PASSES_OF_A_DISTANCE
        )
        seconds = pass_seconds(job, host_backend())
        if backend == "auto":
            refuse_if_too_long(seconds, job)
        forecast = _PASSES_OF_A_DISTANCE * seconds
    with watching(verbose, "W₂", forecast, brief=n * m < BRIEF_PAIRS) as progress:
        return squared_wasserstein(source, target, backend, progress.reach)


def distance(
    source: Array,
    target: Array,
    source_weight: Array | None,
    target_weight: Array | None,
    backend: str = "auto",
    verbose: Verbose = "auto",
) -> float:
    """Return the exact W₂ between two sets of rows."""
    clouds = Cloud.from_rows(source, source_weight), Cloud.from_rows(target, target_weight)
    return math.sqrt(squared_distance(*clouds, backend, verbose))
