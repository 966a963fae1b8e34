"""Walks an ONNX graph and hands each node to its converter. Declared shapes of inner values are never trusted."""

from __future__ import annotations

import copy
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import onnx

from tilewright.errors import ModelError, TilewrightError
from tilewright.frontends.custom import OPERATORS, plain_domain
from tilewright.frontends.onnx import precision
from tilewright.frontends.onnx.converter import Converter, Items, OnnxNode, OperatorName
from tilewright.frontends.onnx.items import Item
from tilewright.frontends.onnx.reading import array_of, dense_array_of
from tilewright.frontends.onnx.schemas import Schema, find_schema
from tilewright.frontends.onnx.sizes import bounded
from tilewright.frontends.onnx.structure import check_nesting, in_order, name_of, names_read
from tilewright.graph.builder import GraphBuilder, constant
from tilewright.graph.model import Kind, Operator, Value
from tilewright.graph.progress import report
from tilewright.graph.streams import separate_streams
from tilewright.ir import dtypes
from tilewright.ops.shapes import identity
from tilewright.tensor import Tensor

_OLDEST_OPSET = 7
_NAMES_LISTED = 3
# How a converter fails on ranks, lengths and attribute values that no valid model has.
_MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError)
Shortcuts = Mapping[str, Callable[[OnnxNode], Value | None]]


class Refusals(ModelError):
    """Nodes that cannot be converted, grouped by cause."""

    def __init__(self, causes: dict[str, list[str]]) -> None:
        self.causes = causes
        lines = [
            f"  {cause} (node {', '.join(map(repr, names[:_NAMES_LISTED]))}"
            + (f" and {len(names) - _NAMES_LISTED} more)" if len(names) > _NAMES_LISTED else ")")
            for cause, names in causes.items()
        ]
        super().__init__("\n".join(["the model cannot be compiled:", *lines]))


def _is_current(op: str, schema: Schema) -> bool:
    """Whether an operator of an older opset is unchanged in the oldest one that is supported."""
    later = find_schema("", op, _OLDEST_OPSET)
    return later is not None and later.version == schema.version


