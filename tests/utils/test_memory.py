"""Memory: what a job takes, and the guard on large results."""

import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.decomposition import PCA

from skentropicmap import (
    EntropicMap,
    GaussianMap,
    SinkhornMap,
    TransformedMap,
)
from skentropicmap._utils import memory as _memory

from ..processes import run_python


@pytest.mark.parametrize(
    ("rows", "d", "dtype"), [(200, 150, "f8"), (3, 900, "f8"), (3000, 50, "f4")]
)
@pytest.mark.parametrize(
    "model",
    [SinkhornMap(reference="gaussian"), GaussianMap(), TransformedMap(PCA(20), EntropicMap())],
    ids=repr,
)
def test_jacobian_needs_no_more_than_its_guard_checks(rng, monkeypatch, model, rows, d, dtype):
    model.fit(*rng.normal(size=(2, 60, d))).jacobian(np.zeros((1, d)))
    checked, X = [], rng.normal(size=(rows, d)).astype(dtype)
    monkeypatch.setattr(_memory, "require_memory", lambda size, *_: checked.append(size))
    tracemalloc.start()
    size = model.jacobian(X).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= checked[0] <= size + 2**26


MIB = 2**20
GROUPS = {
    "a container": ("0::/", {"memory.max": 900 * MIB, "memory.current": 700 * MIB}),
    "a job above this step": (
        "0::/job/step",
        {
            "job/step/memory.max": "max",
            "job/memory.max": 900 * MIB,
            "job/memory.current": 700 * MIB,
        },
    ),
    "the first version": (
        "5:cpu:/\n4:memory:/docker/unseen",
        {"memory/memory.limit_in_bytes": 900 * MIB, "memory/memory.usage_in_bytes": 700 * MIB},
    ),
}


@pytest.mark.parametrize("name", GROUPS)
def test_the_guard_obeys_a_control_group(monkeypatch, tmp_path, name):
    own, files = GROUPS[name]
    for path, content in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{content}\n")
        stat = f"inactive_file {56 * MIB}\ntotal_inactive_file {56 * MIB}\n"
        (tmp_path / path).with_name("memory.stat").write_text(stat)
    (tmp_path / "own").write_text(own + "\n")
    monkeypatch.setattr(_memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(_memory, "_GROUPS", tmp_path)
    model = GaussianMap().fit(np.eye(100), np.eye(100))
    assert model.jacobian(np.zeros((1000, 100))).nbytes == 80e6
    with pytest.raises(MemoryError, match=r"has 0.25 GiB.*fewer rows"):
        model.jacobian(np.zeros((4000, 100)))


@pytest.mark.parametrize(
    "limits", [{"MEM_PER_NODE": "100"}, {"MEM_PER_CPU": "50", "CPUS_ON_NODE": "2"}]
)
def test_the_guard_obeys_slurm(monkeypatch, pair, limits):
    model = EntropicMap().fit(np.tile(pair[0], (1000, 1)), pair[1])
    for name, value in limits.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    for call in (model.pull, model.plan().dot):
        with pytest.raises(MemoryError, match="fewer"):
            call(np.eye(120))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on the address space")
def test_the_guard_obeys_ulimit():
    run_python("""
        import resource, numpy, psutil, pytest, skentropicmap
        model = skentropicmap.GaussianMap().fit(numpy.eye(100), numpy.eye(100))
        limit = psutil.Process().memory_info().vms + 2**28
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        with pytest.raises(MemoryError, match="fewer rows"):
            model.jacobian(numpy.zeros((4000, 100)))
    """)


@pytest.mark.parametrize("d", [3, 8])
def test_memory_is_linear(rng, d):
    def peaks(n):
        X, Y = rng.normal(size=(2, n, d))
        tracemalloc.start()
        model = SinkhornMap(0.25, relative=True).fit(X, Y)
        held, fit = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        model.transform(X)
        transform = tracemalloc.get_traced_memory()[1] - held
        tracemalloc.stop()
        return np.array([fit, transform])

    peaks(2500)  # compile first
    small, large = peaks(15_000), peaks(30_000)  # both climb on samples
    assert (large <= 2.2 * small).all()
    assert (large <= 2500 * 30_000).all()
