"""The contract that every backend keeps, against dense float64 sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skentropicmap import EntropicMap
from skentropicmap._backends import Logits
from skentropicmap._backends.protocol import Draw

from .. import reference
from ..conftest import require_backend

PRECISIONS = [(np.float32, 2e-4), (np.float64, 1e-11)]


def problem(rng, n, m, d, scale=3.0):
    x, y = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    bias = rng.normal(size=m) - scale * (y**2).sum(axis=1) / 2
    return x, y, bias, scale * x @ y.T + bias


def check_sweep(pairs, logits, z, log_mass, damping, tol):
    sweep = pairs.sweep(logits, log_mass, damping)
    lse, p = reference.logsumexp(z, 1), reference.softmax(z)
    mass = np.exp(log_mass + damping * lse)
    assert_allclose(sweep.lse, lse, atol=tol, rtol=tol)
    assert_allclose(sweep.mass, mass @ p, atol=tol * mass.mean(), rtol=tol)
    assert_allclose(sweep.overlap, mass @ p**2, atol=1e-3 * mass.mean(), rtol=1e-3)
    assert_allclose(pairs.log_sums(logits)[0], lse, atol=tol, rtol=tol)


def check_contract(engine, rng, shape, dtype, tol):
    x, y, bias, z = problem(rng, *shape)
    logits = Logits(3.0, bias, dtype)
    check_sweep(engine.bind(x, y), logits, z, rng.normal(size=len(x)) - 5, 0.05, tol)
    lse, mean = engine.averager(y, logits, y)(x)
    assert_allclose(lse, reference.logsumexp(z, 1), atol=tol, rtol=tol)
    assert_allclose(mean, reference.softmax(z) @ y, atol=tol)


@pytest.mark.parametrize(("dtype", "tol"), PRECISIONS)
@pytest.mark.parametrize("size", [(1, 1), (1, 70), (70, 1), (7, 64), (133, 65), (150, 2300)])
def test_reductions(backend, rng, size, dtype, tol):
    check_contract(require_backend(backend), rng, (*size, 2), dtype, tol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [0.0, 3.0, 300.0])
def test_a_sample_is_right_on_average_and_keeps_the_heavy_pairs(backend, rng, scale, dtype):
    x, y, bias, z = problem(rng, 3, 700, 2, scale)
    copies, p = 64, reference.softmax(z)
    pairs = require_backend(backend).bind(np.repeat(x, copies, axis=0), y)

    def drawn(seed):
        logits, dense = Logits(scale, bias, dtype), np.zeros((3 * copies, 700))
        sample = pairs.sweep(logits, np.zeros(len(dense)), 0.0, Draw(96, seed)).sample
        for row, columns, estimates, count in zip(dense, *sample, strict=True):
            assert 1 <= count <= 96
            row[columns[:count]] = estimates[:count]
        return dense.reshape(3, copies, 700)

    estimates = drawn(1)
    # Keeping k pairs a row leaves a variance of at most p/k, here with k = 48.
    assert ((estimates - p[:, None]) ** 2).sum(axis=2).mean() < 1 / 48
    assert ((estimates.mean(axis=1) - p) ** 2).sum(axis=1).mean() < 1 / 48 / copies + 1e-7
    assert_allclose(estimates.sum(axis=2).mean(), 1, atol=0.03)
    heavy = np.broadcast_to(p[:, None], estimates.shape)
    assert_allclose(estimates[heavy > 0.05], heavy[heavy > 0.05], rtol=1e-3)
    assert_array_equal(drawn(1), estimates)
    assert scale == 300 or (drawn(2) != estimates).any()


def test_many_features_and_values(backend, rng):
    engine = require_backend(backend)
    check_contract(engine, rng, (50, 90, 40), np.float64, 1e-10)


@pytest.mark.parametrize("width", [0, 2, 34, 201])
def test_average_of_other_values(backend, rng, width):
    x, y, bias, z = problem(rng, 30, 100, 2)
    values = rng.normal(size=(100, width))
    lse, mean = require_backend(backend).averager(y, Logits(3.0, bias, np.float64), values)(x)
    assert_allclose(lse, reference.logsumexp(z, 1))
    assert_allclose(mean, reference.softmax(z) @ values, atol=1e-12)


def test_one_handle_serves_any_scale_bias_and_precision(backend, rng):
    x, y, bias, _ = problem(rng, 60, 80, 2)
    pairs = require_backend(backend).bind(x, y)
    for scale, (dtype, tol) in zip([1.0, 2.0, 2.0, 0.5], PRECISIONS * 2, strict=True):
        bias = bias + rng.normal(size=80)
        z = scale * x @ y.T + bias
        check_sweep(pairs, Logits(scale, bias, dtype), z, np.zeros(60), 0.0, tol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_huge_logits_give_a_hard_assignment(backend, rng, dtype):
    x, y, bias, z = problem(rng, 40, 50, 2, scale=1e5)
    sweep = require_backend(backend).bind(x, y).sweep(Logits(1e5, bias, dtype), np.zeros(40), 0.0)
    assert_allclose(sweep.mass, np.bincount(z.argmax(axis=1), minlength=50), atol=1e-3)


# KeOps shapes its formulas anew at 65 features in float64, at 99 and at 146. Uncut, a point of
# 20,000 would not fit in a GPU's shared memory.
@pytest.mark.parametrize(("dtype", "tol"), PRECISIONS, ids=["single", "double"])
@pytest.mark.parametrize("d", [1, 30, 64, 65, 100, 145, 146, 784, 20_000], ids="d{}_".format)
def test_any_dimension(backend, rng, d, dtype, tol):
    engine = require_backend(backend)
    if backend != "numba" and not engine.on_gpu:
        pytest.skip("needs a GPU")
    x, y, bias, z = problem(rng, 9, 70, d, scale=3 / d)
    logits, p = Logits(3 / d, bias, dtype), reference.softmax(z)
    check_sweep(engine.bind(x, y), logits, z, np.zeros(9), 0.0, tol)
    lse, mean = engine.averager(y, logits, y)(x)
    assert_allclose(lse, reference.logsumexp(z, 1), atol=tol, rtol=tol)
    assert_allclose(mean, p @ y, atol=tol)
    columns, estimates, counts = engine.bind(x, y).sweep(logits, lse, 0.0, Draw(96, 0)).sample
    for own, kept, found, count in zip(p, columns, estimates, counts, strict=True):
        assert found[:count].sum() == pytest.approx(1, abs=0.3)
        assert (found[:count] > 0.999 * own[kept[:count]]).all()


@pytest.fixture
def through_torch():
    pytest.importorskip("torch")
    require_backend("keops")
    from skentropicmap._backends.keops import KeOpsBackend

    return KeOpsBackend(torch_device="cpu")


@pytest.mark.slow
def test_keops_through_torch(through_torch, rng):
    check_contract(through_torch, rng, (33, 70, 2), np.float64, 1e-11)


@pytest.mark.slow
def test_keops_through_torch_keeps_a_sweep_on_the_device(through_torch, rng, monkeypatch):
    x, y, bias, _ = problem(rng, 33, 70, 2)
    pairs, logits, moves = through_torch.bind(x, y), Logits(3.0, bias, np.float64), []
    pairs.log_sums(logits)
    for name in ("put", "get"):
        move = getattr(through_torch.binding, name)
        spy = lambda *arguments, name=name, move=move: moves.append(name) or move(*arguments)  # noqa: E731
        monkeypatch.setattr(through_torch.binding, name, spy)
    pairs.sweep(logits, np.zeros(33), 0.05)
    assert moves == ["put"] * moves.count("put") + ["get"] * 2


@pytest.mark.parametrize(("dtype", "tol"), PRECISIONS)
@pytest.mark.parametrize("setting", ["highest", "high", "medium"])
def test_torch_averages_many_values_whatever_its_settings(rng, monkeypatch, setting, dtype, tol):
    torch = pytest.importorskip("torch")
    from skentropicmap._backends import torch_device

    monkeypatch.setattr(torch_device, "_LOGITS_AT_ONCE", 0)  # several blocks
    (x, y, bias, z), values = problem(rng, 150, 300, 40, 0.3), rng.normal(size=(300, 200))
    kind = "cuda" if torch.cuda.is_available() else "cpu"
    average = torch_device.TorchDevice(kind).wide_averager(y, Logits(0.3, bias, dtype), values)
    torch.set_float32_matmul_precision(setting)
    try:
        with torch.autocast(kind, torch.bfloat16):
            lse, mean = average(x)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_allclose(lse, reference.logsumexp(z, 1), atol=tol)
    assert_allclose(mean, reference.softmax(z) @ values, atol=tol)


@pytest.mark.parametrize("tol", [1e-3, 2e-5])
def test_marginal_error_bounds_the_true_one(backend, rng, tol):
    X, Y = rng.normal(size=(2, 400, 2))
    model = EntropicMap(0.1, tol=tol, backend=backend).fit(X, Y)
    error = reference.marginal_error(X, Y, model.source_potential_, model.target_potential_, 0.1)
    assert error <= model.marginal_error_ <= tol
