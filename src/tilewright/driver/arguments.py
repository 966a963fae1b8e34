"""Making sense of the public functions' arguments: what kind of source it is, and which targets, tasks and inputs."""

from __future__ import annotations

import fnmatch
import re
import sys
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.codegen.entry import ports_of
from tilewright.driver.ignored import unless, warn_ignored
from tilewright.errors import InputError, UsageError
from tilewright.ir.expr import Var
from tilewright.runtime.arrays import as_array, check_arrays, dense
from tilewright.search.task import Task
from tilewright.target import Target, parse_target, resolve_threads
from tilewright.target.host import architecture_of, system_of
from tilewright.tensor import Formula, Tensor

if TYPE_CHECKING:
    from tilewright.frontends.pytorch import Exported

Shapes = Mapping[str, Sequence[Any]] | None


def is_formula(source: Any) -> bool:
    return isinstance(source, list | tuple | Tensor) or is_template(source)


def is_template(source: Any) -> bool:
    return callable(source) and not isinstance(source, Tensor) and not _is_module(source)


def _is_module(source: Any) -> bool:
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)


def formula_task(tensors: Any, target: str | None, threads: int | None) -> Task:
    if is_template(tensors):
        from tilewright.search.templates import TemplateTask

        return TemplateTask(tensors, parse_target(target), resolve_threads(threads))
    formula = Formula(tensors)
    return Task(formula.outputs[-1].name, ["direct"], lambda _: formula, parse_target(target), resolve_threads(threads))


def formula_task_with(
    source: Any,
    example_inputs: Any,
    target: str | None,
    threads: int | None,
    shapes: Shapes = None,
    opt_level: int = 3,
    layout: Any = "auto",
    fast_algorithms: bool = True,
) -> Task:
    """The task of a formula or template that was given a model's options. Only `shapes` means anything to it."""
    kind = "a template" if is_template(source) else "a formula"
    warn_ignored(kind, "that is for PyTorch modules; give data to tune on with inputs=", example_inputs=example_inputs)
    warn_ignored(
        kind,
        "that shapes the kernels made from a model, and this kernel is as you wrote it",
        opt_level=unless(opt_level, 3),
        layout=unless(layout, "auto"),
        fast_algorithms=unless(fast_algorithms, True),
    )
    task = formula_task(source, target, threads)
    for name, shape in shapes.items() if isinstance(shapes, Mapping) else ():
        if sizes := _open_sizes(task.formula(), name, shape):
            task.expect(task.sizes | sizes)
        else:
            declared = ", ".join(f"{tensor.name}{list(tensor.shape)}" for tensor in task.formula().inputs)
            why = f"it can only give numbers to the symbolic sizes of a placeholder, and those are {declared}"
            warn_ignored(kind, why, **{f"shapes[{name!r}]": shape})
    if not isinstance(shapes, Mapping):
        warn_ignored(kind, "it must map placeholders' names to shapes", shapes=shapes)
    return task


def _open_sizes(formula: Formula, name: str, shape: Any) -> dict[Var, int]:
    """What `shape` makes the symbolic sizes of the placeholder `name`. Empty if it does not fit."""
    matches = [tensor for tensor in formula.inputs if tensor.name == name]
    if len(matches) != 1 or not isinstance(shape, Sequence) or len(shape) != matches[0].ndim:
        return {}
    pairs = list(zip(matches[0].shape, shape, strict=True))
    if any(isinstance(size, int) and size != given for size, given in pairs):
        return {}
    return {size: int(n) for size, n in pairs if isinstance(size, Var) and isinstance(n, Integral) and int(n) > 0}


def traced(source: Any, example_inputs: Any, shapes: Shapes) -> Exported | None:
    if not isinstance(shapes, Mapping | None):
        raise UsageError('shapes must map input names to shapes, as in {"x": (1, 3, 224, 224)}')
    if _is_module(source):
        from tilewright.frontends.pytorch import export_module

        return export_module(source, example_inputs, shapes)
    if example_inputs is not None:
        raise UsageError("example_inputs is for tracing a PyTorch module; give an ONNX model's sizes with shapes=")
    return None


def distinct_targets(targets: Any) -> list[Target]:
    listed = targets if isinstance(targets, list | tuple) and targets else [targets]
    by_code: dict[tuple, Target] = {}
    for target in map(parse_target, listed):
        machine = architecture_of(target.triple), system_of(target.triple), target.code_key, target.extensions
        if (twin := by_code.setdefault(machine, target)) != target:
            raise UsageError(f"the targets {twin} and {target} run on the same machines, so loading could not choose")
    if len(by_code) > 1 and any(target.gpu for target in by_code.values()):
        raise UsageError("a model for a GPU has one target; compile it separately from the others")
    return list(by_code.values())


def matching_tasks(candidates: list[Task], pattern: str | None) -> list[Task]:
    """`pattern` is a shell pattern for the whole name, or else a regular expression to find in it."""
    if pattern is None:
        return candidates
    found = [task for task in candidates if fnmatch.fnmatchcase(task.name, pattern)]
    try:
        found = found or [task for task in candidates if re.search(pattern, task.name)]
    except re.error:
        found = []
    if not found:
        raise UsageError(
            f"no task matches {pattern!r}; the tasks are: {', '.join(task.name for task in candidates) or 'none'}"
        )
    return found


def given_arrays(task: Task, sample: Mapping[str, Any]) -> dict[Tensor, np.ndarray]:
    """Matches arrays to placeholders by name, and takes the task's sizes from their shapes."""
    placeholders = task.formula().inputs
    given = {}
    for name, value in sample.items():
        matches = [tensor for tensor in placeholders if tensor.name == name]
        if len(matches) != 1:
            raise InputError(
                f"{name!r} must name one placeholder; they are: {', '.join(repr(t.name) for t in placeholders)}"
            )
        given[matches[0]] = dense(as_array(value, ports_of(matches)[0]))
    check_arrays(ports_of(list(given)), list(given.values()))
    task.expect(
        task.sizes
        | {size: n for t, a in given.items() for size, n in zip(t.shape, a.shape, strict=True) if isinstance(size, Var)}
    )
    return given
