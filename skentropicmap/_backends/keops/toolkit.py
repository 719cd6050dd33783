"""Show KeOps a CUDA toolkit made of pip's wheels.

KeOps wants libraries without version numbers, and one folder of headers. The wheels have neither,
so a temporary folder of links stands in while it starts.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Each part, and the wheel for CUDA 13 that holds it.
_LIBRARIES = {"nvrtc": "nvidia-cuda-nvrtc", "cudart": "nvidia-cuda-runtime"}
_HEADERS = {
    "nvrtc.h": "nvidia-cuda-nvrtc",
    "cuda.h": "nvidia-cuda-runtime",
    "crt": "nvidia-cuda-crt",
    "nv": "nvidia-cuda-cccl",
}


@contextlib.contextmanager
def linked_toolkit() -> Iterator[dict[str, str]]:
    """Yield the environment in which KeOps finds CUDA, or an empty one if parts are missing."""
    libraries, headers = _libraries(), _headers()
    if _missing(libraries, headers):
        yield {}
        return
    with tempfile.TemporaryDirectory() as root:
        links = {f"lib/lib{name}.so": path for name, path in libraries.items()}
        links |= {f"include/{name}": path for name, path in headers.items()}
        for name, path in links.items():
            Path(root, name).parent.mkdir(exist_ok=True)
            Path(root, name).symlink_to(path)
        yield {"CUDA_PATH": root, "LIBRARY_PATH": f"{root}/lib"}


def missing_parts() -> str:
    """Name the parts of CUDA that can't be found, and the cure. Empty if there are none."""
    headers = _headers()
    missing = _missing(_libraries(), headers)
    if not missing:
        return ""
    names = list(dict.fromkeys(missing.values()))
    if any(path.match("cuda_*/include/*") for path in headers.values()):
        names = [f"{name.replace('-crt', '-nvcc')}-cu12" for name in names]
    wheels = " ".join(names)
    return (
        f"KeOps needs CUDA's {', '.join(missing)}: run `pip install {wheels}`, or install the "
        "CUDA toolkit and set CUDA_PATH"
    )


def _missing(libraries: dict[str, Path], headers: dict[str, Path]) -> dict[str, str]:
    return {f"lib{name}.so": _LIBRARIES[name] for name in _LIBRARIES if name not in libraries} | {
        f"include/{name}": wheel for name, wheel in _HEADERS.items() if name not in headers
    }


def _libraries() -> dict[str, Path]:
    """Load each library. KeOps then gets the same one when it asks for it by name."""
    from cuda import pathfinder

    found = {}
    for name in ["cuda", *_LIBRARIES]:
        with contextlib.suppress(pathfinder.DynamicLibNotFoundError):
            found[name] = Path(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
    return found


def _headers() -> dict[str, Path]:
    from cuda import pathfinder

    folders = [pathfinder.find_nvidia_header_directory(name) for name in _LIBRARIES]
    # CUDA 12's wheels each have a folder of their own, beside the others.
    beside = [
        other
        for folder in filter(None, folders)
        for other in [*Path(folder).parents[1].glob("cuda_*/include"), Path(folder)]
    ]
    return {entry.name: entry for folder in beside for entry in folder.iterdir()}
