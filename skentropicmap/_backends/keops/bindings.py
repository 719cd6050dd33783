"""KeOps's two front ends, behind the same two calls."""

import functools
from typing import Any

import numpy as np

from ..._utils.typing import Array


class NumpyBinding:
    """Uploads every argument on each call."""

    def __init__(self) -> None:
        from pykeops.numpy import LazyTensor

        self.lazy = LazyTensor

    def put(self, array: Array, dtype: type) -> Any:
        return np.ascontiguousarray(array, dtype)

    def get(self, array: Any) -> Array:
        return np.asarray(array, np.float64)


class TorchBinding:
    """Keeps arrays on the device between calls."""

    def __init__(self, device: str) -> None:
        import torch
        from pykeops.torch import LazyTensor

        self.lazy, self._tensor = LazyTensor, functools.partial(torch.tensor, device=device)

    def put(self, array: Array, dtype: type) -> Any:
        return self._tensor(np.ascontiguousarray(array, dtype))

    def get(self, array: Any) -> Array:
        return np.asarray(array.cpu(), np.float64)


Binding = NumpyBinding | TorchBinding
