"""From a schedule to a program, in two halves: Python writes the code, then LLVM compiles it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.analysis.evaluate import evaluate
from tilewright.codegen.cuda.host import GpuSource, emit_for_gpu, request_stubs
from tilewright.codegen.entry import kernel_entry, ports_of
from tilewright.codegen.llvm.functions import Source, emit_function
from tilewright.codegen.llvm.objects import compile_assembly, compile_object, support_object
from tilewright.errors import UsageError
from tilewright.ir.expr import Var
from tilewright.ir.stmt import Check, Function
from tilewright.lower import Lowered, lower
from tilewright.ops.extents import require_no_negative_size
from tilewright.ops.requirements import deferred_requirements
from tilewright.runtime.arrays import aligned_bytes
from tilewright.runtime.cuda.nvrtc import compile_cuda
from tilewright.runtime.program import DeviceCode, Port, Program, Step
from tilewright.schedule import Schedule
from tilewright.target import Target
from tilewright.tensor import Formula, Tensor


@dataclass(frozen=True)
class Draft:
    """A program that LLVM has yet to compile. It is plain data, so another process can do that."""

    target: Target
    kernels: tuple[Source, ...]
    entry: Source
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...] = ()
    steps: tuple[Step, ...] = ()
    written: tuple[int, ...] = ()  # The inputs that are a kernel's outputs.
    host_inputs: tuple[int, ...] = ()  # Those that only the entry reads.

    @property
    def features(self) -> tuple[str, ...]:
        """What a CPU needs to run it."""
        return (*self.target.instructions.features, *{name for source in self.kernels for name in source.extensions})

    def compile(self, kernel_objects: Sequence[bytes] | None = None) -> Program:
        target = self.target
        if kernel_objects is None:
            kernel_objects = [compile_object(source.text, target) for source in self.kernels]
        # The entry is straight-line calls, which gain nothing from optimising and can be very long.
        objects = (*kernel_objects, compile_object(self.entry.text, target, optimise=False))
        messages = {number: text for source in (*self.kernels, self.entry) for number, text in source.messages.items()}
        features, support = self.features, support_object(target)
        device = None
        if target.gpu:
            modules = tuple(source.module for source in self.kernels if isinstance(source, GpuSource))
            objects += (compile_object(request_stubs(modules, target), target, optimise=False),)
            device = DeviceCode(modules, self.written, self.host_inputs)
        return Program(
            target.triple, features, support, objects, self.inputs, self.outputs, messages, self.steps, device
        )


def emit_kernel(function: Function, target: Target) -> Source:
    return emit_for_gpu(function, target) if target.gpu else emit_function(function, target)


class KernelDraft:
    """One formula under one schedule, as a program of its own."""

    def __init__(self, formula: Formula, schedule: Schedule, target: Target, told_sizes: Sequence[Var] = ()) -> None:
        self.lowered = lower(formula, schedule, target)
        with deferred_requirements() as requirements:
            require_no_negative_size(formula.outputs, formula.inputs)
        checks = [Check(*requirement) for requirement in requirements.items()]
        entry, frame, self._offsets = kernel_entry(
            self.lowered.function, len(self.lowered.arguments), told_sizes, checks
        )
        kernel, arguments = emit_kernel(self.lowered.function, target), self.lowered.arguments
        self.draft = Draft(
            target,
            (kernel,),
            emit_function(entry, target),
            ports_of(frame.inputs),
            written=tuple(at for at, tensor in enumerate(arguments) if tensor in formula.outputs),
            host_inputs=tuple(range(len(arguments), len(frame.inputs))),
        )
        self.weight_bytes = self._offsets[-1]

    def pack_weights(self, weights: Mapping[Tensor, np.ndarray]) -> np.ndarray:
        blob = aligned_bytes(self.weight_bytes)
        for offset, array in zip(self._offsets, evaluate(self.lowered.constants, weights), strict=False):
            place(blob, offset, array)
        return blob


def place(blob: np.ndarray, offset: int, array: np.ndarray) -> None:
    blob[offset : offset + array.nbytes] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def show_source(form: str, lowered: Lowered, schedule: Schedule, target: Target) -> str:
    if form == "schedule":
        return schedule.to_python()
    if form == "loops":
        return repr(lowered.outline)
    if target.gpu:
        if form not in ("cuda", "ptx"):
            raise UsageError(f'a source for a GPU is "cuda", "ptx", "loops" or "schedule", not {form!r}')
        text = emit_for_gpu(lowered.function, target).module.text
        return text if form == "cuda" else compile_cuda(text, target.gpu.arch).ptx
    if form not in ("llvm", "asm"):
        raise UsageError(f'a source is "llvm", "asm", "loops" or "schedule", not {form!r}')
    text = emit_function(lowered.function, target).text
    return text if form == "llvm" else compile_assembly(text, target)
