"""CUDA's answers to the back-end interface."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from tilewright.autoschedule.gpu.rules import auto_schedule, least_cycles
from tilewright.backends.cuda.export import cuda_files
from tilewright.backends.cuda.review import slowdown
from tilewright.backends.interface import Backend, Reviewer
from tilewright.codegen.cuda.host import GpuSource, emit_for_gpu, request_stubs, with_gpu_memory
from tilewright.codegen.draft import Draft
from tilewright.codegen.llvm.objects import compile_object
from tilewright.lower.gpu.pipeline import LAUNCHES
from tilewright.runtime.cuda.nvrtc import compile_cuda, why_no_nvrtc
from tilewright.runtime.program import DeviceCode, Program
from tilewright.target import Target
from tilewright.target.gpus import CUDA, Gpu, gpu_of, local_gpu


def _ptx(text: str, target: Target) -> str:
    return compile_cuda(text, target.level).ptx


class CudaBackend(Backend):
    kind = CUDA

    schedule = staticmethod(auto_schedule)
    least_cycles = staticmethod(least_cycles)

    lowering = LAUNCHES
    lower_entry = staticmethod(with_gpu_memory)

    language = "cuda"
    translations = MappingProxyType({"ptx": _ptx})
    emit = staticmethod(emit_for_gpu)
    export = staticmethod(cuda_files)

    def link(self, draft: Draft, kernels: Sequence[bytes]) -> Program:
        program = super().link(draft, kernels)
        modules = tuple(source.module for source in draft.kernels if isinstance(source, GpuSource))
        stubs = compile_object(request_stubs(modules, draft.target), draft.target, optimise=False)
        device = DeviceCode("cuda", modules, draft.written, draft.host_inputs)
        return replace(program, objects=(*program.objects, stubs), device=device)

    def precompile(self, program: Program, target: Target) -> Program:
        if program.device is None or why_no_nvrtc():
            return program
        arch, code = target.level, program.device
        modules = tuple(
            replace(module, images={arch: compile_cuda(module.text, arch).cubin}) for module in code.modules
        )
        return replace(program, device=replace(code, modules=modules))

    def peak(self, target: Target, measure: Callable[[], float]) -> tuple[float, str]:
        return gpu_of(target).nominal_peak, "nominal"

    def local_machine(self) -> str:
        gpu = local_gpu()
        return gpu.name if isinstance(gpu, Gpu) else super().local_machine()

    def timing_resources(self, cores: int) -> Mapping[str, int]:
        return {"CPU": 1, "GPU": 1}

    def reviewer(self) -> Reviewer | None:
        return None if why_no_nvrtc() else Reviewer("NVRTC's report of registers and spills", slowdown)
