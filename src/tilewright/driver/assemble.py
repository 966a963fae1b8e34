"""Builds a plan into a model: a kernel for each task, the weights in one block, and the entry function."""

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import numpy as np

from tilewright.backends import backend_of
from tilewright.backends.prepare import Preparation, fill_weights
from tilewright.codegen.draft import Draft
from tilewright.codegen.entry import ports_of, weight_bytes
from tilewright.codegen.llvm.functions import emit_function
from tilewright.driver.collector import seldom_collecting
from tilewright.driver.kernels import TaskKernel, build_kernels, lower_task
from tilewright.driver.plan import Plan, Use
from tilewright.driver.selection import Selection
from tilewright.graph.entry import EntryWriter, KernelCall
from tilewright.graph.parameters import forget_stored, sources_of
from tilewright.graph.progress import report, showing_progress
from tilewright.ir.verify import verify
from tilewright.lower import Lowered
from tilewright.runtime.build import KernelInfo
from tilewright.runtime.executables import executable_for
from tilewright.runtime.model import Model
from tilewright.search.task import Task
from tilewright.target import Target
from tilewright.tensor import Tensor
from tilewright.tensor.core import topological_order


@showing_progress()
def assemble(plan: Plan, selection: Selection) -> Model:
    target, backend = plan.options.target, backend_of(plan.options.target)
    compiling: dict[Task, Future[bytes]] = {}
    with ThreadPoolExecutor(1) as compiler:  # It runs without the interpreter's lock, so the two overlap.

        def compile_here(task: Task, kernel: TaskKernel) -> None:
            compiling[task] = compiler.submit(backend.compile, kernel.source, target)

        kernels, writer, weights = _write(plan, selection, compile_here)
        draft = _draft(target, kernels, writer)
    program = backend.link(draft, [kernel.code or compiling[task].result() for task, kernel in kernels.items()])
    infos = [_info(task, kernel) for task, kernel in kernels.items()]
    return Model(executable_for(program, plan.options.threads, weights), infos)


def write_model(plan: Plan, selection: Selection) -> tuple[list[Lowered], EntryWriter, np.ndarray]:
    """The model as loop IR: its kernels and the writer of its entry. Then its weights."""
    lowered = [lower_task(task, selection[task][0], at) for at, task in enumerate(plan.tasks)]
    _, writer, weights = _write(plan, selection)
    return lowered, writer, weights


@showing_progress()
@seldom_collecting()
def _write(
    plan: Plan, selection: Selection, compile_here: Callable[[Task, TaskKernel], None] | None = None
) -> tuple[dict[Task, TaskKernel], EntryWriter, np.ndarray]:
    """The kernels, the entry and the weights. With `compile_here`, that gets each kernel that no worker compiled."""
    kernels: dict[Task, TaskKernel] = {}
    layout = _WeightLayout(plan)
    with closing(build_kernels(plan.tasks, selection, plan.kernels, compile_here is not None)) as built:
        for task, kernel in built:
            kernels[task] = kernel
            if compile_here and kernel.code is None:
                compile_here(task, kernel)
            layout.add(task, kernel)
            report("building kernels", len(kernels), len(plan.tasks))
    positions = {task: at for at, task in enumerate(plan.tasks)}
    calls = {}
    for region, use in plan.uses.items():
        kernel, values, sizes = kernels[use.task], (*use.formulas.inputs, *region.outputs), tuple(use.symbols.values())
        arguments, symbols = tuple(values[at] for at in kernel.arguments), tuple(sizes[at] for at in kernel.symbols)
        calls[region] = KernelCall(positions[use.task], kernel.function, arguments, layout.place(use), symbols, sizes)
    if plan.built_once:
        forget_stored(value for use in plan.uses.values() for value in use.formulas.inputs)
    return {task: kernels[task] for task in plan.tasks}, EntryWriter(plan.graph, plan.layouts, calls), layout.fill()


class _WeightLayout:
    """Where each prepared weight lies in the model's block. One weight under one transform lies there once."""

    def __init__(self, plan: Plan) -> None:
        self._uses: dict[Task, list[Use]] = {}
        for use in plan.uses.values():
            self._uses.setdefault(use.task, []).append(use)
        self._keys: dict[Use, list[tuple]] = {}
        self._preparations: dict[tuple, Preparation] = {}
        self._offsets: dict[tuple, int] = {}
        self._size = 0

    def add(self, task: Task, kernel: TaskKernel) -> None:
        """Compiles the preparation of a kernel's weights, which can be done while workers build the others."""
        inputs = task.formula().inputs
        constants: Mapping[Tensor, list[Tensor]] = {
            tensor: [op.outputs[0] for op in topological_order([tensor]) if op.outputs[0] in inputs]
            for tensor in kernel.constant_tensors(task)
        }
        for use in self._uses[task]:
            values, self._keys[use] = dict(zip(inputs, use.formulas.inputs, strict=True)), []
            for tensor, roots in constants.items():
                key = (None if tensor in values else tensor, *(values[root] for root in roots))
                self._keys[use].append(key)
                if key not in self._preparations:
                    self._preparations[key] = Preparation(tensor, sources_of({root: values[root] for root in roots}))

    def place(self, use: Use) -> tuple[int, ...]:
        """The offsets of a use's weights. They lie in order of use, so a kernel's last prefetch reaches the next's."""
        for key in self._keys[use]:
            if key not in self._offsets:
                self._offsets[key] = self._size
                self._size += weight_bytes(self._preparations[key].tensor)
        return tuple(self._offsets[key] for key in self._keys[use])

    def fill(self) -> np.ndarray:
        placed = [(offset, self._preparations.pop(key)) for key, offset in self._offsets.items()]
        return fill_weights(self._size, placed, functools.partial(report, "preparing weights"))


def _draft(target: Target, kernels: Mapping[Task, TaskKernel], writer: EntryWriter) -> Draft:
    entry = backend_of(target).lower_entry(writer.function())
    verify(entry)
    ports, count = ports_of([*writer.inputs, *writer.outputs]), len(writer.inputs)
    sources = tuple(kernel.source for kernel in kernels.values())
    return Draft(target, sources, emit_function(entry, target), ports[:count], ports[count:], tuple(writer.steps))


def _info(task: Task, kernel: TaskKernel) -> KernelInfo:
    """It holds only texts, so a model keeps neither its plan nor the stored weights alive."""
    show = functools.partial(_show, kernel.forms, kernel.source.listing, task.target)
    language = backend_of(task.target).language
    return KernelInfo(task.name, task.tunable, kernel.origin, kernel.variant, show, language=language)


def _show(forms: Mapping[str, str], listing: str, target: Target, form: str) -> str:
    return forms[form] if form in forms else backend_of(target).translate(listing, form, target)
