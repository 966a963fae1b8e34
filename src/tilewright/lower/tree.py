"""The tree that a schedule becomes: nests have loops, and loops have the nests that are computed at them."""

from __future__ import annotations

from dataclasses import dataclass, field

from tilewright.analysis.regions import Span
from tilewright.intrinsics import Intrinsic
from tilewright.ir import arith
from tilewright.ir.expr import Expr, Reduce, Size, Var
from tilewright.ir.stmt import BOUND_KINDS, LoopKind
from tilewright.schedule import Stage


@dataclass(eq=False)
class Loop:
    """One loop of a nest, as it will run."""

    axis: Var  # What the schedule calls it.
    var: Var
    kind: LoopKind
    reduces: bool
    keeps_partials: bool = False  # A reduction loop whose iterations each have their own accumulator.
    attached: list[Nest] = field(default_factory=list)

    @property
    def is_unit(self) -> bool:
        return arith.same(self.var.size, 1)

    @property
    def is_bound(self) -> bool:
        return self.kind in BOUND_KINDS

    @property
    def iterates(self) -> bool:
        """Whether it becomes a `For`. A launch gives a bound loop its values, and an instruction a tensorized one."""
        return not self.is_unit and not self.is_bound and self.kind != "tensorized"

    @property
    def position(self) -> Expr:
        return arith.index(0) if self.is_unit else self.var


@dataclass(eq=False)
class Nest:
    """A stage with its region and its concrete loops.

    `values` is the stage's body, in which the variables `totals` stand for the reduction of `sources`.
    """

    stage: Stage
    enclosing: tuple[Loop, ...]
    region: tuple[Span, ...]
    scope: str = "heap"  # Of its buffer.
    launch: dict[LoopKind, Var] = field(default_factory=dict)  # The indices in use; its whole launch shares them.
    virtual: frozenset[Var] = frozenset()  # The virtual threads of that launch.
    loops: list[Loop] = field(default_factory=list)
    points: dict[Var, Expr] = field(default_factory=dict)  # Each of the formula's axes, in terms of the loops.
    position: tuple[Expr, ...] = ()  # Of the element being computed, within the region.
    guards: list[Expr] = field(default_factory=list)
    values: tuple[Expr, ...] = ()
    reduction: Reduce | None = None
    reduction_guards: list[Expr] = field(default_factory=list)
    ranges: tuple[Expr, ...] = ()
    sources: tuple[Expr, ...] = ()
    totals: tuple[Var, ...] = ()
    intrinsic: Intrinsic | None = None  # Adds up the sources, over the tensorized loop.
    padded: bool = False  # Whether the sources may be evaluated where the guards fail.

    @property
    def stored_shape(self) -> list[Size]:
        return self.stage.stored([span.size for span in self.region])
