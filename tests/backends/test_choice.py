"""What happens where an engine can't run."""

import importlib.util
import pickle
import sysconfig
from pathlib import Path

import pytest

from skentropicmap._backends import compiler
from skentropicmap._backends.keops import toolkit
from skentropicmap._backends.protocol import Unavailable

from ..conftest import require_backend
from ..processes import run_python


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


def test_missing_python_headers_are_named(monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_config_var", lambda name: str(tmp_path))
    monkeypatch.setenv("CXX", "sh")
    with pytest.raises(Unavailable, match=r"KeOps needs .*Python\.h.*python3\.\d+-dev"):
        compiler.require_compiler("KeOps", "CXX", "g++")


@pytest.fixture
def wheels(monkeypatch, tmp_path):
    """The folders of CUDA 12's wheels as `pip install torch` leaves them, and a way to add more."""
    pathfinder = pytest.importorskip("cuda.pathfinder")

    def install(wheel, *names):
        (tmp_path / wheel / "include").mkdir(parents=True)
        for name in names:
            (tmp_path / wheel / "include" / name).write_text(name)

    install("cuda_nvrtc", "nvrtc.h")
    install("cuda_runtime", "cuda.h")
    folders = {"nvrtc": "cuda_nvrtc", "cudart": "cuda_runtime"}
    monkeypatch.setattr(
        pathfinder,
        "find_nvidia_header_directory",
        lambda name: str(tmp_path / folders[name] / "include"),
    )
    libraries = {name: tmp_path / f"lib{name}.so.12" for name in folders}
    monkeypatch.setattr(toolkit, "_libraries", lambda: libraries)
    return install


def test_missing_cuda_parts_are_named(wheels):
    message = toolkit.missing_parts()
    assert "CUDA's include/crt, include/nv:" in message
    assert "`pip install nvidia-cuda-nvcc-cu12 nvidia-cuda-cccl-cu12`" in message
    with toolkit.linked_toolkit() as environment:
        assert environment == {}


def test_wheels_are_linked_into_one_toolkit(wheels):
    wheels("cuda_nvcc", "crt")
    wheels("cuda_cccl", "nv")
    assert toolkit.missing_parts() == ""
    with toolkit.linked_toolkit() as environment:
        root = Path(environment["CUDA_PATH"])
        assert {path.read_text() for path in root.glob("include/*")} == {
            "cuda.h",
            "nvrtc.h",
            "crt",
            "nv",
        }
        assert Path(environment["LIBRARY_PATH"], "libnvrtc.so").readlink().name == "libnvrtc.so.12"
    assert not root.exists()


def test_no_job_on_numba_loads_keops_or_asks_the_driver(tmp_path):
    """POT imports GeomLoss where it is installed, and that imports KeOps, which starts CUDA."""
    (tmp_path / "geomloss.py").write_text(
        "import sys; sys.loaded = __version__ = SamplesLoss = '1'"
    )
    run_python(f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import numpy as np
        from skentropicmap._backends import automatic, driver
        from tests.jobs import JOBS
        driver._library, automatic._WORK_WORTH_A_TRIAL = lambda: 1 / 0, 0
        X, Y = np.random.default_rng(0).normal(size=(2, 150, 2))
        for job in JOBS.values():
            job(X, Y, backend="numba")
        assert not hasattr(sys, "loaded") and "keopscore" not in sys.modules
        import ot
        assert sys.loaded and ot.emd2([], [], np.eye(2)) == 0
    """)


@pytest.mark.slow
def test_keops_on_two_jobs_with_a_cold_or_damaged_cache(tmp_path):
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

    # The workers may be killed while KeOps rewrites its indexes.
    first, *others = sorted(tmp_path.glob("*/*_cache.pkl"))
    first.write_bytes(b"")
    for index in others:
        index.write_bytes(pickle.dumps({"formula": "a" * 100})[:50])
    assert run_python(code, **settings) == ""
