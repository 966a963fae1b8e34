"""The methods of nodes that build or print other nodes.

The simplifier and the printer are written in terms of the node classes, so these methods are defined here, above all
three, and set on the classes. That costs nothing at each call. Importing `tilewright.ir` does it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Op, Operand, Size, Var
from tilewright.ir.printer import format_expr, format_function, format_stmt
from tilewright.ir.stmt import Function, Stmt

# Python's name for an operator, and the operation.
_ARITHMETIC = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "floordiv": "floordiv", "mod": "mod",
    "and": "and", "or": "or", "xor": "xor", "lshift": "shl", "rshift": "shr",
}  # fmt: skip
_UNARY = {"neg": "neg", "abs": "abs", "invert": "not"}


def _forward(name: str) -> Callable[[Expr, Any], Expr]:
    # With a whole tensor on the right, the tensor's own operator takes over.
    return lambda self, other: (
        NotImplemented if isinstance(other, Buffer) and other.shape else scalar.binary(name, self, other)
    )


def _reflected(name: str) -> Callable[[Expr, Any], Expr]:
    return lambda self, other: scalar.binary(name, other, self)


def _equality(name: str) -> Callable[[Expr, Any], Expr]:
    def compare(self: Expr, other: Any) -> Expr:
        if not isinstance(other, Expr | int | float | np.number | np.bool_):
            return NotImplemented
        if isinstance(self, Var) and isinstance(other, Var) and self.dtype == other.dtype:
            # Left unfolded, or two axes of extent one would count as the same axis in a list.
            return Op.make(name, dtypes.BOOL, (self, other))
        return scalar.binary(name, self, other)

    return compare


def _unary(name: str) -> Callable[[Expr], Expr]:
    return lambda self: scalar.unary(name, self)


def _power(self: Expr, exponent: Operand) -> Expr:
    if isinstance(exponent, int) and 1 <= exponent <= 8:
        return self if exponent == 1 else self ** (exponent - 1) * self
    return scalar.call("pow", self, exponent)


def _equal(self: Expr, other: Operand) -> Expr:
    """The condition that two values are equal. Unlike `==`, it is always simplified."""
    return scalar.binary("eq", self, other)


def _astype(self: Expr, dtype: Any) -> Expr:
    """The value converted to another type."""
    return scalar.cast(self, dtypes.parse(dtype))


def _offset(self: Buffer, indices: Sequence[Size]) -> Expr:
    """The position of an element, counted in elements from the first."""
    return arith.index(indices[0]) if len(self.shape) == 1 else arith.ravel(indices, self.shape)


_METHODS: dict[type, dict[str, Callable[..., Any]]] = {
    Expr: {
        **{f"__{python}__": _forward(name) for python, name in _ARITHMETIC.items()},
        **{f"__r{python}__": _reflected(name) for python, name in _ARITHMETIC.items()},
        **{f"__{python}__": _unary(name) for python, name in _UNARY.items()},
        "__lt__": _forward("lt"),
        "__gt__": _reflected("lt"),
        "__le__": _forward("le"),
        "__ge__": _reflected("le"),
        "__eq__": _equality("eq"),
        "__ne__": _equality("ne"),
        "__pow__": _power,
        "__repr__": format_expr,
        "equal": _equal,
        "astype": _astype,
    },
    Buffer: {"offset": _offset},
    Stmt: {"__repr__": format_stmt},
    Function: {"__repr__": format_function},
}


def install() -> None:
    for owner, methods in _METHODS.items():
        for name, method in methods.items():
            setattr(owner, name, method)
