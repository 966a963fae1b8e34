"""Finds the loop of a sum that a dot product instruction can take a word at a time: in pairs, or in fours."""

from collections.abc import Sequence

from tilewright.autoschedule.view import Access, View
from tilewright.ir import arith
from tilewright.lower.nests import Loop
from tilewright.lower.reduction import cuts_a_group


def grouped_depth(view: View, vector: Loop, panel: Access, broadcast: Access, depth: Sequence[Loop]) -> Loop | None:
    """That of a contraction, whose operands can be packed to suit. One that needs no copy comes first."""
    if view.intrinsic is None:
        return None
    group = view.intrinsic.depth

    def can_pack_broadcast(loop: Loop) -> bool:
        dim = view.word_dim(broadcast, loop, group)
        return dim is not None and arith.same(broadcast.tensor.shape[dim] % group, 0)

    def can_group(loop: Loop) -> bool:
        if not arith.same(loop.var.size % group, 0):
            return False
        if any(cuts_a_group(guard, loop.var, group) for guard in view.nest.reduction_guards):
            return False
        has_words = broadcast.lies_in_words(loop, group) or can_pack_broadcast(loop)
        return has_words and _can_pack(view, panel, vector, loop, group)

    return max(filter(can_group, reversed(depth)), key=lambda loop: broadcast.lies_in_words(loop, group), default=None)


def word_in_lanes(view: View, vector: Loop) -> Loop | None:
    """That of any other sum, in which each lane of `vector` needs a word of its own, or shares one with its group."""
    if view.intrinsic is None or vector.reduces or view.nest.reduction_guards:
        return None
    group = view.intrinsic.depth

    def can_group(loop: Loop) -> bool:
        stored = [access for access in view.operands if has_words_in_lanes(access, vector, loop, group)]
        weights = [access for access in view.operands if access not in stored]
        can_pack = all(a.tensor.op.constant and _can_pack(view, a, vector, loop, group) for a in weights)
        return arith.same(loop.var.size % group, 0) and bool(stored) and can_pack

    return next(filter(can_group, reversed(view.reducing)), None)


def has_words_in_lanes(access: Access, vector: Loop, depth: Loop, group: int) -> bool:
    """Whether the words for a vector take no more than a load and a shuffle."""
    is_near = access.has_stride(vector, group) or access.repeats_in_groups(vector)
    return is_near and access.lies_in_words(depth, group)


def _can_pack(view: View, access: Access, vector: Loop, depth: Loop, group: int) -> bool:
    """Whether a copy could have words of `depth` side by side along `vector`."""
    lanes = view.packing_dim(access, vector)
    return lanes is not None and view.word_dim(access, depth, group) not in (None, lanes)
