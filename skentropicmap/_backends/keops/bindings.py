"""KeOps's two front ends, behind the same calls."""

from typing import Any

import numpy as np

from ..._utils.typing import Array


class NumpyBinding:
    """Uploads every argument on each call, and downloads every result."""

    def __init__(self, device: int) -> None:
        from pykeops.numpy import LazyTensor

        self.lazy, self.exp, self.options = LazyTensor, np.exp, {"device_id": device}

    def put(self, array: Array, dtype: type) -> Any:
        return np.ascontiguousarray(array, dtype)

    def get(self, array: Any) -> Array:
        return np.asarray(array)

    def like(self, array: Any, other: Any) -> Any:
        return array.astype(other.dtype)


class TorchBinding:
    """Keeps arrays on the device between calls."""

    def __init__(self, device: str) -> None:
        import torch
        from pykeops.torch import LazyTensor

        from ..torch_device import TorchDevice

        self.lazy, self.exp, self.device = LazyTensor, torch.exp, TorchDevice(device)
        self.options: dict[str, int] = {}
        self.put, self.get = self.device.put, self.device.get

    def like(self, array: Any, other: Any) -> Any:
        return array.to(other.dtype)


Binding = NumpyBinding | TorchBinding
