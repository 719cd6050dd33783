"""Jobs that would take too long."""

import pytest

from skentropicmap import (
    GaussianMap,
)
from skentropicmap._backends.cpu import NumbaBackend
from skentropicmap._solver import forecast

from ..jobs import JOBS


@pytest.mark.parametrize("job", JOBS)
def test_a_sweep_that_is_too_long_is_refused_unless_a_backend_is_named(monkeypatch, pair, job):
    monkeypatch.setattr(forecast, "_WORK_WORTH_A_REFUSAL", 18 * 1000)
    monkeypatch.setattr(forecast, "LONGEST_SWEEP_SECONDS", 0.0)
    JOBS[job](*pair, backend="numba")
    monkeypatch.setattr(NumbaBackend, "bind", lambda _, x, y: len(x) * len(y) < 1000 or 1 / 0)
    with pytest.raises(ValueError, match=r"One sweep over.*subsample.*GPU.*dask.*backend='numba'"):
        JOBS[job](*pair) if job != "score" else GaussianMap().fit(*pair).score(*pair)
