"""A user's formula or template as a task, with whatever options and data they gave."""

import functools
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from tilewright.analysis.mixing import combined_along
from tilewright.backends import backend_of
from tilewright.codegen.entry import ports_of
from tilewright.driver.ignored import unless, warn_ignored
from tilewright.driver.options import Options
from tilewright.driver.sources import is_template
from tilewright.errors import InputError
from tilewright.ir.expr import Var
from tilewright.ops import filtering, hoisting, strassen
from tilewright.runtime.arrays import as_array, check_arrays, dense
from tilewright.search.task import Task
from tilewright.search.templates import TemplateTask
from tilewright.tensor import Formula, Operation, Procedure, Tensor

_CLEAR_GAIN = 0.85  # Transforming weights on each call is estimated only roughly, so a close race is the tuner's.


def formula_task(source: Any, options: Options, example_inputs: Any = None) -> Task:
    """The task of a formula or template. It warns of the options that only a model can honour."""
    kind, shapes = "a template" if is_template(source) else "a formula", options.shapes
    warn_ignored(kind, "that is for models; give data to tune on with inputs=", example_inputs=example_inputs)
    warn_ignored(
        kind,
        "that shapes the kernels made from a model, and this kernel is as you wrote it",
        opt_level=unless(options.opt_level, 3),
        layout=unless(options.layout, "auto"),
        precision=unless(options.precision, "float32"),
        tolerance=options.tolerance,
    )
    if is_template(source):
        why = "a template's own formula and schedule are always used"
        warn_ignored(kind, why, fast_algorithms=unless(options.fast_algorithms, True))
        task: Task = TemplateTask(source, options.target, options.threads)
    else:
        formula = Formula(source)
        task = Task(formula.outputs[-1].name, ["direct"], lambda _: formula, options.target, options.threads)
        if options.fast_algorithms:
            _offer_fast_algorithms(task)
        task.offer_attention()
        task.offer_narrow_products()
        if "narrow" in backend_of(task.target).rewrites and hoisting.applies(formula):
            task.offer("hoisted", functools.partial(hoisting.rewrite, target=task.target))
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


def _offer_fast_algorithms(task: Task) -> None:
    """Adds the variants that the formula's structure admits. They stay out of its records' key."""
    formula = task.formula()
    if any(isinstance(op, Procedure) for op in formula.ops):  # Its loops would go on reading the original stages.
        return
    task.clear_gain = _CLEAR_GAIN
    for variant in filtering.variants(formula):
        task.offer(variant, functools.partial(filtering.rewrite, variant=variant))
    if "strassen" in backend_of(task.target).rewrites and (products := _free_to_pair(formula)):
        task.offer("strassen", functools.partial(strassen.rewrite, products=products))


def _free_to_pair(formula: Formula) -> set[Operation]:
    """The products in which Strassen's algorithm cannot mix samples. Either factor may hold some, unlike in a model."""
    mixed = strassen.mixed_axes(formula)
    if not mixed:
        return set()
    rows, columns = (combined_along(formula, {op: axes[side] for op, axes in mixed.items()}) for side in (0, 1))
    return rows & columns | {op for op in mixed if op.attrs.get("one_sample")}


def _open_sizes(formula: Formula, name: str, shape: Any) -> dict[Var, int]:
    """What `shape` makes the symbolic sizes of the placeholder `name`. Empty if it does not fit."""
    matches = [tensor for tensor in formula.inputs if tensor.name == name]
    if len(matches) != 1 or not isinstance(shape, Sequence) or len(shape) != matches[0].ndim:
        return {}
    pairs = list(zip(matches[0].shape, shape, strict=True))
    if any(isinstance(size, int) and size != given for size, given in pairs):
        return {}
    return {size: int(n) for size, n in pairs if isinstance(size, Var) and isinstance(n, Integral) and int(n) > 0}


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
