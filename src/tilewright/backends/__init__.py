"""The back ends, one for each kind of target. Nothing outside them asks what kind a target is."""

from tilewright.backends.cpu import CpuBackend
from tilewright.backends.cuda import CudaBackend
from tilewright.backends.interface import Backend
from tilewright.backends.opencl import OpenClBackend
from tilewright.target import Target
from tilewright.target.parse import KINDS

__all__ = ["Backend", "backend_of", "register"]

_BACKENDS: dict[str, Backend] = {}


def register(backend: Backend) -> None:
    """Makes its kind of target string known, and has it compile for those targets."""
    KINDS[backend.kind.name], _BACKENDS[backend.kind.name] = backend.kind, backend


def backend_of(target: Target) -> Backend:
    return _BACKENDS[target.kind]


register(CpuBackend())
register(CudaBackend())
register(OpenClBackend())
