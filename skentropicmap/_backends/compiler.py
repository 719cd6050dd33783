"""What KeOps and Triton need in order to build their Python modules."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from .protocol import Unavailable


def require_compiler(engine: str, variable: str, *programs: str) -> None:
    """Raise `Unavailable` without Python.h, or the compiler that a variable or a default names."""
    if not any(shutil.which(os.environ.get(variable, program)) for program in programs):
        raise Unavailable(f"{engine} needs a compiler: install {programs[0]}, or set {variable}")
    if not Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").exists():
        raise Unavailable(
            f"{engine} needs Python's header Python.h: install your system's package "
            f"python{sys.version_info.major}.{sys.version_info.minor}-dev, or python3-devel"
        )
