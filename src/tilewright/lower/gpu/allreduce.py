"""Combines the partial results of the threads that share a reduction, so that each ends with the total.

Neighbours within a warp exchange theirs by shuffles, if the GPU has them. The rest goes through shared memory, where
each thread gathers up to a warp's worth at a time.
"""

import math
from collections.abc import Sequence

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Buffer, Expr, Var
from tilewright.ir.stmt import THREAD_KINDS, Allocate, For, Producer, Shuffle, Stmt, Store, block, branch
from tilewright.lower.gpu.launches import thread_number
from tilewright.lower.reduction import Accumulator, Finisher
from tilewright.lower.tree import Nest
from tilewright.target.gpus import WARP, Gpu


def across_threads(nest: Nest, gpu: Gpu, partials: Sequence[Expr], finish: Finisher) -> Stmt:
    kinds = {loop.kind for loop in nest.loops if loop.reduces and loop.is_bound}
    if not kinds:
        return finish(partials)
    assert nest.reduction is not None
    total = Accumulator(f"{nest.stage.name}_total", nest.reduction.reducer, [], "register")
    steps = [total.write(partials)]

    x, width = nest.launch.get("threadIdx.x"), 1  # So many neighbours have the same partial result.
    if gpu.has_shuffles and x is not None and "threadIdx.x" in kinds and thread_number(nest)[1] % WARP == 0:
        width = math.gcd(int(x.hi) + 1, WARP)
    for distance in (width >> step for step in range(1, width.bit_length())):
        others = [Var("other", dtype=value.dtype) for value in partials]
        steps += [*(Shuffle(var, own, distance) for var, own in zip(others, total.read(), strict=True))]
        steps.append(total.add(others))

    present = [kind for kind in reversed(THREAD_KINDS) if kind in nest.launch]
    members = [nest.launch[kind] for kind in present if kind in kinds]
    groups = [nest.launch[kind] for kind in present if kind not in kinds]
    while width < math.prod(var.hi + 1 for var in members):
        steps.append(_gather(f"{nest.stage.name}_parts", total, groups, members, width))
        width *= WARP
    return total.around([Producer(block(steps)), finish(total.read())])


def _gather(name: str, total: Accumulator, groups: Sequence[Var], members: Sequence[Var], width: int) -> Stmt:
    member, group = (arith.ravel(side, [var.size for var in side]) for side in (members, groups))
    count = -(-math.prod(int(var.hi) + 1 for var in members) // width)
    shape, part = [arith.product(var.size for var in groups), count], Var("part", min(count, WARP))
    boards = [Buffer(name, shape, buffer.dtype, "shared") for buffer in total.buffers]
    posts = [Store(board, (group, member // width), own) for board, own in zip(boards, total.read(), strict=True)]
    at = member // (width * WARP) * WARP + part
    gather = block([
        branch(member % width < 1, block(posts)),
        total.write(total.reducer.identities),
        For(part, "serial", branch(at < count, total.add([scalar.load(board, [group, at]) for board in boards]))),
    ])  # fmt: skip
    for board in boards:
        gather = Allocate(board, gather)
    return gather
