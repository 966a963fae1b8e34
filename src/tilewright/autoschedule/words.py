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
    group, lanes = view.intrinsic.depth, view.packing_dim(panel, vector)

    def can_pack_broadcast(loop: Loop) -> bool:
        dim = view.word_dim(broadcast, loop, group)
        return dim is not None and arith.same(broadcast.tensor.shape[dim] % group, 0)

    def can_group(loop: Loop) -> bool:
        if not arith.same(loop.var.size % group, 0):
            return False
        if any(cuts_a_group(guard, loop.var, group) for guard in view.nest.reduction_guards):
            return False
        can_pack_panel = lanes is not None and view.word_dim(panel, loop, group) not in (None, lanes)
        return can_pack_panel and (broadcast.lies_in_words(loop, group) or can_pack_broadcast(loop))

    return max(filter(can_group, reversed(depth)), key=lambda loop: broadcast.lies_in_words(loop, group), default=None)


def word_in_lanes(view: View, vector: Loop) -> Loop | None:
    """The last loop of any other sum, if it is one word long and both operands have such words along `vector`."""
    if view.intrinsic is None or vector.reduces or not view.reducing or view.nest.reduction_guards:
        return None
    last, group = view.reducing[-1], view.intrinsic.depth
    fits = all(access.lies_in_words(last, group) and access.has_stride(vector, group) for access in view.operands)
    return last if fits and arith.same(last.var.size, group) else None
