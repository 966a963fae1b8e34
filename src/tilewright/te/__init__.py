"""Tensor expressions: write a formula, and optionally a schedule for it."""

from tilewright.autodiff import gradient
from tilewright.schedule import create_schedule, thread_axis
from tilewright.te.scanning import scan
from tilewright.tensor.core import Tensor, compute, placeholder, size_var, table, var
from tilewright.tensor.functions import (
    abs,
    all,
    any,
    ceil,
    const,
    cos,
    div,
    erf,
    exp,
    floor,
    floordiv,
    floormod,
    if_then_else,
    indexdiv,
    indexmod,
    isnan,
    log,
    max_value,
    min_value,
    power,
    round,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    tan,
    tanh,
    trunc,
    truncdiv,
    truncmod,
)  # fmt: skip
from tilewright.tensor.reductions import comm_reducer, max, min, reduce_axis, sum

__all__ = [
    "Tensor", "abs", "all", "any", "ceil", "comm_reducer", "compute", "const", "cos", "create_schedule", "div",
    "erf", "exp", "floor", "floordiv", "floormod",
    "gradient", "if_then_else", "indexdiv", "indexmod", "isnan", "log", "max",
    "max_value", "min", "min_value", "placeholder", "power", "reduce_axis", "round", "rsqrt", "scan", "sigmoid", "sin",
    "size_var", "sqrt", "sum", "table", "tan", "tanh", "thread_axis", "trunc", "truncdiv", "truncmod", "var",
]  # fmt: skip
