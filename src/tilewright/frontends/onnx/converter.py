"""What a converter is given: one node, with its inputs already converted."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import onnx

from tilewright.errors import ModelError
from tilewright.frontends.onnx.reading import array_of
from tilewright.graph.builder import Builder
from tilewright.graph.model import Recipe, Value
from tilewright.ir import arith
from tilewright.ir.expr import Expr, Size
from tilewright.ops.broadcast import elementwise
from tilewright.ops.requirements import axis_of

if TYPE_CHECKING:
    from tilewright.frontends.onnx.importer import Scope

Converter = Callable[["Call"], Value | Sequence[Value | None]]
CONVERTERS: dict[str, Converter] = {}
# Users' own operators, as they appear in a module that was exported by this process.
FORMULA_DOMAIN = "tilewright"
FORMULAS: dict[str, Recipe] = {}


def converts(*ops: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(ops, converter))
        return converter

    return register


def _plain(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, list):
        return [item.decode(errors="replace") if isinstance(item, bytes) else item for item in value]
    if isinstance(value, onnx.TensorProto):
        return array_of(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class Call:
    """A converter must read every attribute that the node sets, or the node is refused."""

    def __init__(
        self, node: onnx.NodeProto, name: str, schema: onnx.defs.OpSchema, inputs: Sequence[Value | None], scope: Scope
    ) -> None:
        self.name, self.op, self.scope = name, node.op_type, scope
        self.builder: Builder = scope.builder
        self.version = schema.since_version
        self.output_count = max((at + 1 for at, output in enumerate(node.output) if output), default=0)
        self._schema = schema
        self._inputs = inputs
        self._attributes = {attribute.name: attribute for attribute in node.attribute}
        self.unread = set(self._attributes)

    def attribute(self, name: str, fallback: Any = None) -> Any:
        """Its value, or the default in the model's opset, or `fallback`."""
        self.unread.discard(name)
        declared = self._schema.attributes.get(name)
        if name in self._attributes:
            if declared is None or int(declared.type) != self._attributes[name].type:  # type: ignore[call-overload]
                raise ModelError(f"the attribute {name!r} is not valid in the model's opset")
            return _plain(self._attributes[name])
        if declared is not None and declared.required:
            raise ModelError(f"the attribute {name!r} is missing")
        return _plain(declared.default_value) if declared is not None and declared.default_value.type else fallback

    def ignore(self, *names: str) -> None:
        """For attributes that cannot change the result."""
        self.unread.difference_update(names)

    def optional(self, position: int) -> Value | None:
        return self._inputs[position] if position < len(self._inputs) else None

    def __getitem__(self, position: int) -> Value:
        value = self.optional(position)
        if value is None:
            raise ModelError(f"its input {position} is missing")
        return value

    @property
    def inputs(self) -> list[Value]:
        return [value for value in self._inputs if value is not None]

    def axis(self, rank: int | None = None) -> int:
        return axis_of(self.attribute("axis", 0), self[0].ndim if rank is None else rank)

    def sizes(self, position: int, attribute: str = "") -> list[Size] | None:
        """Integers given by an input or, as older opsets have it, by an attribute."""
        value = self.optional(position)
        return self.attribute(attribute) if value is None else self.builder.sizes(value)

    def fixed(self, position: int, attribute: str = "") -> list[int] | None:
        """Like `sizes`, for integers that must be known when compiling."""
        sizes = self.sizes(position, attribute)
        if sizes is not None and not all(isinstance(size, int) for size in sizes):
            raise ModelError(f"its input {self[position].name!r} must be a constant")
        return sizes  # type: ignore[return-value]

    def axes(self, position: int, rank: int) -> list[int] | None:
        listed = self.fixed(position, "axes")
        axes = None if listed is None else [axis_of(axis, rank) for axis in listed]
        if axes and len(set(axes)) < len(axes):
            raise ModelError(f"its axes {listed} repeat")
        return axes

    def scalar(self, position: int) -> Expr | None:
        value = self.optional(position)
        return None if value is None or arith.same(value.size, 0) else self.builder.scalars(value)[0]

    def dimension(self, size: Size) -> Size:
        return self.builder.dimension(self.name, size)

    def require(self, condition: Expr | bool, message: str) -> None:
        self.builder.require(self.name, condition, message)

    def apply_many(
        self, recipe: Recipe | Mapping[str, Recipe], *inputs: Value, op: str = "", **traits: Any
    ) -> list[Value]:
        return self.builder.apply(self.name, op or self.op, recipe, inputs, **traits)

    def apply(self, recipe: Recipe | Mapping[str, Recipe], *inputs: Value, op: str = "", **traits: Any) -> Value:
        return self.apply_many(recipe, *inputs, op=op, **traits)[0]

    def map(self, function: Callable[..., Any], *inputs: Value, op: str = "") -> Value:
        """An elementwise function of broadcast inputs."""
        label = (op or self.op).lower()
        return self.apply(lambda *tensors: elementwise(function, *tensors, name=label), *inputs, op=op)
