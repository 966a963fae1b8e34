"""Running on an NVIDIA GPU, or on its emulation."""

from tilewright.runtime.cuda.device import why_no_gpu

__all__ = ["why_no_gpu"]
