"""The loops of a reduction, which owns its accumulator and its epilogue.

The accumulator is indexed by the *loops* inside the reduction, not by tensor coordinates, so any
fused or split nest gets a register tile with no bounds inference. A nest has three bands:

    outer loops                  all spatial
      middle loops               from the first reduction loop; partial results wait in memory
        tile loops               from the first reduction loop that has only unrolled and
                                 vector loops inside it; partial results stay in registers
"""

from collections.abc import Callable, Sequence

from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Instruction, Reducer, Size, Var
from tilewright.ir.rewrite import substitute
from tilewright.ir.stmt import Allocate, Let, Stmt, Store, block, branch
from tilewright.lower.nesting import Decorator, divide_guards, is_tile_loop, wrap
from tilewright.lower.tree import Loop, Nest
from tilewright.tensor.reductions import combine, is_sum

Finisher = Callable[[Sequence[Expr]], Stmt]


class Accumulator:
    """One partial result for each iteration of `loops`."""

    def __init__(self, name: str, reducer: Reducer, loops: Sequence[Loop], scope: str) -> None:
        self.reducer = reducer
        self.loops = [loop for loop in loops if loop.iterates]
        shape = [loop.var.size for loop in self.loops]
        self.buffers = [Buffer(name, shape, var.dtype, scope) for var in reducer.lhs]
        self.position: list[Size] = [loop.var for loop in self.loops]

    def read(self, position: Sequence[Size] | None = None) -> list[Expr]:
        return [scalar.load(buffer, self.position if position is None else position) for buffer in self.buffers]

    def write(self, values: Sequence[Expr], position: Sequence[Size] | None = None) -> Stmt:
        indices = tuple(map(arith.index, self.position if position is None else position))
        # Every element of a tuple is computed from the old values.
        names = [Var("next", dtype=value.dtype) for value in values] if len(values) > 1 else []
        stores = [Store(buffer, indices, value) for buffer, value in zip(self.buffers, names or values, strict=True)]
        return block([*map(Let, names, values), *stores])

    def add(self, values: Sequence[Expr]) -> Stmt:
        return self.write(combine(self.reducer, self.read(), values))

    def around(self, body: Sequence[Stmt]) -> Stmt:
        stmt = block(body)
        for buffer in self.buffers:
            stmt = Allocate(buffer, stmt)
        return stmt

    def merge_lanes(self) -> tuple[Stmt, list[Expr]]:
        """Folds the partial results of reduction loops into their first, by halves; also returns that."""
        position, steps = list(self.position), []
        for dim, loop in enumerate(self.loops):
            count = loop.var.size
            while loop.reduces and isinstance(count, int) and count > 1:
                half = Loop(loop.axis, Var("half", count // 2), loop.kind, True)
                count -= count // 2
                near, far = ([*position[:dim], half.position + shift, *position[dim + 1 :]] for shift in (0, count))
                others = [other for at, other in enumerate(self.loops) if at > dim or not other.reduces]
                loops = sorted([half, *others], key=lambda other: other.kind == "vectorized")
                steps.append(wrap(loops, [], self.write(combine(self.reducer, self.read(near), self.read(far)), near)))
            position[dim] = 0 if loop.reduces else position[dim]
        return block(steps), self.read(position)


def cuts_a_group(guard: Expr, var: Var, group: int) -> bool:
    """Whether a guard may hold for only some of `group` iterations of `var`, counted from a multiple of that."""
    if var not in guard.vars:
        return False
    excess = arith.negative_part(guard)
    return excess is None or var in (rest := excess - var).vars or not arith.same(rest % group, 0)


def _reduction_guards(nest: Nest) -> list[Expr]:
    """Those of a nest, where an intrinsic's first step stands for all of them."""
    firsts = {loop.var: 0 for loop in nest.loops if loop.kind == "tensorized"}
    return [substitute(guard, firsts) for guard in nest.reduction_guards]


def _step(nest: Nest, registers: Accumulator) -> Stmt:
    """The innermost statement, which adds one term or, by an intrinsic, several."""
    if nest.intrinsic is None:
        return registers.add(nest.sources)
    assert nest.stage.tensorization is not None
    (step,) = (loop.var for loop in nest.loops if loop.kind == "tensorized")
    operands = nest.intrinsic.match(nest.sources[0])
    if operands is None or any(cuts_a_group(guard, step, int(step.hi) + 1) for guard in nest.reduction_guards):
        advice = f"the last instruction would reach past the end of the sum; pad it to a multiple of {step.size}"
        raise nest.stage.tensorization.refusal(nest.stage.name, nest.sources[0], advice, nest.intrinsic)
    return registers.write([Instruction(nest.intrinsic.name, step, (*registers.read(), *operands))])


def build_reduction(nest: Nest, finish: Finisher, decorate: Decorator) -> Stmt:
    """The statements of a nest that reduces. `finish` makes the epilogue's stores from the totals."""
    assert nest.reduction is not None
    reducer, loops, name = nest.reduction.reducer, nest.loops, nest.stage.name
    first = next(at for at, loop in enumerate(loops) if loop.reduces)
    last_serial = max((at for at, loop in enumerate(loops) if not loop.reduces and not is_tile_loop(loop)), default=-1)
    tile_start = next((at for at, loop in enumerate(loops) if loop.reduces and at > last_serial), len(loops))
    outer, middle, tile = loops[:first], loops[first:tile_start], loops[tile_start:]
    outer_guards, inner_guards = divide_guards(nest.guards, middle + tile)
    middle_guards, tile_guards = divide_guards(inner_guards, tile)

    identities = list(reducer.identities)
    written_out = all(is_tile_loop(loop) for loop in loops[first:]) and all(n.lo >= 1 for _, n in nest.reduction.ranges)
    if written_out and is_sum(reducer) and dtypes.is_float(identities[0].dtype):
        identities = [scalar.const(-0.0, identities[0].dtype)]  # Unlike +0, it folds into the first term.

    def in_registers(use: Finisher) -> Stmt:
        if not tile:
            return wrap([], nest.reduction_guards, use(nest.sources))
        registers = Accumulator(
            f"{name}_tile", reducer, [loop for loop in tile if not loop.reduces or loop.keeps_partials], "register"
        )
        merge, totals = registers.merge_lanes()
        guards = [] if nest.padded else tile_guards + _reduction_guards(nest)
        return registers.around([
            wrap(registers.loops, [], registers.write(identities)),
            wrap(tile, guards, _step(nest, registers), decorate),
            merge,
            wrap([loop for loop in tile if not loop.reduces], tile_guards, use(totals)),
        ])  # fmt: skip

    passes = [loop for loop in middle if loop.reduces and loop.iterates]
    if tile and not passes:
        return wrap(outer, outer_guards, wrap(middle, middle_guards, in_registers(finish), decorate), decorate)

    partials = Accumulator(f"{name}_partial", reducer, [loop for loop in middle + tile if not loop.reduces], "heap")

    def resume(totals: Sequence[Expr]) -> Stmt:
        is_first = scalar.all_of(loop.var < 1 for loop in passes)
        is_last = scalar.all_of(loop.var >= loop.var.size - 1 for loop in passes)
        merged = combine(reducer, partials.read(), totals)
        return branch(is_last, finish(merged), branch(is_first, partials.write(totals), partials.write(merged)))

    if tile and all(arith.index(loop.var.size).lo >= 2 for loop in passes):
        body = [wrap(middle, middle_guards, in_registers(resume), decorate)]
    else:
        body = [
            wrap(partials.loops, inner_guards, partials.write(identities)),
            wrap(middle, middle_guards, in_registers(partials.add), decorate),
            wrap(partials.loops, inner_guards, finish(partials.read())),
        ]
    return wrap(outer, outer_guards, partials.around(body), decorate)
