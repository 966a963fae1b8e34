"""How much arithmetic a formula asks for."""

import math
from collections.abc import Callable, Mapping

from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Expr, Load, Op, Reduce, Size, Var
from tilewright.ir.rewrite import free_vars, rewriter, substitute, walk
from tilewright.ir.semantics import CONVERSIONS
from tilewright.tensor import Compute, Formula

DEFAULT_SIZE = 64  # What a symbolic size is taken to be when nothing better is known.
_FREE = ("select", "cast", "reinterpret", "widen", "lt", "le", "eq", "ne")
_BITWISE = ("and", "or", "xor", "not", "shl", "shr")
_TRANSCENDENTAL_COST = 16


def typical(size: Size, sizes: Mapping[Var, int]) -> int:
    """A representative value of `size`: symbols from `sizes`, loops halfway, data at `DEFAULT_SIZE`."""
    if isinstance(size, int):
        return size
    size = rewriter(_whatever_the_data)(size) if size.reads else size
    values = {
        var: sizes.get(var, DEFAULT_SIZE) if var.extent is None else max(typical(var.size, sizes) - 1, 0) // 2
        for var in free_vars([size])
    }
    value = arith.as_size(substitute(size, values))
    return max(value, 0) if isinstance(value, int) else DEFAULT_SIZE


def _whatever_the_data(node: Expr) -> Expr | None:
    """What data may take away from a size is not counted on."""
    return next((arg for arg in node.args if not arg.reads), None) if node.reads and arith.is_op(node, "min") else None


def operations_in(*roots: Expr, transcendental: int = 1) -> int:
    """Arithmetic operations on values, with subscripts and the insides of reductions left out."""
    seen: set[Expr] = set()
    stack, count = list(roots), 0
    while stack:
        node = stack.pop()
        if node in seen or isinstance(node, Load | Reduce) or node.dtype == dtypes.INDEX:
            continue
        seen.add(node)
        stack += node.args
        if isinstance(node, Op) and node.dtype != dtypes.BOOL and node.name not in _FREE:
            simple = node.name in ("add", "sub", "mul", "scale", "min", "max", "neg", "abs", *CONVERSIONS, *_BITWISE)
            count += 1 if simple else transcendental
    return count


def instructions_in(*roots: Expr) -> int:
    """Like `operations_in`, but a division or math function weighs what it costs."""
    return operations_in(*roots, transcendental=_TRANSCENDENTAL_COST)


def conversions_in(root: Expr) -> int:
    """The conversions of what it reads, which `operations_in` takes for free."""
    return sum(
        isinstance(n, Op) and n.name in ("cast", "widen") and n.dtype != dtypes.INDEX and n.reads for n in walk(root)
    )


def count_operations(formula: Formula, sizes: Mapping[Var, int], share: Callable[[Expr], float] = lambda _: 1) -> int:
    """Run-time operations of the whole formula; a multiply-add counts as two, times its term's `share`."""
    total = 0
    for op in formula.ops:
        if isinstance(op, Compute) and not op.constant:
            per_element = operations_in(*op.body)
            if op.reduction is not None:
                steps = math.prod(typical(extent, sizes) for _, extent in op.reduction.ranges)
                per_element += round(
                    steps * (operations_in(*op.reduction.sources) + 1) * share(op.reduction.sources[0])
                )
            total += per_element * typical(op.outputs[0].size, sizes)
    return total
