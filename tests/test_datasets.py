"""The benchmarks' true maps, and the loader against a loopback server."""

import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skentropicmap import datasets
from skentropicmap.datasets import _cite
from skentropicmap.metrics import wasserstein2
from skentropicmap.preprocessing import UnitBallScaler

from . import reference

MAKERS = [
    *(functools.partial(datasets.make_cube, kind) for kind in ("linear", "exp", "sign", "tanh")),
    datasets.make_elliptical,
    datasets.make_concentrated_gaussian,
]


@pytest.mark.parametrize("make", MAKERS)
def test_the_true_map_is_optimal_and_leads_to_the_target(make):
    X, Y, true_map, test, *_ = make(1500, 3, n_test=1500, random_state=0)
    assert wasserstein2(X, true_map(X)) == pytest.approx(reference.rms(true_map(X) - X))
    assert stats.ks_2samp(true_map(test), Y).pvalue.min() > 1e-3
    assert wasserstein2(true_map(X), Y) > 0.01
    assert_array_equal(make(1500, 3, n_test=1500, random_state=0).target, Y)


@pytest.mark.parametrize("make", MAKERS[-2:])
def test_stated_covariances(make):
    data = make(100_000, 4, random_state=0)
    assert_allclose(np.cov(data.source.T), data.source_cov, atol=0.015)
    assert_allclose(np.cov(data.target.T), data.target_cov, atol=0.005)
    assert np.trace(data.target_cov) == pytest.approx(1)


def test_unit_ball_scaler(pair):
    scaler = UnitBallScaler().fit(pair[1])
    scaled = scaler.transform(pair[1])
    assert np.linalg.norm(scaled, axis=1).max() == pytest.approx(1)
    assert_allclose(scaled.mean(axis=0), 0, atol=1e-12)
    assert_allclose(scaler.inverse_transform(scaled), pair[1])


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Serve stand-ins for two days, and yield the folder that they are served from."""
    folder, sums = tmp_path / "served", {}
    folder.mkdir()
    for day in (2, 3):
        np.save(path := folder / f"full_cite_pcas_50_day_{day}.npy", np.full((day, 50), day, "f4"))
        sums[day] = hashlib.sha256(path.read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(_cite, "_FOLDER_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(_cite, "_SHA256", sums)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_fetch_downloads_once(served, tmp_path):
    home = tmp_path / "home"
    with pytest.raises(OSError, match="download_if_missing"):
        datasets.fetch_cite([2], data_home=home, download_if_missing=False)
    cells = datasets.fetch_cite([3, 2], data_home=home)
    assert cells.day.tolist() == cells.data[:, 0].tolist() == [3, 3, 3, 2, 2]
    for path in served.iterdir():
        path.unlink()
    assert_array_equal(datasets.fetch_cite([3, 2], data_home=home).data, cells.data)


def test_fetch_refuses_a_changed_file(served, tmp_path):
    np.save(served / "full_cite_pcas_50_day_2.npy", np.zeros(3))
    with pytest.raises(OSError, match="SHA256"):
        datasets.fetch_cite([2], data_home=tmp_path)
    assert not list((tmp_path / "cite").iterdir())


@pytest.mark.parametrize("days", [[5], [], [2, 2], 2])
def test_fetch_refuses_unknown_days(days, tmp_path):
    with pytest.raises(ValueError, match="days must be"):
        datasets.fetch_cite(days, data_home=tmp_path)
