"""Combines the partial results of the threads that share a reduction, so that each ends with the total.

Neighbours within a warp exchange theirs by shuffles. What is left after that goes through shared memory.
"""

import math
from collections.abc import Sequence

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Buffer, Expr, Var
from tilewright.ir.stmt import THREAD_KINDS, Allocate, For, Producer, Shuffle, Stmt, Store, block, branch
from tilewright.lower.gpu.launches import thread_number
from tilewright.lower.reduction import Accumulator, Finisher
from tilewright.lower.tree import Nest
from tilewright.target.gpus import WARP


def across_threads(nest: Nest, partials: Sequence[Expr], finish: Finisher) -> Stmt:
    kinds = {loop.kind for loop in nest.loops if loop.reduces and loop.is_bound}
    if not kinds:
        return finish(partials)
    assert nest.reduction is not None
    total = Accumulator(f"{nest.stage.name}_total", nest.reduction.reducer, [], "register")
    steps = [total.write(partials)]

    x, width = nest.launch.get("threadIdx.x"), 1
    if x is not None and "threadIdx.x" in kinds and thread_number(nest)[1] % WARP == 0:
        width = math.gcd(int(x.hi) + 1, WARP)
    for distance in (width >> step for step in range(1, width.bit_length())):
        others = [Var("other", dtype=value.dtype) for value in partials]
        steps += [*(Shuffle(var, own, distance) for var, own in zip(others, total.read(), strict=True))]
        steps.append(total.add(others))

    present = [kind for kind in reversed(THREAD_KINDS) if kind in nest.launch]
    members = [nest.launch[kind] for kind in present if kind in kinds]
    groups = [nest.launch[kind] for kind in present if kind not in kinds]
    count = arith.product(var.size for var in members) // width
    if not arith.same(count, 1):
        member, group = (arith.ravel(side, [var.size for var in side]) for side in (members, groups))
        shape, part = [arith.product(var.size for var in groups), count], Var("part", count)
        boards = [Buffer(f"{nest.stage.name}_parts", shape, value.dtype, "shared") for value in partials]
        posts = [Store(board, (group, member // width), own) for board, own in zip(boards, total.read(), strict=True)]
        gather = block([
            branch(member % width < 1, block(posts)),
            total.write(total.reducer.identities),
            For(part, "serial", total.add([scalar.load(board, [group, part]) for board in boards])),
        ])  # fmt: skip
        for board in boards:
            gather = Allocate(board, gather)
        steps.append(gather)
    return total.around([Producer(block(steps)), finish(total.read())])
