"""The CPU's answers to the back-end interface."""

import math
from types import MappingProxyType

from tilewright.autoschedule import auto_schedule, least_cycles
from tilewright.autoschedule.folding import attention_tiling
from tilewright.backends.bands import Band
from tilewright.backends.cpu.export import c_library_files
from tilewright.backends.interface import Backend
from tilewright.codegen.llvm.functions import emit_function
from tilewright.codegen.llvm.objects import compile_assembly
from tilewright.lower.pipeline import LOOPS
from tilewright.target.parse import LLVM


class CpuBackend(Backend):
    kind = LLVM

    layouts = ("NHWC", "NCHW")
    layouts_to_time = ("NCHW", "NCHW16c")
    rewrites = ("strassen", "append", "narrow")
    bands = (Band(0, 1, 1), Band(2, 384, 128), Band(385, math.inf, 1536))
    schedule = staticmethod(auto_schedule)
    least_cycles = staticmethod(least_cycles)
    attention_tiling = staticmethod(attention_tiling)

    lowering = LOOPS

    language = "llvm"
    translations = MappingProxyType({"asm": compile_assembly})
    emit = staticmethod(emit_function)
    export = staticmethod(c_library_files)

    probes = MappingProxyType({"peak": {"stage0.depth_parts": "1"}, "bandwidth": {"stage0.tile": "1x8"}})
