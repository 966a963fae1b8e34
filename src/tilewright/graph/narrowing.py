"""Gives contractions narrow operands. Their sums, and whatever is not a contraction, stay in float32.

An operand is narrowed if the user asks for that precision, or if it holds only numbers of the narrow type anyway, as
the weights of a float16 model and the tensors of a bfloat16 one do. The conversion goes back through views to the
kernel that computes the operand, which then stores it narrow.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.graph.builder import GraphBuilder
from tilewright.graph.model import DIRECT, Graph, Kind, Operator, Recipe, Value
from tilewright.graph.parameters import sources_of
from tilewright.graph.precision import is_product
from tilewright.ir import arith, dtypes, narrow
from tilewright.ir.expr import Const, Expr, Load, Var
from tilewright.ops.broadcast import elementwise
from tilewright.ops.convolution import for_narrow_weights
from tilewright.tensor import Compute, Tensor


def _cast(dtype: str) -> Recipe:
    return functools.partial(elementwise, lambda value: narrow.may_flush(value.astype(dtype)), name="cast")


def _comes_in_pairs(node: Operator) -> bool:
    """Whether a product's depth is even, or can be padded to that."""
    depth = node.inputs[1].shape[1] if node.op == "Conv" else node.inputs[0].shape[1 if node.spatial else -1]
    is_grouped = node.spatial and not arith.same(depth, node.inputs[0].shape[1])
    return arith.same(arith.mod(depth, 2), 0) or not (is_grouped or node.op == "ConvTranspose" or arith.same(depth, 1))


def _copied_type(value: Expr, inputs: Mapping[Tensor, Value]) -> str | None:
    """The 16-bit type that holds `value` exactly, if it only moves and widens stored numbers."""
    if isinstance(value, Load) and value.buffer in inputs:
        return _stored_type(inputs[value.buffer])  # type: ignore[index]
    if isinstance(value, Load):
        op = getattr(value.buffer, "op", None)
        return _copied_type(op.body[0], inputs) if isinstance(op, Compute) and len(op.body) == 1 else None
    if arith.is_op(value, "select") and isinstance(value.args[2], Const) and value.args[2].value == 0:
        return _copied_type(value.args[1], inputs)
    return _copied_type(value.args[0], inputs) if arith.is_op(value, "widen") else None


def _stored_type(weight: Value) -> str | None:
    """The 16-bit type in which the model stores a constant, if it does."""
    if weight.dtype in dtypes.HALVES or weight.derivation is None:
        return weight.dtype if weight.dtype in dtypes.HALVES else None
    tensor = weight.derivation.tensor
    return _copied_type(tensor[[Var("at", size) for size in tensor.shape]], weight.derivation.inputs)


def narrow_operands(graph: Graph, chosen: Mapping[Operator, str], fast: Collection[str], any_depth: bool) -> None:
    """Narrows the `chosen` products to their types, and others as far as that is exact.

    `fast` are the types whose products the target has instructions for. Unless those take `any_depth`, they take pairs.
    """
    for part in list(graph.all_graphs()):
        _Narrower(part, chosen, fast, any_depth).run()


