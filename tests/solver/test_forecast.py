"""Jobs that would take too long."""

import types

import pytest

from skentropicmap import (
    GaussianMap,
)
from skentropicmap._backends.cpu import NumbaBackend
from skentropicmap._geometry.measure import Measure
from skentropicmap._solver import Problem, forecast

from ..jobs import JOBS


@pytest.mark.parametrize("job", JOBS)
def test_a_sweep_that_is_too_long_is_refused_unless_a_backend_is_named(monkeypatch, pair, job):
    monkeypatch.setattr(forecast, "_WORK_WORTH_A_REFUSAL", 18 * 1000)
    monkeypatch.setattr(forecast, "LONGEST_SWEEP_SECONDS", 0.0)
    JOBS[job](*pair, backend="numba")
    monkeypatch.setattr(NumbaBackend, "bind", lambda _, x, y: len(x) * len(y) < 1000 or 1 / 0)
    with pytest.raises(ValueError, match=r"One sweep over.*subsample.*GPU.*dask.*backend='numba'"):
        JOBS[job](*pair) if job != "score" else GaussianMap().fit(*pair).score(*pair)


def test_the_forecast_scales_a_trial_up_to_all_pairs(rng, monkeypatch):
    """On a clock that a pretended engine advances by a microsecond for each pair."""
    now = [0.0]

    def averager(y, logits, values):
        return lambda x: now.append(now[-1] + 1e-6 * len(x) * len(y))

    monkeypatch.setattr(forecast, "time", types.SimpleNamespace(perf_counter=lambda: now[-1]))
    sides = (Measure.from_rows(rng.normal(size=(n, 3)))[0] for n in (50_000, 200_000))
    engine = types.SimpleNamespace(averager=averager)
    assert forecast.sweep_seconds(Problem.between(*sides, 0.1), engine) == pytest.approx(1e4)
    assert now[-1] < 1e4 / 20
