"""`te.decl_tensor_intrin` and `tir.decl_buffer`.

A script's intrinsic is a formula and a body in LLVM or C that claims to compute it. The formula is checked against the
loops, and Tilewright writes their code itself, with the target's own instruction if it has one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.errors import ScheduleError
from tilewright.intrinsics.description import describe_term, same_arithmetic
from tilewright.ir import arith
from tilewright.ir.expr import Expr, Var
from tilewright.schedule import Stage
from tilewright.tensor import Compute


def _term(op: Any) -> Expr:
    return op.reduction.sources[0] if op.reduction is not None else op.body[0]


def _extents(loops: Iterable[Var]) -> list[Any]:
    return [loop.size for loop in loops if not arith.same(loop.size, 1)]


@dataclass(frozen=True)
class TensorIntrin:
    op: Compute
    name: str

    def check(self, stage: Stage, loops: Sequence[Var]) -> None:
        """Refuses loops that do not compute what it does. A symbolic extent fits any."""
        if not isinstance(stage.op, Compute) or not same_arithmetic(_term(self.op), _term(stage.op)):
            found = describe_term(_term(stage.op)) if isinstance(stage.op, Compute) else "no formula"
            raise ScheduleError(
                f"{self.name!r} computes {describe_term(_term(self.op))}, but {stage.name!r} has {found}"
            )
        for kind, axes, is_reducing in (("spatial", self.op.axis, False), ("reduction", self.op.reduce_axis, True)):
            given = _extents(loop for loop in loops if (loop in stage.reducing) == is_reducing)
            wanted = _extents(axes)
            pairs = zip(given, wanted, strict=False)
            fixed = all(isinstance(n, int) for n in wanted)
            if (fixed and len(given) != len(wanted)) or any(
                isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs
            ):
                raise ScheduleError(
                    f"{self.name!r} has {kind} loops of {wanted}, "
                    f"but from {loops[0].name!r} on, {stage.name!r} has {given}"
                )


def decl_tensor_intrin(
    op: Compute, fcompute: Any, name: str = "tensor_intrin", *buffers: Any, **more: Any
) -> TensorIntrin:
    del fcompute, buffers, more  # They say how to call the body, which is not used.
    if not isinstance(op, Compute):
        raise ScheduleError(f"an intrinsic is declared by the op of a te.compute, not by {op!r}")
    return TensorIntrin(op, name)


@dataclass(frozen=True)
class Buffer:
    shape: Any
    dtype: str
    name: str


def decl_buffer(shape: Any, dtype: str | None = None, name: str = "buffer", *layout: Any, **more: Any) -> Buffer:
    del layout, more  # Only an intrinsic's body would read them.
    return Buffer(shape, dtype or "float32", name)


def create_llvm(inputs: Any, output: Any = None, options: Any = None, cc: Any = None) -> str:
    """`contrib.clang`'s. Its result could only be an intrinsic's body, so nothing is compiled."""
    del inputs, output, options, cc  # Nothing would call the result.
    return "; Tilewright writes the code of tensorized loops itself\n"
