"""Builds the statements of all the nests, and gives each intermediate tensor a buffer."""

from collections.abc import Sequence

from tilewright.ir.expr import Buffer, Expr, Var
from tilewright.ir.rewrite import substituter
from tilewright.ir.stmt import Allocate, Place, Stmt, Store, block, map_exprs, relocate
from tilewright.lower.lookahead import prefetches
from tilewright.lower.nesting import divide_guards, is_tile_loop, wrap
from tilewright.lower.nests import Loop, Nest
from tilewright.lower.reduction import build_reduction
from tilewright.target import Target
from tilewright.tensor import Procedure, Tensor


def build_loops(nests: Sequence[Nest], outputs: Sequence[Tensor], target: Target) -> Stmt:
    homes: dict[Buffer, tuple[Buffer, Nest]] = {}
    for nest in nests:
        for tensor in nest.stage.tensors:
            if tensor not in outputs:
                # A procedure's outputs may differ in shape, and are always stored whole.
                shape = tensor.shape if isinstance(nest.stage.op, Procedure) else nest.stored_shape
                homes[tensor] = Buffer(tensor.name, shape, tensor.dtype), nest

    def with_producers(producers: Sequence[Nest], rest: Stmt) -> Stmt:
        body = block([*map(build, producers), rest])
        for tensor in [tensor for nest in reversed(producers) for tensor in nest.stage.tensors if tensor in homes]:
            body = Allocate(homes[tensor][0], body)
        return body

    def build(nest: Nest) -> Stmt:
        stage = nest.stage
        if isinstance(stage.op, Procedure):
            return map_exprs(stage.op.body, stage.schedule.inliner())
        hints = prefetches(nest, target)

        def decorate(loop: Loop, body: Stmt) -> Stmt:
            return with_producers(loop.attached, block([*hints.get(loop, ()), body]))

        def finish(totals: Sequence[Expr]) -> Stmt:
            bind = substituter(dict[Var, Expr](zip(nest.totals, totals, strict=True)))
            point = tuple(span.first + at for span, at in zip(nest.region, nest.position, strict=True))
            return block(Store(t, point, bind(value)) for t, value in zip(stage.tensors, nest.values, strict=True))

        if nest.reduction is not None:
            return build_reduction(nest, finish, decorate)
        depth = max((at + 1 for at, loop in enumerate(nest.loops) if not is_tile_loop(loop)), default=0)
        outside, inside = divide_guards(nest.guards, nest.loops[depth:])
        return wrap(nest.loops[:depth], outside, wrap(nest.loops[depth:], inside, finish(()), decorate), decorate)

    def move(buffer: Buffer, indices: tuple[Expr, ...]) -> Place:
        if buffer not in homes:
            return buffer, indices
        home, nest = homes[buffer]
        if isinstance(nest.stage.op, Procedure):
            return home, indices
        return home, tuple(nest.stage.stored([at - span.first for at, span in zip(indices, nest.region, strict=True)]))

    return relocate(with_producers([nest for nest in nests if not nest.enclosing], block([])), move)
