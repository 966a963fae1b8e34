"""Converters, which give ONNX operators their formulas, and what each is given: a node whose inputs are converted."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import onnx

from tilewright.errors import ModelError
from tilewright.frontends.onnx import precision
from tilewright.frontends.onnx.items import Item
from tilewright.frontends.onnx.reading import array_of, dense_array_of
from tilewright.frontends.onnx.schemas import Schema
from tilewright.graph.builder import GraphBuilder
from tilewright.graph.model import Recipe, Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ir.message import Message
from tilewright.ops.broadcast import elementwise
from tilewright.ops.requirements import axis_of

MICROSOFT = "com.microsoft"
OperatorName = tuple[str, str]  # A domain, and a name in it.
Items = Sequence[Item | None]
Conversion = Callable[["OnnxNode"], Item | Items]
_DELEGATION_OPSET = 21
_BULKY = (onnx.AttributeProto.TENSOR, onnx.AttributeProto.SPARSE_TENSOR, onnx.AttributeProto.GRAPH)


@dataclass(frozen=True)
class Converter:
    """A function that converts the nodes of some `operators`.

    It sees narrow types only if it is `typed`. Otherwise its inputs are widened and its results rounded.
    """

    function: Conversion
    operators: tuple[OperatorName, ...] = ()
    typed: bool = False

    def __call__(self, call: OnnxNode) -> Item | Items:
        return self.function(call)


def converts(*ops: str, domain: str = "", typed: bool = False) -> Callable[[Conversion], Converter]:
    """Makes a `Converter` of a function. That registers nothing: `builtin` finds it in its module."""

    def declare(function: Conversion) -> Converter:
        known = function if isinstance(function, Converter) else Converter(function)
        return replace(known, operators=(*known.operators, *((domain, op) for op in ops)), typed=typed or known.typed)

    return declare


class Scope(Protocol):
    """What a converter may ask of the graph or function that its node is in."""

    builder: GraphBuilder
    converters: Mapping[OperatorName, Converter]
    is_standard_function: bool  # Whether its nodes are ONNX's definition of an operator.

    def inner(self) -> Self:
        """A scope with names of its own, which adds to the same graph."""

    def nested(self) -> Self:
        """A scope that builds a subgraph."""

    def run_graph(self, graph: onnx.GraphProto, inputs: Mapping[str, Item]) -> list[Item]:
        """Converts the nodes of `graph`, and gives its outputs."""

    def convert(self, node: onnx.NodeProto, name: str, inputs: Items, opset: int | None = None) -> Items:
        """Converts one node, and gives its outputs."""


def plain(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, list):
        return [item.decode(errors="replace") if isinstance(item, bytes) else item for item in value]
    if isinstance(value, onnx.TensorProto):
        return array_of(value)
    if isinstance(value, onnx.SparseTensorProto):
        return dense_array_of(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class OnnxNode:
    """A node as its converter sees it. That must read every attribute that the node sets, or the node is refused.

    Operators of other vendors have no `schema`, so their converters give the defaults.
    """

    def __init__(self, node: onnx.NodeProto, name: str, schema: Schema | None, items: Items, scope: Scope) -> None:
        self.name, self.op, self.scope, self.items = name, node.op_type, scope, items
        self.version = schema.version if schema else 1
        self.output_count = max((at + 1 for at, output in enumerate(node.output) if output), default=0)
        self.output_slots = len(node.output)  # Those without names too.
        self._schema = schema
        self._attributes = {attribute.name: attribute for attribute in node.attribute}
        self.unread = set(self._attributes)

    @property
    def builder(self) -> GraphBuilder:
        return self.scope.builder

    def nested(self) -> OnnxNode:
        """The same node, building a subgraph."""
        inner = copy.copy(self)
        inner.scope = self.scope.nested()
        return inner

    def inner(self) -> OnnxNode:
        """The same node, with names of its own in the same graph."""
        inner = copy.copy(self)
        inner.scope = self.scope.inner()
        return inner

    def detach(self) -> None:
        """Lets go of the model, whose weights any part of it keeps in memory. Recipes may hold on to this node."""
        for name, attribute in list(self._attributes.items()):
            if attribute.type in _BULKY:
                del self._attributes[name]
            else:
                self._attributes[name] = copy.copy(attribute)

    def attribute(self, name: str, fallback: Any = None) -> Any:
        """An attribute's value, or the default in the model's opset, or `fallback`."""
        self.unread.discard(name)
        given = self._attributes.get(name)
        if self._schema:
            declared = self._schema.attributes.get(name)
            if given is not None and (declared is None or int(declared.type) != given.type):
                raise ModelError(f"the attribute {name!r} is not valid in the model's opset")
            if given is None and declared is not None and declared.required:
                raise ModelError(f"the attribute {name!r} is missing")
            given = self._schema.defaults.get(name) if given is None else given
        return fallback if given is None else plain(given)

    def ignore(self, *names: str) -> None:
        """Accepts attributes that cannot change the result."""
        self.unread.difference_update(names)

    def only_default(self, **defaults: Any) -> None:
        """Requires attributes to have their defaults, since no other value is supported."""
        for name, default in defaults.items():
            value = self.attribute(name, default)
            self.require(value == default, f"{name}={value!r} is not supported")

    def item(self, position: int) -> Item:
        """An input that need not be a tensor."""
        item = self.items[position] if position < len(self.items) else None
        if item is None:
            raise ModelError(f"its input {position} is missing")
        return item

    def optional(self, position: int) -> Value | None:
        return None if position >= len(self.items) or self.items[position] is None else self[position]

    def __getitem__(self, position: int) -> Value:
        item = self.item(position)
        if not isinstance(item, Value):
            raise ModelError(f"its input {position} must be a tensor")
        return item

    @property
    def inputs(self) -> list[Value]:
        return [self[at] for at, item in enumerate(self.items) if item is not None]

    def producer(self, position: int, op: str) -> OnnxNode | None:
        """The node that computed an input, if it is a standard `op`."""
        found = self.builder.notes.get(("producer", self[position]))
        return found if found and found.op == op and found._schema else None

    def without_inputs(self, *positions: int) -> None:
        for position in positions:
            self.require(self.optional(position) is None, f"its input {position} is not supported")

    def axis(self, rank: int | None = None) -> int:
        return axis_of(self.attribute("axis", 0), self[0].ndim if rank is None else rank)

    def sizes(self, position: int, attribute: str = "") -> list[Size] | None:
        """Integers given by an input or, as older opsets have it, by an attribute."""
        value = self.optional(position)
        return self.attribute(attribute) if value is None else self.builder.sizes(value)

    def axes(self, position: int, rank: int, attribute: str = "axes") -> list[Size] | None:
        """Distinct axes, counted from the front. They are expressions if only a run can tell."""
        listed = self.sizes(position, attribute)
        if listed is None:
            return None
        axes: list[Size] = []
        for axis in listed:
            exists = (arith.index(axis) >= -rank) & (axis < rank)
            shown, value = (f"the axis {axis}", "") if isinstance(axis, int) else ("an axis", Message.of(": {}", axis))
            self.require(
                exists if rank else False, "{} does not exist in a tensor of {} dimensions{}", shown, rank, value
            )
            axes.append(arith.as_size(arith.mod(axis, rank)))
            self.require(
                ~scalar.any_of(arith.index(other).equal(axes[-1]) for other in axes[:-1]), "its axes repeat: {}", listed
            )
        return axes

    def scalar(self, position: int) -> Expr | None:
        value = self.optional(position)
        return None if value is None or arith.same(value.size, 0) else self.builder.scalars(value)[0]

    def dimension(self, size: Size) -> Size:
        return self.builder.dimension(self.name, size)

    def require(self, condition: Expr | bool, text: str, *values: Any) -> None:
        self.builder.require(self.name, condition, text, *values)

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

    def cast(self, x: Value, dtype: str, saturate: bool = False) -> Value:
        return precision.converted(self.builder, x, dtype, self.name, saturate)

    def widened(self, x: Value) -> Value:
        return precision.widened(self.builder, x)

    def _standard(self, op: str, inputs: Sequence[Value | None], attributes: dict[str, Any]) -> list[Any]:
        node = onnx.helper.make_node(op, [], ["result"], **attributes)
        return list(self.scope.convert(node, self.name, inputs, _DELEGATION_OPSET))

    def delegate(self, op: str, *inputs: Value | None, **attributes: Any) -> Value:
        """The result of a standard operator."""
        return self._standard(op, inputs, attributes)[0]

    def forward_many(self, op: str, *inputs: Value | None) -> list[Value]:
        """Delegates, handing on the attributes that have not been read."""
        return self._standard(op, inputs, {name: self.attribute(name) for name in sorted(self.unread)})

    def forward(self, op: str, *inputs: Value | None) -> Value:
        return self.forward_many(op, *inputs)[0]
