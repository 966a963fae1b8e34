"""The primitives that rearrange a stage's loops."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Self

from tilewright import intrinsics
from tilewright.errors import ScheduleError
from tilewright.ir.expr import Var
from tilewright.schedule.placement import Placement
from tilewright.schedule.relations import Fuse, Split, fused_extent, split_extents
from tilewright.schedule.state import Lookahead
from tilewright.schedule.steps import primitive
from tilewright.schedule.tensorizing import Tensorization, match_matrices
from tilewright.tensor import Tensor


class LoopPrimitives(Placement):
    """The methods of a `Stage` that rearrange its loops, and place it among those of others."""

    def _replace(self, old: list[Var], new: list[Var]) -> None:
        """Swaps adjacent loops for others. What hung on the old ones moves to the innermost new one."""
        for loop in old:
            if loop in self.kinds:
                raise ScheduleError(
                    f"the loop {loop.name!r} of {self.name!r} is already {self.kinds[loop]}; split and fuse it first"
                )
        start = self.position_of(old[0])
        self.loops[start : start + len(old)] = new
        if old[0] in self.reducing:
            self.reducing.update(new)
        gone = set(old)
        for stage in self.schedule.stages:
            if stage.attachment and stage.attachment[0] is self and stage.attachment[1] in gone:
                stage.attachment = (self, new[-1])
        self.lookaheads = [Lookahead(a.tensor, new[-1], a.distance) if a.loop in gone else a for a in self.lookaheads]
        self.operand_cache = new[-1] if self.operand_cache in gone else self.operand_cache

    @primitive
    def split(self, parent: Var, factor: int | None = None, nparts: int | None = None) -> tuple[Var, Var]:
        """Makes two loops of one. Any factor works on any extent.

        for i in range(10):   ->   for i_outer in range(3):
                                       for i_inner in range(4):     # factor=4, or nparts=3
                                           if i_outer * 4 + i_inner < 10:
        """
        count = nparts if factor is None else factor
        if (factor is None) == (nparts is None) or not hasattr(count, "__index__") or operator.index(count or 0) < 1:
            raise ScheduleError(
                f"splitting {parent!r} of {self.name!r} needs one of factor= and nparts=, a whole number from 1"
            )
        factor, nparts = (None if value is None else operator.index(value) for value in (factor, nparts))
        extents = split_extents(self.loops[self.position_of(parent)].size, factor, nparts)
        outer, inner = Var(f"{parent.name}_outer", extents[0]), Var(f"{parent.name}_inner", extents[1])
        self._replace([parent], [outer, inner])
        self.relations.append(Split(parent, outer, inner, factor, nparts))
        return outer, inner

    @primitive
    def fuse(self, *axes: Var) -> Var:
        """Makes one loop of adjacent ones.

        for i in range(3):        ->   for i_j in range(12):    # i = i_j // 4, j = i_j % 4
            for j in range(4):
        """
        positions = [self.position_of(axis) for axis in axes]
        if not axes or positions != list(range(positions[0], positions[0] + len(axes))):
            raise ScheduleError(
                f"only adjacent loops can be fused, outermost first; those of {self.name!r} are: "
                f"{self._loop_names()}. Use reorder first"
            )
        if len({axis in self.reducing for axis in axes}) > 1:
            raise ScheduleError(f"a reduction loop of {self.name!r} cannot be fused with a spatial one")
        if len(axes) == 1:
            return axes[0]
        fused = Var("_".join(axis.name for axis in axes), fused_extent([axis.size for axis in axes]))
        self._replace(list(axes), [fused])
        self.relations.append(Fuse(axes, fused))
        return fused

    @primitive
    def reorder(self, *axes: Var) -> None:
        """Puts `axes` in the given order, in the places that they held between them.

        for i: for j: for k:   ->   for k: for j: for i:    # reorder(k, i)
        """
        positions = sorted(self.position_of(axis) for axis in axes)
        if len(set(positions)) < len(positions):
            raise ScheduleError(f"reorder names a loop of {self.name!r} twice")
        for position, axis in zip(positions, axes, strict=True):
            self.loops[position] = axis

    def tile(self, x_parent: Var, y_parent: Var, x_factor: int, y_factor: int) -> tuple[Var, Var, Var, Var]:
        """Splits two loops, and orders them as returned: x_outer, y_outer, x_inner, y_inner."""
        self.position_of(y_parent)
        x_outer, x_inner = self.split(x_parent, x_factor)
        y_outer, y_inner = self.split(y_parent, y_factor)
        self.reorder(x_outer, y_outer, x_inner, y_inner)
        return x_outer, y_outer, x_inner, y_inner

    @primitive
    def vectorize(self, var: Var) -> None:
        """Runs a loop in vector lanes, innermost. Any extent works: the last vector is masked.

        On a reduction loop each lane keeps a partial result, and the lanes are combined at the end.
        """
        self._mark_vectorized(var)

    def _mark_vectorized(self, var: Var) -> None:
        self.position_of(var)
        for other, kind in self.kinds.items():
            if kind == "vectorized" and other is not var:
                raise ScheduleError(
                    f"{self.name!r} already vectorizes {other.name!r}; fuse the two loops, or unroll {var.name!r}"
                )
        self.kinds[var] = "vectorized"

    @primitive
    def tensorize(self, var: Var, intrinsic: str | None = None) -> None:
        """Puts one instruction in place of a spatial loop and the one reduction loop inside it.

        for j in range(16):                                ->   C[0:16] = vpdpbusd(C[0:16], A[0:4], B[0:16, 0:4])
            for k in range(4): C[j] += A[k] * B[j, k]

        With no `intrinsic` named, it is the fastest of the target's that matches. As with `vectorize`, the spatial
        loop may have any extent. Two spatial loops around a reduction loop are a tensor core's rows and columns.
        """
        inner, total = self.loops_within(var), self.reduction
        if total is not None and [loop in self.reducing for loop in (var, *inner)] == [False, False, True]:
            self.matrix_product = match_matrices(self.name, total, (var, inner[0], inner[1]), self.relations, intrinsic)
            self.kinds.update(dict.fromkeys(self.matrix_product.loops, "tensorized"))
            return
        if total is None or var in self.reducing or len(inner) != 1 or inner[0] not in self.reducing:
            raise ScheduleError(
                f"tensorize needs a spatial loop with just one reduction loop inside it, but inside {var.name!r} "
                f"of {self.name!r} there is: {', '.join(loop.name for loop in inner) or 'nothing'}. "
                "Split the reduction, and reorder its inner part to be last"
            )
        wanted = Tensorization(var, inner[0], None if intrinsic is None else intrinsics.named(intrinsic))
        wanted.check(self.name, total)
        self._mark_vectorized(var)
        self.kinds[wanted.steps], self.tensorization = "tensorized", wanted

    @primitive
    def unroll(self, var: Var) -> None:
        """Writes out each iteration. Unrolled and vector loops inside a reduction form its register tile."""
        self.position_of(var)
        self.kinds[var] = "unrolled"

    @primitive
    def parallel(self, var: Var) -> None:
        """Shares a loop among threads. Inside another parallel loop it runs serially."""
        self.position_of(var)
        if var in self.reducing:
            raise ScheduleError(
                f"{var.name!r} is a reduction loop of {self.name!r}, so threads would race on the result; "
                "use rfactor to make it spatial, then run that in parallel"
            )
        self.kinds[var] = "parallel"

    @primitive
    def prefetch(self, tensor: Tensor, var: Var, offset: int = 1) -> None:
        """While an iteration of `var` reads a block of `tensor`, fetches the block `offset` further on.

        The fetches are spread over the iteration. It helps where blocks are read in order, as when packed.
        """
        self.position_of(var)
        within = [stage for stage in self.schedule.stages if stage.attachment and stage.attachment[0] is self]
        if not any(tensor in self.schedule.inputs_of(stage) for stage in (self, *within)):
            raise ScheduleError(f"{self.name!r} does not read {tensor.name!r}, so there is nothing to prefetch")
        self.lookaheads.append(Lookahead(tensor, var, operator.index(offset)))

    @primitive
    def reorder_storage(self, order: Sequence[int]) -> None:
        """Stores the dimensions of an intermediate tensor in another order, outermost first.

        B[i, j]   ->   B[j, i]    # order=[1, 0]
        """
        self.require_movable("stored in another order")
        if sorted(order) != sorted(self.storage_order):
            raise ScheduleError(f"the order {list(order)} must name each dimension of {self.name!r} once")
        self.storage_order = tuple(order)

    @primitive
    def compute_at(self, parent: Self, axis: Var) -> None:
        """Computes, inside a loop of `parent`, just the part that one iteration needs.

        for i: B[i] = ...                 ->   for i:
        for i: C[i] = B[i] + B[i + 1]              for j in range(2): B[j] = ...
                                                   C[i] = B[0] + B[1]
        """
        self.require_movable("computed inside another stage")
        parent.position_of(axis)
        if self.schedule.stages.index(parent) <= self.schedule.stages.index(self):
            readers = ", ".join(repr(reader.name) for reader in self.schedule.readers_of(self))
            raise ScheduleError(f"{parent.name!r} does not use {self.name!r}; compute it at a loop of {readers}")
        self.attachment, self.inlined = (parent, axis), False

    @primitive
    def compute_inline(self) -> None:
        """Puts the formula in place of each read, so that the tensor is never stored."""
        self.require_movable("inlined")
        if self.op.reduction is not None:
            raise ScheduleError(
                f"{self.name!r} is a reduction, so it cannot be inlined; use fuse_epilogue on its reader, or compute_at"
            )
        self.attachment, self.inlined = None, True

    @primitive
    def compute_root(self) -> None:
        """Computes the whole tensor before its readers. This is the default."""
        self.attachment, self.inlined = None, False
