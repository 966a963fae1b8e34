"""The CPU's answers to the back-end interface."""

from types import MappingProxyType

from tilewright.autoschedule import auto_schedule, least_cycles
from tilewright.backends.cpu.export import c_library_files
from tilewright.backends.interface import Backend
from tilewright.codegen.llvm.functions import emit_function
from tilewright.codegen.llvm.objects import compile_assembly
from tilewright.lower.pipeline import LOOPS
from tilewright.target.parse import LLVM


class CpuBackend(Backend):
    kind = LLVM

    layouts = ("NHWC", "NCHW")
    rewrites = ("strassen",)
    schedule = staticmethod(auto_schedule)
    least_cycles = staticmethod(least_cycles)

    lowering = LOOPS

    language = "llvm"
    translations = MappingProxyType({"asm": compile_assembly})
    emit = staticmethod(emit_function)
    export = staticmethod(c_library_files)

    probes = MappingProxyType({"peak": {"stage0.depth_parts": "1"}, "bandwidth": {"stage0.tile": "1x8"}})
