"""A schedule, and the primitives that add or merge stages."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

from tilewright.analysis.safety import guard_reads
from tilewright.errors import ScheduleError
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Load, Reduce, Var
from tilewright.ir.layout import Layout
from tilewright.ir.prove import prove
from tilewright.ir.rewrite import Rewriter, loads, rewriter, substituter, walk
from tilewright.ir.stmt import all_exprs
from tilewright.schedule import steps
from tilewright.schedule.loops import LoopPrimitives
from tilewright.schedule.placement import check_scope
from tilewright.schedule.relations import derive_extents, derive_positions
from tilewright.schedule.script import write_script
from tilewright.schedule.steps import Step, primitive
from tilewright.tensor import Compute, Operation, Procedure, Tensor
from tilewright.tensor.core import tensors_read, topological_order
from tilewright.tensor.reductions import reduce


def create_schedule(ops: Any) -> Schedule:
    """The plain schedule, a serial loop nest for each stage, of some output tensors or their ops."""
    outputs: list[Tensor] = []
    for item in ops if isinstance(ops, list | tuple) else [ops]:
        if not isinstance(item, Tensor | Operation):
            raise ScheduleError(f"create_schedule takes output tensors or their ops, not {item!r}")
        outputs += [item] if isinstance(item, Tensor) else item.outputs
    return Schedule(outputs)


def _parse_order(tensor: Tensor, order: Sequence[Any]) -> Layout:
    layout = Layout(tuple(tuple(entry) if isinstance(entry, list) else entry for entry in order))
    if not all(isinstance(entry, int) or len(entry) == 2 for entry in layout.order) or not layout.fits(tensor.ndim):
        raise ScheduleError(
            f"the order {list(order)} does not fit {tensor}: name each axis once, and add (axis, block) to block one"
        )
    return layout


class Stage(LoopPrimitives):
    """One tensor's part of a schedule, or that of several which are computed together."""

    schedule: Schedule


class _Expansion(NamedTuple):
    """The `body` of `op` with the `inlined` definitions written out, and the `inputs` that it then reads."""

    op: Operation
    body: tuple[Expr, ...]
    inputs: list[Tensor]
    inlined: dict[Tensor, Operation]


