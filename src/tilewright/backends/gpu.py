"""What the back ends for GPUs share: rules, passes, and the host's side of a program."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tilewright.autoschedule.gpu.folding import attention_tiling
from tilewright.autoschedule.gpu.rules import auto_schedule, least_cycles
from tilewright.backends.interface import Backend
from tilewright.codegen.draft import Draft
from tilewright.codegen.gpu.host import GpuSource, emit_for_gpu, request_stubs, with_gpu_memory
from tilewright.codegen.gpu.kernels import KernelFile
from tilewright.codegen.llvm.objects import compile_object
from tilewright.errors import CompileError
from tilewright.ir import dtypes
from tilewright.ir.rewrite import walk
from tilewright.ir.stmt import Function, Launch, all_exprs, walk_stmts
from tilewright.lower import Lowered
from tilewright.lower.gpu.launches import check_storage
from tilewright.lower.gpu.pipeline import LAUNCHES
from tilewright.runtime.program import DeviceCode, Program
from tilewright.schedule import Schedule
from tilewright.target import Target
from tilewright.target.gpus import gpu_of
from tilewright.tensor import Formula


class GpuBackend(Backend):
    schedule = staticmethod(auto_schedule)
    least_cycles = staticmethod(least_cycles)
    attention_tiling = staticmethod(attention_tiling)

    def fast_types(self, target: Target) -> list[str]:
        return list(dtypes.HALVES) if gpu_of(target).matrix_lanes else []

    matrix_types = fast_types

    lowering = LAUNCHES
    lower_entry = staticmethod(with_gpu_memory)

    def lower(self, formula: Formula, schedule: Schedule, target: Target, name: str = "kernel") -> Lowered:
        lowered, gpu = super().lower(formula, schedule, target, name), gpu_of(target)
        for launch in (node for node in walk_stmts(lowered.function.body) if isinstance(node, Launch)):
            check_storage(launch, gpu)
            if not gpu.has_float64 and any(node.dtype == "float64" for node in walk(*all_exprs(launch))):
                raise CompileError(f'{launch.name!r} computes in float64, which {gpu.name} lacks; use target="llvm"')
        return lowered

    @abstractmethod
    def new_file(self) -> KernelFile:
        """An empty one, of its dialect."""

    def emit(self, function: Function, target: Target) -> GpuSource:
        return emit_for_gpu(function, target, self.new_file())

    def link(self, draft: Draft, kernels: Sequence[bytes]) -> Program:
        program = super().link(draft, kernels)
        modules = tuple(source.module for source in draft.kernels if isinstance(source, GpuSource))
        stubs = compile_object(request_stubs(modules, draft.target), draft.target, optimise=False)
        device = DeviceCode(self.kind.name, modules, draft.written, draft.host_inputs, draft.repeats)
        return replace(program, objects=(*program.objects, stubs), device=device)

    def peak(self, target: Target, measure: Callable[[], float]) -> tuple[float, str]:
        return gpu_of(target).nominal_peak, "nominal"

    def timing_resources(self, cores: int) -> Mapping[str, int]:
        return {"CPU": 1, "GPU": 1}
