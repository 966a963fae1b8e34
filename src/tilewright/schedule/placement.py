"""The primitives that say where on a GPU a stage runs, and where its results are kept."""

from __future__ import annotations

import operator
from typing import Any

from tilewright.analysis.contraction import summed_factors
from tilewright.errors import ScheduleError
from tilewright.ir import scalar
from tilewright.ir.expr import Expr, Var
from tilewright.ir.stmt import THREAD_KINDS
from tilewright.schedule.state import StageState
from tilewright.schedule.steps import primitive
from tilewright.schedule.threads import ThreadAxis, ThreadVar, parse_tag

_SCOPES = ("global", "local", "shared")
_PRAGMAS = ("auto_unroll_max_step", "unroll_explicit")


def check_scope(scope: str) -> str:
    if scope not in _SCOPES:
        raise ScheduleError(f"{scope!r} is not a storage scope; choose from {', '.join(_SCOPES)}")
    return scope


def contracted_factors(stage: StageState) -> tuple[Expr, ...]:
    """The two factors that `cache_operands` would cache, or none if the stage is no sum of products."""
    return summed_factors(stage.reduction, stage.op.axis)


class Placement(StageState):
    """The methods of a `Stage` that matter on a GPU. On a CPU, scopes and hints have no effect."""

    @primitive
    def bind(self, ivar: Var, thread_ivar: ThreadAxis | str) -> None:
        """Gives each iteration of a loop to one block, thread or virtual thread.

        for i in range(256):   ->   i = threadIdx.x

        Threads fill a shared stage together, and those of a reduction loop combine their results.
        The iterations of a virtual thread are interleaved within each real one.
        """
        tag = parse_tag(thread_ivar)
        self.position_of(ivar)
        if ivar in self.reducing and tag not in THREAD_KINDS:
            raise ScheduleError(
                f"{ivar.name!r} is a reduction loop of {self.name!r}, so it can be bound only to a threadIdx; "
                "use rfactor to make it spatial"
            )
        for other, kind in self.kinds.items():
            if kind == tag != "vthread" and other is not ivar:
                raise ScheduleError(
                    f"{self.name!r} already binds {other.name!r} to {tag}; fuse it with {ivar.name!r} first"
                )
        self.kinds[ivar] = tag

    @primitive
    def set_scope(self, scope: str) -> None:
        """Keeps the result in a block's "shared" memory or a thread's "local" registers. See `compute_at`."""
        if check_scope(scope) != "global":
            self.require_movable(f"kept in {scope} memory")
        self.scope = scope

    @primitive
    def cache_operands(self, var: Var) -> None:
        """In each iteration of a reduction loop, the block copies both factors of the sum to shared memory.

        for k_outer: for k_inner: C[i, j] += a * b   ->   for k_outer:
                                                              a_tile[k_inner, i] = a; b_tile[k_inner, j] = b
                                                              for k_inner: C[i, j] += a_tile[...] * b_tile[...]

        Unlike those of `cache_read`, the tiles are indexed by loops, so any fused nest (the pixels
        and taps of a convolution) is a matrix product. Tails are filled with zeros.
        """
        self.position_of(var)
        if not contracted_factors(self):
            raise ScheduleError(f"{self.name!r} is not a sum of products over fixed ranges; use cache_read")
        if var not in self.reducing:
            choices = ", ".join(loop.name for loop in self.loops if loop in self.reducing)
            raise ScheduleError(f"cache_operands needs a reduction loop of {self.name!r}; those are: {choices}")
        self.operand_cache = var

    @primitive
    def double_buffer(self) -> None:
        """Fetches the next iteration's part of a shared stage, or of cached operands, while this one's is used."""
        self.double_buffered = True

    def storage_align(self, axis: Var, factor: int, offset: int) -> None:
        """`align_dimension`, for the dimension that has this axis."""
        self.require_movable("padded")
        dim = next((at for at, var in enumerate(self.op.axis) if var is axis), -1)
        self.align_dimension(dim, factor, offset)

    @primitive
    def align_dimension(self, dim: int, factor: int, offset: int) -> None:
        """Pads the storage so that a dimension's stride, in elements, leaves the remainder `offset` by `factor`."""
        self.require_movable("padded")
        if dim not in range(len(self.op.axis)):
            names = ", ".join(var.name for var in self.op.axis)
            raise ScheduleError(f"only a dimension of {self.name!r} can be aligned; those are: {names}")
        if not 0 <= operator.index(offset) < operator.index(factor):
            raise ScheduleError(f"aligning {self.name!r} needs 0 <= offset < factor, not {offset} and {factor}")
        self.alignments = self.alignments | {dim: (operator.index(factor), operator.index(offset))}

    @primitive
    def pragma(self, var: Var, pragma_type: str, pragma_value: Any = None) -> None:
        """With "auto_unroll_max_step", unrolls this stage's inner loops that take at most that many steps.

        "unroll_explicit" is accepted too; it only ever chose who writes the copies out.
        """
        self.position_of(var)
        if pragma_type not in _PRAGMAS:
            raise ScheduleError(f"{pragma_type!r} is not a pragma; choose from {', '.join(_PRAGMAS)}")
        if pragma_type == "auto_unroll_max_step":
            if not hasattr(pragma_value, "__index__"):
                raise ScheduleError(f"auto_unroll_max_step takes a whole number, not {pragma_value!r}")
            self.unroll_budget = operator.index(pragma_value)

    def set_store_predicate(self, predicate: Any) -> None:
        """Accepts a choice of the thread that stores a result, such as `thread_x.var.equal(0)`.

        The compiler lets one thread store in any case, so this is no step. Any other predicate
        would leave elements unwritten, and is refused.
        """
        condition = scalar.convert(predicate)
        spread = {kind for loop, kind in self.kinds.items() if loop not in self.reducing}
        spare = set(THREAD_KINDS) - spread
        chooses = all(isinstance(var, ThreadVar) and var.name in spare for var in condition.vars)
        if condition.reads or not chooses or scalar.is_const(condition, 0):
            raise ScheduleError(
                f"the store predicate {condition} would leave part of {self.name!r} unwritten; "
                "it may only choose among the threads that hold the same result"
            )
