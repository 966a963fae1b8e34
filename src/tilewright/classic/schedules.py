"""Tilewright's schedules, with the attributes and rarer calls that old scripts expect of them."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, NoReturn

from tilewright.classic.errors import UnsupportedError
from tilewright.classic.intrinsics import TensorIntrin
from tilewright.classic.packed import Extern
from tilewright.classic.targets import target_or_current, thread_count
from tilewright.classic.tir import with_classic_shapes
from tilewright.driver.ignored import warn_once
from tilewright.driver.tune import tasks
from tilewright.errors import ScheduleError
from tilewright.intrinsics import fastest
from tilewright.ir.expr import Var
from tilewright.schedule import Schedule, Stage
from tilewright.schedule.relations import Fuse
from tilewright.schedule.script import write_script
from tilewright.target import parse_target
from tilewright.te.scanning import Scan
from tilewright.tensor import Compute, Formula, Operation, Tensor
from tilewright.tensor.core import topological_order


class ClassicStage(Stage):
    leaf_iter_vars = property(lambda self: list(self.loops))
    origin_op = property(lambda self: self.tensors[0].op)
    is_output = property(lambda self: any(tensor in self.schedule.outputs for tensor in self.tensors))

    def same_as(self, other: object) -> bool:
        return self is other

    def fuse(self, *axes: Var) -> Var:
        """Fuses loops. With no axes, as for a tensor of no dimensions, it adds a loop of one step."""
        if axes:
            return super().fuse(*axes)
        single = Var("single", 1)
        self.loops.insert(0, single)
        self.relations.append(Fuse((), single))
        return single

    def tensorize(self, var: Var, tensor_intrin: Any = None) -> None:
        if isinstance(tensor_intrin, str | None):
            super().tensorize(var, tensor_intrin)
            return
        if not isinstance(tensor_intrin, TensorIntrin):
            raise ScheduleError(f"tensorize takes the result of te.decl_tensor_intrin, not {tensor_intrin!r}")
        loops = [var, *self.loops_within(var)]
        tensor_intrin.check(self, loops)
        warn_once(f"the body of the intrinsic {tensor_intrin.name!r} is not called: its formula is compiled instead")
        lanes = [loop for loop in loops if loop not in self.reducing][-1:]
        for lane in lanes:
            with contextlib.suppress(ScheduleError):  # Loops that cannot be vectorized stay as they are.
                (super().tensorize if self._has_instruction(lane) else self.vectorize)(lane)

    def _has_instruction(self, lane: Var) -> bool:
        sizes, target = [loop.size for loop in (lane, *self.loops_within(lane))], target_or_current(None)
        if self.reduction is None or len(sizes) != 2 or not all(isinstance(size, int) for size in sizes):
            return False
        return fastest(self.reduction.sources[0], sizes[0], parse_target(target.native), sizes[1]) is not None  # type: ignore[arg-type]

    def pragma(self, var: Var, pragma_type: str, pragma_value: Any = None) -> None:
        if pragma_type not in ("import_llvm", "import_c"):  # They hold the bodies of intrinsics.
            super().pragma(var, pragma_type, pragma_value)

    def env_threads(self, threads: Any) -> NoReturn:
        raise UnsupportedError("env_threads", "bind each stage's own loops to the threads")


class _Outputs(tuple):
    """Scripts expect ops here, and the primitives ask about tensors."""

    def __contains__(self, item: Any) -> bool:
        return super().__contains__(item.op if isinstance(item, Tensor) else item)


class ClassicSchedule(Schedule):
    def __init__(self, outputs: Sequence[Tensor]) -> None:
        super().__init__(outputs)
        self.results, self.outputs = self.outputs, _Outputs(dict.fromkeys(tensor.op for tensor in outputs))
        # A scan has loops of its own, so steps on its cell are checked and then have no effect.
        for scan in [stage.op for stage in self.stages if isinstance(stage.op, Scan)]:
            for op in topological_order([*scan.init, *scan.update, *scan.states]):
                if op not in self._stage_of:
                    self._add(op, self.stages.index(self[scan]))

    def _add(self, op: Operation, position: int) -> Stage:
        stage = super()._add(op, position)
        stage.__class__ = ClassicStage
        with_classic_shapes(op.outputs, op.outputs)
        return stage

    def cache_write(self, tensor: Any, scope: str) -> Any:
        if not isinstance(tensor, list | tuple):
            return super().cache_write(tensor, scope)
        cached = super().cache_write(tensor[0], scope).op
        return [cached.output(item.value_index) for item in tensor]

    def to_python(self) -> str:
        return write_script(Schedule(self.results), self.steps)

    def create_group(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError("create_group", "place each stage with compute_at")

    def normalize(self) -> ClassicSchedule:
        return self


def _output_tensors(ops: Any) -> list[Tensor]:
    items = ops if isinstance(ops, list | tuple) else [ops]
    if not all(isinstance(item, Tensor | Operation) for item in items):
        raise ScheduleError(f"a schedule is made of output tensors or their ops, not of {ops!r}")
    return list(dict.fromkeys(t for item in items for t in ([item] if isinstance(item, Tensor) else item.outputs)))


def create_schedule(ops: Any) -> ClassicSchedule:
    return ClassicSchedule(_output_tensors(ops))


def default_schedule(outs: Any, *layout: Any) -> Schedule:
    """Every `topi` schedule: what the rules choose for the current target."""
    del layout  # The rules read it from the formula.
    formula = Formula.of_outputs(_output_tensors(outs))
    (task,) = tasks(formula.arguments, target=target_or_current(None).native, threads=thread_count())
    return ClassicSchedule(formula.outputs).replay(task.default.schedule.steps)


def inline_injective(s: Schedule) -> None:
    for stage in s.stages:
        is_map = isinstance(stage.op, Compute) and stage.op.reduction is None
        untouched = not stage.relations and not stage.kinds and not stage.attachment
        is_inner = not any(tensor in s.outputs for tensor in stage.tensors)
        read_in_python = any(
            isinstance(other.op, Extern) and stage.tensors[0] in other.op.sources for other in s.stages
        )
        if is_map and untouched and is_inner and not read_in_python:
            stage.compute_inline()
