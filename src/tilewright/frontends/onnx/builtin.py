"""The table of built-in converters. It is made once, from the modules listed here, and nothing can add to it."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

from tilewright.frontends.onnx import (
    attention,
    blocks,
    control,
    elementwise,
    fused,
    indexing,
    layers,
    normalizations,
    qlinear,
    quantized,
    random,
    recurrent,
    reductions,
    sequences,
    shapes,
    signals,
    vision,
)
from tilewright.frontends.onnx.converter import Converter, OperatorName

_FAMILIES = (
    attention, blocks, control, elementwise, fused, indexing, layers, normalizations, qlinear, quantized, random,
    recurrent, reductions, sequences, shapes, signals, vision,
)  # fmt: skip


def table_of(members: Iterable[object]) -> Mapping[OperatorName, Converter]:
    """The converters among `members`, by the operators that they convert."""
    table: dict[OperatorName, Converter] = {}
    for converter in (member for member in members if isinstance(member, Converter)):
        for name in converter.operators:
            if table.setdefault(name, converter) is not converter:
                raise ValueError(f"the operator {name} has two converters")
    return MappingProxyType(table)


CONVERTERS = table_of(member for family in _FAMILIES for member in vars(family).values())
