"""`backend="auto"`, and what happens where an engine can't run."""

import importlib.util
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skentropicmap import EntropicMap
from skentropicmap._backends import choice
from skentropicmap._backends.cpu import NumbaBackend
from skentropicmap._backends.keops import startup

from ..conftest import require_backend
from ..processes import run_python


class PretendGPU(NumbaBackend):
    name, on_gpu = "keops", True


class WrongGPU(PretendGPU):
    def bind(self, x, y):
        return super().bind(x, 1.01 * y)


class BrokenGPU(PretendGPU):
    def bind(self, x, y):
        raise OSError("nvrtc failed")


@pytest.fixture
def install(monkeypatch):
    """Pretend that there is a GPU, served by a given class, and that 5,000 pairs are worth it."""

    def forget():
        choice._load.cache_clear()
        choice._best_device.cache_clear()

    def install(engine, missing=""):
        monkeypatch.setattr(choice, "gpu_is_present", lambda: True)
        monkeypatch.setattr(choice, "missing_cuda_parts", lambda: missing)
        monkeypatch.setattr(choice, "KeOpsBackend", engine)
        monkeypatch.setattr(choice, "_WORK_WORTH_A_GPU", 5000 * 18)
        forget()

    yield install
    forget()


def test_auto_takes_a_working_gpu_for_large_problems_only(install, pair):
    install(PretendGPU)
    assert EntropicMap().fit(*pair).backend_ == "keops"
    assert EntropicMap().fit(pair[0][:10], pair[1]).backend_ == "numba"


@pytest.mark.parametrize(
    ("engine", "missing", "cause"),
    [
        (WrongGPU, "", "wrong answer"),
        (BrokenGPU, "", "nvrtc failed"),
        (NumbaBackend, "no cuda.h", "no cuda.h"),
    ],
)
def test_auto_warns_once_about_an_unusable_gpu(install, pair, engine, missing, cause):
    install(engine, missing)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [EntropicMap().fit_transform(*pair) for _ in range(2)]
    assert [cause in str(warning.message) for warning in caught] == [True]
    assert_array_equal(results[0], EntropicMap(backend="numba").fit_transform(*pair))


def test_a_large_fit_without_a_gpu_never_imports_keops():
    run_python("""
        import sys
        from skentropicmap._backends import choice
        choice.gpu_is_present = lambda: False
        assert choice.backend_for_fit("auto", 10**6, 10**6, 30).name == "numba"
        assert "keopscore" not in sys.modules
    """)


def test_a_missing_engine_says_what_to_install():
    run_python("""
        import sys, pytest
        from skentropicmap import EntropicMap
        sys.modules.update(pykeops=None, triton=None, distributed=None)
        for name in ("keops", "triton", "dask"):
            with pytest.raises(RuntimeError, match=f"backend='{name}' can't run.*pip install"):
                EntropicMap(backend=name).fit([[0]], [[1]])
    """)


@pytest.mark.skipif(not importlib.util.find_spec("pykeops"), reason="needs pykeops")
def test_keops_without_a_compiler_says_so():
    code = """
        import pytest, skentropicmap
        with pytest.raises(RuntimeError, match="install g"):
            skentropicmap.EntropicMap(backend="keops").fit([[0]], [[1]])
    """
    run_python(code, CXX="no-such-compiler")


def test_missing_cuda_parts_are_named(monkeypatch):
    monkeypatch.setattr(startup.ctypes.util, "find_library", lambda name: name == "cudart")
    message = startup.missing_cuda_parts()
    assert "can't find libnvrtc.so" in message
    assert "libcudart.so" not in message.split("Install")[0]


@pytest.mark.slow
def test_keops_on_two_jobs_with_a_cold_cache(tmp_path):
    require_backend("keops")
    code = """
        import numpy as np
        from sklearn.model_selection import GridSearchCV
        from skentropicmap import EntropicMap
        X, Y = np.random.default_rng(0).normal(size=(2, 60, 2))
        grid = {"backend": ["keops", "numba"], "epsilon": [0.5, 1.0]}
        search = GridSearchCV(EntropicMap(), grid, cv=2, n_jobs=2, error_score="raise").fit(X, Y)
        np.testing.assert_allclose(*search.cv_results_["mean_test_score"].reshape(2, 2), rtol=1e-6)
    """
    # Python warns of other packages' syntax where it finds them uncompiled.
    settings = {"KEOPS_CACHE_FOLDER": str(tmp_path), "PYTHONWARNINGS": "ignore::SyntaxWarning"}
    assert run_python(code, **settings) == ""


def test_cuda_tensors_are_accepted(pair):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    X, Y = (torch.tensor(side, device="cuda") for side in pair)
    assert np.array_equal(EntropicMap().fit_transform(X, Y), EntropicMap().fit_transform(*pair))
