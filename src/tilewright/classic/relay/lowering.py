"""Writes a Relay function as an ONNX model, whose nodes are ONNX's own layers and Relay's formulas."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from typing import Any

import onnx

from tilewright.classic.errors import ClassicValueError
from tilewright.classic.relay.expressions import Call, Constant, Expr, Function, TupleGetItem, Var, post_order
from tilewright.classic.relay.formulas import FORMULAS
from tilewright.classic.relay.inference import leaves, nested
from tilewright.classic.relay.layers import LAYERS
from tilewright.classic.relay.writer import DOMAIN, OnnxWriter, Port
from tilewright.frontends.custom import onnx_operator
from tilewright.ops import shapes
from tilewright.tensor import Tensor


def _apply_formula(op: str, *tensors: Tensor, call: str) -> list[Tensor]:
    """`call` has the operator's attributes, and for each operand the length of its tuple, if it is one."""
    (lengths, attributes), supply = json.loads(call), iter(tensors)
    operands = {role: next(supply) if n is None else [next(supply) for _ in range(n)] for role, n in lengths.items()}
    return [shapes.identity(t) if t in tensors else t for t in leaves(FORMULAS[op](**operands, **attributes))]


def register_formulas() -> None:
    for op in FORMULAS:
        onnx_operator(op, DOMAIN)(functools.partial(_apply_formula, op))


def _write_call(writer: OnnxWriter, call: Call, operands: Mapping[str, Any]) -> Any:
    if call.op in LAYERS:
        names = leaves(LAYERS[call.op](writer, **operands, **vars(call.attrs)))
    else:
        lengths = {role: len(value) if isinstance(value, list) else None for role, value in operands.items()}
        inputs, count = (
            [port.name for port in leaves(list(operands.values()))],
            len(list(leaves(nested(call.inferred, id)))),
        )
        names = iter(writer.node(call.op, inputs, count, DOMAIN, call=json.dumps([lengths, vars(call.attrs)])))
    return nested(call.inferred, lambda kind: Port(next(names), kind.shape, kind.dtype))


def to_onnx(function: Function) -> onnx.ModelProto:
    """Tuples among its parameters and results are flattened."""
    writer, kinds = OnnxWriter(), function.checked_type.arg_types
    values: dict[Expr, Any] = {
        param: nested(kind, functools.partial(writer.input, param.name_hint))
        for param, kind in zip(function.params, kinds, strict=True)
    }
    for expr in post_order(function.body, values.__contains__):
        operands = [values[operand] for operand in expr.operands]
        if isinstance(expr, Var):
            raise ClassicValueError(f"the function uses {expr}, which is not among its parameters")
        if isinstance(expr, Constant):
            values[expr] = Port(writer.constant(expr.data.data), expr.data.shape, expr.data.dtype)
        elif isinstance(expr, Call):
            values[expr] = _write_call(writer, expr, dict(zip(expr.roles, operands, strict=True)))
        else:
            values[expr] = operands[0][expr.index] if isinstance(expr, TupleGetItem) else operands
    return writer.finish([port.name for port in leaves(values[function.body])])
