"""`backend="auto"`: the CPU, unless a GPU repays its start and is then measured to be quicker."""

import functools
import importlib.metadata

from . import driver, keops
from .cpu import may_be_kept
from .fallback import WithFallback
from .loading import has_triton, host_backend, load, warn_of_an_unused_gpu
from .protocol import Backend, Job, Unavailable
from .timing import is_known, pass_seconds

# Below this many multiply-adds, a job is over before a trial of it would be.
_WORK_WORTH_A_TRIAL = 2e10
# Seconds to import and probe an engine, and to compile and time it for a new kind of job. Those of
# KeOps are with and without its cache. Triton's is an estimate.
_KEOPS_WARM, _KEOPS_COLD, _TRITON_START, _NEW_KIND = 3.0, 15.0, 6.0, 3.0
# A job must take the CPU this many times as long as the GPU takes to get ready. Earlier jobs count
# at this share, so that a search of many fits moves over, and can lose 5% at worst.
_SAFETY, _SHARE_OF_EARLIER_JOBS = 2.0, 0.1
# Where the CPU keeps the kernel's terms, a whole fit costs about so many passes.
_PASSES_WITH_KEPT_TERMS = 3
# The least lead that a GPU needs in a pass. A fit needs more, as its sweeps there take two.
_LEAD_FOR_AN_AVERAGE, _LEAD_FOR_A_FIT = 1.5, 4.0
# Triton's kernels need TF32 tensor cores, which came with this compute capability.
_FIRST_WITH_TF32 = 8

_gpus: dict[int, Backend | None] = {}
_forgone_seconds = 0.0


def quickest(job: Job, place: float | None = None) -> Backend:
    """Return the engine for a job.

    A place from 0 to 1 picks among this machine's GPUs. By default it is the first that was used.
    """
    found = _quicker_gpu(job, place)
    if found is None:
        return host_backend()
    gpu, lead = found
    if not job.sweeps:
        return WithFallback(gpu, lead, lambda dtype: True)

    @functools.cache
    def suits(dtype: type) -> bool:
        """A fit can change to float64, at which most cards are 32 or 64 times slower."""
        return dtype is job.dtype or _quicker_gpu(job._replace(dtype=dtype), place) is not None

    return WithFallback(gpu, lead, suits)


def _quicker_gpu(job: Job, place: float | None) -> tuple[Backend, float] | None:
    """Return a GPU's engine and its lead, or None if the CPU should do the job."""
    global _forgone_seconds
    if job.work < _WORK_WORTH_A_TRIAL or not driver.is_installed() or None in _gpus.values():
        return None
    on_the_cpu, (m, d) = pass_seconds(job, host_backend()), job.y.shape
    if may_be_kept(len(job.x), m, d, job.dtype):
        on_the_cpu *= min(1.0, _PASSES_WITH_KEPT_TERMS / job.passes)
    delay = _seconds_to_get_ready(job)
    if job.passes * on_the_cpu + _SHARE_OF_EARLIER_JOBS * _forgone_seconds < _SAFETY * delay:
        _forgone_seconds += job.passes * on_the_cpu
        return None
    if delay:
        _forgone_seconds = 0.0
    if (gpu := _gpu(place)) is None:
        return None
    try:
        lead = on_the_cpu / pass_seconds(job, gpu) * (2 if job.sweeps else 1)
    except Exception as error:
        warn_of_an_unused_gpu(f"{gpu.name} failed ({error!r})", "Numba")
        return None
    needed = _LEAD_FOR_A_FIT if job.sweeps else _LEAD_FOR_AN_AVERAGE
    return (gpu, lead) if lead >= needed else None


def _seconds_to_get_ready(job: Job) -> float:
    if gpu := next(iter(_gpus.values()), None):
        return 0.0 if is_known(job, gpu.name) else _NEW_KIND
    if _triton_is_installed():
        return _TRITON_START + _NEW_KIND
    return (_KEOPS_WARM if keops.has_run_on_a_gpu() else _KEOPS_COLD) + _NEW_KIND


def _gpu(place: float | None) -> Backend | None:
    device = next(iter(_gpus), 0) if place is None else int(place * driver.gpu_count())
    if device not in _gpus or driver.is_lost_in_a_fork():
        _gpus[device] = _start(device) if driver.gpu_count() else None
    return _gpus[device]


def _start(device: int) -> Backend | None:
    """Return Triton where it can use tensor cores, else KeOps. Warn if neither can use the GPU."""
    if _triton_is_installed() and driver.major_capability(device) >= _FIRST_WITH_TF32:
        triton = load("triton", device)
        if not isinstance(triton, Unavailable) and triton.on_gpu:
            return triton
    backend = load("keops", device)
    if not isinstance(backend, Unavailable) and backend.on_gpu:
        return backend
    cause = str(backend) if isinstance(backend, Unavailable) else keops.why_keops_is_on_the_cpu()
    warn_of_an_unused_gpu(cause, "Numba")
    return None


@functools.cache
def _triton_is_installed() -> bool:
    """A build of torch for the CPU doesn't count."""
    return has_triton() and not importlib.metadata.version("torch").endswith("+cpu")
