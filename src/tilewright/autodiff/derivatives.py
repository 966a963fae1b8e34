"""The derivative of a scalar expression with respect to one of its reads.

Where `max` or `min` ties, each side gets half. `abs` has slope zero at zero, and so do rounding,
comparisons and anything that passes through an integer.
"""

import math
from collections.abc import Callable

from tilewright.ir import dtypes, scalar
from tilewright.ir.arith import is_op
from tilewright.ir.expr import Expr, Load, Op
from tilewright.ir.scalar import call, select


def _share(ahead: Expr, tied: Expr, dtype: str) -> Expr:
    return select(ahead, scalar.const(1, dtype), select(tied, scalar.const(0.5, dtype), 0))


def _power_slopes(y: Expr, a: Expr, b: Expr) -> list[Expr]:
    return [select(b.equal(0), 0, b * call("pow", a, b - 1)), select(a.equal(0), 0, y * call("log", a))]


# From an operation's result and its operands, the slope along each operand.
_SLOPES: dict[str, Callable[..., list]] = {
    "add": lambda y, a, b: [1, 1],
    "sub": lambda y, a, b: [1, -1],
    "mul": lambda y, a, b: [b, a],
    "scale": lambda y, a, b: [b, a],
    "div": lambda y, a, b: [1 / b, -y * y if scalar.is_const(a, 1) else -y / b],
    "truncmod": lambda y, a, b: [1, -call("trunc", a / b)],
    "max": lambda y, a, b: [_share(a > b, a.equal(b), y.dtype), _share(b > a, a.equal(b), y.dtype)],
    "min": lambda y, a, b: [_share(a < b, a.equal(b), y.dtype), _share(b < a, a.equal(b), y.dtype)],
    "pow": _power_slopes,
    "neg": lambda y, x: [-1],
    "abs": lambda y, x: [(x > 0).astype(y.dtype) - (x < 0).astype(y.dtype)],
    "exp": lambda y, x: [y],
    "expm1": lambda y, x: [y + 1],
    "log": lambda y, x: [1 / x],
    "log1p": lambda y, x: [1 / (1 + x)],
    "sqrt": lambda y, x: [0.5 / y],
    "erf": lambda y, x: [call("exp", -x * x) * (2 / math.sqrt(math.pi))],
    "sin": lambda y, x: [call("cos", x)],
    "cos": lambda y, x: [-call("sin", x)],
    "tan": lambda y, x: [1 + y * y],
    "asin": lambda y, x: [1 / call("sqrt", 1 - x * x)],
    "acos": lambda y, x: [-1 / call("sqrt", 1 - x * x)],
    "atan": lambda y, x: [1 / (1 + x * x)],
    "sinh": lambda y, x: [call("cosh", x)],
    "cosh": lambda y, x: [call("sinh", x)],
    "tanh": lambda y, x: [1 - y * y],
    "asinh": lambda y, x: [1 / call("sqrt", x * x + 1)],
    "acosh": lambda y, x: [1 / call("sqrt", x * x - 1)],
    "atanh": lambda y, x: [1 / (1 - x * x)],
}


def _logistic_input(node: Op) -> Expr | None:
    """`x` if `node` is `1 / (1 + exp(x))`, whose slope by the chain rule would be 0 * inf for a large `x`."""
    if node.name != "div" or not scalar.is_const(node.args[0], 1):
        return None
    for one, power in (node.args[1].args, node.args[1].args[::-1]) if is_op(node.args[1], "add") else ():
        if scalar.is_const(one, 1) and is_op(power, "exp"):
            return power.args[0]
    return None


def derivative(root: Expr, read: Load) -> Expr | None:
    """None stands for a slope that is zero everywhere. Conditions stay around what they guarded."""
    done: dict[Expr, Expr | None] = {read: scalar.const(1, read.dtype)}

    def slope(node: Expr) -> Expr | None:
        if node not in done:
            differentiable = isinstance(node, Op) and node.reads and dtypes.is_float(node.dtype)
            done[node] = of_operation(node) if differentiable and isinstance(node, Op) else None
        return done[node]

    def of_operation(node: Op) -> Expr | None:
        if (logit := _logistic_input(node)) is not None:
            inner = slope(logit)
            return None if inner is None else node * (node - 1) * inner
        inners = [slope(arg) for arg in node.args]
        if all(inner is None for inner in inners):
            return None
        if node.name == "select":
            return select(node.args[0], *(scalar.const(0, node.dtype) if side is None else side for side in inners[1:]))
        if node.name == "cast" and inners[0] is not None:
            return inners[0].astype(node.dtype)
        outers = _SLOPES[node.name](node, *node.args) if node.name in _SLOPES else ()
        terms = [outer * inner for outer, inner in zip(outers, inners, strict=False) if inner is not None]
        return sum(terms[1:], terms[0]) if terms else None

    return slope(root)
