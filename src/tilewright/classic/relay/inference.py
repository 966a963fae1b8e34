"""The type of a call is whatever its operator's formula or converter makes of the operands' types."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tilewright.classic.errors import ClassicValueError
from tilewright.classic.relay.formulas import FORMULAS
from tilewright.classic.relay.layers import LAYERS, implied_shape
from tilewright.classic.relay.types import TensorType, TupleType
from tilewright.classic.relay.writer import OnnxWriter
from tilewright.errors import TilewrightError
from tilewright.frontends.onnx import import_model
from tilewright.ir import arith
from tilewright.ir.rewrite import substitute
from tilewright.ops.requirements import deferred_requirements
from tilewright.tensor import placeholder


def nested(kind: Any, leaf: Callable[[TensorType], Any]) -> Any:
    """A value of this type, made of lists and what `leaf` gives."""
    return [nested(field, leaf) for field in kind.fields] if isinstance(kind, TupleType) else leaf(kind)


def leaves(value: Any) -> Iterator[Any]:
    for item in value if isinstance(value, list | tuple) else [value]:
        yield from leaves(item) if isinstance(item, list | tuple) else [item]


def _type_of(value: Any) -> Any:
    return (
        TupleType(list(map(_type_of, value)))
        if isinstance(value, list | tuple)
        else TensorType(value.shape, value.dtype)
    )


def _formula_type(call: Any) -> Any:
    operands = [nested(each.inferred, lambda kind: placeholder(kind.shape, kind.dtype)) for each in call.operands]
    with deferred_requirements():  # The built model checks them.
        return _type_of(FORMULAS[call.op](**dict(zip(call.roles, operands, strict=True)), **vars(call.attrs)))


def _layer_type(call: Any) -> Any:
    writer = OnnxWriter()
    ports = [writer.input(role, each.inferred) for role, each in zip(call.roles, call.operands, strict=True)]
    names = LAYERS[call.op](writer, *ports, **vars(call.attrs))
    graph = import_model(writer.finish(list(leaves(names))), None)
    pairs = (
        pair
        for value, port in zip(graph.inputs, ports, strict=True)
        for pair in zip(value.shape, port.shape, strict=True)
    )
    own: dict[Any, Any] = {theirs: ours for theirs, ours in pairs if not isinstance(theirs, int)}
    kinds = [TensorType([substitute(arith.index(n), own) for n in value.shape], value.dtype) for value in graph.outputs]
    return TupleType(kinds) if isinstance(names, list) else kinds[0]


def call_type(call: Any) -> Any:
    """Also gives a weight that has no type the one which the call implies."""
    data = call.operands[0].inferred if call.operands else None
    for operand in (operand for operand in call.operands if operand.inferred is None):
        if isinstance(data, TensorType) and (shape := implied_shape(call.op, data.shape, call.attrs)):
            operand.inferred = TensorType(shape, data.dtype)
    given = ", ".join(str(operand.checked_type) for operand in call.operands)
    try:
        return _layer_type(call) if call.op in LAYERS else _formula_type(call)
    except (TilewrightError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ClassicValueError(f"relay.{call.op} cannot take ({given}) with these attributes: {error}") from error
