"""The Dask backend and Dask arrays, on a cluster on this machine's loopback."""

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skentropicmap import EntropicMap, SinkhornMap
from skentropicmap.model_selection import stack_samples

from ..conftest import require_backend
from .test_contract import PRECISIONS, check_contract

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")


def test_without_a_client_the_error_says_how_to_start_one(pair):
    with pytest.raises(RuntimeError, match=r"dask\.distributed\.Client\(\)"):
        EntropicMap(backend="dask").fit(*pair)


@pytest.mark.parametrize(
    ("views", "devices"),
    [
        ([("a", None)] * 8, [0, 0, 1, 1, 2, 2, 3, 3]),
        ([("a", None), ("b", None)] * 2, [0, 0, 2, 2]),
        ([("a", "0,1,2,3"), ("a", "1,2,3,0")], [0, 0]),
    ],
    ids=["one host", "two hosts", "dask-cuda"],
)
def test_shards_spread_over_four_gpus(views, devices):
    from skentropicmap._backends.dask import _places

    assert [int(4 * place) for place in _places(views)] == devices


def test_fit_takes_dask_arrays(pair):
    Z, domain = stack_samples(*pair)
    expected = EntropicMap().fit(*pair).transform(Z)
    for X, y in [pair, (Z, domain)]:
        model = EntropicMap().fit(da.from_array(X, chunks=20), da.from_array(y, chunks=30))
        assert_array_equal(model.transform(Z), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_transform_is_lazy(pair, dtype):
    model, X = SinkhornMap().fit(*pair), (3 * pair[0]).astype(dtype)
    blocks = da.from_array(X, chunks=((40, 0, 50), (1, 1)))
    lazy = [
        model.transform(blocks),
        model.inverse_transform(blocks),
        model.interpolate(blocks, 0.3),
    ]
    expected = [model.transform(X), model.inverse_transform(X), model.interpolate(X, 0.3)]
    model.fit(pair[1], pair[0])
    for result, wanted in zip(lazy, expected, strict=True):
        assert result.dtype == wanted.dtype
        assert_array_equal(result.compute(), wanted)
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.transform(da.zeros((10, 3)))


def test_transform_of_more_than_fits_in_memory(pair):
    model = EntropicMap().fit(*pair)
    huge = da.ones((10**11, 2), chunks=(10**9, 2)).rechunk({0: (1000, 10**11 - 1000)})
    first = da.concatenate([da.ones((1000, 2)), huge])
    assert_array_equal(
        model.transform(first).blocks[0].compute(), model.transform(np.ones((1000, 2)))
    )


class TestOnACluster:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def client(cls):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with (
            distributed.LocalCluster(n_workers=2, **options) as cluster,
            cluster.get_client() as client,
        ):
            yield client

    @pytest.mark.parametrize(("dtype", "tol"), PRECISIONS)
    @pytest.mark.parametrize("shape", [(1, 5, 2), (133, 65, 3)])
    def test_contract(self, rng, shape, dtype, tol):
        check_contract(require_backend("dask"), rng, shape, dtype, tol)

    @pytest.mark.parametrize(
        "model", [SinkhornMap(tol=1e-9), EntropicMap(tol=1e-9, unbalanced=3.0)]
    )
    def test_equals_the_one_machine_fit(self, pair, weights, model):
        expected = model.set_params(backend="numba").fit_transform(*pair, sample_weight=weights[0])
        model.set_params(backend="dask").fit(*pair, weights[0])
        assert model.backend_ == "dask"
        assert_allclose(
            model.transform(da.from_array(pair[0], chunks=30)).compute(), expected, atol=1e-6
        )

    def test_climbs_on_the_shards_samples(self, rng):
        X, Y = rng.normal(size=(2, 8500, 30))
        here, there = (EntropicMap(backend=name).fit(X, Y) for name in ("numba", "dask"))
        assert there.n_iter_ <= here.n_iter_ + 2 <= 14
        assert_allclose(there.transform(X[:200]), here.transform(X[:200]), atol=1e-3)

    def test_each_shard_is_given_its_own_place(self, client, pair, monkeypatch):
        places, scatter = [], client.scatter
        monkeypatch.setattr(
            client,
            "scatter",
            lambda shard, **k: places.append(shard._parts[2]) or scatter(shard, **k),
        )
        EntropicMap(backend="dask").fit(*pair)
        assert places == [0, 0.5]

    def test_points_are_sent_once(self, client, pair, monkeypatch):
        sent, scatter = [], client.scatter
        monkeypatch.setattr(
            client, "scatter", lambda *a, **k: (sent.append(k["workers"]), scatter(*a, **k))[1]
        )
        assert EntropicMap(backend="dask").fit(*pair).n_iter_ > 5
        assert sorted(sent) == [[worker] for worker in sorted(client.nthreads())]

    def test_survives_a_worker_killed_in_mid_fit(self, client, pair, monkeypatch):
        import os

        victim = psutil.Process(min(client.run(os.getpid).values()))
        calls, gather = [], client.gather

        def gather_and_kill(futures):
            calls.append(futures)
            if len(calls) == 4:
                victim.kill()
            return gather(futures)

        monkeypatch.setattr(client, "gather", gather_and_kill)
        model = EntropicMap(tol=1e-9, backend="dask").fit(*pair)
        assert len(calls) > model.n_iter_, "no sweep had to be repeated"
        assert_allclose(
            model.transform(pair[0]), EntropicMap(tol=1e-9).fit_transform(*pair), atol=1e-6
        )
