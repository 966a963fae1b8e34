"""CUDA's answers to the back-end interface."""

from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType

from tilewright.autoschedule.gpu.rules import auto_schedule, least_cycles
from tilewright.backends.interface import Backend
from tilewright.codegen.cuda.host import GpuSource, emit_for_gpu, request_stubs, with_gpu_memory
from tilewright.codegen.draft import Draft
from tilewright.codegen.llvm.objects import compile_object
from tilewright.lower.gpu.pipeline import LAUNCHES
from tilewright.runtime.cuda.nvrtc import compile_cuda
from tilewright.runtime.program import DeviceCode, Program
from tilewright.target import Target


def _ptx(text: str, target: Target) -> str:
    assert target.gpu
    return compile_cuda(text, target.gpu.arch).ptx


class CudaBackend(Backend):
    layouts = ("NHWC",)
    rewrites = ()
    schedule = staticmethod(auto_schedule)
    least_cycles = staticmethod(least_cycles)

    lowering = LAUNCHES
    lower_entry = staticmethod(with_gpu_memory)

    language = "cuda"
    translations = MappingProxyType({"ptx": _ptx})
    emit = staticmethod(emit_for_gpu)

    def link(self, draft: Draft, kernels: Sequence[bytes]) -> Program:
        program = super().link(draft, kernels)
        modules = tuple(source.module for source in draft.kernels if isinstance(source, GpuSource))
        stubs = compile_object(request_stubs(modules, draft.target), draft.target, optimise=False)
        device = DeviceCode("cuda", modules, draft.written, draft.host_inputs)
        return replace(program, objects=(*program.objects, stubs), device=device)
