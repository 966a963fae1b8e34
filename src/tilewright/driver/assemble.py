"""Builds a plan into a model: a kernel for each task, the weights in one block, and the entry function."""

import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np

from tilewright.analysis.fingerprint import fingerprint
from tilewright.backends import backend_of
from tilewright.backends.bands import Band
from tilewright.backends.prepare import Preparation, fill_weights
from tilewright.codegen.draft import Draft
from tilewright.codegen.entry import ports_of, weight_bytes
from tilewright.codegen.llvm.functions import emit_function
from tilewright.driver.collector import seldom_collecting
from tilewright.driver.kernels import TaskKernel, build_kernels, distinct_versions, lower_task
from tilewright.driver.plan import Plan, Use
from tilewright.driver.selection import Selection
from tilewright.graph.entry import EntryWriter, KernelCall, VersionCall
from tilewright.graph.parameters import forget_stored, sources_of
from tilewright.graph.progress import report, showing_progress
from tilewright.ir import scalar
from tilewright.ir.expr import Expr
from tilewright.ir.rewrite import substitute
from tilewright.ir.stmt import RUN_NUMBER, all_exprs
from tilewright.ir.verify import verify
from tilewright.lower import Lowered
from tilewright.runtime.build import KernelInfo
from tilewright.runtime.executables import executable_for
from tilewright.runtime.model import Model
from tilewright.search.task import Task
from tilewright.target import Target
from tilewright.tensor import Formula
from tilewright.tensor.core import topological_order

_Kernels = dict[Task, list[TaskKernel]]


@showing_progress()
def assemble(plan: Plan, selection: Selection) -> Model:
    target, backend = plan.options.target, backend_of(plan.options.target)
    compiling: dict[str, Future[bytes]] = {}
    start = time.monotonic()
    with ThreadPoolExecutor(1) as compiler:  # It runs without the interpreter's lock, so the two overlap.

        def compile_here(kernel: TaskKernel) -> None:
            compiling[kernel.function] = compiler.submit(backend.compile, kernel.source, target)

        kernels, writer, weights = _write(plan, selection, compile_here)
        every = [kernel for versions in kernels.values() for kernel in versions]
        draft = _draft(target, every, writer)
    program = backend.link(draft, [kernel.code or compiling[kernel.function].result() for kernel in every])
    program = replace(program, states=tuple(plan.graph.states))
    infos = [_info(task, versions) for task, versions in kernels.items()]
    plan.build_seconds = max(plan.build_seconds, time.monotonic() - start)
    return Model(executable_for(program, plan.options.threads, weights), infos)


def write_model(plan: Plan, selection: Selection) -> tuple[list[Lowered], EntryWriter, np.ndarray]:
    """The model as loop IR: its kernels and the writer of its entry. Then its weights."""
    lowered = [
        lower_task(task, candidate, name)
        for at, task in enumerate(plan.tasks)
        for name, (candidate, _) in distinct_versions(task, selection, at).items()
    ]
    _, writer, weights = _write(plan, selection)
    return lowered, writer, weights


@showing_progress()
@seldom_collecting()
def _write(
    plan: Plan, selection: Selection, compile_here: Callable[[TaskKernel], None] | None = None
) -> tuple[_Kernels, EntryWriter, np.ndarray]:
    """The kernels, the entry and the weights. With `compile_here`, that gets each kernel that no worker compiled."""
    kernels: _Kernels = {}
    layout = _WeightLayout(plan)
    with closing(build_kernels(plan.tasks, selection, plan.kernels, compile_here is not None)) as built:
        for task, kernels[task] in built:
            for kernel in kernels[task]:
                if compile_here and kernel.code is None:
                    compile_here(kernel)
                layout.add(task, kernel, by_content=len(kernels[task]) > 1)
            report("building kernels", len(kernels), len(plan.tasks))
    positions = {task: at for at, task in enumerate(plan.tasks)}
    calls = {}
    for region, use in plan.uses.items():
        values, sizes = (*use.formulas.inputs, *region.outputs), tuple(use.symbols.values())
        rows = substitute(use.task.rows, use.symbols)
        versions = [
            VersionCall(
                scalar.any_of(_is_within(rows, band) for band in kernel.bands),
                kernel.function,
                tuple(values[at] for at in kernel.arguments),
                layout.place(use, kernel),
                tuple(sizes[at] for at in kernel.symbols),
            )
            for kernel in kernels[use.task]
        ]
        calls[region] = KernelCall(positions[use.task], tuple(versions), sizes)
    if plan.built_once:
        forget_stored(value for use in plan.uses.values() for value in use.formulas.inputs)
    return {task: kernels[task] for task in plan.tasks}, EntryWriter(plan.graph, plan.layouts, calls), layout.fill()


