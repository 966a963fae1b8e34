"""Turns a region into the formulas that could compute it."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from tilewright.graph.fusion import Region
from tilewright.graph.model import DIRECT, Value
from tilewright.graph.tracing import is_spelled_out, run_recipe, stand_in
from tilewright.ir import scalar
from tilewright.ir.expr import Expr
from tilewright.ir.layout import Layout
from tilewright.ir.message import blaming
from tilewright.ops import shapes
from tilewright.tensor import Formula, Tensor, compute, placeholder


@dataclass(frozen=True)
class RegionFormulas:
    """A region's variants. Each takes the same `placeholders`, which stand for `inputs`, and then its outputs."""

    region: Region
    layouts: Mapping[Value, Layout]
    inputs: tuple[Value, ...]
    placeholders: tuple[Tensor, ...]

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(name for operator in self.region.operators for name in operator.algorithms))

    def build(self, variant: str) -> Formula:
        tensors = {value: stand_in(value, "") for value in self.region.inputs if is_spelled_out(value)}
        for value, stored in zip(self.inputs, self.placeholders, strict=True):
            tensors[value] = _logical(stored, value, self.layouts.get(value))
        culprits = itertools.count(1)
        for operator in self.region.operators:
            recipe = operator.algorithms.get(variant, operator.algorithms[DIRECT])
            with blaming(next(culprits) if operator.checks_data else 0):
                results = run_recipe(recipe, [tensors[value] for value in operator.inputs])
            tensors.update(zip(operator.outputs, results, strict=True))
        outputs = [_stored(tensors[value], self.layouts.get(value)) for value in self.region.outputs]
        return Formula([*self.placeholders, *(shapes.identity(t) if t in self.placeholders else t for t in outputs)])


def formulas_of(region: Region, layouts: Mapping[Value, Layout]) -> RegionFormulas:
    inputs = tuple(value for value in region.inputs if not is_spelled_out(value))
    placeholders = tuple(
        placeholder(layouts[value].stored_shape(value.shape), value.dtype, f"input{at}")
        if value in layouts
        else stand_in(value, f"input{at}")
        for at, value in enumerate(inputs)
    )
    return RegionFormulas(region, layouts, inputs, placeholders)


def _logical(stored: Tensor, value: Value, layout: Layout | None) -> Tensor:
    return stored if layout is None else compute(value.shape, lambda *i: stored[layout.to_stored(i)], "view")


def _stored(tensor: Tensor, layout: Layout | None) -> Tensor:
    if layout is None:
        return tensor

    def element(*i: Expr) -> Expr:
        position = layout.to_logical(i)
        inside = scalar.all_of(position[dim] < tensor.shape[dim] for dim in layout.blocks)
        return scalar.select(inside, tensor[position], scalar.const(0, tensor.dtype))

    return compute(layout.stored_shape(tensor.shape), element, "output")
