"""Threads, processes and interrupts."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from skentropicmap import EntropicMap, SinkhornMap
from skentropicmap._backends.cpu import sweeping

from ..processes import run_python

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX processes")


@pytest.fixture
def large(rng):
    """Large enough for threads."""
    return rng.normal(size=(2, 1500, 6))


def test_same_input_gives_the_same_bits(large):
    assert_array_equal(*(SinkhornMap().fit_transform(*large) for _ in range(2)))


@posix_only
def test_ctrl_c_stops_a_fit_and_leaves_the_earlier_one(pair, rng, request):
    # A shell starts background jobs with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    model = EntropicMap(backend="numba").fit(*pair)
    expected = model.transform(pair[0])
    X, Y = rng.normal(size=(2, 100_000, 20))  # one sweep takes several seconds
    model.fit(X[:6000], Y[:6000]).fit(*pair)  # compile first
    timer = threading.Timer(1.0, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    start = time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert time.perf_counter() - start < 1.0 + 2.0
    assert_array_equal(model.transform(pair[0]), expected)


def test_one_model_serves_many_threads(rng, backend):
    X, Y = rng.normal(size=(2, 1200, 2))
    model, twin = (SinkhornMap(0.5, backend=backend).fit(X, Y) for _ in range(2))
    jobs = [(name, X[k:]) for k in range(8) for name in ("inverse_transform", "transform")]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda job: getattr(model, job[0])(job[1]), jobs)
    for (name, queries), result in zip(jobs, results, strict=True):
        assert_array_equal(result, getattr(twin, name)(queries))


@pytest.mark.filterwarnings("ignore:os.fork")
@pytest.mark.parametrize("name", ["loky", "threading", "multiprocessing"])
def test_fits_under_joblib(large, name):
    expected = EntropicMap().fit_transform(*large)
    jobs = [joblib.delayed(EntropicMap().fit)(*large) for _ in range(2)]
    for model in joblib.Parallel(2, backend=name, timeout=100)(jobs):
        assert_allclose(model.transform(large[0]), expected, atol=1e-4)


@posix_only
@pytest.mark.slow
def test_fits_after_fork_and_without_a_writable_cache():
    # Root can write anywhere, so stand in for read-only folders at Numba's own check.
    run_python("""
        import errno, os, signal, tempfile
        import numpy as np
        def refuse(*args, **kwargs):
            raise OSError(errno.EROFS, "Read-only file system")
        tempfile.TemporaryFile = refuse
        from skentropicmap import EntropicMap
        from skentropicmap._backends.cpu import sweeping
        X, Y = np.random.default_rng(0).normal(size=(2, 1500, 6))
        expected = EntropicMap().fit(X, Y).target_potential_
        assert sweeping.sweep.stats.cache_path is None
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(int(not np.array_equal(EntropicMap().fit(X, Y).target_potential_, expected)))
        assert os.wait()[1] == 0
    """)


def threads_used(monkeypatch, data):
    seen, sweep = set(), sweeping.sweep
    with monkeypatch.context() as patch:
        patch.setattr(
            sweeping, "sweep", lambda *args: (seen.add(threading.get_ident()), sweep(*args))
        )
        EntropicMap().fit(*data)
    return len(seen)


def test_threadpoolctl_is_obeyed_and_left_as_found(monkeypatch, large):
    before = threadpool_info()
    with threadpool_limits(1):
        assert threads_used(monkeypatch, large) == 1
    if min(joblib.cpu_count(), *(library["num_threads"] for library in before)) > 1:
        assert threads_used(monkeypatch, large) > 1
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_affinity_is_obeyed(monkeypatch, large):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert threads_used(monkeypatch, large) == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_omp_num_threads_is_obeyed():
    code = """
        import threading, numpy, skentropicmap
        skentropicmap.EntropicMap().fit(*numpy.random.default_rng(0).normal(size=(2, 1500, 6)))
        assert threading.active_count() == 1
    """
    run_python(code, OMP_NUM_THREADS="1")
