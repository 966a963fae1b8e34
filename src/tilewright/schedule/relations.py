"""How split and fused loops relate to the axes that they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.ir import arith
from tilewright.ir.expr import Expr, Size, Var
from tilewright.ir.prove import prove


@dataclass(frozen=True, eq=False)
class Split:
    """One loop made into two.

    `parent = outer * extent(inner) + inner`. Either `factor` fixes the inner extent or `nparts` the outer.
    """

    parent: Var
    outer: Var
    inner: Var
    factor: int | None
    nparts: int | None

    @property
    def whole(self) -> Var:
        return self.parent


@dataclass(frozen=True, eq=False)
class Fuse:
    parents: tuple[Var, ...]
    fused: Var

    @property
    def whole(self) -> Var:
        return self.fused


Relation = Split | Fuse


def split_extents(extent: Size, factor: int | None, nparts: int | None) -> tuple[Size, Size]:
    if factor is None:
        assert nparts is not None
        return nparts, arith.ceildiv(extent, nparts)
    if isinstance(extent, int) and 0 < extent < factor:
        return 1, extent
    return arith.ceildiv(extent, factor), factor


def fused_extent(extents: Sequence[Size]) -> Size:
    # Two negative extents are two empty loops, but their product would not be.
    return arith.product(arith.maximum(extent, 0) for extent in extents)


def derive_extents(relations: Sequence[Relation], roots: Mapping[Var, Size]) -> dict[Var, Size]:
    """The extent of every loop, given those of the root axes."""
    extents = dict(roots)
    for relation in relations:
        if isinstance(relation, Split):
            parts = split_extents(extents[relation.parent], relation.factor, relation.nparts)
            extents[relation.outer], extents[relation.inner] = parts
        else:
            extents[relation.fused] = fused_extent([extents[parent] for parent in relation.parents])
    return extents


def natural_order(relations: Sequence[Relation], roots: Sequence[Var]) -> dict[Var, int]:
    """Where each loop would stand if none had been reordered, so that the pieces of an axis are in order of weight."""
    loops = list(roots)
    for relation in relations:
        old = {relation.parent} if isinstance(relation, Split) else set(relation.parents)
        first = next(at for at, loop in enumerate(loops) if loop in old)
        loops = [loop for loop in loops if loop not in old]
        loops[first:first] = [relation.outer, relation.inner] if isinstance(relation, Split) else [relation.fused]
    return {loop: at for at, loop in enumerate(loops)}


def derive_positions(
    relations: Sequence[Relation], extents: Mapping[Var, Size], leaves: Mapping[Var, Expr]
) -> tuple[dict[Var, Expr], list[tuple[Var, Expr]]]:
    """The position of every axis in terms of `leaves`, and the guard of each split that overshoots."""
    positions = dict(leaves)
    guards = []
    for relation in reversed(relations):
        if isinstance(relation, Fuse):
            parts = arith.unravel(positions[relation.fused], [extents[parent] for parent in relation.parents])
            positions.update(zip(relation.parents, parts, strict=True))
            continue
        parent, outer, inner = relation.parent, relation.outer, relation.inner
        positions[parent] = positions[outer] * extents[inner] + positions[inner]
        if not prove(arith.mul(extents[outer], extents[inner]) <= extents[parent]):
            guards.append((parent, positions[parent] < extents[parent]))
    return positions, guards