class Schedule:
    """How a formula is computed. `stages` are in order of execution; `steps` is how they came to be as they are."""

    def __init__(self, outputs: Sequence[Tensor]) -> None:
        self.outputs = tuple(outputs)
        self.steps: list[Step] = []
        self.stages: list[Stage] = []
        self.overruns: list[str] = []
        self._stage_of: dict[Any, Stage] = {}
        self._expanded: dict[Stage, _Expansion] = {}
        for op in topological_order(outputs):
            stage = self._add(op, len(self.stages))
            if isinstance(op, Compute):
                body, overruns = guard_reads(op)
                self.overruns += overruns
                if any(new is not old for new, old in zip(body, op.body, strict=True)):
                    self._redefine(stage, body)

    @property
    def schedule(self) -> Schedule:
        return self

    def __getitem__(self, key: Any) -> Stage:
        stage = self._stage_of.get(key) if isinstance(key, Tensor | Operation | Stage) else None
        if stage is None:
            names = ", ".join(stage.name for stage in self.stages)
            raise ScheduleError(f"{getattr(key, 'name', key)!r} is not part of this schedule; its stages are: {names}")
        return stage

    def _add(self, op: Operation, position: int) -> Stage:
        stage = Stage(self, op.outputs, op)
        self.stages.insert(position, stage)
        self._stage_of.update(dict.fromkeys([op, stage, *op.outputs], stage))
        return stage

    def _redefine(self, stage: Stage, body: Sequence[Expr]) -> None:
        stage.op = Compute(stage.name, stage.op.axis, body, stage.op.tag)
        self._stage_of[stage.op] = stage

    def inliner(self) -> Rewriter:
        """A function that puts the formulas of inlined stages in place of their reads."""

        def inline(node: Expr) -> Expr | None:
            stage = self._stage_of.get(node.buffer) if isinstance(node, Load) else None
            return self._read_through(stage, node) if stage and stage.inlined else None

        return rewriter(inline)

    def _read_through(self, stage: Stage, read: Any) -> Expr:
        value = self.body_of(stage)[stage.tensors.index(read.buffer)]
        return substituter(dict(zip(stage.op.axis, read.args, strict=True)))(value)

    def _is_current(self, stage: Stage) -> bool:
        known = self._expanded.get(stage)
        if known is None or known.op is not stage.op:
            return False
        producers = ((self._stage_of[tensor], op) for tensor, op in known.inlined.items())
        return all(p.inlined and p.op is op for p, op in producers) and not any(map(self._is_inlined, known.inputs))

    def _is_inlined(self, tensor: Tensor) -> bool:
        return tensor in self._stage_of and self._stage_of[tensor].inlined

    def _expand(self, wanted: Stage) -> _Expansion:
        """A stage with its inlined producers written out. They go first, so that a long chain needs no recursion."""
        pending = [wanted]
        while pending:
            stage = pending[-1]
            if self._is_current(stage):
                pending.pop()
                continue
            op = stage.op
            own = op.body if isinstance(op, Compute) else all_exprs(op.body) if isinstance(op, Procedure) else ()
            producers = [self._stage_of[tensor] for tensor in tensors_read(*own) if self._is_inlined(tensor)]
            if stale := [producer for producer in producers if not self._is_current(producer)]:
                pending += reversed(stale)
                continue
            body = tuple(map(self.inliner(), own))
            inlined: dict[Tensor, Operation] = {}
            for producer in producers:
                inlined |= self._expanded[producer].inlined | {producer.tensors[0]: producer.op}
            inputs = [tensor for tensor in tensors_read(*body) if tensor not in stage.tensors]
            self._expanded[stage] = _Expansion(op, body, inputs, inlined)
            pending.pop()
        return self._expanded[wanted]

    def body_of(self, stage: Stage) -> tuple[Expr, ...]:
        """The expressions of `stage`, with inlined stages written out."""
        return self._expand(stage).body

    def inputs_of(self, stage: Stage) -> list[Tensor]:
        return self._expand(stage).inputs

    def count_inlined(self, stage: Stage) -> int:
        """How many other stages are written out in the expressions of `stage`."""
        return len(self._expand(stage).inlined)

    def readers_of(self, stage: Stage) -> list[Stage]:
        later = self.stages[self.stages.index(stage) + 1 :]
        return [
            other for other in later if not other.inlined and any(t in stage.tensors for t in self.inputs_of(other))
        ]

    def _compute_stage(self, key: Any, action: str) -> Stage:
        stage = self[key]
        if not isinstance(stage.op, Compute):
            raise ScheduleError(f"{action} needs a tensor made by te.compute, which {stage.name!r} is not")
        return stage

    @primitive
    def cache_read(self, tensor: Tensor, scope: str, readers: Any) -> Tensor:
        """A copy of `tensor` that `readers` use instead, to be placed with `compute_at`."""
        cache = self._copy(tensor, Layout.plain(tensor.ndim), readers, check_scope(scope))
        self[cache].scope = scope
        return cache

    @primitive
    def pack(self, tensor: Tensor, order: Sequence[Any], readers: Any) -> Tensor:
        """A copy of `tensor` in another layout, which `readers` use instead.

        `order` lists the stored axes; `(axis, block)` is the position within a block, and the plain
        entry then counts blocks. A model's weights are packed at compile time.

            B[k, j]   ->   B_packed[j // 64, k, j % 64]    # order=[1, 0, (1, 64)]
        """
        return self._copy(tensor, _parse_order(tensor, order), readers, "packed")

    @primitive
    def pack_along(self, tensor: Tensor, order: Sequence[Any], reader: Tensor, dim: int) -> Tensor:
        """Like `pack`, for only those reads that vary with a dimension of `reader`: one side of `X[i, k] * X[j, k]`."""
        stage = self._compute_stage(reader, "pack_along")
        if dim not in range(len(stage.op.axis)):
            raise ScheduleError(f"dim must be a dimension of {stage.tensors[0]}, counted from 0; not {dim!r}")
        return self._copy(tensor, _parse_order(tensor, order), reader, "packed", stage.op.axis[dim])

    def _copy(self, tensor: Tensor, layout: Layout, readers: Any, suffix: str, along: Var | None = None) -> Tensor:
        stages = [
            self._compute_stage(reader, "a cache")
            for reader in (readers if isinstance(readers, list | tuple) else [readers])
        ]
        axis = [Var(f"ax{at}", size) for at, size in enumerate(layout.stored_shape(tensor.shape))]
        position = layout.to_logical(axis)
        inside = scalar.all_of(position[dim] < tensor.shape[dim] for dim in layout.blocks)
        op = Compute(
            f"{tensor.name}_{suffix}", axis, [scalar.select(inside, tensor[position], scalar.const(0, tensor.dtype))]
        )
        bodies = [self._redirected(stage, tensor, op.outputs[0], layout, along) for stage in stages]
        self._add(op, self.stages.index(self[tensor]) + 1)
        for stage, new_body in zip(stages, bodies, strict=True):
            self._redefine(stage, new_body)
        return op.outputs[0]

    def _redirected(self, stage: Stage, tensor: Tensor, to: Tensor, layout: Layout, along: Var | None) -> list[Expr]:
        """The body of `stage`, with its reads of `tensor` turned `to` a copy."""

        def is_served(node: Expr) -> TypeGuard[Load]:
            is_read = isinstance(node, Load) and node.buffer is tensor
            return is_read and (along is None or along in node.vars)

        body = stage.op.body if tensor in stage.op.input_tensors and along is None else self.body_of(stage)
        if not any(map(is_served, loads(*body))):
            where = "" if along is None else f" along {along.name!r}"
            raise ScheduleError(f"{stage.name!r} does not read {tensor.name!r}{where}")
        return list(map(rewriter(lambda node: to[layout.to_stored(node.args)] if is_served(node) else None), body))

    @primitive
    def cache_write(self, tensor: Tensor, scope: str) -> Tensor:
        """A tensor that takes over the computation, reduction included; `tensor` becomes a copy of it.

        for i: for k: C[i] += ...   ->   for i: for k: C_local[i] += ...
                                         for i: C[i] = C_local[i]
        """
        check_scope(scope)
        stage = self._compute_stage(tensor, "cache_write")
        if not set(stage.op.reduce_axis) <= set(stage.loops) - set(stage.kinds):
            raise ScheduleError(f"the reduction loops of {stage.name!r} are already scheduled; call cache_write first")
        axis = [Var(f"{var.name}_c", var.size) for var in stage.op.axis]
        rename = substituter(dict(zip(stage.op.axis, axis, strict=True)))
        op = Compute(f"{stage.name}_{scope}", axis, [rename(value) for value in stage.op.body])
        self._add(op, self.stages.index(stage)).scope = scope
        self._replace_reduction(stage, [cached[stage.op.axis] for cached in op.outputs])
        return op.outputs[stage.tensors.index(tensor)]

    def _replace_reduction(self, stage: Stage, body: Sequence[Expr]) -> None:
        """Redefines `stage`, keeping what was done to its spatial loops."""
        old = stage.reducing
        stage.relations = [r for r in stage.relations if r.whole not in old]
        stage.kinds = {loop: kind for loop, kind in stage.kinds.items() if loop not in old}
        stage.lookaheads, stage.operand_cache = [], None
        self._redefine(stage, body)
        stage.reducing = set(stage.op.reduce_axis)
        stage.loops = [*(loop for loop in stage.loops if loop not in old), *stage.op.reduce_axis]

    @primitive
    def rfactor(self, tensor: Tensor, axis: Var, factor_axis: int = 0) -> Any:
        """Partial results with the reduction loop `axis` as a spatial axis, at `factor_axis`.

        for k_outer: for k_inner: S += ...   ->   for k_inner: for k_outer: S_rf[k_inner] += ...
                                                  for k_inner: S += S_rf[k_inner]
        """
        stage = self._compute_stage(tensor, "rfactor")
        reduction, rank = stage.op.reduction, tensor.ndim
        if axis not in stage.reducing:
            choices = ", ".join(loop.name for loop in stage.loops if loop in stage.reducing) or "none"
            raise ScheduleError(f"rfactor needs a reduction loop of {stage.name!r}; those are: {choices}")
        if not -rank - 1 <= factor_axis <= rank:
            raise ScheduleError(f"factor_axis must be from {-rank - 1} to {rank} for {stage.name!r}")
        spatial = [Var(var.name, var.size) for var in stage.op.axis]
        rename = substituter(dict(zip(stage.op.axis, spatial, strict=True)))
        ranges = {var: tuple(map(rename, bounds)) for var, bounds in zip(reduction.axes, reduction.ranges, strict=True)}
        relations = [r for r in stage.relations if r.whole in stage.reducing]
        extents = derive_extents(relations, {var: arith.as_size(extent) for var, (_, extent) in ranges.items()})
        leaves = {loop: Var(loop.name, extents[loop]) for loop in stage.loops if loop in stage.reducing}
        factor = leaves[axis]
        if any(
            isinstance(part, Load) or (isinstance(part, Var) and part.extent is not None)
            for part in walk(arith.index(factor.size))
        ):
            raise ScheduleError(
                f"the extent of {axis.name!r} varies within {stage.name!r}; split it, and factor the fixed part"
            )

        positions, guards = derive_positions(relations, extents, dict(leaves))
        bind = substituter({var: start + positions[var] for var, (start, _) in ranges.items()})
        inside = scalar.all_of(guard for _, guard in guards)
        reducer = reduction.reducer
        sources = [
            scalar.select(inside, bind(rename(s)), zero)
            for s, zero in zip(reduction.sources, reducer.identities, strict=True)
        ]
        remaining = [var for var in leaves.values() if var is not factor]
        at = factor_axis % (rank + 1)
        body = reduce(reducer, remaining, sources) if remaining else sources
        op = Compute(f"{stage.name}_rf", [*spatial[:at], factor, *spatial[at:]], body)
        self._add(op, self.stages.index(stage))

        part = Var(f"{axis.name}_rf", factor.size)
        totals = reduce(
            reducer, [part], [partial[(*stage.op.axis[:at], part, *stage.op.axis[at:])] for partial in op.outputs]
        )
        finish = substituter({node: totals[node.position] for node in walk(*stage.op.body) if isinstance(node, Reduce)})
        self._replace_reduction(stage, [finish(value) for value in stage.op.body])
        return op.outputs[0] if len(op.outputs) == 1 else op.outputs

    def why_not_epilogue(self, producer: Stage, reader: Stage) -> str | None:
        """Why `fuse_epilogue` would refuse, or None if it would work."""
        if not isinstance(producer.op, Compute) or producer.op.reduction is None:
            return f"{producer.name!r} is not a reduction; use compute_inline"
        if any(tensor in self.outputs for tensor in producer.tensors) or self.readers_of(producer) != [reader]:
            return f"{reader.name!r} is not the only user of {producer.name!r}"
        if not isinstance(reader.op, Compute) or reader.op.reduction is not None:
            return f"{reader.name!r} is not elementwise"
        if (
            producer.relations
            or producer.kinds
            or any(s.attachment and s.attachment[0] is producer for s in self.stages)
        ):
            return f"{producer.name!r} is already scheduled"
        body = self.body_of(reader)
        reads = [read for read in loads(*body) if read.buffer in producer.tensors]
        if len({tuple(arg.serial for arg in read.args) for read in reads}) > 1:
            return f"{reader.name!r} reads {producer.name!r} at several places"
        if any(arg.reads for arg in reads[0].args) or not _always_in_range(reads[0]):
            return f"{reader.name!r} reads {producer.name!r} only under a condition"
        return None

    @primitive
    def fuse_epilogue(self, reduction: Tensor, reader: Tensor) -> None:
        """Merges a reduction into its one elementwise reader, which gains its reduction loops.

        for i: for k: C[i] += ...   ->   for i:
        for i: D[i] = relu(C[i])             for k: accumulator += ...
                                             D[i] = relu(accumulator)
        """
        producer, stage = self[reduction], self[reader]
        if reason := self.why_not_epilogue(producer, stage):
            raise ScheduleError(f"cannot fuse {stage.name!r} onto {producer.name!r}: {reason}")
        absorb = rewriter(
            lambda node: (
                self._read_through(producer, node)
                if isinstance(node, Load) and node.buffer in producer.tensors
                else None
            )
        )
        self._replace_reduction(stage, [absorb(value) for value in self.body_of(stage)])
        producer.attachment, producer.inlined = None, True

    def copy(self) -> Schedule:
        """A schedule to experiment on. Its stages are new, in the same order; tensors and axes are shared."""
        twin = copy.copy(self)
        twins = {stage: copy.copy(stage) for stage in self.stages}
        for stage in twins.values():
            stage.schedule = twin
            stage.attachment = stage.attachment and (twins[stage.attachment[0]], stage.attachment[1])
            for name in ("loops", "reducing", "relations", "kinds", "lookaheads"):
                setattr(stage, name, copy.copy(getattr(stage, name)))
        twin.steps, twin.stages = list(self.steps), list(twins.values())
        twin._stage_of = {twins.get(key, key): twins[stage] for key, stage in self._stage_of.items()}
        twin._expanded = {twins[stage]: entry for stage, entry in self._expanded.items()}
        return twin

    def replay(self, recorded: Sequence[Step]) -> Schedule:
        """Applies the `steps` of another schedule of the same formula, and returns this one."""
        for step in recorded:
            steps.apply(self, *steps.decode(self, step))
        return self

    def to_python(self) -> str:
        """The source of a function `schedule(outputs)` that makes this schedule again."""
        return write_script(Schedule(self.outputs), self.steps)


def _always_in_range(read: Load) -> bool:
    return all(prove((at >= 0) & (at < size)) for at, size in zip(read.args, read.buffer.shape, strict=True))