def _is_within(rows: Expr, band: Band) -> Expr:
    return scalar.all_of([rows >= band.least, math.isinf(band.most) or rows <= int(band.most)])


class _WeightLayout:
    """Where each prepared weight lies in the model's block. One weight under one transform lies there once."""

    def __init__(self, plan: Plan) -> None:
        self._uses: dict[Task, list[Use]] = {}
        for use in plan.uses.values():
            self._uses.setdefault(use.task, []).append(use)
        self._keys: dict[tuple[Use, str], list[tuple]] = {}
        self._preparations: dict[tuple, Preparation] = {}
        self._offsets: dict[tuple, int] = {}
        self._size = 0

    def add(self, task: Task, kernel: TaskKernel, by_content: bool) -> None:
        """Compiles the preparation of a kernel's weights, which can be done while workers build the others.

        Each version has tensors of its own, so those that are the same are known only `by_content`.
        """
        inputs, constants = task.formula().inputs, []
        for tensor in kernel.constant_tensors(task):
            roots = [op.outputs[0] for op in topological_order([tensor]) if op.outputs[0] in inputs]
            transform = None if tensor in inputs else fingerprint(Formula([*roots, tensor])) if by_content else tensor
            constants.append((tensor, roots, transform))
        for use in self._uses[task]:
            values, keys = dict(zip(inputs, use.formulas.inputs, strict=True)), []
            for tensor, roots, transform in constants:
                keys.append(key := (transform, *(values[root] for root in roots)))
                if key not in self._preparations:
                    self._preparations[key] = Preparation(tensor, sources_of({root: values[root] for root in roots}))
            self._keys[use, kernel.function] = keys

    def place(self, use: Use, kernel: TaskKernel) -> tuple[int, ...]:
        """The offsets of a use's weights. They lie in order of use, so a kernel's last prefetch reaches the next's."""
        keys = self._keys[use, kernel.function]
        for key in keys:
            if key not in self._offsets:
                self._offsets[key] = self._size
                self._size += weight_bytes(self._preparations[key].tensor)
        return tuple(self._offsets[key] for key in keys)

    def fill(self) -> np.ndarray:
        placed = [(offset, self._preparations.pop(key)) for key, offset in self._offsets.items()]
        return fill_weights(self._size, placed, functools.partial(report, "preparing weights"))


def _draft(target: Target, kernels: Sequence[TaskKernel], writer: EntryWriter) -> Draft:
    entry = backend_of(target).lower_entry(writer.function())
    verify(entry)
    ports, count = ports_of([*writer.inputs, *writer.outputs]), len(writer.inputs)
    sources = tuple(kernel.source for kernel in kernels)
    repeats = not any(RUN_NUMBER in expr.vars for expr in all_exprs(entry.body))
    source, steps = emit_function(entry, target), tuple(writer.steps)
    return Draft(target, sources, source, ports[:count], ports[count:], steps, repeats=repeats)


def _info(task: Task, versions: Sequence[TaskKernel]) -> KernelInfo:
    """It holds only texts, so a model keeps neither its plan nor the stored weights alive."""
    kernel, forms = versions[0], dict(versions[0].forms)
    if len(versions) > 1:
        forms["loops"] = "\n".join(f"# {_describe(task, each.bands)}\n{each.forms['loops']}" for each in versions)
    show = functools.partial(_show, forms, kernel.source.listing, task.target)
    language = backend_of(task.target).language
    return KernelInfo(task.name, task.tunable, kernel.origin, kernel.variant, show, language=language)


def _describe(task: Task, bands: Sequence[Band]) -> str:
    spans = (f"{band.least} or more" if math.isinf(band.most) else f"{band.least} to {band.most}" for band in bands)
    return f"where {task.rows} is {', or '.join(spans)}"


def _show(forms: Mapping[str, str], listing: str, target: Target, form: str) -> str:
    return forms[form] if form in forms else backend_of(target).translate(listing, form, target)
