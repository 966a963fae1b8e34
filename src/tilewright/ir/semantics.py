"""The one written rule for each scalar operation, as NumPy functions.

The constant folder and the reference evaluator call these, and the code generator is tested
against them. Integers wrap, integer division by zero gives zero, `min` and `max` propagate NaN,
shift counts are taken modulo the width, and a float cast to an integer saturates (NaN gives zero).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.ir import dtypes


def _truncdiv(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.floor_divide(a - np.fmod(a, b), b)


def _shift_count(count: np.ndarray) -> np.ndarray:
    return count & (8 * count.dtype.itemsize - 1)


def _erf(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)


MATH_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "exp": np.exp, "expm1": np.expm1, "log": np.log, "log1p": np.log1p, "sqrt": np.sqrt,
    "pow": np.power, "erf": _erf,
    "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
    "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.rint,
}  # fmt: skip

_RULES: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide,
    "floordiv": np.floor_divide, "mod": np.mod, "truncdiv": _truncdiv, "truncmod": np.fmod,
    "min": np.minimum, "max": np.maximum, "neg": np.negative, "abs": np.abs,
    "lt": np.less, "le": np.less_equal, "eq": np.equal, "ne": np.not_equal,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert,
    "shl": lambda a, b: np.left_shift(a, _shift_count(b)),
    "shr": lambda a, b: np.right_shift(a, _shift_count(b)),
    "select": np.where,
    # A zero in a constant table is structural: it gives the value that vanishes from any sum.
    "scale": lambda entry, x: np.where(entry == 0, -0.0, entry * x),
    **MATH_FUNCTIONS,
}  # fmt: skip
# Between float32 and the 16-bit floats. The last may flush subnormal numbers to zero, as x86's instruction does.
CONVERSIONS = ("widen", "narrow", "narrow_ftz")
OPERATIONS = frozenset([*_RULES, *CONVERSIONS, "cast", "reinterpret", "offset"])  # The last moves a pointer by bytes.


def cast(value: np.ndarray, dtype: str) -> np.ndarray:
    wanted = dtypes.to_numpy(dtype)
    if value.dtype.kind != "f" or wanted.kind not in "iu":
        return value.astype(wanted, copy=False)
    info = np.iinfo(wanted)
    too_low, too_high = value <= float(info.min), value >= float(info.max)
    inside = np.where(too_low | too_high | np.isnan(value), 0, value).astype(wanted)
    return np.where(too_low, wanted.type(info.min), np.where(too_high, wanted.type(info.max), inside))


def apply(name: str, dtype: str, *operands: np.ndarray) -> np.ndarray:
    """The result, of type `dtype`, of the operation `name`."""
    with np.errstate(all="ignore"):
        if name == "cast" or name in CONVERSIONS:
            return cast(operands[0], dtype)
        if name == "reinterpret":
            return operands[0].view(dtype)
        return np.asarray(_RULES[name](*operands), dtypes.to_numpy(dtype))
