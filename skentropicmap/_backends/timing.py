"""How long a job's passes will take on an engine, measured on a part of it."""

import math
import time
from collections.abc import Hashable

import numpy as np

from .._utils.linalg import squared_norms
from .._utils.typing import Array
from .protocol import Averager, Backend, Job, Logits, work

# A trial on the CPU has at most this much work at its fewest rows, and this share of the job's. It
# takes more rows until it lasts so many seconds, or the second share of the job.
_WORK_OF_A_TRIAL, _SHARE_OF_THE_WORK = 4e9, 0.02
_LONG_ENOUGH, _SHARE_OF_THE_TIME = 0.1, 0.003
# Several patches even out dense and empty regions.
_PATCHES, _PATCH_ROWS = 4, (512, 2048, 8192, 32_768)
# Enough columns to fill the widest vectors several times, and enough rows to compile every path.
_FEWEST_COLUMNS, _WARM_UP_ROWS = 64, 8
# A GPU needs this many rows to show its speed. They are held to this many entries.
_GPU_ROWS, _GPU_ENTRIES = 2**17, 2**24
# Its trial multiplies the columns by this, until that adds so many seconds or too many entries.
_MORE_COLUMNS, _CLEAR_DIFFERENCE = 8, 0.02

# A GPU skips nothing, so a pass's seconds at no columns and for each hold for any data.
_gpu_rates: dict[Hashable, tuple[float, float]] = {}


def pass_seconds(job: Job, backend: Backend) -> float:
    """Return the seconds of one of a job's passes, or of its sweeps."""
    if not backend.on_gpu:
        return _on_the_cpu(job, backend)
    return sum(_on_a_gpu(one, backend) for one in _gpu_passes(job))


def is_known(job: Job, name: str) -> bool:
    """Tell whether a GPU's engine has run such a job here, so that nothing needs compiling."""
    return all(_kind(one, name) in _gpu_rates for one in _gpu_passes(job))


def _on_the_cpu(job: Job, backend: Backend) -> float:
    """Time a few compact patches of rows, in which the engine skips what it would in the whole."""
    (n, d), m, random = job.x.shape, len(job.y), np.random.default_rng(0)
    budget = min(_WORK_OF_A_TRIAL, _SHARE_OF_THE_WORK * job.work)
    count = int(budget / work(_PATCHES * min(n, _PATCH_ROWS[0]), 1, d + job.width))
    columns = np.sort(random.choice(m, min(m, max(_FEWEST_COLUMNS, count)), replace=False))
    logits, rise = job.logits(job.dtype), math.log(m / len(columns))
    floor = None if logits.floor is None else logits.floor[columns] + rise
    logits = logits._replace(bias=logits.bias[columns] + rise, floor=floor)
    run = _averager(backend, job.y[columns], logits, job.width)

    lengths = squared_norms(job.x)
    patches = [_nearest(job.x, lengths, job.x[k]) for k in random.choice(n, _PATCHES)]
    run(job.x[:_WARM_UP_ROWS])
    for size in _PATCH_ROWS:
        rows = job.x[np.concatenate([patch[:size] for patch in patches])]
        seconds = _timed(run, rows)
        whole = seconds * (n / len(rows)) * (m / len(columns))
        if seconds >= min(_LONG_ENOUGH, _SHARE_OF_THE_TIME * job.passes * whole) or size >= n:
            break
    return whole


def _nearest(x: Array, lengths: Array, centre: Array) -> Array:
    """Return the rows nearest to a centre, in order."""
    distances = lengths - 2 * np.einsum("ij,j->i", x, centre)
    count = min(len(x), _PATCH_ROWS[-1])
    near = np.argpartition(distances, count - 1)[:count]
    return near[np.argsort(distances[near])]


def _gpu_passes(job: Job) -> list[Job]:
    """A GPU sums a sweep's columns in a pass of their own."""
    return [job, job._replace(x=job.y, y=job.x)] if job.sweeps else [job]


def _gpu_rows(job: Job) -> int:
    """Return a power of two, so that jobs of like size share a trial."""
    n, d = job.x.shape
    return 2 ** int(math.log2(max(1, min(n, _GPU_ROWS, _GPU_ENTRIES // max(d, job.width)))))


def _kind(job: Job, name: str) -> Hashable:
    return name, job.x.shape[1], job.width, job.dtype, _gpu_rows(job)


def _on_a_gpu(job: Job, backend: Backend) -> float:
    kind, rows = _kind(job, backend.name), job.x[: _gpu_rows(job)]
    if kind not in _gpu_rates:
        _gpu_rates[kind] = _gpu_rate(job, backend, rows)
    fixed, per_column = _gpu_rates[kind]
    return (fixed + per_column * len(job.y)) * len(job.x) / len(rows)


def _gpu_rate(job: Job, backend: Backend, rows: Array) -> tuple[float, float]:
    d = rows.shape[1]

    def seconds(count: int) -> float:
        logits = Logits(1.0 / d, np.zeros(count), job.dtype)
        columns = np.resize(job.y[:count], (count, d))
        return _timed(_averager(backend, columns, logits, job.width), rows)

    seconds(_FEWEST_COLUMNS)  # compiles
    first, count = seconds(_FEWEST_COLUMNS), _FEWEST_COLUMNS
    while True:
        count *= _MORE_COLUMNS
        added = seconds(count) - first
        if added >= _CLEAR_DIFFERENCE or _MORE_COLUMNS * count * max(d, job.width) > _GPU_ENTRIES:
            per_column = max(added, 0.0) / (count - _FEWEST_COLUMNS)
            return max(0.0, first - per_column * _FEWEST_COLUMNS), per_column


def _averager(backend: Backend, y: Array, logits: Logits, width: int) -> Averager:
    return backend.averager(y, logits, y if width == y.shape[1] else np.ones((len(y), width)))


def _timed(run: Averager, rows: Array) -> float:
    start = time.perf_counter()
    run(rows)
    return time.perf_counter() - start
