"""The CPU's rule for a fold, and the tiles of attention that suit it."""

import math

from tilewright.autoschedule.chains import Work
from tilewright.autoschedule.choices import Choices, Setting
from tilewright.autoschedule.cost import Cost
from tilewright.autoschedule.folds import Fold, operand_copies
from tilewright.ir import arith
from tilewright.ops.online_softmax import Tiling, may_hide_keys
from tilewright.ops.softmax_products import Attention
from tilewright.schedule import Schedule, Stage
from tilewright.target import Target

_KEYS, _MASKED_KEYS = 128, 64  # Smaller chunks are merged more often, but skip more of what a mask hides.
_QUERIES_PER_COPY = 256  # That must read keys and values, for a copy in the order of their reads to pay.


def attention_tiling(found: Attention, target: Target) -> Tiling:
    """Blocks of up to four vectors, whatever wastes least given that narrow ones are a little slower; even chunks."""
    lanes, queries, keys = target.lanes(4), found.query.size, found.key.size
    sizes = [vectors * lanes for vectors in (4, 3, 2, 1)]
    if isinstance(queries, int):
        sizes.sort(key=lambda size: -(-queries // size) * (size + lanes / 2))
    chunk = _MASKED_KEYS if may_hide_keys(found) else _KEYS
    return Tiling(sizes[0], math.ceil(keys / math.ceil(keys / chunk)) if isinstance(keys, int) and keys else chunk)


def choose_copies(schedule: Schedule, setting: Setting, choices: Choices) -> list[Stage]:
    """Returns the copies of keys and values that are to be stored, and inlines the others."""
    stored = []
    for at, stage in enumerate(operand_copies(schedule)):
        (reader,) = schedule.readers_of(stage)
        terms = arith.product(axis.size for axis in (*reader.op.axis, *reader.op.reduce_axis))
        pays = setting.typical(terms) >= _QUERIES_PER_COPY * setting.typical(stage.tensors[0].size)
        if choices.pick(f"copy{at}", [pays, not pays]):
            stored.append(stage)
        else:
            stage.compute_inline()
    return stored


def apply_fold(fold: Fold, setting: Setting) -> Work:
    """Schedules the fold's own stage, and places the others in it. Those are still to be scheduled."""
    stage = fold.stage
    stage.reorder(*fold.outer, fold.step, *fold.inner)
    stage.vectorize(fold.inner[-1])
    for member in fold.terms:
        member.compute_at(stage, fold.step)
    if fold.outer:
        block = stage.fuse(*fold.outer)
        stage.parallel(block)
        for member in fold.invariants:
            member.compute_at(stage, block)
    vectors = setting.typical(stage.tensors[0].size) * setting.typical(fold.step.size) / setting.target.lanes(4)
    return Work(Cost(reduction_accesses=3, reduction_instructions=2) * vectors, 0, setting.bytes_of(stage.tensors))
