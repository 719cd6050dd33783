"""The CPU backend's shortcuts are certified, also on inputs that defeat them."""

import os
import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skentropicmap import EntropicMap, SinkhornMap
from skentropicmap._backends import Logits
from skentropicmap._backends.cpu import NumbaBackend, layout
from skentropicmap._backends.protocol import Draw

from .. import hard_problems, reference
from ..processes import run_python
from .test_contract import PRECISIONS, check_contract, check_sweep, problem

SHAPES = [
    hard_problems.gaussian,
    hard_problems.many_clusters,
    hard_problems.far_outlier,
    hard_problems.heavy_tails,
    hard_problems.uneven_columns,
]


@pytest.mark.parametrize(("dtype", "tol"), PRECISIONS)
@pytest.mark.parametrize("shape", [(37, 5000, 1), (301, 700, 17), (45, 300, 784)])
def test_chunks_and_threads(rng, shape, dtype, tol):
    check_contract(NumbaBackend(), rng, shape, dtype, tol * (1 + shape[2] / 10))


@pytest.mark.parametrize("branches", [False, True])
@pytest.mark.parametrize("shape", [*SHAPES, hard_problems.ties])
def test_skipping_loses_no_more_than_it_reports(rng, monkeypatch, shape, branches):
    monkeypatch.setattr(layout, "_BRANCH_ROWS", 200 if branches else 10**6)
    x, y = (
        points / reference.spread(points) for points in (shape(rng, 2500, 2), shape(rng, 2000, 2))
    )
    bias = -150 * (y**2).sum(axis=1)
    logits = Logits(300.0, bias, np.float64, np.full(2000, np.log(0.05 / 2000)))
    sweep = NumbaBackend().bind(x, y).sweep(logits, np.zeros(2500), 0.0)
    lost = -np.expm1(sweep.lse - reference.logsumexp(300 * x @ y.T + bias, 1))
    assert (lost <= sweep.lost + 1e-9).all()
    assert sweep.lost.max() <= 0.05
    if shape is hard_problems.gaussian:
        assert lost.max() > 1e-9, "nothing was skipped"


@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-6])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "m", "d"), [(2400, 2100, 2), (600, 500, 7)])
def test_marginal_error_bounds_the_full_problem(rng, shape, tol, n, m, d):
    X, Y = shape(rng, n, d), shape(rng, m, d)
    model = EntropicMap(0.01, relative=True, tol=tol).fit(X, Y)
    f, g = model.source_potential_, model.target_potential_
    error = reference.marginal_error(X, Y, f, g, model.epsilon_)
    assert error - 1e-12 <= model.marginal_error_ <= tol  # the referee rounds an outlier's cost


@pytest.mark.parametrize("tol", [1e-3, 1e-4, 1e-5])
@pytest.mark.parametrize("epsilon", [0.25, 0.01])
def test_marginal_error_covers_float32_and_the_cache(rng, epsilon, tol):
    X, Y = rng.normal(size=(700, 40)), rng.normal(size=(800, 40))
    model = SinkhornMap(epsilon, relative=True, tol=tol).fit(X, Y)
    f, g, alpha = model.source_potential_, model.target_potential_, model.self_potential_
    assert reference.marginal_error(X, Y, f, g, model.epsilon_) <= model.marginal_error_ <= tol
    assert reference.marginal_error(X, X, alpha, alpha, model.epsilon_) <= tol


@pytest.mark.parametrize("drift", [0.1, 4.0, 100.0])
def test_cache_follows_a_drifting_bias(rng, drift):
    x, y, bias, z = problem(rng, 803, 700, 20, scale=5.0)
    pairs, log_mass = NumbaBackend().bind(x, y), np.full(803, -7.0)
    for _ in range(3):
        check_sweep(pairs, Logits(5.0, bias, np.float32), z, log_mass, 0.02, 3e-4)
        change = drift * rng.normal(size=700) - drift
        bias, z = bias + change, z + change


@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 3e-4), (np.float64, 1e-10)])
@pytest.mark.parametrize("change", ["none", "noise", "a light column rises", "a column falls"])
def test_truncation_loses_no_more_than_it_reports(rng, dtype, tol, change):
    x, y, bias, z = problem(rng, 600, 700, 6, scale=12.0)
    floor = np.log(np.r_[1e-15, np.full(699, 1e-2 / 700)])
    pairs, log_mass = NumbaBackend().bind(x, y), np.full(600, -np.log(600))
    drift = {
        "none": 0.0,
        "noise": 2 * rng.normal(size=700),
        "a light column rises": 12.0 * (np.arange(700) == 0),
        "a column falls": -15.0 * (np.arange(700) == z[0].argmax()),
    }[change]
    for step in range(4):
        sweep = pairs.sweep(Logits(12.0, bias + step * drift, dtype, floor), log_mass, 0.0)
        lost = -np.expm1(sweep.lse - reference.logsumexp(z + step * drift, 1))
        assert sweep.lost.min() > 0, "nothing was truncated"
        assert (np.abs(lost) <= sweep.lost + tol).all()
        assert sweep.lost.mean() <= 1e-2
        mass = reference.softmax(z + step * drift).mean(axis=0)
        assert np.abs(sweep.mass - mass).sum() <= 2 * sweep.lost.mean() + tol
        assert mass[0] - sweep.mass[0] <= 100 * 1e-15 + tol * mass[0]


