"""Workloads, and the formulas that they make."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.analysis.fingerprint import fingerprint
from tilewright.analysis.work import count_operations
from tilewright.classic.autotvm.tasks import deserialize_args, serialize_args
from tilewright.classic.errors import ClassicRuntimeError, ClassicValueError
from tilewright.classic.schedules import ClassicSchedule
from tilewright.classic.topi.nn import SPARSE_OPERANDS
from tilewright.codegen.entry import ports_of
from tilewright.driver.ignored import unless, warn_ignored
from tilewright.runtime.arrays import check_arrays
from tilewright.schedule import Schedule
from tilewright.search.records import Record
from tilewright.tensor import Compute, Formula, Tensor

_workloads: dict[str, Callable[..., Sequence[Tensor]]] = {}
_SPARSE_PARTS = ("W_data", "W_indices", "W_indptr")


def register_workload(func_name: Any, f: Callable[..., Any] | None = None, override: bool = False) -> Any:
    if callable(func_name):
        return register_workload(func_name.__name__, func_name, override)

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        if func_name in _workloads and not override:
            raise ClassicRuntimeError(f"the workload {func_name!r} is already registered; pass override=True")
        _workloads[func_name] = function
        return function

    return register if f is None else register(f)


def make_workload_key(func: Any, args: Sequence[Any]) -> str:
    name = next((name for name, known in _workloads.items() if func in (name, known)), None)
    if name is None:
        label = getattr(func, "__name__", func)
        raise ClassicValueError(f"{label!r} is not registered; decorate it with @auto_scheduler.register_workload")
    return json.dumps([name, *serialize_args(args)], default=str)


def register_workload_tensors(workload_key: str, tensors: Sequence[Tensor]) -> str:
    _workloads[json.loads(workload_key)[0]] = lambda *args: tensors
    return workload_key


def decode_workload_key(workload_key: str) -> tuple[str, tuple[Any, ...] | None]:
    """A key's name, and its arguments flattened."""

    def flat(value: Any) -> list[Any]:
        return [item for part in value for item in flat(part)] if isinstance(value, list) else [value]

    try:
        name, *args = json.loads(workload_key)
    except (ValueError, TypeError):
        return workload_key, None
    return name, tuple(flat(args))


def workload_key_to_tensors(workload_key: str) -> list[Tensor]:
    name, *args = json.loads(workload_key)
    make_workload_key(name, ())
    return call_workload(name, args)


def call_workload(func: Any, args: Sequence[Any]) -> list[Tensor]:
    return list(_workloads.get(func, func)(*deserialize_args(serialize_args(args))))


class ComputeDAG:
    def __init__(self, compute_or_sche: Any) -> None:
        is_key = isinstance(compute_or_sche, str)
        self.formula = Formula(workload_key_to_tensors(compute_or_sche) if is_key else compute_or_sche)
        self.tensors, self.ops = list(self.formula.arguments), self.formula.ops

    @property
    def flop_ct(self) -> float:
        return float(count_operations(self.formula, {}))

    def workload_key(self) -> str:
        return json.dumps([fingerprint(self.formula), *(serialize_args(t.shape) for t in self.tensors)], default=str)

    def __repr__(self) -> str:
        lines = []
        for op in self.ops:
            if isinstance(op, Compute):
                axes = ", ".join(axis.name for axis in op.axis)
                lines += [f"{tensor.name}({axes}) = {value}" for tensor, value in zip(op.outputs, op.body, strict=True)]
            else:
                lines.append(f"{op.name} = {type(op).__name__.upper()} {list(op.outputs[0].shape)}")
        return "\n".join([*lines, ""])

    def apply_steps_from_state(self, state: Any, layout_rewrite: Any = None) -> tuple[Schedule, list[Tensor]]:
        """A trial's schedule and its tensors. `state` is that of the input that `load_best_record` gave."""
        check_layout_rewrite(layout_rewrite)
        if not isinstance(state, Record) or not state.steps:
            raise ClassicRuntimeError("only a winner's record holds its schedule; take it from load_best_record")
        return ClassicSchedule(self.formula.outputs).replay(state.steps), self.tensors

    def print_python_code_from_state(self, state: Any) -> str:
        return self.apply_steps_from_state(state)[0].to_python()


def check_layout_rewrite(option: Any) -> None:
    """Checks a layout rewrite option. Of the three options, only the last changes how a function is called."""
    why = "arguments keep their layouts, so pass the weights untransformed"
    warn_ignored("the auto-scheduler", why, layout_rewrite_option=unless(option, 0, 1))


def match_inputs(formula: Formula, task_inputs: Mapping[str, Any]) -> dict[Tensor, np.ndarray]:
    """Matches given arrays to inputs, by a placeholder's name or that of an operand of a block-sparse product."""
    sparse = [op.attrs[SPARSE_OPERANDS][1:] for op in formula.ops if SPARSE_OPERANDS in op.attrs]
    given = {}
    for name, value in task_inputs.items():
        array = np.asarray(value)
        matches = [tensor for tensor in formula.inputs if tensor.name == name] or [
            tensor
            for operands in (sparse if name.startswith("sparse_dense_bsr_") else ())
            for part, tensor in zip(_SPARSE_PARTS, operands, strict=True)
            if name.endswith(part) and tensor.shape == array.shape and tensor in formula.inputs
        ]
        if not matches:
            names = ", ".join(repr(tensor.name) for tensor in formula.inputs)
            raise ClassicValueError(f"the task input {name!r} fits no placeholder; they are {names}")
        given.update(dict.fromkeys(matches, array))
    check_arrays(ports_of(list(given)), list(given.values()))
    return given
