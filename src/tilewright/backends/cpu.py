"""The back end for CPUs, through LLVM."""

from types import MappingProxyType

from tilewright.autoschedule import auto_schedule, least_cycles
from tilewright.backends.interface import Backend
from tilewright.codegen.llvm.functions import emit_function
from tilewright.codegen.llvm.objects import compile_assembly
from tilewright.lower.pipeline import LOOPS


class CpuBackend(Backend):
    layouts = ("NHWC", "NCHW")
    rewrites = ("strassen",)
    schedule = staticmethod(auto_schedule)
    least_cycles = staticmethod(least_cycles)

    lowering = LOOPS

    language = "llvm"
    translations = MappingProxyType({"asm": compile_assembly})
    emit = staticmethod(emit_function)
