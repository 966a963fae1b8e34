"""The back end for whatever has an OpenCL driver: Intel's and AMD's graphics above all."""

from collections.abc import Callable, Mapping

from tilewright.backends.gpu import GpuBackend
from tilewright.codegen.gpu.kernels import KernelFile
from tilewright.codegen.opencl import OPENCL_C
from tilewright.target import Target
from tilewright.target.opencl import OPENCL, find_gpu


class OpenClBackend(GpuBackend):
    kind = OPENCL
    language = "opencl"

    def new_file(self) -> KernelFile:
        return KernelFile(OPENCL_C)

    def peak(self, target: Target, measure: Callable[[], float]) -> tuple[float, str]:
        return measure(), "measured"  # No driver tells how wide its compute units are.

    def local_machine(self) -> str:
        return find_gpu().name

    def timing_resources(self, cores: int) -> Mapping[str, int]:
        return {"CPU": cores}  # A cluster does not count such devices, so one worker has the whole node.
