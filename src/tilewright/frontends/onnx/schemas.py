"""What the onnx package says about each standard operator: its attributes, types and defining function."""

import functools
from collections.abc import Sequence
from typing import Any

import onnx

from tilewright.errors import ModelError
from tilewright.frontends.onnx.items import Absent, Forked, Item
from tilewright.frontends.onnx.reading import code_of, type_name
from tilewright.graph.model import Value


class Schema:
    """Holds as Python data what the onnx package would copy out of C++ on every access."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.version: int = source.since_version
        self.attributes: dict[str, Any] = source.attributes
        self.defaults = {name: a.default_value for name, a in self.attributes.items() if a.default_value.type}
        self.is_function: bool = source.has_function or source.has_context_dependent_function
        self._inputs, self._outputs = source.inputs, source.outputs
        self._allowed = {item.type_param_str: item.allowed_type_strs for item in source.type_constraints}

    def output_types(self, inputs: Sequence[Item | None]) -> list[str | None]:
        """Checks the types of the inputs. Gives, for each output whose type an input decides, that type."""
        if not self._source.min_input <= len(inputs) <= self._source.max_input:
            raise ModelError(f"it cannot take {len(inputs)} inputs")
        chosen: dict[str, str] = {}
        for at, value in enumerate(inputs):
            if not isinstance(value, Value):
                continue
            parameter = self._inputs[min(at, len(self._inputs) - 1)]
            if f"tensor({type_name(value.dtype)})" not in self._allowed.get(parameter.type_str, [parameter.type_str]):
                raise ModelError(f"its input {parameter.name} cannot be {value.dtype}")
            if (
                parameter.is_homogeneous
                and (first := chosen.setdefault(parameter.type_str, value.dtype)) != value.dtype
            ):
                raise ModelError(f"its inputs must have one type, but are {first} and {value.dtype}")
        return [chosen.get(parameter.type_str) for parameter in self._outputs]

    def function(self, node: onnx.NodeProto, opset: int, inputs: Sequence[Item | None]) -> onnx.FunctionProto:
        source = self._source
        versions = source.function_opset_versions or source.context_dependent_function_opset_versions
        version = max((known for known in versions if known <= opset), default=min(versions))
        if source.has_function:
            return onnx.FunctionProto.FromString(source.get_function_with_opset_version(version))
        body = source.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), [_type_of(item).SerializeToString() for item in inputs]
        )
        if not body:
            raise ModelError("it is not supported with these inputs and attributes")
        return onnx.FunctionProto.FromString(body)


def _type_of(item: Item | None) -> onnx.TypeProto:
    if item is None or isinstance(item, Absent | Forked):
        return onnx.TypeProto()
    if isinstance(item, Value):
        shape = [size if isinstance(size, int) else None for size in item.shape]
        return onnx.helper.make_tensor_type_proto(code_of(item.dtype), shape)
    return onnx.helper.make_sequence_type_proto(onnx.helper.make_tensor_type_proto(code_of(item.dtype), None))


@functools.lru_cache(maxsize=1024)
def find_schema(domain: str, op: str, opset: int) -> Schema | None:
    if (domain, op) == ("", "LayerNormalization"):
        opset = max(opset, 17)  # ONNX Runtime's optimiser writes it into models of older opsets too.
    known = isinstance(op, str) and isinstance(domain, str) and 0 < opset < 2**31 and onnx.defs.has(op, opset, domain)
    return Schema(onnx.defs.get_schema(op, opset, domain)) if known else None
