"""The back end for NVIDIA's GPUs."""

from tilewright.backends.cuda.backend import CudaBackend

__all__ = ["CudaBackend"]
