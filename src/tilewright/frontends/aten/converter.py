"""The table of converters, and what a converter is given.

A converter is a function of an `AtenNode` and then of the operator's arguments, in the order of its schema and with
defaults filled in. Tensors are `Value`s, and symbolic numbers are expressions. The importer gives whatever it returns
the type and shape that PyTorch has worked out, so keywords such as `dtype` and `memory_format` are left out.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from tilewright.frontends.aten.symbols import SymbolTable
from tilewright.frontends.aten.tensors import DTYPES
from tilewright.graph.builder import GraphBuilder, known_value
from tilewright.graph.model import Recipe, Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import reductions, shapes
from tilewright.ops.broadcast import elementwise
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TOLD_BY_THE_RESULT = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator"}


@dataclass(frozen=True)
class Conversion:
    """How to convert an operator. `unless` takes the traced arguments, and says why they are not supported."""

    convert: Callable[..., Any]
    typed: bool
    unless: Callable[..., str | bool | None] | None


CONVERSIONS: dict[str, Conversion] = {}


def converts(
    *names: str, typed: bool = False, unless: Callable[..., str | bool | None] | None = None
) -> Callable[[_Function], _Function]:
    """Registers a converter for overloads, as in "max.dim", or for all those of an operator, as in "add".

    It sees float16 and bfloat16 tensors only if it is `typed`. Otherwise they are widened, and its results rounded.
    """

    def register(function: _Function) -> _Function:
        CONVERSIONS.update(dict.fromkeys(names, Conversion(function, typed, unless)))
        return function

    return register


def name_of(target: Any) -> str:
    """An operator's name without its overload, such as "add" or "prims.iota"."""
    return target._schema.name.replace("::", ".").removeprefix("aten.")


def conversion_of(target: Any) -> Conversion | None:
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return None
    name = name_of(target)
    if exact := CONVERSIONS.get(f"{name}.{target._overloadname}"):
        return exact
    # Composite overloads, which have arguments of their own, are traced into the others.
    is_composite = torch._C._dispatch_has_kernel(target.name()) and target.has_kernel_for_dispatch_key(
        torch._C.DispatchKey.CompositeImplicitAutograd
    )
    return None if is_composite else CONVERSIONS.get(name)


def arguments_of(node: torch.fx.Node, read: Callable[[torch.fx.Node], Any]) -> list[Any]:
    """The arguments for a node's converter, with `read` applied to those that are nodes."""
    listed = [
        node.args[at] if at < len(node.args) else node.kwargs.get(formal.name, formal.default_value)
        for at, formal in enumerate(node.target._schema.arguments)
        if not (formal.kwarg_only and formal.name in _TOLD_BY_THE_RESULT)
    ]
    return list(torch.fx.node.map_arg(listed, read))


def example_of(node: torch.fx.Node) -> Any:
    """What a node gave when it was traced: fake tensors and symbolic numbers."""
    return node.meta.get("val")


def axis_of(dim: int, x: Value) -> int:
    """`dim` counted from the front. As in PyTorch, a tensor of no dimensions has the axis 0."""
    return dim % max(x.ndim, 1)