class _Narrower:
    def __init__(self, graph: Graph, chosen: Mapping[Operator, str], fast: Collection[str], any_depth: bool) -> None:
        self.graph, self.builder = graph, GraphBuilder()
        operators = [node for node in graph.nodes if isinstance(node, Operator)]
        self.producers = {value: node for node in operators for value in node.outputs}
        self.twins: dict[tuple[Value, str], Value] = {}
        self.chosen = chosen
        self.types: dict[Operator, str] = {}
        for node in filter(is_product, operators):
            exact = next((t for t in fast if self._has_only(node, t)), None)
            if (dtype := chosen.get(node, exact)) and (any_depth or _comes_in_pairs(node)):
                self.types[node] = dtype
        # Images that are stored narrow for some convolution are not stored wide as well.
        self.images = {self._origin(node.inputs[0]): dtype for node, dtype in self.types.items() if node.spatial}

    def _viewed(self, value: Value) -> Operator | None:
        """The operator that makes `value` of one other, if it is only a view."""
        node = self.producers.get(value)
        is_view = node and node.kind is Kind.VIEW and len(node.inputs) == len(node.outputs) == 1
        return node if node and is_view and node.inputs[0].dtype == value.dtype and node.op != "Pad" else None

    def _origin(self, value: Value) -> Value:
        while node := self._viewed(value):
            value = node.inputs[0]
        return value

    def _unwidened(self, value: Value) -> Value | None:
        node = self.producers.get(value)
        return node.inputs[0] if node and node.op == "Cast" and node.inputs[0].dtype in dtypes.HALVES else None

    def _exact_type(self, value: Value) -> str | None:
        source = self._unwidened(self._origin(value))
        return source.dtype if source else _stored_type(value)

    def _has_only(self, product: Operator, dtype: str) -> bool:
        """Whether its operands hold only numbers of `dtype`. Small weights have been folded, and lost that type."""
        x, weights = product.inputs
        if self._exact_type(x) != dtype:
            return False
        if weights.known is not None and weights.is_constant and not weights.is_parameter:
            return np.array_equal(weights.known.astype(dtype), weights.known)
        return self._exact_type(weights) == dtype

    def _is_stored_wide(self, weights: Value, dtype: str) -> bool:
        """Whether they come in float32, even if the model rounds them itself, as it does under PyTorch's autocast."""
        if weights.derivation is not None:
            return all(
                source.dtype != dtype
                for source in sources_of(weights.derivation.inputs).values()
                if isinstance(source, np.ndarray)
            )
        source = self._unwidened(self._origin(weights))
        if source is None:
            return weights.dtype != dtype
        rounding = self.producers.get(self._origin(source))
        return rounding is not None and rounding.op == "Cast"

    def _converted(self, value: Value, dtype: str) -> Value:
        views = []
        while (value, dtype) not in self.twins and (node := self._viewed(value)):
            views.append(node)
            value = node.inputs[0]
        if (value, dtype) not in self.twins:
            source = self._unwidened(value)
            is_at_hand = source is not None and source.dtype == dtype
            made = source if is_at_hand else self.builder.apply(value.name, "Cast", _cast(dtype), [value])[0]
            self.twins[value, dtype] = made  # type: ignore[assignment]
        result = self.twins[value, dtype]
        for node in reversed(views):
            (result,) = self.builder.apply(node.name, node.op, node.algorithms, [result], spatial=node.spatial)
            self.twins[node.outputs[0], dtype] = result
        return result

    def run(self) -> None:
        rounded: dict[Value, Value] = {}
        for node in self.graph.nodes:
            if isinstance(node, Operator) and node in self.types:
                self._narrow_product(node, self.types[node])
            elif isinstance(node, Operator):
                node.inputs = [rounded.get(value, value) for value in node.inputs]
                if self._keeps_weights_narrow(node):
                    continue
            self.builder.graph.nodes.append(node)
            for value in (value for value in node.outputs if value in self.images and value not in self.graph.outputs):
                stored = self._converted(value, self.images[value])
                (rounded[value],) = self.builder.apply(value.name, "Cast", _cast("float32"), [stored])
        self.graph.nodes = self.builder.graph.nodes

    def _narrow_product(self, node: Operator, dtype: str) -> None:
        x, weights = node.inputs
        # Winograd's algorithm transforms constant weights before it rounds them, so each algorithm rounds its own.
        may_round = node in self.chosen or node.declared_type == dtype
        is_exact = not (may_round and self._is_stored_wide(weights, dtype)) or len(node.algorithms) == 1
        node.inputs = [self._converted(x, dtype), self._converted(weights, dtype) if is_exact else weights]
        # Winograd's larger tiles would magnify the rounding of their transforms ten times or more.
        node.algorithms = {
            name: functools.partial(_on_narrow_data, recipe, name)
            for name, recipe in node.algorithms.items()
            if "winograd" not in name or (name.endswith("winograd2") and not is_exact)
        }
        node.weight_axis = node.weight_axis if not is_exact else None

    def _keeps_weights_narrow(self, node: Operator) -> bool:
        """Lets a product or a lookup read 16-bit weights as they are. True if that has replaced the node."""
        dtypes_stored = [_stored_type(value) if value.dtype == "float32" else None for value in node.inputs]
        if is_product(node) and dtypes_stored.count(None) == 1:
            node.inputs = [self._converted(v, t) if t else v for v, t in zip(node.inputs, dtypes_stored, strict=True)]
            node.algorithms = (
                for_narrow_weights(node.algorithms) if dtypes_stored[1] else {DIRECT: node.algorithms[DIRECT]}
            )
            node.weight_axis = None
        elif node.op == "Gather" and (dtype := dtypes_stored[0]):
            table = self._converted(node.inputs[0], dtype)
            recipe = functools.partial(_widening, node.algorithms[DIRECT])
            self.builder.graph.nodes.append(
                replace(node, inputs=[table, *node.inputs[1:]], algorithms={DIRECT: recipe})
            )
            return True
        return False


def _widening(recipe: Recipe, *inputs: Tensor) -> Tensor:
    return _cast("float32")(recipe(*inputs))  # type: ignore[return-value]


def _on_narrow_data(recipe: Recipe, algorithm: str, x: Tensor, weights: Tensor) -> Any:
    if "winograd" not in algorithm:
        return recipe(x, weights if weights.dtype == x.dtype else _cast(x.dtype)(weights))
    return recipe(_cast("float32")(x), weights, factors=x.dtype)
