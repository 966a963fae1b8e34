"""What a session tells of its model: the inputs, the outputs and the metadata."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tilewright.integrations.sequences import OpenModel, content
from tilewright.runtime.model import Model
from tilewright.runtime.program import Port

if TYPE_CHECKING:
    import onnx

_ONNX_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A dimension is a number, the model's name for it, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class MemoryInfo:
    """Where a session takes and gives its tensors."""

    name: str = "Cpu"
    device_id: int = 0


def tensor_type(dtype: str) -> str:
    return f"tensor({_ONNX_NAMES.get(dtype, dtype)})"


def metadata_of(model: onnx.ModelProto) -> ModelMetadata:
    return ModelMetadata(
        model.producer_name,
        model.graph.name,
        model.domain,
        model.doc_string,
        model.graph.doc_string,
        model.model_version,
        {entry.key: entry.value for entry in model.metadata_props},
    )


def compiled_arguments(model: Model) -> tuple[list[NodeArg], list[NodeArg]]:
    """The inputs and outputs of a compiled model, which are all tensors."""
    named = {
        size
        for port in model.inputs
        for size in port.shape
        if isinstance(size, str) and not re.fullmatch(rf"{re.escape(port.name)}\.\d+", size)
    }

    def argument(port: Port) -> NodeArg:
        shape = [size if isinstance(size, int) or size in named else None for size in port.shape]
        # A prime tells apart the symbols of one name, which the model does not.
        shape = [size.rstrip("'") if isinstance(size, str) else size for size in shape]
        return NodeArg(port.name, tensor_type(port.dtype), shape)

    return list(map(argument, model.inputs)), list(map(argument, model.outputs))


def onnx_arguments(model: OpenModel, source: onnx.ModelProto) -> tuple[list[NodeArg], list[NodeArg]]:
    """The inputs and outputs of an ONNX model, with the shapes that compiling has found, if it has been compiled."""
    import onnx

    inputs, outputs = compiled_arguments(model.only_build) if model.only_build else ([], [])
    tensors, declared = {argument.name: argument for argument in (*inputs, *outputs)}, model.outputs
    if any(info.name not in tensors and not info.type.WhichOneof("value") for info in declared):
        declared = list(onnx.shape_inference.infer_shapes(source).graph.output)

    def argument(info: onnx.ValueInfoProto) -> NodeArg:
        if compiled := tensors.get(info.name):
            return replace(compiled, type=_type_name(info.type)) if info.type.HasField("optional_type") else compiled
        dims = content(info.type).tensor_type.shape.dim
        shape = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in dims]
        return NodeArg(info.name, _type_name(info.type), shape)

    return list(map(argument, model.inputs)), list(map(argument, declared))


def _type_name(kind: onnx.TypeProto) -> str:
    import onnx

    if kind.HasField("optional_type"):
        return f"optional({_type_name(kind.optional_type.elem_type)})"
    if kind.HasField("sequence_type"):
        return f"seq({_type_name(kind.sequence_type.elem_type)})"
    return f"tensor({onnx.TensorProto.DataType.Name(kind.tensor_type.elem_type).lower()})"
