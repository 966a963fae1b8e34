"""Walks an ONNX model and hands each node to its converter. Declared shapes of inner values are never trusted."""

from __future__ import annotations

import heapq
import numbers
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from tilewright.errors import ModelError, TilewrightError, UsageError
from tilewright.frontends.onnx.converter import CONVERTERS, FORMULA_DOMAIN, FORMULAS, Call
from tilewright.frontends.onnx.reading import array_of, dtype_of
from tilewright.graph.builder import Builder, constant
from tilewright.graph.model import Graph, Value
from tilewright.ir.expr import Size, Var

OLDEST_OPSET = 7
_MAX_NESTING = 32  # Of subgraphs and functions.
_NAMES_LISTED = 3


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


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _name(node: onnx.NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for graph in _subgraphs(node):
        own = {item.name for item in (*graph.input, *graph.initializer)} | {
            name for inner in graph.node for name in inner.output
        }
        used = [
            *(name for inner in graph.node for name in names_read(inner)),
            *(output.name for output in graph.output),
        ]
        yield from (name for name in used if name not in own)


def _in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Producers first, and otherwise as in the file."""
    producer = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    waiting = [{producer[name] for name in names_read(node) if name in producer} for node in nodes]
    followers: list[list[int]] = [[] for _ in nodes]
    for at, sources in enumerate(waiting):
        for source in sources:
            followers[source].append(at)
    ready, order = [at for at, sources in enumerate(waiting) if not sources], []
    while ready:
        done = heapq.heappop(ready)
        order.append(nodes[done])
        for follower in followers[done]:
            waiting[follower].discard(done)
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    if len(order) < len(nodes):
        stuck = next(node for node, sources in zip(nodes, waiting, strict=True) if sources)
        raise ModelError(f"the graph has a cycle, which the node {_name(stuck)!r} depends on")
    return order


class Scope:
    """The values visible in one graph or function. A name bound to None depends on a refused node."""

    def __init__(self, model: onnx.ModelProto, builder: Builder, parent: Scope | None = None) -> None:
        self.model, self.builder = model, builder
        self.values: ChainMap[str, Value | None] = parent.values.new_child() if parent else ChainMap()
        self.opsets: dict[str, int] = (
            parent.opsets if parent else {_domain(o.domain): o.version for o in model.opset_import}
        )
        self.depth: int = parent.depth + 1 if parent else 0
        self.prefix: str = parent.prefix if parent else ""
        self.attributes: Mapping[str, onnx.AttributeProto] = parent.attributes if parent else {}
        if self.depth > _MAX_NESTING:
            raise ModelError(f"subgraphs and functions are nested more than {_MAX_NESTING} deep")

    def nested(self) -> Scope:
        return Scope(self.model, Builder(self.builder), self)

    def run_graph(self, graph: onnx.GraphProto, inputs: Mapping[str, Value]) -> list[Value]:
        if graph.sparse_initializer:
            raise ModelError("sparse initializers are not supported")
        for tensor in graph.initializer:
            self.values[tensor.name] = constant(tensor.name, array_of(tensor))
        self.values.update(inputs)
        return self._run(graph.node, [output.name for output in graph.output])

    def _run(self, nodes: Sequence[onnx.NodeProto], wanted: Sequence[str]) -> list[Value]:
        causes: dict[str, list[str]] = {}
        for node in _in_order(nodes):
            results: Sequence[Value | None] = ()
            try:
                if all(self._lookup(name) is not None for name in names_read(node)):
                    results = self._convert(self._with_caller_attributes(node))
                else:
                    self._check_support(node)
            except Refusals as inner:
                for cause, names in inner.causes.items():
                    causes.setdefault(cause, []).extend(names)
            except TilewrightError as error:
                causes.setdefault(f"{node.op_type}: {error}", []).append(self.prefix + _name(node))
            for at, name in enumerate(node.output):
                value = self.values[name] = results[at] if at < len(results) else None
                if value is not None and value.name == self.prefix + _name(node):
                    value.name = self.prefix + name
        if causes:
            raise Refusals(causes)
        return [value for name in wanted if (value := self._lookup(name))]

    def _lookup(self, name: str) -> Value | None:
        if name not in self.values:
            raise ModelError(f"the value {name!r} is used, but nothing defines it")
        return self.values[name]

    def _with_caller_attributes(self, node: onnx.NodeProto) -> onnx.NodeProto:
        if not any(attribute.ref_attr_name for attribute in node.attribute):
            return node
        bound = onnx.helper.make_node(node.op_type, node.input, node.output, node.name, domain=node.domain)
        for attribute in node.attribute:
            if given := self.attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
                bound.attribute.add().CopyFrom(given)
                bound.attribute[-1].name = attribute.name
        return bound

    def _local_function(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        wanted = node.domain, node.op_type, node.overload
        return next((f for f in self.model.functions if (f.domain, f.name, f.overload) == wanted), None)

    def _check_support(self, node: onnx.NodeProto) -> onnx.defs.OpSchema | None:
        """The node's schema, or None for a function or formula of the user's own."""
        if self._local_function(node) or (node.domain == FORMULA_DOMAIN and node.op_type in FORMULAS):
            return None
        domain = _domain(node.domain)
        if domain or not onnx.defs.has(node.op_type, self.opsets.get("", 0)):
            where = f"the domain {domain!r}" if domain else f"opset {self.opsets.get('')}"
            raise ModelError(f"there is no supported operator of that name in {where}")
        schema = onnx.defs.get_schema(node.op_type, self.opsets[""])
        if node.op_type not in CONVERTERS and not (schema.has_function or schema.has_context_dependent_function):  # type: ignore[attr-defined]
            raise ModelError("this operator is not supported")
        return schema

    def _convert(self, node: onnx.NodeProto) -> Sequence[Value | None]:
        inputs = [self.values[name] if name else None for name in node.input]
        schema = self._check_support(node)
        if node.domain == FORMULA_DOMAIN and node.op_type in FORMULAS:
            given = [value for value in inputs if value]
            return self.builder.apply(self.prefix + _name(node), "Formula", FORMULAS[node.op_type], given)
        if schema is None or node.op_type not in CONVERTERS:
            return self._expand(node, schema, inputs)
        _check_types(schema, inputs)
        call = Call(node, self.prefix + _name(node), schema, inputs, self)
        results = CONVERTERS[node.op_type](call)
        results = [results] if isinstance(results, Value) else results
        if call.unread:
            raise ModelError(f"the attribute {min(call.unread)!r} is not supported")
        if call.output_count > len(results):
            raise ModelError(f"its output {len(results)} is not supported")
        return results

    def _expand(self, node: onnx.NodeProto, schema: Any, inputs: Sequence[Value | None]) -> Sequence[Value]:
        """Converts the nodes of the function that defines `node`."""
        function = self._local_function(node) or _standard_function(node, schema, self.opsets[""], inputs)
        defaults = function.attribute_proto if schema is None else [a.default_value for a in schema.attributes.values()]
        scope = Scope(self.model, self.builder, self)
        scope.values = ChainMap({name: value for name, value in zip(function.input, inputs, strict=False) if value})
        scope.prefix = f"{self.prefix}{_name(node)}/"
        scope.opsets = self.opsets | {_domain(opset.domain): opset.version for opset in function.opset_import}
        scope.attributes = {attribute.name: attribute for attribute in (*defaults, *node.attribute) if attribute.type}
        omitted = set(function.input) - set(scope.values)
        nodes = [_without_inputs(inner, omitted) for inner in function.node]
        made = {name for inner in nodes for name in inner.output} | set(scope.values)
        wanted = [name for name, output in zip(function.output, node.output, strict=False) if output or name in made]
        results = iter(scope._run(nodes, wanted))
        return [next(results) if name in wanted else None for name in function.output[: len(node.output)]]  # type: ignore[misc]


def _check_types(schema: onnx.defs.OpSchema, inputs: Sequence[Value | None]) -> None:
    if not schema.min_input <= len(inputs) <= schema.max_input:
        raise ModelError(f"it cannot take {len(inputs)} inputs")
    allowed = {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}
    chosen: dict[str, str] = {}
    for at, value in enumerate(inputs):
        parameter = schema.inputs[min(at, len(schema.inputs) - 1)]
        if value is None:
            continue
        spelled = {"float32": "float", "float64": "double"}.get(value.dtype, value.dtype)
        if f"tensor({spelled})" not in allowed.get(parameter.type_str, [parameter.type_str]):
            raise ModelError(f"its input {parameter.name} cannot be {value.dtype}")
        if parameter.is_homogeneous and chosen.setdefault(parameter.type_str, value.dtype) != value.dtype:
            raise ModelError(f"its inputs must have one type, but are {chosen[parameter.type_str]} and {value.dtype}")


def _without_inputs(node: onnx.NodeProto, omitted: set[str]) -> onnx.NodeProto:
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    copy.input[:] = ["" if name in omitted else name for name in node.input]
    return copy


def _standard_function(
    node: onnx.NodeProto, schema: Any, opset: int, inputs: Iterable[Value | None]
) -> onnx.FunctionProto:
    versions = schema.function_opset_versions or schema.context_dependent_function_opset_versions
    version = max((known for known in versions if known <= opset), default=min(versions))
    if schema.has_function:
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
    types = [
        onnx.helper.make_tensor_type_proto(
            onnx.helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype)),
            [size if isinstance(size, int) else None for size in value.shape],
        )
        if value
        else onnx.TypeProto()
        for value in inputs
    ]
    body = schema.get_context_dependent_function_with_opset_version(
        version, node.SerializeToString(), [t.SerializeToString() for t in types]
    )
    if not body:
        raise ModelError("it is not supported with these inputs and attributes")
    return onnx.FunctionProto.FromString(body)


def _input_shape(info: onnx.ValueInfoProto, given: Sequence[Any] | None, symbols: dict[str, Size]) -> list[int | str]:
    """Each dimension as a number or a symbol's name. A number given for a named dimension fixes that name."""
    tensor = info.type.tensor_type
    declared = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param for dim in tensor.shape.dim
    ]
    if given is None and not tensor.HasField("shape"):
        raise ModelError(f"the input {info.name!r} declares no shape; give one with shapes= or --input-shapes")
    if given is None:
        given = declared
    elif (
        not isinstance(given, Sequence)
        or isinstance(given, str)
        or (tensor.HasField("shape") and len(given) != len(declared))
    ):
        raise UsageError(f"the input {info.name!r} has {len(declared)} dimensions, so {given!r} is not a shape for it")
    shape: list[int | str] = []
    for dim, size in enumerate(given):
        name = declared[dim] if dim < len(declared) and isinstance(declared[dim], str) and declared[dim] != "?" else ""
        if isinstance(size, numbers.Integral) and 0 <= int(size) < 2**62:
            shape.append(int(size))
            if name:
                symbols.setdefault(str(name), int(size))
        elif size is None or isinstance(size, str) or size == -1:
            shape.append(size if isinstance(size, str) and size not in ("", "?") else name or f"{info.name}.{dim}")
        else:
            raise UsageError(
                f"{size!r} is not a size for {info.name!r}; use a whole number, a name, or -1 for any size"
            )
    return shape


