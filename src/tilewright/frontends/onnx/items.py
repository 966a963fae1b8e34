"""What an ONNX name can stand for besides a tensor. None of these reaches the graph."""

from __future__ import annotations

from dataclasses import dataclass

from tilewright.errors import ModelError
from tilewright.graph.model import Value
from tilewright.ir.expr import Expr


@dataclass(frozen=True)
class Listed:
    """A sequence whose length is known when compiling."""

    tensors: tuple[Value, ...]
    dtype: str


@dataclass(frozen=True)
class Packed:
    """A sequence whose length is not: the elements of all its tensors in a row, and a row of sizes for each.

    `rank` is that of all its tensors, or None while it has held none. See `ops.ragged`.
    """

    values: Value
    shapes: Value
    rank: int | None

    @property
    def dtype(self) -> str:
        return self.values.dtype


def common_rank(*sequences: Listed | Packed) -> int | None:
    ranks = {rank for s in sequences for rank in ([s.rank] if isinstance(s, Packed) else (x.ndim for x in s.tensors))}
    if len(ranks - {None}) > 1:
        raise ModelError("a sequence of mixed ranks is supported only where its length and positions are constants")
    return next(iter(ranks - {None}), None)


class Absent:
    """An empty optional. A full one is just its content."""


@dataclass(frozen=True, eq=False)
class Forked:
    """One of two items that no single tensor can stand for, such as those of different ranks. See `forks`.

    Each has elements only on its own side of the `condition`.
    """

    condition: Expr
    then: Item
    otherwise: Item


Item = Value | Listed | Packed | Absent | Forked