def test_truncation_gives_way_where_its_probe_misses_the_crowded_rows(rng):
    x, y, bias, _ = problem(rng, 640, 700, 6, scale=0.0)
    x[::40] *= 1e3  # the rows that it looks at
    logits = Logits(1.0, bias, np.float64, np.full(700, np.log(1e-3 / 700)))
    check_sweep(NumbaBackend().bind(x, y), logits, x @ y.T + bias, np.zeros(640), 0.0, 1e-10)


@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 3e-4), (np.float64, 1e-10)])
@pytest.mark.parametrize(
    "change", ["none", "creep", "noise", "a column rises", "one falls", "cooling"]
)
def test_peaks_lose_no_more_than_they_report(rng, dtype, tol, change):
    x, y = (hard_problems.many_clusters(rng, n, 12) / 100 for n in (1500, 1200))
    scale, floor, log_mass = 20.0, np.full(1200, np.log(1e-2 / 1200)), np.full(1500, -np.log(1500))
    bias, first = -scale * (y**2).sum(axis=1) / 2, np.arange(1200) == 0
    noise = rng.normal(size=1200)
    drift = {"noise": noise, "creep": noise / 30, "a column rises": 12.0 * first}.get(change, 0.0)
    drift, growth = drift - 15.0 * first * (change == "one falls"), 1 + (change == "cooling") / 2
    with hard_problems.as_if_large():
        pairs = NumbaBackend().bind(x, y)
    for step in range(6):
        sweep = pairs.sweep(Logits(scale, bias, dtype, floor), log_mass, 0.0, Draw(96, step))
        z = scale * x @ y.T + bias
        lost = -np.expm1(sweep.lse - reference.logsumexp(z, 1))
        assert step == 0 or sweep.lost.max() > 0, "nothing was skipped"
        assert (np.abs(lost) <= sweep.lost + tol).all()
        mass = reference.softmax(z).mean(axis=0)
        assert np.abs(sweep.mass - mass).sum() <= 2 * sweep.lost.mean() + tol
        scale, bias = growth * scale, growth * (bias + drift)


@pytest.mark.parametrize(("dtype", "tol"), PRECISIONS)
def test_rows_too_long_to_hold_are_computed_twice(rng, monkeypatch, dtype, tol):
    monkeypatch.setattr(layout, "_BLOCK_BYTES", 0)
    check_contract(NumbaBackend(), rng, (61, 30_000, 20), dtype, 3 * tol)


@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_skipping_leaves_a_row_independent_of_its_neighbours(rng, dtype, tol):
    X, Y = rng.normal(size=(2, 2500, 2)).astype(dtype)
    model = EntropicMap(0.01, relative=True).fit(X, Y)
    assert_allclose(model.transform(X)[::50], model.transform(X[::50]), atol=tol)


@pytest.mark.parametrize(("m", "count"), [(3, 5), (70, 1), (1000, 12), (1000, 40)])
def test_selection(rng, m, count):
    x, y, bias, z = problem(rng, 21, m, 3)
    scores, chosen = NumbaBackend().select(x, y, Logits(3.0, bias, np.float64), count)
    assert_array_equal(chosen, np.argsort(-z, axis=1)[:, :count])
    assert_allclose(scores, np.take_along_axis(z, chosen, axis=1))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 is an x86 feature")
@pytest.mark.slow
def test_kernel_is_vectorised_and_right_with_avx2_alone(tmp_path):
    code = """
        import numpy as np
        from skentropicmap._backends.cpu import NumbaBackend, sweeping
        from tests.backends.test_contract import check_contract
        check_contract(NumbaBackend(), np.random.default_rng(0), (70, 999, 3), np.float32, 2e-4)
        assembly = sweeping.sweep.inspect_asm(sweeping.sweep.signatures[0])
        packed = [line for line in assembly.splitlines() if "vfmadd" in line and "ymm" in line]
        assert len(packed) >= 20 and "zmm" not in assembly
    """
    settings = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
    run_python(code, **settings, NUMBA_CACHE_DIR=os.fspath(tmp_path))
