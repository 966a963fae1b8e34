"""Builds a graph a node at a time, folding constants and shape arithmetic as it goes."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tilewright.errors import ModelError
from tilewright.graph.model import DIRECT, DefineSize, Derivation, Graph, Operator, ReadSizes, Recipe, Require, Value
from tilewright.graph.parameters import elements
from tilewright.graph.tracing import fold, kind_of, known_array, run_recipe, stand_in
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Const, Expr, Fail, Op, Size, Var
from tilewright.ir.message import Message
from tilewright.ir.prove import prove
from tilewright.ir.rewrite import walk
from tilewright.ir.stmt import all_exprs
from tilewright.ops import shapes
from tilewright.ops.extents import require_no_negative_size
from tilewright.ops.requirements import deferred_requirements
from tilewright.tensor import Procedure, Tensor
from tilewright.tensor.core import topological_order

MAX_ELEMENTS = 1 << 40
MAX_RANK = 32
_MAX_SIZES_READ = 64
_MAX_LITERAL_ELEMENTS = 4096  # NumPy folds so few sooner than a kernel is compiled.


def check_shape(owner: str, shape: Sequence[Size]) -> None:
    if len(shape) > MAX_RANK:
        raise ModelError(f"{owner} has {len(shape)} dimensions; the limit is {MAX_RANK}")
    if math.prod(max(arith.index(size).lo, 1) for size in shape) > MAX_ELEMENTS:
        raise ModelError(f"{owner} has the shape {list(shape)}; the limit is {MAX_ELEMENTS:,} elements")


def constant(name: str, array: Any) -> Value:
    """A literal or, if it is large, a stored parameter. The array is not copied, and must stay as it is."""
    array = np.asarray(array)
    return Value(name, array.shape, dtypes.parse(array.dtype), array, is_parameter=array.size > _MAX_LITERAL_ELEMENTS)


def parameter(name: str, shape: Sequence[Size], dtype: str) -> Value:
    """A weight that comes with each call, to be listed in `Graph.inputs`.

    Its packing and its transforms are stages of the kernels that read it, so they are never stale, and the cost
    model and the tuner count them against what they save.
    """
    return Value(name, tuple(shape), dtype, is_parameter=True)


def known_value(name: str, items: Sequence[Any], shape: Sequence[int], dtype: str = "int64") -> Value:
    array = known_array([scalar.cast(item, dtype) for item in items], dtype)
    return Value(name, tuple(shape), dtype, array.reshape(shape))


def _can_fail(results: Sequence[Tensor]) -> bool:
    ops = topological_order(results)
    bodies = [all_exprs(op.body) if isinstance(op, Procedure) else getattr(op, "body", ()) for op in ops]
    return any(isinstance(node, Fail) for body in bodies for node in walk(*body))


class GraphBuilder:
    """Adds nodes to a graph. A subgraph's builder sees what its `parent` has noted, but not the other way round."""

    def __init__(self, parent: GraphBuilder | None = None) -> None:
        self.graph = Graph()
        self.notes: ChainMap[Any, Any] = parent.notes.new_child() if parent else ChainMap()
        # Is shown each check and each definition of a size as it is added, in subgraphs too.
        self.observer: Callable[[DefineSize | Require], None] | None = parent.observer if parent else None

    def _add_observed(self, node: DefineSize | Require) -> None:
        if self.observer:
            self.observer(node)
        self.graph.nodes.append(node)

    def apply(
        self,
        name: str,
        op: str,
        recipe: Recipe | Mapping[str, Recipe],
        inputs: Sequence[Value],
        *,
        stored: bool = False,
        **traits: Any,
    ) -> list[Value]:
        """Adds an operator, unless its result is known now and need not be `stored`."""
        algorithms = dict(recipe) if isinstance(recipe, Mapping) else {DIRECT: recipe}
        tensors = [stand_in(value, f"input{at}") for at, value in enumerate(inputs)]
        with self.checking(name):
            results = run_recipe(algorithms[DIRECT], tensors)
            require_no_negative_size(results, tensors)
        outputs = [Value(name, tensor.shape, tensor.dtype) for tensor in results]
        for value in outputs:
            check_shape("its result", value.shape)
        folded = None if stored else fold(results, dict(zip(tensors, inputs, strict=True)))
        if folded is None:
            kind, traits["checks_data"] = kind_of(results, tensors), _can_fail(results)
            self.graph.nodes.append(Operator(name, list(inputs), outputs, op, algorithms, kind, **traits))
            for value in outputs:
                value.is_parameter = any(x.is_parameter and x.is_computed for x in inputs) and all(
                    x.is_weight for x in inputs
                )
        for value, result in zip(outputs, folded or (), strict=False):
            if isinstance(result, Derivation):
                value.derivation, value.is_parameter = result, True
            else:
                value.known = result
        return outputs

    def fresh_copy(self, value: Value, name: str | None = None) -> Value:
        """The same elements in memory of their own. It usually fuses into whatever computed them."""
        (copy,) = self.apply(value.name, "Identity", shapes.identity, [value], stored=True)
        copy.name = value.name if name is None else name
        return copy

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """Adds a run-time check for each requirement that `ops` cannot decide within the block."""
        with deferred_requirements() as requirements:
            yield
        for condition, message in requirements.items():
            self.require(name, condition, "{}", message)

    def require(self, name: str, condition: Expr | bool, text: str, *values: Any) -> None:
        """States a requirement, as `ops.requirements.require` does, on behalf of the node `name`."""
        test, message = scalar.convert(condition), Message.of(text, *values)
        if isinstance(test, Const) and not test.value:
            raise ModelError(str(message))
        if test not in self.notes and not prove(test):
            self.notes[test] = True
            self._add_observed(Require(name, [], [], test, message))

    def scalars(self, value: Value, least: float = -np.inf) -> list[Expr]:
        """The elements of a small tensor as expressions, read when the model runs if they must be."""
        if not value.is_computed:
            return [
                item if isinstance(item, Expr) else scalar.const(item, value.dtype) for item in elements(value).flat
            ]
        if value not in self.notes:
            if not isinstance(value.size, int) or value.size > _MAX_SIZES_READ:
                raise ModelError(
                    f"{value.name!r} decides a shape, so its own length must be fixed, at most {_MAX_SIZES_READ}"
                )
            dtype = dtypes.INDEX if dtypes.is_integer(value.dtype) else value.dtype
            self.notes[value] = [Var(self._symbol_name(), dtype=dtype, lo=least) for _ in range(value.size)]
            self.graph.nodes.append(ReadSizes(value.name, [value], [], self.notes[value]))
        return self.notes[value]

    def sizes(self, value: Value, least: float = -np.inf) -> list[Size]:
        return [arith.as_size(scalar.cast(item, dtypes.INDEX)) for item in self.scalars(value, least)]

    def dimension(self, name: str, size: Size) -> Size:
        """`size`, checked to be no less than zero. An involved expression gets a symbol of its own."""
        node = arith.index(size)
        self.require(name, node >= 0, "a dimension would be negative: {}", size)
        involved = [part for part in walk(node) if isinstance(part, Op) and part.name in ("select", "cast", "max")]
        if not involved and node.lo >= 0:
            return arith.as_size(size)
        if ("dimension", node) not in self.notes:
            symbol = self.notes["dimension", node] = self.new_symbol()
            self._add_observed(DefineSize(name, [], [], symbol, node))
        return self.notes["dimension", node]

    def new_symbol(self) -> Var:
        return Var(self._symbol_name())

    def _symbol_name(self) -> str:
        root = self.notes.maps[-1]
        root["symbols"] = root.get("symbols", 0) + 1
        return f"n{root['symbols']}"
