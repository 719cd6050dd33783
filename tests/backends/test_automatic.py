"""`backend="auto"`, on pretended machines whose engines advance a pretended clock."""

import types
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skentropicmap import EntropicMap
from skentropicmap._backends import Job, Logits, automatic, driver, keops, loading, timing
from skentropicmap._backends.cpu import NumbaBackend
from skentropicmap._backends.protocol import work

from ..processes import run_python

SINGLE, DOUBLE = np.float32, np.float64


class Engine(NumbaBackend):
    """Takes the time of a given number of multiply-adds a second, and notes what it was asked."""

    def __init__(self, machine, name, speed, slow_double=2):
        self.name, self.on_gpu = name, name != "numba"
        self._machine, self._speeds = machine, {SINGLE: speed, DOUBLE: speed / slow_double}
        self.swept, self.rows = set(), []

    def averager(self, y, logits, values):
        real = super().averager(y, logits, values) if self._machine.computes else None

        def average(x):
            self.rows.append(len(x))
            cost = work(len(x), len(y), y.shape[1] + values.shape[1])
            self._machine.now += cost / self._speeds[logits.dtype]
            return real and real(x)

        return average

    def bind(self, x, y):
        pairs = super().bind(x, y)

        def sweep(logits, *rest):
            self.swept.add(logits.dtype)
            return pairs.sweep(logits, *rest)

        return types.SimpleNamespace(sweep=sweep, log_sums=pairs.log_sums)


@pytest.fixture
def machine(monkeypatch):
    """Return a function that sets a machine up, with a CPU's and a GPU's speed."""
    state = types.SimpleNamespace(now=0.0, computes=False, started=[])

    def start(device):
        state.started.append(device)
        return state.gpu

    def forget():
        loading._started.cache_clear()
        loading.warn_of_an_unused_gpu.cache_clear()
        keops.why_keops_is_on_the_cpu.cache_clear()

    def set_up(cpu=1e11, gpu=1e13, slow_double=2, warm=True, gpus=1):
        state.cpu, state.gpu = Engine(state, "numba", cpu), Engine(state, "keops", gpu, slow_double)
        monkeypatch.setattr(loading, "_NUMBA", state.cpu)
        monkeypatch.setattr(driver, "gpu_count", lambda: gpus)
        monkeypatch.setattr(keops, "has_run_on_a_gpu", lambda: warm)
        return state

    monkeypatch.setattr(loading, "KeOpsBackend", start)
    monkeypatch.setattr(driver, "is_installed", lambda: True)
    monkeypatch.setattr(timing, "time", types.SimpleNamespace(perf_counter=lambda: state.now))
    monkeypatch.setattr(timing, "_gpu_rates", {})
    monkeypatch.setattr(automatic, "_gpus", {})
    monkeypatch.setattr(automatic, "_forgone_seconds", 0.0)
    monkeypatch.setattr(automatic, "_triton_is_installed", lambda: False)
    forget()
    yield set_up
    forget()


@pytest.fixture
def slow_machine(machine, monkeypatch):
    """One on which a real fit of a hundred points is worth a GPU."""
    monkeypatch.setattr(automatic, "_WORK_WORTH_A_TRIAL", 5000 * 18)

    def set_up(**options):
        state = machine(cpu=1e3, gpu=1e4, **options)
        state.computes = True
        return state

    return set_up


def fit_of(n, d, dtype=SINGLE):
    x = np.zeros((n, d))
    return Job.at(x, x, Logits(1.0, np.zeros(n), dtype), sweeps=8)


@pytest.mark.parametrize(
    ("options", "size", "engine"),
    [
        ({}, (5000, 784), "numba"),
        ({"cpu": 1e10}, (5000, 784), "numba"),
        ({}, (100_000, 30), "keops"),
        ({"cpu": 2e12}, (100_000, 30), "numba"),
        ({}, (70_000, 30), "keops"),
        ({"warm": False}, (70_000, 30), "numba"),
    ],
    ids=["short", "kept terms", "long", "many cores", "warm", "cold"],
)
def test_a_gpu_starts_only_for_a_job_that_repays_it(machine, options, size, engine):
    state = machine(**options)
    assert automatic.quickest(fit_of(*size)).name == engine
    assert len(state.started) == (engine == "keops")


def test_a_gpu_that_is_too_slow_in_a_precision_is_left_alone(machine):
    machine(gpu=2e12, slow_double=64)
    assert automatic.quickest(fit_of(100_000, 30, DOUBLE)).name == "numba"
    chosen = automatic.quickest(fit_of(100_000, 30, SINGLE))
    assert (chosen.name, chosen.lead) == ("keops", pytest.approx(20))


def test_many_short_jobs_start_a_gpu_once_that_costs_a_twentieth_of_their_time(machine):
    machine()
    job = fit_of(20_000, 30)
    names = [automatic.quickest(job).name for _ in range(100)]
    on_the_cpu = names.count("numba")
    assert names == ["numba"] * on_the_cpu + ["keops"] * (100 - on_the_cpu)
    assert on_the_cpu * job.work / 1e11 == pytest.approx(20 * (3 + 3), rel=0.15)


def test_places_pick_among_gpus(machine):
    state = machine(gpus=4)
    for place in (0.8, 0.25, None):
        automatic.quickest(fit_of(100_000, 30), place)
    assert state.started == [3, 1]


