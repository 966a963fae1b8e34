"""Builds the statements of all the nests, and gives each intermediate tensor a buffer."""

import functools
from collections.abc import Mapping, Sequence

from tilewright.ir import arith
from tilewright.ir.expr import Buffer, Expr, Size, Var
from tilewright.ir.rewrite import substituter
from tilewright.ir.stmt import Allocate, For, Place, Stmt, Store, block, map_children, map_exprs, relocate
from tilewright.lower.folds import build_fold
from tilewright.lower.lookahead import prefetches
from tilewright.lower.nesting import Decorator, divide_guards, is_tile_loop, wrap
from tilewright.lower.reduction import build_reduction
from tilewright.lower.tree import Loop, Nest
from tilewright.target import Target
from tilewright.tensor import Procedure, Tensor

_MAX_NESTED = 64


class NestWriter:
    """Writes one stage as ordinary loops. A back end whose threads are not loops overrides the parts that differ."""

    def procedure(self, name: str, body: Stmt) -> Stmt:
        """A stage that is already written as loops."""
        body = map_children(body, lambda child: NestWriter.procedure(self, name, child))
        return For(body.var, "serial", body.body) if isinstance(body, For) and body.kind == "independent" else body

    def hints(self, nest: Nest, target: Target) -> Mapping[Loop, Sequence[Stmt]]:
        """The statements that begin each loop's body and change no result."""
        return prefetches(nest, target)

    def nest(self, nest: Nest, decorate: Decorator) -> Stmt:
        """A formula's loops. `decorate` adds to a loop's body the stages that are computed there."""
        if nest.reduction is not None:
            return self.reduction(nest, decorate)
        depth = max((at + 1 for at, loop in enumerate(nest.loops) if not is_tile_loop(loop)), default=0)
        outside, inside = divide_guards(nest.guards, nest.loops[depth:])
        tile = wrap(nest.loops[depth:], inside, self.stores(nest, ()), decorate)
        return wrap(nest.loops[:depth], outside, tile, decorate)

    def reduction(self, nest: Nest, decorate: Decorator) -> Stmt:
        finish = functools.partial(self.stores, nest)
        return build_fold(nest, finish, decorate) or build_reduction(nest, finish, decorate)

    def stores(self, nest: Nest, totals: Sequence[Expr]) -> Stmt:
        """The stores of one element, given the totals of its reduction."""
        bind = substituter(dict[Var, Expr](zip(nest.totals, totals, strict=True)))
        point = tuple(span.first + at for span, at in zip(nest.region, nest.position, strict=True))
        return block(Store(t, point, bind(value)) for t, value in zip(nest.stage.tensors, nest.values, strict=True))


_PLAIN = NestWriter()


def build_loops(nests: Sequence[Nest], outputs: Sequence[Tensor], target: Target, writer: NestWriter = _PLAIN) -> Stmt:
    homes: dict[Buffer, tuple[Buffer, Nest]] = {}
    for nest in nests:
        for tensor in nest.stage.tensors:
            if tensor not in outputs:
                # A procedure's outputs may differ in shape, and are always stored whole.
                shape = tensor.shape if isinstance(nest.stage.op, Procedure) else nest.stored_shape
                shape = [_aligned_strides(nest)[1]] if nest.stage.alignments else shape
                homes[tensor] = Buffer(tensor.name, shape, tensor.dtype, nest.scope), nest

    pooled = _pool([home for home, nest in homes.values() if not nest.enclosing])

    def with_producers(producers: Sequence[Nest], rest: Stmt) -> Stmt:
        body = block([*map(build, producers), rest])
        buffers = [homes[tensor][0] for nest in reversed(producers) for tensor in nest.stage.tensors if tensor in homes]
        for buffer in dict.fromkeys(pooled[buffer][0] if buffer in pooled else buffer for buffer in buffers):
            body = Allocate(buffer, body)
        return body

    def build(nest: Nest) -> Stmt:
        stage = nest.stage
        if isinstance(stage.op, Procedure):
            return writer.procedure(stage.name, map_exprs(stage.op.body, stage.schedule.inliner()))
        hints = writer.hints(nest, target)
        return writer.nest(nest, lambda loop, body: with_producers(loop.attached, block([*hints.get(loop, ()), body])))

    def move(buffer: Buffer, indices: tuple[Expr, ...]) -> Place:
        if buffer not in homes:
            return buffer, indices
        home, nest = homes[buffer]
        if isinstance(nest.stage.op, Procedure):
            return home, indices
        stored = nest.stage.stored([at - span.first for at, span in zip(indices, nest.region, strict=True)])
        if nest.stage.alignments:
            stored = [arith.linear((at * step, 1) for at, step in zip(stored, _aligned_strides(nest)[0], strict=True))]
        return home, tuple(stored)

    def move_to_pool(buffer: Buffer, indices: tuple[Expr, ...]) -> Place:
        if buffer not in pooled:
            return buffer, indices
        pool, start = pooled[buffer]
        return pool, (start + buffer.offset(indices),)

    body = relocate(with_producers([nest for nest in nests if not nest.enclosing], block([])), move)
    return relocate(body, move_to_pool) if pooled else body


def _pool(buffers: Sequence[Buffer]) -> dict[Buffer, tuple[Buffer, Size]]:
    """Allocations nest, so a great many buffers become parts of one for each type. Gives that, and their starts."""
    if len(buffers) <= _MAX_NESTED:
        return {}
    ends: dict[str, Size] = {}
    starts: dict[Buffer, Size] = {}
    for buffer in buffers:
        starts[buffer] = ends.get(buffer.dtype, 0)
        ends[buffer.dtype] = starts[buffer] + arith.product(arith.maximum(size, 0) for size in buffer.shape)
    pools = {dtype: Buffer("pool", [end], dtype, buffers[0].scope) for dtype, end in ends.items()}
    return {buffer: (pools[buffer.dtype], start) for buffer, start in starts.items()}


def _aligned_strides(nest: Nest) -> tuple[list[Size], Size]:
    """The stride of each stored dimension, padded as the schedule asks, and the total size."""
    strides: list[Size] = []
    size: Size = 1
    for dim, extent in reversed(list(zip(nest.stage.storage_order, nest.stored_shape, strict=True))):
        factor, offset = nest.stage.alignments.get(dim, (1, 0))
        strides.insert(0, arith.as_size(size + (offset - size) % factor))
        size = arith.as_size(strides[0] * arith.maximum(extent, 0))
    return strides, size
