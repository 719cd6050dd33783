"""Progress bars and their estimates."""

import io
import re
import sys
import time
import types

import numpy as np
import pytest

from skentropicmap import (
    GaussianMap,
    SinkhornMap,
    TransportMapCV,
)
from skentropicmap._utils import progress as _progress

from ..jobs import JOBS


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def watch(monkeypatch):
    """Return a function that replaces standard error, after which every job counts as long."""

    def watch(stream):
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
        return stream

    return watch


@pytest.mark.parametrize(
    ("job", "title"),
    [("fit", "Sinkhorn"), ("a large source", "Debiasing"), ("search", "Search"),
     ("align", "Batches"), ("score", "W₂"), ("wasserstein2", "W₂"),
     ("divergence", "Sinkhorn")],
)  # fmt: skip
def test_progress_shows_by_default_only_where_someone_is_watching(rng, watch, job, title):
    X, Y = rng.normal(size=(2, 400, 2))
    for stream, options, shown in [
        (Terminal(), {}, True),
        (Terminal(), {"verbose": False}, False),
        (io.StringIO(), {}, False),
        (io.StringIO(), {"verbose": True}, True),
    ]:
        watch(stream)
        JOBS[job](X, Y, **options)
        assert f"{title}: 100%" in stream.getvalue() if shown else not stream.getvalue()


def test_a_notebook_counts_as_watching(monkeypatch, watch):
    shell = types.SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    stream = watch(io.StringIO())
    GaussianMap().fit(np.eye(2), np.eye(2)).transform(np.zeros((5000, 2)))
    assert "transform: 100%" in stream.getvalue()


def test_the_estimate_shows_before_the_first_step_ends(watch):
    stream = watch(Terminal())
    with _progress.watching("auto", "Job", forecast=5 * 3600):
        while not stream.getvalue():
            time.sleep(0.01)
    assert re.search(r"Job:\s+0%.*about 5 h left", stream.getvalue())


def test_without_a_forecast_the_estimate_follows_the_pace():
    progress = _progress.Progress(None)
    progress.started -= 600
    assert progress.status() == "10 min"
    progress.reach(0.25)
    assert progress.status() == "10 min, about 30 min left"


def test_progress_bars(pair, capsys, monkeypatch):
    SinkhornMap(verbose=True).fit(*pair).transform(pair[0])
    monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
    capsys.readouterr()
    TransportMapCV(epsilons=[0.1], cv=2).fit(*pair).transform(pair[0])
    assert capsys.readouterr() == ("", "")
    TransportMapCV(SinkhornMap(), epsilons=[0.1], cv=2, verbose=True).fit(*pair).transform(pair[0])
    shown = capsys.readouterr().err
    assert all(
        f"{title}: 100%" in shown for title in ("Search", "Sinkhorn", "Debiasing", "transform")
    )