@pytest.mark.parametrize(("name", "passes"), [("cpu", 1), ("gpu", 2)])
def test_a_trial_scales_up_to_all_pairs(machine, name, passes):
    state, y = machine(cpu=1e9, gpu=1e11), np.zeros((200_000, 3))
    job = Job.at(y[:50_000], y, Logits(1.0, y[:, 0], SINGLE), sweeps=8)
    whole = passes * work(50_000, 200_000, 3) / {"cpu": 1e9, "gpu": 1e11}[name]
    assert timing.pass_seconds(job, getattr(state, name)) == pytest.approx(whole)
    assert state.now < whole / 20


def test_a_trial_sees_what_the_cpu_skips(machine, rng):
    """This engine spends time only on the columns near a patch, and only if it may skip."""
    state, x = machine(), rng.uniform(size=(200_000, 2))

    def averager(y, logits, values):
        def average(rows):
            for patch in np.split(rows, 4):
                near = ((y > patch.min(axis=0) - 0.05) & (y < patch.max(axis=0) + 0.05)).all(axis=1)
                state.now += len(patch) * (len(y) if logits.floor is None else near.sum())

        return average

    state.cpu.averager, logits = averager, Logits(1e4, x[:, 0], SINGLE)
    dense, sparse = (
        timing.pass_seconds(Job.at(x, x, logits._replace(floor=floor), sweeps=8), state.cpu)
        for floor in (None, x[:, 1])
    )
    assert dense == pytest.approx(len(x) ** 2)
    assert 0.005 < sparse / dense < 0.05


def test_a_fit_and_its_queries_take_the_gpu_but_small_ones_dont(slow_machine, pair):
    state = slow_machine()
    model = EntropicMap().fit(*pair)
    assert model.backend_ == "keops"
    assert EntropicMap().fit(pair[0][:3], pair[1]).backend_ == "numba"
    model.transform(pair[0])
    model.transform(pair[0][:7])
    assert (state.gpu.rows[-1], state.cpu.rows[-1]) == (90, 7)


@pytest.mark.parametrize(("slow_double", "on_the_gpu"), [(2, {SINGLE, DOUBLE}), (64, {SINGLE})])
def test_a_fit_ends_on_the_cpu_where_float64_is_slow(slow_machine, pair, slow_double, on_the_gpu):
    state = slow_machine(slow_double=slow_double)
    assert EntropicMap(tol=1e-10).fit(*pair).marginal_error_ <= 1e-10
    assert state.gpu.swept == on_the_gpu
    assert state.cpu.swept == {SINGLE, DOUBLE} - on_the_gpu


def test_the_cpu_finishes_a_fit_that_the_gpu_has_no_room_for(slow_machine, pair):
    gpu = slow_machine().gpu

    def bind(x, y, whole=gpu.bind):
        if len(x) > 50:
            raise RuntimeError("out of memory")
        return whole(x, y)

    gpu.bind = bind
    with pytest.warns(RuntimeWarning, match="Numba does the work.*out of memory"):
        mapped = EntropicMap().fit_transform(*pair)
    assert_allclose(mapped, EntropicMap(backend="numba").fit_transform(*pair), atol=1e-3)


@pytest.mark.parametrize("cause", ["wrong answer", "nvrtc failed", "no cuda.h"])
def test_one_warning_names_why_a_gpu_is_unusable(slow_machine, pair, monkeypatch, cause):
    gpu = slow_machine().gpu

    def broken(x, y):
        raise OSError("nvrtc failed")

    faults = {"wrong answer": lambda x, y: NumbaBackend().bind(x, 1.01 * y), "nvrtc failed": broken}
    gpu.bind, gpu.on_gpu = faults.get(cause, gpu.bind), cause in faults
    monkeypatch.setattr(keops.startup, "missing_parts", lambda: "no cuda.h")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [EntropicMap().fit_transform(*pair) for _ in range(2)]
    assert [cause in str(warning.message) for warning in caught] == [True]
    assert_array_equal(results[0], EntropicMap(backend="numba").fit_transform(*pair))


def test_keops_says_when_it_runs_on_the_cpu_beside_a_gpu(slow_machine, pair, monkeypatch):
    slow_machine().gpu.on_gpu = False
    monkeypatch.setattr(keops.startup, "missing_parts", lambda: "no libnvrtc.so")
    with pytest.warns(RuntimeWarning, match="KeOps does the work on the CPU: no libnvrtc.so"):
        EntropicMap(backend="keops").fit(*pair)


def test_transform_sends_a_gpu_enough_rows_to_fill_it(slow_machine, rng):
    state, X = slow_machine(), rng.normal(size=(4, 784))
    model = EntropicMap(backend="keops").fit(X, X + 1)
    model.transform(np.resize(X.astype(SINGLE), (27_000, 784)))
    assert state.gpu.rows == [27_000]


def test_a_large_fit_without_a_driver_never_imports_keops():
    run_python("""
        import sys, numpy as np
        from skentropicmap._backends import Job, backend_for_fit, driver
        driver._library, x = lambda: None, np.zeros((10**6, 3))
        assert backend_for_fit("auto", Job(x, x, None, np.float32, 8)).name == "numba"
        assert "keopscore" not in sys.modules
    """)
