"""Builds a plan into a model: a kernel for each task, the weights in one block, and the entry function."""

import functools
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from tilewright.analysis.evaluate import evaluate
from tilewright.backends import backend_of
from tilewright.backends.build import place, show_source
from tilewright.codegen.draft import Draft, Source
from tilewright.codegen.entry import ports_of, weight_bytes
from tilewright.codegen.llvm.functions import emit_function
from tilewright.driver.plan import Plan
from tilewright.driver.selection import Selection
from tilewright.errors import CompileError, ScheduleError
from tilewright.graph.entry import EntryWriter, KernelCall
from tilewright.ir.verify import verify
from tilewright.lower import Lowered
from tilewright.runtime.arrays import aligned_bytes
from tilewright.runtime.build import KernelInfo
from tilewright.runtime.executables import executable_for
from tilewright.runtime.model import Model
from tilewright.search.task import Candidate, Task
from tilewright.tensor import Tensor
from tilewright.tensor.core import topological_order


@contextmanager
def blaming(task: Task) -> Iterator[None]:
    try:
        yield
    except (ScheduleError, CompileError) as error:
        raise CompileError(f"the kernel {task.name!r} cannot be built: {error}") from None


def assemble(plan: Plan, selection: Selection) -> Model:
    target, backend = plan.options.target, backend_of(plan.options.target)
    objects: list[Future[bytes]] = []
    with ThreadPoolExecutor(1) as compiler:  # It runs without the interpreter's lock, so the two overlap.
        draft, weights, kernels = draft_model(
            plan, selection, lambda source: objects.append(compiler.submit(backend.compile, source, target))
        )
    program = backend.link(draft, [future.result() for future in objects])
    return Model(executable_for(program, plan.options.threads, weights), kernels)


def draft_model(
    plan: Plan, selection: Selection, on_written: Callable[[Source], None] = lambda source: None
) -> tuple[Draft, np.ndarray, list[KernelInfo]]:
    """The model's code and weights. `on_written` is given each kernel's source as soon as that exists."""
    target, backend = plan.options.target, backend_of(plan.options.target)
    sources, kernels = [], []
    for task, (candidate, code, source) in _write_kernels(plan, selection):
        sources.append(source)
        on_written(source)
        show = functools.partial(show_source, lowered=code, schedule=candidate.schedule, target=target)
        kept, origin = _keeping(backend.language, source.listing, show), selection[task][1]
        kernels.append(KernelInfo(task.name, task.tunable, origin, candidate.variant, kept, language=backend.language))
    _, writer, weights = write_model(plan, selection)
    entry = backend.lower_entry(writer.function())
    verify(entry)
    ports, count = ports_of([*writer.inputs, *writer.outputs]), len(writer.inputs)
    draft = Draft(
        target, tuple(sources), emit_function(entry, target), ports[:count], ports[count:], tuple(writer.steps)
    )
    return draft, weights, kernels


def write_model(plan: Plan, selection: Selection) -> tuple[list[Lowered], EntryWriter, np.ndarray]:
    """The model as loop IR: its kernels and the writer of its entry. Then its weights."""
    lowered = {task: code for task, (_, code, _) in _write_kernels(plan, selection)}
    calls, weights = _lay_out(plan, selection, lowered)
    return list(lowered.values()), EntryWriter(plan.graph, plan.layouts, calls), weights


def _write_kernels(plan: Plan, selection: Selection) -> Iterator[tuple[Task, tuple[Candidate, Lowered, Source]]]:
    target, backend = plan.options.target, backend_of(plan.options.target)
    for at, task in enumerate(plan.tasks):
        candidate = selection[task][0]
        if (task, candidate.identity) not in plan.written:
            with blaming(task):
                code = backend.lower(candidate.formula, candidate.schedule, target, f"kernel{at}")
                plan.written[task, candidate.identity] = candidate, code, backend.emit(code.function, target)
        yield task, plan.written[task, candidate.identity]


def _keeping(language: str, text: str, show: Callable[[str], str]) -> Callable[[str], str]:
    return lambda form: text if form == language else show(form)


def _lay_out(plan: Plan, selection: Selection, lowered: Mapping[Task, Lowered]) -> tuple[dict, np.ndarray]:
    """Weights lie in order of use, so that a kernel's last prefetch brings in the start of the next one's."""
    positions = {task: at for at, task in enumerate(plan.tasks)}
    calls, size = {}, 0
    offsets: dict[tuple, int] = {}
    pending: list[tuple[int, Tensor, dict[Tensor, np.ndarray]]] = []
    for region, use in plan.uses.items():
        code, formula = lowered[use.task], selection[use.task][0].formula
        values = dict(zip(formula.arguments, (*use.formulas.inputs, *region.outputs), strict=True))
        known = {tensor: values[tensor] for tensor in formula.inputs if tensor.op.constant}
        own = []
        for constant in code.constants:
            # The same weights under the same transform are stored once.
            roots = [known[op.outputs[0]] for op in topological_order([constant]) if op.outputs[0] in known]
            key = (None if constant in known else constant, *roots)
            if key not in offsets:
                offsets[key] = size
                pending.append((size, constant, {t: v.known for t, v in known.items() if v.known is not None}))
                size += weight_bytes(constant)
            own.append(offsets[key])
        arguments = tuple(values[tensor] for tensor in code.arguments)
        symbols = tuple(use.symbols[symbol] for symbol in code.function.sizes)
        calls[region] = KernelCall(
            positions[use.task], code.function.name, arguments, tuple(own), symbols, tuple(use.symbols.values())
        )
    weights = aligned_bytes(size)
    for offset, constant, arrays in pending:
        place(weights, offset, evaluate([constant], arrays)[0])
    return calls, weights
