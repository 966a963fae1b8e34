"""Constructors that fold constants and convert nothing. `ir.narrow` and `ir.scalar` are both built on them."""

from typing import Any

import numpy as np

from tilewright.ir import arith, dtypes, semantics
from tilewright.ir.expr import Const, Expr, Op


def number(value: Any, dtype: str) -> Expr:
    """A constant of a type that is not narrow."""
    is_exact = isinstance(value, np.generic) and value.dtype == dtypes.to_numpy(dtype)
    if is_exact or (isinstance(value, float) and value == 0 and dtypes.is_float(dtype)):  # As unrolled tables give.
        return Const.make(value.item() if is_exact else float(value), dtype)
    return Const.make(semantics.apply("cast", dtype, np.asarray(value)).item(), dtype)


def fold(name: str, dtype: str, *args: Expr) -> Expr:
    """An operation, or its value if all its arguments are constants."""
    is_constant = isinstance(args[0], Const) and all(isinstance(arg, Const) for arg in args)
    return _folded(name, dtype, *args) if is_constant else Op.make(name, dtype, args)  # type: ignore[arg-type]


@arith.remembered
def _folded(name: str, dtype: str, *args: Const) -> Expr:
    values = [np.asarray(arg.value, dtypes.to_numpy(arg.dtype)) for arg in args]
    return Const.make(semantics.apply(name, dtype, *values).item(), dtype)


def reinterpret(value: Expr, dtype: str) -> Expr:
    """The bits of `value`, as another type of the same size."""
    value = value.args[0] if arith.is_op(value, "reinterpret") else value
    if value.dtype == dtype:
        return value
    return Op.make("reinterpret", dtype, (value,)) if dtype in dtypes.NARROW else fold("reinterpret", dtype, value)


def choose(test: Expr, then: Expr, otherwise: Expr) -> Expr:
    """A choice between two values of one type."""
    if isinstance(test, Const):
        return then if test.value else otherwise
    return then if then is otherwise else Op.make("select", then.dtype, (test, then, otherwise))
