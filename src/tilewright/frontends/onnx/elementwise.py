"""Arithmetic, logic, activations and casts."""

import functools
import math
import operator
from typing import Any

from tilewright.frontends.onnx import precision
from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.items import Item
from tilewright.frontends.onnx.reading import dtype_of
from tilewright.graph.model import Value
from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Expr
from tilewright.ir.scalar import select
from tilewright.ops import special
from tilewright.tensor import functions as f

_FOLDED_AT_ONCE = 8


def clip(x: Expr, low: Any, high: Any) -> Expr:
    return f.minimum(f.maximum(x, low), high)


def _softplus(x: Expr) -> Expr:
    small = f.exp(-abs(x))
    # log(1 + t) loses a small t to rounding, where two terms of its series are exact enough.
    return f.maximum(x, 0) + select(
        small < (1e-3 if x.dtype == "float32" else 1e-6), small * (1 - small / 2), f.log(1 + small)
    )


def _expm1(x: Expr) -> Expr:
    return select(abs(x) < (1e-2 if x.dtype == "float32" else 1e-5), x + x * x * (0.5 + x / 6), f.exp(x) - 1)


# Each function takes the elements of the inputs, then the attributes named beside it.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "Add": (operator.add,), "Sub": (operator.sub,), "Mul": (operator.mul,), "Div": (f.div,),
    "Neg": (operator.neg,), "Abs": (abs,), "Reciprocal": (lambda x: 1 / x,),
    "Equal": (Expr.equal,), "Less": (operator.lt,), "LessOrEqual": (operator.le,),
    "Greater": (operator.gt,), "GreaterOrEqual": (operator.ge,),
    "And": (operator.and_,), "Or": (operator.or_,), "Xor": (operator.xor,), "Not": (operator.invert,),
    "BitwiseAnd": (operator.and_,), "BitwiseOr": (operator.or_,), "BitwiseXor": (operator.xor,),
    "BitwiseNot": (operator.invert,),
    "Where": (select,), "IsNaN": (f.isnan,),
    "IsInf": (
        lambda x, negative, positive: f.any(x.equal(-math.inf) & bool(negative), x.equal(math.inf) & bool(positive)),
        "detect_negative", "detect_positive",
    ),
    "Sign": (lambda x: select(x > 0, scalar.const(1, x.dtype), select(x < 0, scalar.const(-1, x.dtype), x)),),
    "Relu": (lambda x: f.maximum(x, 0),),
    "PRelu": (lambda x, slope: select(x < 0, x * slope, x),),
    "LeakyRelu": (lambda x, alpha: select(x < 0, x * alpha, x), "alpha"),
    "ThresholdedRelu": (lambda x, alpha: select(x > alpha, x, 0), "alpha"),
    "Elu": (lambda x, alpha: select(x < 0, alpha * _expm1(x), x), "alpha"),
    "Selu": (lambda x, alpha, gamma: gamma * select(x > 0, x, alpha * _expm1(x)), "alpha", "gamma"),
    "Celu": (lambda x, alpha: f.maximum(x, 0) + f.minimum(alpha * _expm1(x / alpha), 0), "alpha"),
    "Sigmoid": (f.sigmoid,),
    "HardSigmoid": (lambda x, alpha, beta: clip(x * alpha + beta, 0, 1), "alpha", "beta"),
    "HardSwish": (lambda x: x * clip(x * (1 / 6) + 0.5, 0, 1),),
    "Softplus": (_softplus,), "Softsign": (lambda x: x / (1 + abs(x)),),
    "Mish": (lambda x: x * f.tanh(_softplus(x)),),
}  # fmt: skip
for _name in (
    "Exp", "Expm1", "Log1p", "Sqrt", "Erf", "Floor", "Ceil", "Round",
    "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh",
):  # fmt: skip
    FUNCTIONS[_name] = (functools.partial(scalar.call, _name.lower()),)


@converts(*FUNCTIONS)
def _function(call: OnnxNode) -> Value:
    function, *names = FUNCTIONS[call.op]
    attributes = [call.attribute(name) for name in names]
    dtype = call[0].dtype if call.op == "Erf" else None
    return call.map(
        lambda *x: function(*x, *attributes).astype(dtype) if dtype else function(*x, *attributes), *call.inputs
    )