@dataclass
class AtenNode:
    """One node that is being converted, and the means to add operators for it."""

    node: torch.fx.Node
    builder: GraphBuilder
    symbols: SymbolTable
    new_key: Callable[[], Expr]  # Gives the key of a stream of random numbers that no other node has.

    @property
    def op(self) -> str:
        return name_of(self.node.target)

    @property
    def examples(self) -> list[Any]:
        """The traced results."""
        example = example_of(self.node)
        return list(example) if isinstance(example, tuple | list) else [example]

    @property
    def traced_arguments(self) -> list[Any]:
        return arguments_of(self.node, example_of)

    def shape_of(self, example: torch.Tensor) -> list[Size]:
        return [self.dimension(self.symbols.value(size)) for size in example.shape]

    @property
    def shape(self) -> list[Size]:
        """The shape of the first result."""
        return self.shape_of(self.examples[0])

    @property
    def stored_dtype(self) -> str:
        """The type of the first result."""
        return DTYPES[self.examples[0].dtype]

    @property
    def dtype(self) -> str:
        """The type in which the first result is computed."""
        return dtypes.widen(self.stored_dtype)

    def is_used(self, position: int) -> bool:
        """Whether anything reads that one of several results."""
        return any(user.args[1:] == (position,) and user.users for user in self.node.users)

    def dimension(self, size: Size) -> Size:
        return size if isinstance(size, int) else self.builder.dimension(self.node.name, size)

    def require(self, condition: Expr | bool, text: str, *values: Any) -> None:
        self.builder.require(self.node.name, condition, text, *values)

    def require_all(self, conditions: Value, text: str) -> None:
        """Fails the run unless every element of a tensor is true."""
        every = self.apply(lambda t: reductions.reduce_axes(t, range(t.ndim), False, reduce.min), conditions, op="All")
        self.require(self.builder.scalars(every)[0], text)

    def apply_many(
        self, recipe: Recipe | Mapping[str, Recipe], *inputs: Value, op: str = "", **traits: Any
    ) -> list[Value]:
        """Adds an operator. The graph's passes know some by `op`, for which they use ONNX's names."""
        label = op or self.op.rpartition(".")[2].title().replace("_", "")
        return self.builder.apply(self.node.name, label, recipe, inputs, **traits)

    def apply(self, recipe: Recipe | Mapping[str, Recipe], *inputs: Value, op: str = "", **traits: Any) -> Value:
        return self.apply_many(recipe, *inputs, op=op, **traits)[0]

    def map(self, function: Callable[..., Any], *operands: Any, op: str = "") -> Value:
        """An elementwise function of broadcast tensors. Other operands are passed to it as they are."""

        def element(*read: Expr) -> Any:
            remaining = iter(read)
            return function(*(next(remaining) if isinstance(x, Value) else x for x in operands))

        def recipe(*tensors: Tensor) -> Tensor:
            return elementwise(element, *tensors, name=label) if tensors else compute([], element, label)

        label = (op or self.op.rpartition(".")[2].strip("_")).lower()
        return self.apply(recipe, *(x for x in operands if isinstance(x, Value)), op=op)

    def cast(self, x: Any, dtype: str) -> Any:
        """A tensor or a number as a `dtype`. None stays None."""
        if not isinstance(x, Value):
            return x if x is None else scalar.cast(x, dtype) if isinstance(x, Expr) else scalar.const(x, dtype)
        if x.dtype == dtype:
            return x
        if ("cast", x, dtype) not in self.builder.notes:
            self.builder.notes["cast", x, dtype] = self.map(lambda value: _converted(value, dtype), x, op="Cast")
        return self.builder.notes["cast", x, dtype]

    def tensor(self, x: Any, dtype: str) -> Value:
        """A tensor or a number as a tensor of `dtype`."""
        x = self.cast(x, dtype)
        return x if isinstance(x, Value) else known_value(self.node.name, [x], [], dtype)

    def filled(self, shape: Sequence[Size], fill: Any, dtype: str) -> Value:
        return self.apply(lambda: compute(shape, lambda *i: self.cast(fill, dtype), "fill"), op="Fill")

    def unshaped(self, x: Value) -> Value:
        """The tensor of which `x` is a reshape, or `x` itself."""
        return self.builder.notes.get(("unshaped", x), x)

    def reshaped(self, x: Value, shape: Sequence[Size]) -> Value:
        source = self.unshaped(x)
        for same in (x, source):
            if arith.same_shape(same.shape, shape):
                return same
        result = self.apply(lambda t: shapes.reshape(t, shape), source, op="Reshape")
        self.builder.notes["unshaped", result] = source
        return result

    def transposed(self, x: Value, order: Sequence[int], spatial: bool = False) -> Value:
        source, earlier = self.builder.notes.get(("untransposed", x), (x, range(x.ndim)))
        whole = [earlier[dim] for dim in order]
        if whole == sorted(whole):
            return source
        result = self.apply(lambda t: shapes.transpose(t, whole), source, op="Transpose", spatial=spatial)
        self.builder.notes["untransposed", result] = source, whole
        return result

    def swapped(self, x: Value, a: int = -2, b: int = -1) -> Value:
        order = list(range(x.ndim))
        order[a], order[b] = order[b], order[a]
        return self.transposed(x, order)

    def sliced(self, x: Value, axis: int, start: Size, count: Size, step: Size = 1) -> Value:
        if arith.same_shape([start, step, count], [0, 1, x.shape[axis]]):
            return x
        return self.apply(lambda t: shapes.strided_slice(t, {axis: (start, step, count)}), x, op="Slice")

    def per_channel(self, vector: Value, image: Value) -> Value:
        """A vector, shaped to broadcast along axis 1 of `image`."""
        return self.reshaped(vector, [vector.size, *[1] * (image.ndim - 2)])


def _converted(x: Expr, dtype: str) -> Expr:
    """`x` as a `dtype`. A float that a small integer cannot hold wraps, as it does in PyTorch."""
    wraps = dtypes.is_float(dtypes.widen(x.dtype)) and dtypes.is_integer(dtype) and dtypes.itemsize(dtype) < 4
    return scalar.cast(scalar.cast(x, "int32") if wraps else x, dtype)
