"""The back end for CPUs, through LLVM."""

from tilewright.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