@converts("Sum", "Mean", "Min", "Max")
def _fold(call: OnnxNode) -> Value:
    """Combines any number of inputs, a few at a time, which keeps expressions shallow."""
    combine, parts = {"Min": f.minimum, "Max": f.maximum}.get(call.op, operator.add), call.inputs
    while len(parts) > 1:
        groups = (parts[at : at + _FOLDED_AT_ONCE] for at in range(0, len(parts), _FOLDED_AT_ONCE))
        parts = [call.map(lambda *values: functools.reduce(combine, values), *group) for group in groups]
    count = len(call.inputs)
    return call.map(lambda total: total / count, parts[0]) if call.op == "Mean" else parts[0]


@converts("Gelu")
def _gelu(call: OnnxNode) -> Value:
    form = call.attribute("approximate")
    call.require(form in ("none", "tanh"), f"approximate={form!r} is not supported")
    return call.map(lambda x: special.gelu(x, form), call[0])


@converts("Mod")
def _mod(call: OnnxNode) -> Value:
    return call.map(f.truncmod if call.attribute("fmod") else f.floormod, call[0], call[1])


@converts("BitShift")
def _bit_shift(call: OnnxNode) -> Value:
    direction, bits = call.attribute("direction"), 8 * dtypes.itemsize(call[0].dtype)
    call.require(direction in ("LEFT", "RIGHT"), f"{direction!r} is not a direction")

    def shift(x: Expr, n: Expr) -> Expr:
        emptied = select(x < 0, scalar.const(-1, x.dtype), 0) if direction == "RIGHT" else 0
        return select((n >= 0) & (n < bits), x << n if direction == "LEFT" else x >> n, emptied)

    return call.map(shift, call[0], call[1])


@converts("Pow")
def _pow(call: OnnxNode) -> Value:
    base, exponent = call[0], call[1]
    power = (
        exponent.known.item()
        if exponent.known is not None and exponent.is_constant and exponent.known.size == 1
        else None
    )
    if power in (1, 2, 3, 4):
        return call.map(lambda x, _: functools.reduce(operator.mul, [x] * int(power)), base, exponent)
    if dtypes.is_integer(base.dtype) and dtypes.is_integer(exponent.dtype):
        return call.map(_integer_power, base, exponent)
    work = base.dtype if dtypes.is_float(base.dtype) else "float64"
    return call.map(lambda x, y: f.power(x.astype(work), y.astype(work)).astype(base.dtype), base, exponent)


def _integer_power(x: Expr, n: Expr) -> Expr:
    """An exact power, by squaring. From an exponent of 64, only 0, 1 and -1 have powers that fit."""
    result, square = scalar.cast(1, x.dtype), x
    for bit in range(6):
        result, square = select(((n >> bit) & 1).equal(1), result * square, result), square * square
    return select(((n < 0) | (n > 63)) & ~abs(x).equal(1), 0, result)


@converts("Clip")
def _clip_between(call: OnnxNode) -> Value:
    if call.version < 11:
        low, high = call.attribute("min"), call.attribute("max")
        return call.map(lambda x: clip(x, low, high), call[0])
    result = call[0]
    for limit, bound in ((f.maximum, call.optional(1)), (f.minimum, call.optional(2))):
        result = result if bound is None else call.map(limit, result, bound)
    return result


@converts("Cast", "CastLike", typed=True)
def _cast(call: OnnxNode) -> Value:
    call.ignore("round_mode")  # Only for float8e8m0.
    dtype = dtype_of(call.attribute("to")) if call.op == "Cast" else call[1].dtype
    # A cast to a value's own type rounds it. ONNX's functions hold such casts only to be valid for every type.
    rounds = precision.is_unrounded(call.builder, call[0]) and not call.scope.is_standard_function
    x = call.widened(call[0]) if rounds else call[0]
    return call.cast(x, dtype, bool(call.attribute("saturate")) and dtype in dtypes.FLOAT8)


@converts("BitCast", typed=True)
def _bit_cast(call: OnnxNode) -> Value:
    source, dtype = call[0].dtype, dtype_of(call.attribute("to"))
    call.require(dtypes.bits(source) == dtypes.bits(dtype), f"{source} and {dtype} differ in width")

    def recast(x: Expr) -> Expr:
        x = x.astype("uint8") if source == dtypes.BOOL else x
        return scalar.reinterpret(x, "uint8").astype(dtype) if dtype == dtypes.BOOL else scalar.reinterpret(x, dtype)

    return call.map(recast, call[0])


@converts("Identity", typed=True)
def _identity(call: OnnxNode) -> Item:
    return call.item(0)
