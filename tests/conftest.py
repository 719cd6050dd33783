"""Fixtures: a test that takes `backend` runs on each engine that can run here."""

import os

# Before SciPy loads, so that scikit-learn runs its array API check instead of skipping it.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

import numpy as np
import pytest
from hypothesis import settings

from skentropicmap._backends import Job, Logits, backend_for_fit, driver, loading

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

_NAMED = os.environ.get("SKENTROPICMAP_TEST_BACKENDS")
# KeOps takes minutes to compile the tests' formulas.
BACKENDS = _NAMED.split(",") if _NAMED else ["numba", pytest.param("keops", marks=pytest.mark.slow)]
if driver.is_installed():  # before a test's `import ot` can start KeOps without CUDA's wheels
    loading.load("keops")


def require_backend(name):
    try:
        point = np.zeros((1, 1))
        return backend_for_fit(name, Job.at(point, point, Logits(1.0, point[0], np.float64)))
    except RuntimeError as error:
        if _NAMED:
            raise
        pytest.skip(str(error))


@pytest.fixture(params=BACKENDS)
def backend(request):
    require_backend(request.param)
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def pair(rng):
    """Samples of unequal size, shape and position. Two features keep KeOps's compiling short."""
    return rng.normal(size=(90, 2)), rng.normal(size=(120, 2)) @ [[1.5, 0.4], [0.0, 0.6]] + [3, -1]


@pytest.fixture
def weights(rng, pair):
    """Uneven weights for `pair`, with some zeros."""
    a, b = (rng.uniform(0.2, 3, len(side)) for side in pair)
    a[[0, 7]] = b[[0, 11]] = 0
    return a, b
