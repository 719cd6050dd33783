"""What only a machine with a GPU can show."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skentropicmap import EntropicMap, SinkhornMap
from skentropicmap._backends import Job, Logits, automatic, driver, timing

from .. import hard_problems
from ..conftest import require_backend
from ..processes import run_python

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not driver.is_installed(), reason="needs a GPU"),
]


@pytest.fixture
def gpu(backend):
    engine = require_backend(backend)
    if backend == "numba":
        pytest.skip("needs a GPU's backend")
    assert engine.on_gpu
    return engine


def test_only_the_full_sweeps_of_a_sampled_fit_go_to_the_gpu(gpu, rng, monkeypatch):
    X, Y = rng.normal(size=(800, 2)), np.tanh(rng.normal(size=(800, 2)))
    case, draws, bind = hard_problems.Case(X, Y, 0.05, None, None), [], gpu.bind

    def spied(x, y):
        pairs = bind(x, y)
        sweep = pairs.sweep
        pairs.sweep = lambda *arguments: draws.append(arguments[-1]) or sweep(*arguments)
        return pairs

    monkeypatch.setattr(gpu, "bind", spied)
    with hard_problems.as_if_large():
        model = EntropicMap(case.epsilon, backend=gpu.name).fit(X, Y)
    assert any(draws)
    assert len(draws) == model.n_iter_ <= 8
    start = model.source_potential_, model.target_potential_
    assert max(hard_problems.promise_errors(case, model.transform, False, start)) <= 1


def test_many_rows_and_few_columns(gpu, rng):
    X, Y = rng.normal(size=(30_000, 2)), rng.normal(size=(20, 2))
    here, there = (EntropicMap(backend=name).fit_transform(X, Y) for name in ("numba", gpu.name))
    assert_allclose(there, here, atol=1e-3)


@pytest.mark.parametrize(("d", "dtype", "most"), [(64, np.float64, 1), (784, np.float32, 7)])
def test_keops_computes_an_averages_logits_few_times(rng, monkeypatch, d, dtype, most):
    engine, y, calls = require_backend("keops"), rng.normal(size=(70, d)), []
    reduction = engine.binding.lazy.reduction
    monkeypatch.setattr(
        engine.binding.lazy, "reduction", lambda *a, **k: calls.append(k) or reduction(*a, **k)
    )
    _, mean = engine.averager(y, Logits(0.0, np.zeros(70), dtype), y)(y[:9])
    assert_allclose(mean, np.tile(y.mean(axis=0), (9, 1)), atol=1e-5)
    assert len(calls) <= most


def test_auto_starts_and_times_the_gpu(rng, monkeypatch):
    monkeypatch.setattr(automatic, "_WORK_WORTH_A_TRIAL", 0)
    monkeypatch.setattr(automatic, "_SAFETY", 0)
    monkeypatch.setattr(automatic, "_LEAD_FOR_A_FIT", 0)
    monkeypatch.setattr(automatic, "_gpus", {})
    X, Y = rng.normal(size=(2, 200, 2))
    model = SinkhornMap().fit(X, Y)
    assert model.backend_ in ("keops", "triton")
    assert timing.is_known(Job.at(X, Y, Logits(1.0, Y[:, 0], np.float32), 1), model.backend_)
    assert_allclose(model.transform(X), SinkhornMap(backend="numba").fit_transform(X, Y), atol=2e-3)


def test_a_fork_has_the_gpu_until_its_parent_starts_cuda(gpu):
    run_python(f"""
        import multiprocessing, numpy as np, pytest
        from skentropicmap import EntropicMap
        from skentropicmap._backends import loading
        X, Y = np.random.default_rng(0).normal(size=(2, 60, 2))

        def in_a_fork(function):
            child = multiprocessing.get_context("fork").Process(target=function)
            child.start()
            child.join()
            assert child.exitcode == 0

        def fit():
            assert loading.load({gpu.name!r}).on_gpu
            return EntropicMap(backend={gpu.name!r}).fit(X, Y)

        def falls_back():
            np.testing.assert_allclose(model.transform(X), expected, atol=1e-9)
            with pytest.raises(RuntimeError, match="forked.*spawn"):
                model.fit(X, Y)

        EntropicMap(backend="numba").fit(X, Y).score(X, Y)
        in_a_fork(fit)
        model = fit()
        expected = model.transform(X)
        in_a_fork(falls_back)
    """)


def test_cuda_tensors_are_accepted(pair):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of torch")
    X, Y = (torch.tensor(side, device="cuda") for side in pair)
    assert_array_equal(EntropicMap().fit_transform(X, Y), EntropicMap().fit_transform(*pair))
