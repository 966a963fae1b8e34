"""Layouts: how the logical axes of a tensor map to the axes of its storage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.ir import arith
from tilewright.ir.expr import Expr, Size


@dataclass(frozen=True)
class Layout:
    """The stored axes, outermost first.

    `(axis, block)` holds `axis % block`, and the plain entry for that axis then holds `axis // block`.
    NCHW16c is `(0, 1, 2, 3, (1, 16))`. A last block that is not full is padded.
    """

    order: tuple[int | tuple[int, int], ...]

    @staticmethod
    def plain(rank: int) -> Layout:
        return Layout(tuple(range(rank)))

    @staticmethod
    def channels_last(rank: int) -> Layout:
        return Layout((0, *range(2, rank), 1))

    @property
    def blocks(self) -> dict[int, int]:
        return dict(entry for entry in self.order if isinstance(entry, tuple))

    def fits(self, rank: int) -> bool:
        """Whether it names each of `rank` axes once, and blocks each at most once."""
        plain = sorted(entry for entry in self.order if isinstance(entry, int))
        blocks_valid = all(0 <= axis < rank and block > 0 for axis, block in self.blocks.items())
        return plain == list(range(rank)) and blocks_valid and len(self.order) == rank + len(self.blocks)

    def stored_shape(self, shape: Sequence[Size]) -> tuple[Size, ...]:
        blocks = self.blocks
        return tuple(
            entry[1] if isinstance(entry, tuple) else arith.ceildiv(shape[entry], blocks.get(entry, 1))
            for entry in self.order
        )

    def to_stored(self, indices: Sequence[Size]) -> tuple[Expr, ...]:
        blocks = self.blocks
        return tuple(
            arith.mod(indices[entry[0]], entry[1])
            if isinstance(entry, tuple)
            else arith.floordiv(indices[entry], blocks.get(entry, 1))
            for entry in self.order
        )

    def to_logical(self, indices: Sequence[Size]) -> tuple[Expr, ...]:
        stored = dict(zip(self.order, indices, strict=True))
        blocks = self.blocks
        return tuple(
            arith.index(stored[axis] * blocks[axis] + stored[axis, blocks[axis]] if axis in blocks else stored[axis])
            for axis in range(len(self.order) - len(blocks))
        )
