"""The rule for a fold, such as attention: one launch, in which a block makes each term and merges it.

block: batch, queries
  for chunk:
    scores, their maxima and sums, and their product with the values     in shared memory, by the same threads
    total = merge(total, those)                                          in registers
"""

from __future__ import annotations

import math

from tilewright.analysis.work import instructions_in
from tilewright.autoschedule.choices import Choices, Setting
from tilewright.autoschedule.folds import Fold, operand_copies
from tilewright.autoschedule.gpu import costs
from tilewright.autoschedule.gpu.contraction import Block, contractions
from tilewright.autoschedule.gpu.costs import fused
from tilewright.autoschedule.gpu.matrices import on_tensor_cores
from tilewright.autoschedule.view import View
from tilewright.ir import arith, dtypes
from tilewright.ir.rewrite import walk
from tilewright.lower.gpu.matrices import PORTABLE_SHARED_BYTES
from tilewright.ops.online_softmax import Tiling
from tilewright.ops.softmax_products import Attention
from tilewright.schedule import Stage
from tilewright.target import Target
from tilewright.target.gpus import WARP, Gpu, gpu_of

_TILINGS = [Tiling(queries, keys, padded=True) for queries, keys in ((64, 64), (32, 64), (32, 32), (16, 32))]
_THREADS = 128
_MOST_HELD = 128  # Totals in a thread's registers.
_PARTS_BYTES = 2048  # Of shared memory, through which threads combine their parts of a term's reduction.
_RESIDENT = 2  # Blocks on a processor.
_PHASE = 300  # Cycles from one barrier to the next, at the least.


def _room(gpu: Gpu) -> int:
    return min(gpu.shared_bytes, PORTABLE_SHARED_BYTES)


def attention_tiling(found: Attention, target: Target) -> Tiling:
    """The largest whose results leave two thirds of the shared memory to the operands of the products."""
    features = arith.index(arith.product(axis.size for axis in found.features)).hi
    fitting = (each for each in _TILINGS if 3 * 4 * each.queries * (each.keys + features) <= _room(gpu_of(target)))
    return next(fitting, _TILINGS[-1])


def block_for(fold: Fold, target: Target) -> Block | None:
    """The block that would run it, unless what that must hold is too large."""
    gpu, products = gpu_of(target), [term for term in fold.terms if term.op.reduce_axis]
    stored = sum(fold.slice_size(term) * dtypes.itemsize(t.dtype) for term in products for t in term.tensors)
    values = walk(*(value for term in fold.terms for value in term.schedule.body_of(term)))
    is_narrow = gpu.matrix_lanes and any(value.dtype in dtypes.HALVES for value in values)
    x = WARP if is_narrow else WARP // 2
    y = min(_THREADS, gpu.max_threads) // x
    held = arith.index(arith.product(axis.size for axis in fold.inner))
    if not fold.outer or held.lo != held.hi or held.hi > _MOST_HELD * x * y or 2 * stored + _PARTS_BYTES > _room(gpu):
        return None
    return Block(x, y, int(_room(gpu) - stored - _PARTS_BYTES) // 2)


def place_fold(fold: Fold, block: Block) -> None:
    """Schedules the fold's own stage, and puts in it those that reduce. What only maps is inlined."""
    stage = fold.stage
    for member in dict.fromkeys((*fold.terms, *fold.invariants, *operand_copies(stage.schedule))):
        if not member.op.reduce_axis:
            member.compute_inline()
    *others, last = fold.inner
    stage.reorder(*fold.outer, *fold.inner, fold.step)
    columns, x = stage.split(last, block.x)
    rows, y = stage.split(stage.fuse(*others) if others else columns, block.y)
    own = [rows, columns] if others else [rows]
    stage.reorder(y, x, fold.step, *own)
    stage.bind(stage.fuse(*fold.outer), "blockIdx.x")
    stage.bind(y, "threadIdx.y")
    stage.bind(x, "threadIdx.x")
    for axis in own:
        stage.unroll(axis)
    for term in fold.terms:
        if term.op.reduce_axis:
            term.compute_at(stage, fold.step)
            term.set_scope("shared")


def schedule_terms(fold: Fold, block: Block, setting: Setting, choices: Choices, knob: str) -> float:
    """Returns the cycles of the whole launch."""
    gpu, terms = gpu_of(setting.target), [term for term in fold.terms if not term.inlined]
    busy = sum(_schedule_term(term, block, setting, choices, f"{knob}.term{at}") for at, term in enumerate(terms))
    blocks = math.ceil(setting.typical(arith.product(axis.size for axis in fold.outer)) / gpu.processors)
    waiting = (2 * costs.MEMORY_LATENCY + len(terms) * _PHASE) / min(blocks, _RESIDENT)
    return costs.LAUNCH + blocks * setting.typical(fold.step.size) * (busy + waiting)


def _schedule_term(stage: Stage, block: Block, setting: Setting, choices: Choices, knob: str) -> float:
    """Returns the cycles for which it keeps a processor busy."""
    view, gpu = View(stage, setting), gpu_of(setting.target)
    elements, depth = view.extent(*view.spatial), view.extent(*view.reducing)
    for way in map(on_tensor_cores, contractions(view, False, block)):
        way.apply(choices, knob)
        return elements * depth / way.multiply_adds_per_cycle
    if view.spatial:
        rest, x = stage.split(fused(view, view.spatial), block.x)
        stage.bind(x, "threadIdx.x")
    if view.spatial and elements >= block.x * block.y:
        stage.bind(stage.split(rest, block.y)[1], "threadIdx.y")
    elif view.reducing:
        stage.bind(stage.split(fused(view, view.reducing), block.y)[1], "threadIdx.y")
    stage.reorder(*sorted(stage.loops, key=lambda axis: axis in stage.reducing))
    return elements * depth * (instructions_in(*view.nest.sources) + 2) / gpu.lanes
