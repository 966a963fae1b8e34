"""Writes an ONNX model a node at a time."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tilewright.classic.arrays import numpy_dtype
from tilewright.classic.relay.types import TensorType
from tilewright.ir.expr import Var

DOMAIN = "tilewright.relay"  # Of the operators that are `formulas`.


@dataclass(frozen=True)
class Port:
    """A tensor of the model."""

    name: str
    shape: Sequence[Any]
    dtype: str


def _element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(numpy_dtype(dtype))


class OnnxWriter:
    def __init__(self) -> None:
        self._graph, self._numbers = onnx.GraphProto(name="main"), itertools.count()
        self._symbols: dict[Var, str] = {}

    def input(self, name: str, kind: TensorType) -> Port:
        """Two variables may have one name, but two inputs may not."""
        taken = {info.name for info in self._graph.input}
        name = next(each for n in itertools.count() if (each := f"{name}_{n}" if n else name) not in taken)
        dims = [
            int(size) if isinstance(size, int)
            else self._symbols.setdefault(size, f"{size.name}_{len(self._symbols)}") if isinstance(size, Var)
            else None
            for size in kind.shape
        ]  # fmt: skip
        self._graph.input.append(helper.make_tensor_value_info(name, _element_type(kind.dtype), dims))
        return Port(name, kind.shape, kind.dtype)

    def constant(self, value: Any, dtype: str | None = None) -> str:
        array = np.asarray(value, dtype and numpy_dtype(dtype))
        self._graph.initializer.append(numpy_helper.from_array(array, name := f"%{next(self._numbers)}"))
        return name

    def node(self, op: str, inputs: Sequence[str], count: int, domain: str = "", **attributes: Any) -> list[str]:
        outputs = [f"%{next(self._numbers)}" for _ in range(count)]
        self._graph.node.append(helper.make_node(op, inputs, outputs, domain=domain, **attributes))
        return outputs

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.node(op, inputs, 1, **attributes)[0]

    def cast(self, name: str, dtype: str, wanted: str) -> str:
        return name if dtype == wanted else self.op("Cast", name, to=_element_type(wanted))

    def finish(self, outputs: Sequence[str]) -> onnx.ModelProto:
        self._graph.output.extend(onnx.ValueInfoProto(name=self.op("Identity", name)) for name in outputs)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(DOMAIN, 1)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=10)
