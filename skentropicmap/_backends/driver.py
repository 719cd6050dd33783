"""Ask the CUDA driver about this machine's GPUs, without importing anything that needs it."""

import ctypes
import functools
import os
import sys

_MAJOR_CAPABILITY = 75  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
_process_holding_cuda: int | None = None


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def is_installed() -> bool:
    """Tell whether there is a driver. This alone doesn't start CUDA."""
    return _library() is not None


@functools.cache
def gpu_count() -> int:
    """Start CUDA, and return the number of GPUs that this process may use."""
    global _process_holding_cuda
    cuda, count = _library(), ctypes.c_int(0)
    if cuda is None or cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return 0
    _process_holding_cuda = os.getpid()
    return count.value


def is_lost_in_a_fork() -> bool:
    """Tell whether CUDA belongs to a parent process. KeOps would end this one at its next call."""
    return _process_holding_cuda not in (None, os.getpid())


def major_capability(device: int) -> int:
    """Return the major version of a GPU's compute capability."""
    cuda, handle, major = _library(), ctypes.c_int(0), ctypes.c_int(0)
    if cuda is not None:
        cuda.cuDeviceGet(ctypes.byref(handle), device)
        cuda.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR_CAPABILITY, handle)
    return major.value
