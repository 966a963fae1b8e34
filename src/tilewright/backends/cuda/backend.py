"""CUDA's answers to the back-end interface."""

from dataclasses import replace
from types import MappingProxyType

from tilewright.backends.cuda.export import cuda_files
from tilewright.backends.cuda.review import slowdown
from tilewright.backends.gpu import GpuBackend
from tilewright.backends.interface import Reviewer
from tilewright.codegen.cuda.source import CudaFile
from tilewright.runtime.cuda.nvrtc import compile_cuda, why_no_nvrtc
from tilewright.runtime.program import Program
from tilewright.target import Target
from tilewright.target.cuda import CUDA, local_gpu
from tilewright.target.gpus import Gpu


def _ptx(text: str, target: Target) -> str:
    return compile_cuda(text, target.level).ptx


class CudaBackend(GpuBackend):
    kind = CUDA
    language = "cuda"
    translations = MappingProxyType({"ptx": _ptx})
    export = staticmethod(cuda_files)

    def new_file(self) -> CudaFile:
        return CudaFile()

    def precompile(self, program: Program, target: Target) -> Program:
        if program.device is None or why_no_nvrtc():
            return program
        arch, code = target.level, program.device
        modules = tuple(
            replace(module, images={arch: compile_cuda(module.text, arch).cubin}) for module in code.modules
        )
        return replace(program, device=replace(code, modules=modules))

    def local_machine(self) -> str:
        gpu = local_gpu()
        return gpu.name if isinstance(gpu, Gpu) else super().local_machine()

    def reviewer(self) -> Reviewer | None:
        return None if why_no_nvrtc() else Reviewer("NVRTC's report of registers and spills", slowdown)
