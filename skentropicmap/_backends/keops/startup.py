"""Start KeOps quietly, keep its cache safe, and say what it lacks."""

import atexit
import contextlib
import functools
import importlib.util
import os
import pickle
import threading
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

from .. import driver
from ..compiler import require_compiler
from ..protocol import Unavailable
from .toolkit import linked_toolkit, missing_parts

_THREAD_LOCK = threading.RLock()
_compiled: set[Hashable] = set()


@contextlib.contextmanager
def _cache_lock() -> Iterator[None]:
    """Keep other processes out of KeOps's cache, which has no locks of its own."""
    import fcntl

    folder = Path(os.environ.get("KEOPS_CACHE_FOLDER") or Path.home() / ".cache")
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "skentropicmap-keops.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def exclusive(formula: Hashable) -> Iterator[None]:
    """Run a formula alone in this process, and at its first call alone on this machine."""
    with _THREAD_LOCK, contextlib.nullcontext() if formula in _compiled else _cache_lock():
        yield
        _compiled.add(formula)


@functools.cache
def import_pykeops() -> Any:
    """Return the module, or raise `Unavailable`."""
    if importlib.util.find_spec("pykeops") is None:
        raise Unavailable("pykeops is missing: run `pip install pykeops` (Linux and macOS only)")
    require_compiler("KeOps", "CXX", "g++")
    # KeOps rewrites its cache at exit. Exit handlers run in reverse, so these two enclose that.
    held = contextlib.ExitStack()
    atexit.register(held.close)
    try:
        with exclusive("import"), _starting_environment():
            _drop_unfinished_indexes()
            import pykeops

            if pykeops.config.gpu_available:
                # KeOps would copy this header at its first formula, after the links have gone.
                from keopscore.utils.gpu_utils import custom_cuda_include_fp16_path

                custom_cuda_include_fp16_path()
    except Exception as error:
        cure = "set KEOPS_CACHE_FOLDER to an empty, writable folder"
        cure = (driver.gpu_count() and missing_parts()) or cure
        raise Unavailable(f"pykeops failed to start ({error!r}): {cure}") from error
    atexit.register(_hold_cache_lock, held)
    return pykeops


def _in_the_cache(pattern: str) -> Iterator[Path]:
    given = os.environ.get("KEOPS_CACHE_FOLDER")
    folder, builds = (Path(given), "*") if given else (Path.home() / ".cache", "keops*/*")
    return folder.glob(f"{builds}/{pattern}")


def _drop_unfinished_indexes() -> None:
    """A process killed as it ends can leave one, and KeOps then never starts. It rebuilds them."""
    for index in _in_the_cache("*_cache.pkl"):
        if not index.read_bytes().endswith(pickle.STOP):
            index.unlink()


@contextlib.contextmanager
def _starting_environment() -> Iterator[None]:
    """KeOps prints as it loads unless both settings are 0, and looks for CUDA just once."""
    with contextlib.ExitStack() as stack:
        settings = {
            name: os.environ.get(name, "0") for name in ("KEOPS_VERBOSE", "PYKEOPS_VERBOSE")
        }
        if driver.gpu_count():
            settings |= stack.enter_context(linked_toolkit())
        for name, value in settings.items():
            stack.callback(_set_variable, name, os.environ.get(name))
            _set_variable(name, value)
        yield


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _hold_cache_lock(held: contextlib.ExitStack) -> None:
    with contextlib.suppress(OSError):  # the folder may be gone by now
        held.enter_context(_cache_lock())


def has_run_on_a_gpu() -> bool:
    """Tell whether KeOps's cache holds its bridge to CUDA, which takes most of a cold start."""
    return any(_in_the_cache("pykeops_nvrtc*"))


@functools.cache
def why_keops_is_on_the_cpu() -> str:
    """Return the cause and the cure, where there is a GPU."""
    return missing_parts() or (
        "KeOps was imported earlier, as by GeomLoss or POT, and found no CUDA then: fit a map with "
        "backend='keops' before importing them"
    )
