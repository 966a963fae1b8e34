"""A model's inputs and outputs, which in the graph are all tensors."""

import numbers
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import onnx

from tilewright.errors import ModelError, UsageError
from tilewright.frontends.onnx.builtin import CONVERTERS
from tilewright.frontends.onnx.converter import OnnxNode
from tilewright.frontends.onnx.forks import ForkingScope, alternatives, rank_of, resolved, united
from tilewright.frontends.onnx.items import Absent, Item, Listed, Packed
from tilewright.frontends.onnx.names import Believed, Hint, Symbols, is_placeholder
from tilewright.frontends.onnx.qdq import SHORTCUTS
from tilewright.frontends.onnx.reading import dtype_of, read_model
from tilewright.frontends.onnx.structure import check_size
from tilewright.graph.builder import check_shape
from tilewright.graph.model import Graph, Value
from tilewright.ir.expr import Size

Shapes = Mapping[str, Sequence[Any] | None]
Dimension = int | str | Hint  # A size, a name that binds, or one from the model.


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Initializers that are also listed as inputs stay constants."""
    weights = {tensor.name for tensor in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer))}
    return [info for info in graph.input if info.name not in weights]


def _declared(tensor: onnx.TypeProto.Tensor) -> list[int | str]:
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else str(dim.dim_param)
        for dim in tensor.shape.dim
    ]


def declared_inputs(path: str | os.PathLike[str]) -> tuple[dict[str, list[int | str]], list[str]]:
    """The shapes that a file declares for its inputs, and its outputs' names. External weights are not read."""
    graph = read_model(path, with_weights=False).graph
    return {info.name: _declared(info.type.tensor_type) for info in fed_inputs(graph)}, [o.name for o in graph.output]


def _input_shape(owner: str, tensor: onnx.TypeProto.Tensor, given: Any, fixed: dict[str, int]) -> list[Dimension]:
    """An input's shape. A number given for a named dimension is `fixed` for the name, unless the input repeats it."""
    declared = _declared(tensor)
    if given is None and not tensor.HasField("shape"):
        raise ModelError(f"the input {owner!r} declares no shape; give one with shapes= or --input-shapes")
    if given is None:
        given = [size if isinstance(size, int) else None for size in declared]
    elif (
        not isinstance(given, Sequence)
        or isinstance(given, str)
        or (tensor.HasField("shape") and len(given) != len(declared))
    ):
        raise UsageError(f"the input {owner!r} has {len(declared)} dimensions, so {given!r} is not a shape for it")
    shape: list[Dimension] = []
    for dim, size in enumerate(given):
        name = declared[dim] if dim < len(declared) else ""
        hint = Hint(name, declared[:dim].count(name)) if isinstance(name, str) and not is_placeholder(name) else None
        if isinstance(size, numbers.Integral) and int(size) >= 0:
            shape.append(int(size))
            if hint and declared.count(name) == 1:
                fixed.setdefault(hint.name, int(size))
        elif size is None or isinstance(size, str) or size == -1:
            shape.append(size if isinstance(size, str) and size not in ("", "?") else hint or f"{owner}.{dim}")
        else:
            raise UsageError(f"{size!r} is not a size for {owner!r}; use a whole number, a name, or -1 for any size")
    return shape


def _input(name: str, kind: onnx.TypeProto, shapes: Shapes, fixed: dict[str, int], graph: Graph) -> Item:
    """Adds the tensors that stand for one input. Their shapes still hold names in place of symbols."""
    given = shapes.get(name)
    if kind.HasField("optional_type"):
        is_empty = name in shapes and given is None
        return Absent() if is_empty else _input(name, kind.optional_type.elem_type, shapes, fixed, graph)
    is_sequence = kind.HasField("sequence_type")
    element = kind.sequence_type.elem_type if is_sequence else kind
    try:
        if not element.HasField("tensor_type"):
            raise ModelError("only tensors, and sequences and optionals of them, are supported")
        dtype = dtype_of(element.tensor_type.elem_type)
    except ModelError as error:
        raise ModelError(f"the input {name!r} cannot be used: {error}") from None
    if not is_sequence:
        shape: Any = _input_shape(name, kind.tensor_type, given, fixed)
        graph.inputs.append(Value(name, shape, dtype))
        return graph.inputs[-1]
    if not isinstance(given, list | tuple):
        raise ModelError(f"the input {name!r} is a sequence; give a list of its tensors' shapes with shapes=")
    for at, each in enumerate(given):
        shape = _input_shape(f"{name}.{at}", onnx.TypeProto.Tensor(), each, fixed)
        graph.inputs.append(Value(f"{name}.{at}", shape, dtype))
    return Listed(tuple(graph.inputs[len(graph.inputs) - len(given) :]), dtype)