def _opsets(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {plain_domain(opset.domain): opset.version for opset in owner.opset_import}


class OnnxScope:
    """The values visible in one graph or function. A name bound to None depends on a refused node.

    The `shortcuts` are tried before the converter of a standard operator, and give None to leave the node to it.
    """

    def __init__(
        self, model: onnx.ModelProto, converters: Mapping[OperatorName, Converter], shortcuts: Shortcuts
    ) -> None:
        self.builder, self.opsets = GraphBuilder(), _opsets(model)
        self.functions = {(f.domain, f.name, f.overload): copy.copy(f) for f in model.functions}
        self.converters, self._shortcuts = converters, shortcuts
        self._values: ChainMap[str, Item | None] = ChainMap()
        self._attributes: Mapping[str, onnx.AttributeProto] = {}  # Of the node whose function this is.
        self._depth, self._prefix = 0, ""
        self.is_standard_function = False

    def inner(self) -> Self:
        scope = copy.copy(self)
        scope._values, scope._depth = self._values.new_child(), self._depth + 1
        check_nesting(scope._depth)
        return scope

    def nested(self) -> Self:
        scope = self.inner()
        scope.builder = GraphBuilder(self.builder)
        return scope

    def run_graph(self, graph: onnx.GraphProto, inputs: Mapping[str, Item]) -> list[Item]:
        for tensor in graph.initializer:
            self._values[tensor.name] = constant(tensor.name, array_of(tensor))
        for sparse in graph.sparse_initializer:
            self._values[sparse.values.name] = constant(sparse.values.name, dense_array_of(sparse))
        self._values.update(inputs)
        results = self._run(graph.node, [output.name for output in graph.output])
        if not self._depth:
            separate_streams(self.builder.graph)
        return results

    def _run(self, nodes: Sequence[onnx.NodeProto], wanted: Sequence[str]) -> list[Item]:
        causes: dict[str, list[str]] = {}
        for done, node in enumerate(in_order(nodes)):
            if not self._depth:
                report("importing nodes", done, len(nodes))
            results: Items = ()
            name, op = f"{self._prefix}{name_of(node)}", node.op_type
            op = op if isinstance(op, str) and op.isprintable() else repr(op)
            try:
                if all(self._lookup(read) is not None for read in names_read(node)):
                    inputs = [self._values[read] if read else None for read in node.input]
                    results = self.convert(self._with_caller_attributes(node), name, inputs)
                else:
                    self._meaning(node)
            except Refusals as inner:
                for cause, names in inner.causes.items():
                    causes.setdefault(cause, []).extend(names)
            except TilewrightError as error:
                causes.setdefault(f"{op}: {error}", []).append(name)
            except _MALFORMED as error:
                cause = f"{op}: its inputs and attributes do not fit the operator ({type(error).__name__}: {error})"
                causes.setdefault(cause, []).append(name)
            for at, output in enumerate(node.output):
                value = self._values[output] = results[at] if at < len(results) else None
                if isinstance(value, Value) and value.name == name:
                    value.name = f"{self._prefix}{output}"
        if causes:
            raise Refusals(causes)
        return [item for name in wanted if (item := self._lookup(name))]

    def _lookup(self, name: str) -> Item | None:
        if not name or name not in self._values:
            raise ModelError(f"the value {name!r} is used, but nothing defines it")
        return self._values[name]

    def _with_caller_attributes(self, node: onnx.NodeProto) -> onnx.NodeProto:
        if not any(attribute.ref_attr_name for attribute in node.attribute):
            return node
        bound = copy.copy(node)
        del bound.attribute[:]
        for attribute in node.attribute:
            if given := self._attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
                bound.attribute.add().CopyFrom(given)
                bound.attribute[-1].name = attribute.name
        return bound

    def _meaning(self, node: onnx.NodeProto, opset: int | None = None) -> tuple[Schema | None, Converter | None]:
        """A node's schema and converter. With no converter it is its schema's function; with neither, the model's."""
        domain, op = plain_domain(node.domain), node.op_type
        if formula := OPERATORS.get((domain, op)):
            return None, Converter(lambda call: _apply_formula(call, formula, node))
        if (node.domain, op, node.overload) in self.functions:
            return None, None
        opset = opset or self.opsets.get(domain, 0)
        schema, converter = find_schema(domain, op, opset), self.converters.get((domain, op))
        if schema is None and (converter is None or onnx.defs.has(op, domain)):
            where = f"the domain {domain!r}" if domain else f"opset {opset}"
            raise ModelError(f"there is no supported operator of that name in {where}")
        if schema and not domain and opset < _OLDEST_OPSET and not _is_current(op, schema):
            raise ModelError(
                f"its form in opset {opset} is not supported; convert the model with onnx.version_converter"
            )
        if schema and not converter and not schema.is_function:
            raise ModelError("this operator is not supported")
        return schema, converter

    def convert(self, node: onnx.NodeProto, name: str, inputs: Items, opset: int | None = None) -> Items:
        schema, converter = self._meaning(node, opset)
        if converter is None:
            return self._expand(node, name, schema, inputs)
        first_float = (v.dtype for v in inputs if isinstance(v, Value) and dtypes.is_float(dtypes.widen(v.dtype)))
        types = schema.output_types(inputs) if schema else [next(first_float, None)]
        exact = not any(isinstance(item, Value) and precision.is_unrounded(self.builder, item) for item in inputs)
        if not converter.typed:
            inputs = [precision.widened(self.builder, item) if isinstance(item, Value) else item for item in inputs]
        call, start = OnnxNode(node, name, schema, inputs, self), len(self.builder.graph.nodes)
        shortcut = self._shortcuts.get(node.op_type) if schema else None
        result = (shortcut and shortcut(call)) or converter(call)
        results = list(result) if isinstance(result, Sequence) else [result]
        call.detach()
        if call.unread:
            raise ModelError(f"the attribute {min(call.unread, key=str)!r} is not supported")
        for at, output in enumerate(node.output):
            if output and (at >= len(results) or results[at] is None):
                raise ModelError(f"its output {at} is not supported")
        results = [bounded(call, item) if isinstance(item, Value) else item for item in results]
        if not converter.typed and any(dtype in dtypes.NARROW for dtype in types):
            added = self.builder.graph.nodes[start:]
            for part in (part for part in added if isinstance(part, Operator) and types[0] in dtypes.HALVES):
                part.declared_type = types[0]
            only_moved = bool(added) and all(isinstance(node, Operator) and node.kind is Kind.VIEW for node in added)
            results = self._narrowed(results, types, name, exact and only_moved)
        if not converter.typed and isinstance(results[0], Value):
            self.builder.notes["producer", precision.widened(self.builder, results[0])] = call
        return results

    def _narrowed(self, results: list[Any], types: list[str | None], name: str, exact: bool) -> list[Any]:
        """Gives results that were computed in wide types their own `types`. If `exact`, they need no rounding."""
        finish = precision.narrowed if exact else precision.declared
        return [
            finish(self.builder, item, dtype, name)
            if item and dtype and item.dtype == dtypes.widen(dtype) != dtype
            else item
            for item, dtype in zip(results, types + types[-1:] * len(results), strict=False)
        ]

    def _expand(self, node: onnx.NodeProto, name: str, schema: Schema | None, inputs: Items) -> Items:
        """Converts the nodes of the function that defines `node`."""
        if schema:
            function = schema.function(node, self.opsets[plain_domain(node.domain)], inputs)
            defaults = schema.defaults
        else:
            function = self.functions[node.domain, node.op_type, node.overload]
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        if len(node.output) > len(function.output) and any(node.output[len(function.output) :]):
            raise ModelError(f"its function has only {len(function.output)} outputs")
        scope = self.inner()
        scope._values = ChainMap({own: item for own, item in zip(function.input, inputs, strict=False) if item})
        scope._prefix, scope.opsets = f"{name}/", self.opsets | _opsets(function)
        scope.is_standard_function = schema is not None
        scope._attributes = defaults | {attribute.name: copy.copy(attribute) for attribute in node.attribute}
        omitted = set(function.input) - set(scope._values)
        wanted = [own if output else "" for own, output in zip(function.output, node.output, strict=False)]
        results = iter(scope._run([_without(inner, omitted) for inner in function.node], list(filter(None, wanted))))
        return [next(results) if own else None for own in wanted]


def _without(node: onnx.NodeProto, omitted: set[str]) -> onnx.NodeProto:
    if omitted.isdisjoint(node.input):
        return node
    changed = copy.copy(node)
    changed.input[:] = ["" if name in omitted else name for name in node.input]
    return changed


def _apply_formula(call: OnnxNode, formula: Callable[..., Any], node: onnx.NodeProto) -> list[Value]:
    attributes = {attribute.name: call.attribute(attribute.name) for attribute in node.attribute}

    def recipe(*tensors: Tensor) -> list[Tensor]:
        given = iter(tensors)
        result = formula(*(None if item is None else next(given) for item in call.items), **attributes)
        results = list(result) if isinstance(result, tuple | list) else [result]
        if not results or not all(isinstance(item, Tensor) for item in results):
            raise ModelError(f"its formula must return tensors made by te.compute, not {result!r}")
        return [identity(item) if item in tensors else item for item in results]

    return call.apply_many(recipe, *call.inputs, op="Formula")
