"""From a schedule to a program, in two halves: the back end writes a draft, then compiles it."""

from collections.abc import Sequence

from tilewright.backends import backend_of
from tilewright.codegen.draft import Draft
from tilewright.codegen.entry import kernel_entry, ports_of
from tilewright.codegen.llvm.functions import emit_function
from tilewright.ir.expr import Var
from tilewright.ir.stmt import Check
from tilewright.lower import Lowered
from tilewright.ops.extents import require_no_negative_size
from tilewright.ops.requirements import deferred_requirements
from tilewright.runtime.program import Program
from tilewright.schedule import Schedule
from tilewright.target import Target
from tilewright.tensor import Formula


def compile_draft(draft: Draft) -> Program:
    backend = backend_of(draft.target)
    return backend.link(draft, [backend.compile(source, draft.target) for source in draft.kernels])


class KernelDraft:
    """One formula under one schedule, as a program of its own."""

    def __init__(self, formula: Formula, schedule: Schedule, target: Target, told_sizes: Sequence[Var] = ()) -> None:
        backend = backend_of(target)
        self.lowered = backend.lower(formula, schedule, target)
        with deferred_requirements() as requirements:
            require_no_negative_size(formula.outputs, formula.inputs)
        checks = [Check(*requirement) for requirement in requirements.items()]
        entry, frame, self.offsets = kernel_entry(
            self.lowered.function, len(self.lowered.arguments), told_sizes, checks
        )
        kernel, arguments = backend.emit(self.lowered.function, target), self.lowered.arguments
        self.draft = Draft(
            target,
            (kernel,),
            emit_function(entry, target),
            ports_of(frame.inputs),
            written=tuple(at for at, tensor in enumerate(arguments) if tensor in formula.outputs),
            host_inputs=tuple(range(len(arguments), len(frame.inputs))),
        )
        self.weight_bytes = self.offsets[-1]


def show_source(form: str, lowered: Lowered, schedule: Schedule, target: Target) -> str:
    if form == "schedule":
        return schedule.to_python()
    if form == "loops":
        return repr(lowered.outline)
    backend = backend_of(target)
    return backend.translate(backend.emit(lowered.function, target).listing, form, target)