def import_model(model: onnx.ModelProto, shapes: Mapping[str, Sequence[Any]] | None = None) -> Graph:
    scope = Scope(model, Builder())
    opset = scope.opsets.get("", OLDEST_OPSET)
    if not OLDEST_OPSET <= opset <= onnx.defs.onnx_opset_version():
        advice = "convert it with onnx.version_converter" if opset < OLDEST_OPSET else "upgrade the onnx package"
        raise ModelError(
            f"the model has opset {opset}, outside {OLDEST_OPSET} to {onnx.defs.onnx_opset_version()}; {advice}"
        )
    weights = {tensor.name for tensor in model.graph.initializer}
    infos = {info.name: info for info in model.graph.input if info.name not in weights}
    shapes = shapes or {}
    for name in shapes.keys() - infos.keys():
        raise UsageError(f"a shape is given for {name!r}, but the model's inputs are: {', '.join(map(repr, infos))}")

    graph = scope.builder.graph
    symbols: dict[str, Size] = {}
    named = {
        name: _input_shape(info, shapes.get(name), symbols)
        for name, info in infos.items()
        if info.type.HasField("tensor_type")
    }
    for name, info in infos.items():
        if name not in named:
            raise ModelError(f"the input {name!r} is not a tensor; only tensors are supported")
        shape = [size if isinstance(size, int) else symbols.setdefault(size, Var(size)) for size in named[name]]
        try:
            graph.inputs.append(Value(name, tuple(shape), dtype_of(info.type.tensor_type.elem_type)))
        except ModelError as error:
            raise ModelError(f"the input {name!r} cannot be used: {error}") from None
    results = scope.run_graph(model.graph, {value.name: value for value in graph.inputs})
    graph.outputs = [
        scope.builder.fresh_copy(value, info.name) for value, info in zip(results, model.graph.output, strict=True)
    ]
    return graph
