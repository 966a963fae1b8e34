"""Judges a kernel by the registers that NVRTC gives it, for when there is no GPU to time it on."""

import math

from tilewright.codegen.cuda.source import CudaFile
from tilewright.codegen.gpu.host import emit_for_gpu
from tilewright.ir.stmt import Function
from tilewright.runtime.cuda.nvrtc import Usage, compile_cuda
from tilewright.target import Target
from tilewright.target.gpus import REGISTERS, WARP

_SPILLING = 2.0  # What any spill is taken to cost; more of them cost more.
_BUSY_WARPS = 12  # With fewer on a processor, it waits for memory.


def slowdown(function: Function, target: Target) -> float:
    """How much worse than its estimate the worst of a function's launches is likely to be."""
    module = emit_for_gpu(function, target, CudaFile()).module
    usage = compile_cuda(module.text, target.level).usage
    return max((_slowdown_of(usage[kernel.name], math.prod(kernel.block)) for kernel in module.kernels), default=1.0)


def _slowdown_of(usage: Usage, threads: int) -> float:
    warps = -(-threads // WARP)
    resident = max(1, REGISTERS // (max(usage.registers, 1) * warps * WARP)) * warps
    spilling = _SPILLING + usage.spilled_bytes / 256 if usage.spilled_bytes else 1.0
    return spilling * max(1.0, _BUSY_WARPS / resident) ** 0.25
