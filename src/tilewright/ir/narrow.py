"""The types of `dtypes.NARROW`, such as float16 and int4, which are stored but never computed in.

To a code generator, such a type is only another name for the unsigned integer of its size. Conversions are spelled
out in ordinary operations, except that those of the 16-bit floats stay whole until then, as "widen" and "narrow":
instructions match them, and a code generator that has none asks for them `spelled_out`.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Const, Expr, Op
from tilewright.ir.folding import choose, fold, number, reinterpret

_FRACTION_BITS, _BIAS = 23, 127  # Of float32.
_EXPONENT_MASK, _SIGN_MASK = 0x7F800000, -(2**31)


class _Format(NamedTuple):
    bits: int
    fraction_bits: int
    least_exponent: int  # Of a normal number.
    largest: float
    overflow: float  # What a larger number becomes: infinity, NaN or `largest`.
    has_nan: bool
    signed_zero: bool  # Without it, the code of -0.0 is the one NaN.

    @property
    def sign(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def rebias(self) -> int:
        """What a normal number's code lacks of float32's exponent."""
        return (_BIAS - 1 + self.least_exponent) << self.fraction_bits


@functools.cache
def _format(dtype: str) -> _Format:
    info = dtypes.narrow_info(dtype)
    with np.errstate(all="ignore"):
        overflow, nan, zero = np.array([np.inf, np.nan, -0.0], "float32").astype(dtype).astype("float32").tolist()
    return _Format(
        info.bits, info.nmant, info.minexp, float(info.max), overflow, math.isnan(nan), math.copysign(1, zero) < 0
    )


def code_of(value: object, dtype: str) -> int:
    """The bits that stand for a number."""
    with np.errstate(all="ignore"):
        return int(np.asarray(value).astype(dtype).view(dtypes.carrier(dtype)))


def _select(test: Expr, *sides: Expr | float) -> Expr:
    """A choice in which a number takes the type of the other side, or else float32."""
    dtype = next((side.dtype for side in sides if isinstance(side, Expr)), "float32")
    return choose(test, *(side if isinstance(side, Expr) else number(side, dtype) for side in sides))


def _bits(x: Expr) -> Expr:
    return reinterpret(x, "int32")


def _float(bits: Expr) -> Expr:
    return reinterpret(bits, "float32")


def _wrapped(x: Expr, dtype: str) -> Expr:
    """The low bits of an 8-bit integer, as a number of `dtype`."""
    unused = 8 - dtypes.bits(dtype)
    return (x << unused) >> unused


def spelled_out(conversion: Expr) -> Expr:
    (x,), dtype = conversion.args, conversion.dtype
    return _decoded(x) if x.dtype in dtypes.HALVES else _encoded(_rounded(x, dtype, False), dtype)


def widened(x: Expr) -> Expr:
    """The same number, as `dtypes.widen(x.dtype)`."""
    return Op.make("widen", "float32", (x,)) if x.dtype in dtypes.HALVES and not _is_number(x) else _decoded(x)


def _is_number(x: Expr) -> bool:
    return isinstance(x.args[0] if arith.is_op(x, "reinterpret") else x, Const)


def _decoded(x: Expr) -> Expr:
    code = reinterpret(x, dtypes.carrier(x.dtype))
    if x.dtype in dtypes.NARROW_INTEGERS:
        return _wrapped(code.astype(dtypes.widen(x.dtype)), x.dtype)
    code, form = code.astype("int32"), _format(x.dtype)
    if x.dtype == "bfloat16":
        return _float(code << 16)
    magnitude = code & (form.sign - 1)
    size = _select(
        magnitude < 1 << form.fraction_bits,
        magnitude.astype("float32") * 2.0 ** (form.least_exponent - form.fraction_bits),
        _float((magnitude + form.rebias) << (_FRACTION_BITS - form.fraction_bits)),
    )
    last = code_of(form.largest, x.dtype)
    size = _select(magnitude > last, _select(magnitude > last + 1, math.nan, form.overflow), size)
    size = size if form.signed_zero else _select(code.equal(form.sign), math.nan, size)
    return _float(_bits(size) | ((code & form.sign) << (32 - form.bits)))


def _to_odd_float32(x: Expr) -> Expr:
    """A float64 as a float32.

    An inexact result gets an odd last bit, so that rounding it further is as good as rounding once.
    """
    near = x.astype("float32")
    toward_zero = _bits(near) - (abs(near) > abs(x)).astype("int32")
    return _float(toward_zero | ((near < x) | (near > x)).astype("int32"))


def rounded(x: Expr, dtype: str, saturate: bool = False) -> Expr:
    """The number of `dtype` nearest to `x`, in the wide type. Ties go to even.

    For the integer types, an integer that is out of range wraps and such a float gives zero, as in ml_dtypes.
    """
    if dtype in dtypes.HALVES and x.dtype == "float32" and not saturate:
        return widened(encoded(x, dtype)) if not _is_number(x) else _rounded(x, dtype, False)
    return _rounded(x, dtype, saturate)


def _rounded(x: Expr, dtype: str, saturate: bool) -> Expr:
    if dtype in dtypes.NARROW_INTEGERS:
        low, high = dtypes.limits(dtype)
        x = _select((x > low - 1) & (x < high + 1), x, 0) if dtypes.is_float(x.dtype) else x
        return _wrapped(x.astype("int64").astype(dtypes.widen(dtype)), dtype)
    x, form = _to_odd_float32(x) if x.dtype == "float64" else x.astype("float32"), _format(dtype)
    if dtype == "bfloat16":
        return _select(x.equal(x), _float((_bits(x) + 0x7FFF + ((_bits(x) >> 16) & 1)) & -0x10000), math.nan)
    size = fold("min", "float32", abs(x), number(2 * form.largest, "float32"))
    # In a sum with this power of two, the last bit of a float32 is the last bit that the narrow type has.
    power = _float(_bits(fold("max", "float32", size, number(2.0**form.least_exponent, "float32"))) & _EXPONENT_MASK)
    anchor = power * 2.0 ** (_FRACTION_BITS - form.fraction_bits)
    size = size + anchor - anchor
    size = _select(size > form.largest, form.largest if saturate else form.overflow, size)
    result = _float(_bits(size) | (_bits(x) & _SIGN_MASK))
    result = result if form.has_nan else _select(x.equal(x), result, -0.0)
    return result if form.signed_zero else result + 0.0


def encoded(x: Expr, dtype: str) -> Expr:
    """`x`, which must be `rounded` already, as a `dtype`."""
    if dtype not in dtypes.HALVES or _is_number(x):
        return _encoded(x, dtype)
    return x.args[0] if arith.is_op(x, "widen") and x.args[0].dtype == dtype else Op.make("narrow", dtype, (x,))


def is_narrowing(x: Expr) -> bool:
    return arith.is_op(x, "narrow") or arith.is_op(x, "narrow_ftz")


def may_flush(conversion: Expr) -> Expr:
    """The same conversion to a 16-bit float, but free to give zero for a subnormal number."""
    return Op.make("narrow_ftz", conversion.dtype, conversion.args) if arith.is_op(conversion, "narrow") else conversion


def _encoded(x: Expr, dtype: str) -> Expr:
    if dtype in dtypes.NARROW_INTEGERS:
        code = x & ((1 << dtypes.bits(dtype)) - 1)
    elif dtype == "bfloat16":
        code = _bits(x) >> 16
    else:
        form, size = _format(dtype), abs(x)
        code = _select(
            size < 2.0**form.least_exponent,
            _bits(size + 2.0 ** (_FRACTION_BITS + form.least_exponent - form.fraction_bits)) & (form.sign - 1),
            (_bits(size) >> (_FRACTION_BITS - form.fraction_bits)) - form.rebias,
        )
        code = _select(size > form.largest, code_of(math.inf, dtype), code)
        code = _select(x.equal(x), code, code_of(math.nan, dtype)) | ((_bits(x) >> 31) & form.sign)
    return reinterpret(code.astype(dtypes.carrier(dtype)), dtype)
