"""Relay's types."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.classic import tir
from tilewright.classic.topi.utils import get_const_int, get_const_tuple
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Expr
from tilewright.tensor.core import size_var


def is_any(size: Any) -> bool:
    """Whether it is `relay.Any()`, or follows from one. Unlike a `te.var`, that is no promise to equal another."""
    return isinstance(size, Expr) and any(var.name == "any" for var in size.vars)


class TensorType:
    def __init__(self, shape: Sequence[Any], dtype: str = "float32") -> None:
        sizes = [size_var("any") if size is tir.Any or is_any(size) else size for size in shape]
        self.shape, self.dtype = tuple(tir.convert(get_const_tuple(sizes))), dtypes.parse(dtype)

    @property
    def concrete_shape(self) -> tuple[int, ...]:
        return tuple(map(get_const_int, self.shape))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorType) or (self.dtype, len(self.shape)) != (other.dtype, len(other.shape)):
            return False
        return all(arith.same(a, b) or (is_any(a) and is_any(b)) for a, b in zip(self.shape, other.shape, strict=True))

    def __hash__(self) -> int:
        return hash((self.dtype, len(self.shape)))

    def __repr__(self) -> str:
        sizes = ", ".join("?" if is_any(size) else str(size) for size in self.shape)
        return f"Tensor[({sizes}), {self.dtype}]" if self.shape else self.dtype


@dataclass
class TupleType:
    fields: Sequence[Any]

    def __post_init__(self) -> None:
        self.fields = list(self.fields)

    def __repr__(self) -> str:
        return f"({', '.join(map(repr, self.fields))})"


@dataclass
class FuncType:
    arg_types: Sequence[Any]
    ret_type: Any

    def __post_init__(self) -> None:
        self.arg_types = list(self.arg_types)


def scalar_type(dtype: str) -> TensorType:
    return TensorType((), dtype)