def _outputs(name: str, item: Item) -> list[tuple[Value, str]]:
    match item:
        case Value():
            return [(item, name)]
        case Listed():
            return [(tensor, f"{name}.{at}") for at, tensor in enumerate(item.tensors)]
        case Packed():
            return [(item.values, f"{name}.values"), (item.shapes, f"{name}.shapes")]
    return []


def import_model(
    model: onnx.ModelProto,
    shapes: Shapes | None = None,
    integer_products: bool = True,
    parameters: Collection[str] = (),
) -> Graph:
    """The graph of a model. The inputs named in `parameters` are weights; see `builder.parameter`.

    With `integer_products`, operators on dequantised tensors work on the integers; see `qdq`.
    """
    shapes = shapes or {}
    given = (size for shape in shapes.values() if isinstance(shape, Sequence) for size in shape)
    believed: set[Hint | str] = {size for size in given if isinstance(size, str)}
    while True:
        symbols = Symbols(believed)
        try:
            return _import(model, shapes, integer_products, parameters, symbols)
        except Believed as found:
            believed.update(found.hints)
        except ModelError:
            if not symbols.doubted:
                raise
            believed |= symbols.doubted


def _import(
    model: onnx.ModelProto, shapes: Shapes, integer_products: bool, parameters: Collection[str], symbols: Symbols
) -> Graph:
    scope = ForkingScope(model, CONVERTERS, SHORTCUTS if integer_products else {})
    opset, newest = scope.opsets.get("", 0), onnx.defs.onnx_opset_version()
    if opset > newest:
        raise ModelError(f"the model has opset {opset}, but the onnx package knows only up to {newest}; upgrade it")
    if not model.graph.output:
        raise ModelError("the model has no outputs")
    check_size(model.graph, scope.functions)
    infos = fed_inputs(model.graph)
    names = [info.name for info in infos]
    if not all(isinstance(info.name, str) for info in (*infos, *model.graph.output)) or len(set(names)) < len(names):
        raise ModelError("the names of the model's inputs and outputs must be UTF-8 text, and the inputs' distinct")
    for name in shapes.keys() - names:
        raise UsageError(f"a shape is given for {name!r}, but the model's inputs are: {', '.join(map(repr, names))}")

    graph = scope.builder.graph
    fixed: dict[str, int] = {}
    inputs = {info.name: _input(info.name, info.type, shapes, fixed, graph) for info in infos}

    def size_of(dimension: Any) -> Size:
        if isinstance(dimension, int):
            return dimension
        name = dimension.name if isinstance(dimension, Hint) else dimension
        return fixed[name] if name in fixed else symbols.symbol(dimension)

    for value in graph.inputs:
        value.shape, value.is_parameter = tuple(map(size_of, value.shape)), value.name in parameters
        check_shape(f"the input {value.name!r}", value.shape)
    scope.builder.observer = symbols.observe if symbols.doubted else None
    results = zip(model.graph.output, scope.run_graph(model.graph, inputs), strict=True)
    for info, item in results:
        item, rank = resolved(scope.builder, item), None
        if len(ranks := {x.ndim for x in alternatives(item) if isinstance(x, Value)}) > 1:
            graph.output_ranks[len(graph.outputs)], rank = rank_of(item), max(ranks)
        whole = united(OnnxNode(onnx.NodeProto(), info.name, None, [], scope), item, rank)
        graph.outputs += [scope.builder.fresh_copy(*port) for port in _outputs(info.name, whole)]
    return graph
