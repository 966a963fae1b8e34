"""A stage as the rules see it: its loops, and how each memory access moves with them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tilewright import intrinsics
from tilewright.autoschedule.choices import Setting
from tilewright.intrinsics import Intrinsic
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Buffer, Expr, Load, Size, Var
from tilewright.ir.rewrite import loads
from tilewright.lower.flatten import padded_strides
from tilewright.lower.nests import Loop, bind_loops, lanes_for, place_nests
from tilewright.schedule import Stage
from tilewright.tensor import Compute, Tensor
from tilewright.tensor.reductions import is_sum

GROUPS = (2, 4, 8)  # Of lanes that read one element, which a shuffle can spread.


@dataclass(frozen=True, eq=False)
class Access:
    tensor: Tensor
    indices: tuple[Expr, ...]
    offset: Expr

    @property
    def vars(self) -> frozenset[Var]:
        return self.offset.vars

    def uses(self, loop: Loop) -> bool:
        return loop.var in self.offset.vars

    def stride(self, loop: Loop) -> Size | None:
        return arith.stride(self.offset, loop.var)

    def has_stride(self, loop: Loop, step: int) -> bool:
        return (stride := self.stride(loop)) is not None and arith.same(stride, step)

    def is_contiguous(self, loop: Loop) -> bool:
        return self.has_stride(loop, 1)

    def lies_in_words(self, loop: Loop, group: int) -> bool:
        """Whether each `group` of iterations reads one aligned word."""
        return self.is_contiguous(loop) and arith.same((self.offset - loop.var) % group, 0)

    def repeats(self, loop: Loop, period: int) -> bool:
        """Whether it would be contiguous, but that each `period` iterations all read the element of the first."""
        return Access(self.tensor, self.indices, self.offset + loop.var % period).is_contiguous(loop)

    def repeats_in_groups(self, loop: Loop) -> bool:
        return any(self.repeats(loop, period) for period in GROUPS)

    def is_scattered(self, loop: Loop) -> bool:
        """Whether a vector along `loop` takes more than a load and a shuffle."""
        return self.uses(loop) and not self.is_contiguous(loop) and not self.repeats_in_groups(loop)


class View:
    """Covers the loops that are still to be scheduled: not of extent one, and not the `fixed` outer ones."""

    def __init__(self, stage: Stage, setting: Setting, fixed: Sequence[Var] = ()) -> None:
        schedule = stage.schedule
        self.stage, self.setting, self.fixed = stage, setting, list(fixed)
        self.nests = place_nests(schedule, schedule.outputs, setting.target)
        self.nest = bind_loops(self.nests[stage], setting.target)
        self.is_root = not self.nest.enclosing and not fixed
        open_loops = [loop for loop in self.nest.loops if loop.axis not in set(fixed)]
        self.units = [loop for loop in open_loops if loop.is_unit]
        self.spatial = [loop for loop in open_loops if not loop.is_unit and not loop.reduces]
        self.reducing = [loop for loop in open_loops if not loop.is_unit and loop.reduces]
        self._body = schedule.body_of(stage)
        self.lanes = lanes_for(self._body, setting.target)
        self.itemsize = setting.target.instructions.vector_bytes // self.lanes

        self.operands = self._accesses(loads(*self.nest.sources))
        self.epilogue = self._accesses(loads(*self.nest.values))
        self.store = self._access(stage.tensors[0], self.nest.position)
        tables = [read for read in loads(*self.nest.sources, *self.nest.values) if read.buffer.table is not None]
        self.table_vars: frozenset[Var] = frozenset().union(
            *(read.vars for read in tables if not any(a.reads for a in read.args))
        )
        self.range_vars: frozenset[Var] = frozenset().union(*(bound.vars for bound in self.nest.ranges))

    def _accesses(self, reads: Iterable[Load]) -> list[Access]:
        return [
            self._access(r.buffer, r.args) for r in reads if isinstance(r.buffer, Tensor) and r.buffer.table is None
        ]

    def _access(self, tensor: Tensor, indices: tuple[Expr, ...]) -> Access:
        schedule = self.stage.schedule
        producer = self.nests.get(schedule[tensor])
        if producer is None or tensor in schedule.outputs or not isinstance(tensor.op, Compute):
            return Access(tensor, indices, tensor.offset(indices))
        strides, _ = padded_strides(Buffer("", producer.stored_shape, tensor.dtype))
        stored = zip(producer.stage.stored(indices), strides, strict=True)
        return Access(tensor, indices, arith.linear((at * stride, 1) for at, stride in stored))

    def packing_dim(self, access: Access, loop: Loop) -> int | None:
        """The dimension to store last so that `loop` walks `access` contiguously, if there is one."""
        dims = [dim for dim, index in enumerate(access.indices) if loop.var in index.vars]
        if len(dims) != 1 or access.offset.reads or (self.is_shared(access) and self._own_dim(access) is None):
            return None
        step = arith.stride(access.indices[dims[0]], loop.var)
        return dims[0] if step is not None and arith.same(step, 1) else None

    def is_shared(self, access: Access) -> bool:
        return sum(other.tensor is access.tensor for other in (*self.operands, *self.epilogue)) > 1

    def _own_dim(self, access: Access) -> int | None:
        """A dimension of the result that tells `access` from the other reads of its tensor, which is not a weight."""
        reads = [read for read in loads(*self._body) if read.buffer is access.tensor]
        for dim, (axis, position) in enumerate(zip(self.stage.op.axis, self.nest.position, strict=True)):
            varies = any(loop.var in position.vars and access.uses(loop) for loop in self.spatial)
            others = (a for a in (*self.operands, *self.epilogue) if a.tensor is access.tensor and a is not access)
            is_own = varies and all(position.vars.isdisjoint(other.vars) for other in others)
            if is_own and sum(axis in read.vars for read in reads) == 1 and not access.tensor.op.constant:
                return dim
        return None

    def pack(self, access: Access, order: Sequence[int | tuple[int, int]]) -> Tensor:
        """Gives `access` a copy of its own."""
        schedule, result = self.stage.schedule, self.stage.tensors[0]
        if self.is_shared(access) and (dim := self._own_dim(access)) is not None:
            return schedule.pack_along(access.tensor, order, result, dim)
        return schedule.pack(access.tensor, order, result)

    def word_dim(self, access: Access, loop: Loop, group: int) -> int | None:
        """Its `packing_dim`, if the walk along that starts at a multiple of `group`."""
        dim = self.packing_dim(access, loop)
        return dim if dim is not None and arith.same((access.indices[dim] - loop.var) % group, 0) else None

    @cached_property
    def intrinsic(self) -> Intrinsic | None:
        """The target's instruction for this sum of two operands, however those may lie."""
        is_summed = self.nest.reduction is not None and is_sum(self.nest.reduction.reducer) and len(self.operands) == 2
        return intrinsics.for_sums_of(self.nest.sources[0], self.setting.target) if is_summed else None

    def again(self) -> View:
        return View(self.stage, self.setting, self.fixed)

    def extent(self, *loops: Loop) -> int:
        return math.prod(self.setting.typical(loop.var.size) for loop in loops)

    def footprint(self, access: Access, loops: Iterable[Loop]) -> int:
        """Roughly the bytes that `access` touches while `loops` run."""
        count = min(
            self.extent(*(loop for loop in loops if access.uses(loop))), self.setting.typical(access.tensor.size)
        )
        return count * dtypes.itemsize(access.tensor.dtype)

    def exceeds_cache(self, access: Access) -> bool:
        tensor = access.tensor
        return self.setting.typical(tensor.size) * dtypes.itemsize(tensor.dtype) > self.setting.target.l2_cache

    def arrange(self, *axes: Var) -> None:
        """Orders the open loops: those of extent one, then `axes`. Unit reduction loops stay with the others."""
        reducing = self.stage.reducing
        units = [loop.axis for loop in self.units if loop.axis not in set(axes)]
        at = next((at for at, axis in enumerate(axes) if axis in reducing), len(axes))
        idle = [axis for axis in units if axis in reducing]
        self.stage.reorder(*(axis for axis in units if axis not in reducing), *axes[:at], *idle, *axes[at:])

    def can_merge(self, outer: Loop, inner: Loop) -> bool:
        """Whether one loop in place of the two leaves every index free of division."""
        if not {outer.var, inner.var}.isdisjoint(self.table_vars | self.range_vars):
            return False
        exprs = (*self.nest.sources, *self.nest.values, *self.nest.guards, *self.nest.reduction_guards)
        if not {outer.var, inner.var}.isdisjoint(_vars_outside_subscripts(exprs)):
            return False
        if self.intrinsic and inner.reduces and arith.same(inner.var.size % self.intrinsic.depth, 0):
            return False  # Operands are packed for it along one dimension, which the merged loop may not be.
        for access in (*self.operands, *self.epilogue, self.store):
            far, near = access.stride(outer), access.stride(inner)
            if far is None or near is None or not arith.same(far, near * inner.var.size):
                return False
        return True


def _vars_outside_subscripts(exprs: Sequence[Expr]) -> set[Var]:
    seen: set[Expr] = set()
    stack = list(exprs)
    while stack:
        node = stack.pop()
        if node not in seen and not isinstance(node, Load):
            seen.add(node)
            stack += node.args
    return {node for node in seen if isinstance(node, Var)}
