"""What the primitives have made of a stage so far, and the questions that can be asked of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from tilewright.errors import ScheduleError
from tilewright.ir import arith
from tilewright.ir.expr import Expr, Reduce, Var
from tilewright.ir.rewrite import walk
from tilewright.ir.stmt import LoopKind
from tilewright.schedule.relations import Relation
from tilewright.schedule.tensorizing import MatrixProduct, Tensorization
from tilewright.tensor import Compute, Operation, Tensor


class Owner(Protocol):
    """A schedule, as its stages and its steps see it."""

    outputs: tuple[Tensor, ...]
    stages: list[Any]

    def __getitem__(self, key: Any) -> StageState: ...
    def body_of(self, stage: Any) -> tuple[Expr, ...]: ...
    def inputs_of(self, stage: Any) -> list[Tensor]: ...
    def readers_of(self, stage: Any) -> Sequence[StageState]: ...


@dataclass(frozen=True, eq=False)
class Lookahead:
    """A prefetch: while an iteration of `loop` reads one block of `tensor`, fetch the one `distance` blocks on."""

    tensor: Tensor
    loop: Var
    distance: int


class StageState:
    """The stage that computes `tensors`. `op` is their current definition and `loops` the nest, outermost first."""

    attachment: tuple[Self, Var] | None  # The stage and the loop at which it is computed.

    def __init__(self, schedule: Owner, tensors: tuple[Tensor, ...], op: Operation) -> None:
        self.schedule = schedule
        self.tensors = tensors
        self.name = tensors[0].op.name
        self.op: Any = op
        self.loops: list[Var] = [*op.axis, *op.reduce_axis] if isinstance(op, Compute) else []
        self.reducing: set[Var] = set(op.reduce_axis) if isinstance(op, Compute) else set()
        self.relations: list[Relation] = []
        self.kinds: dict[Var, LoopKind] = {}
        self.lookaheads: list[Lookahead] = []
        self.tensorization: Tensorization | None = None
        self.matrix_product: MatrixProduct | None = None
        self.attachment = None
        self.inlined = False
        self.storage_order = tuple(range(tensors[0].ndim))
        self.scope = "global"
        self.double_buffered = False
        self.unroll_budget = 0
        self.alignments: dict[int, tuple[int, int]] = {}
        self.operand_cache: Var | None = None  # The loop at which its operands are cached.

    def __repr__(self) -> str:
        return f"stage({self.name}, loops=[{self._loop_names()}])"

    def _loop_names(self) -> str:
        return ", ".join(loop.name for loop in self.loops)

    @property
    def reduction(self) -> Reduce | None:
        """The one in its formula, with inlined stages written out."""
        return next((node for node in walk(*self.schedule.body_of(self)) if isinstance(node, Reduce)), None)

    def loops_within(self, axis: Var) -> list[Var]:
        """The loops inside `axis` that have more than one iteration."""
        return [loop for loop in self.loops[self.position_of(axis) + 1 :] if not arith.same(loop.size, 1)]

    def position_of(self, axis: Any) -> int:
        for position, loop in enumerate(self.loops):
            if loop is axis:
                return position
        raise ScheduleError(f"{axis!r} is not a loop of {self.name!r}; its loops are: {self._loop_names() or 'none'}")

    def require_movable(self, action: str) -> None:
        if not isinstance(self.op, Compute):
            raise ScheduleError(f"{self.name!r} is not made by te.compute, so it cannot be {action}")
        if any(tensor in self.schedule.outputs for tensor in self.tensors):
            raise ScheduleError(f"{self.name!r} is an output, so it cannot be {action}; try cache_write")

    def stored(self, by_dimension: Sequence[Any]) -> list[Any]:
        """A list with an item for each dimension, put in the order of storage."""
        return [by_dimension[dim] for dim in self.storage_order]
