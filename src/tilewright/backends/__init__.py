"""The back ends, one for each kind of target. Nothing outside them asks what kind a target is."""

from tilewright.backends.cpu import CpuBackend
from tilewright.backends.cuda import CudaBackend
from tilewright.backends.interface import Backend
from tilewright.target import Target

__all__ = ["Backend", "backend_of"]

_BACKENDS: dict[str, Backend] = {"llvm": CpuBackend(), "cuda": CudaBackend()}


def backend_of(target: Target) -> Backend:
    return _BACKENDS[target.kind]
