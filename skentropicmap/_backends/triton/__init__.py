"""The `triton` backend: tiled products on tensor cores, for high dimension."""

from .backend import TritonBackend

__all__ = ["TritonBackend"]
