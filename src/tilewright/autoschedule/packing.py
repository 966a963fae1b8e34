"""Copying a contraction's operands into the order in which it reads them."""

from dataclasses import dataclass

from tilewright.autoschedule.choices import Choices
from tilewright.autoschedule.view import Access, View
from tilewright.ir import arith
from tilewright.ir.expr import Expr
from tilewright.lower.nests import Loop
from tilewright.tensor import Compute, Tensor

_FEW_PANELS = 2
_FEW_USES = 3  # Of each element, which do not pay for transposing it.
_ROWS_PER_PACKING = 96  # That a panel must serve for a plain copy of it to cost next to nothing.


@dataclass(frozen=True)
class Packer:
    """For a contraction along `vector`, whose instructions each take `group` steps of `depth`."""

    view: View
    vector: Loop
    depth: list[Loop]
    group: int
    choices: Choices
    knob: str

    def _pick(self, name: str, default: bool) -> bool:
        return self.choices.pick(f"{self.knob}.{name}", [default, not default])

    def transpose(self, access: Access, panels: int) -> None:
        """Stores a broadcast operand with its depth last, if each step of depth would land on another page."""
        view, deepest = self.view, max(self.view.reducing, key=self.view.extent)
        dim, stride = view.packing_dim(access, deepest), access.stride(deepest)
        if dim is None or stride is None or view.setting.typical(stride) * view.itemsize < 1024 or not view.is_root:
            return
        # All of it is copied, even what a stride steps over.
        size = view.setting.bytes_of([access.tensor])
        uses = panels * view.footprint(access, [*view.spatial, *view.reducing]) / max(size, 1)
        pays = access.tensor.op.constant or (uses > _FEW_USES and view.extent(deepest) >= 64)
        if self._pick("transpose", pays):
            self.store_depth_last(access, deepest)

    def store_depth_last(self, access: Access, depth: Loop) -> None:
        dim, stage = self.view.packing_dim(access, depth), self.view.stage
        order = sorted(range(access.tensor.ndim), key=lambda other: other == dim)
        copy = self.view.pack(access, order)
        if place := stage.schedule[access.tensor].attachment:
            stage.schedule[copy].compute_at(*place)

    def pack(self, access: Access, width: int, row_tiles: int) -> Tensor:
        """Lays the panel out in the order in which it is read, where that pays. Returns what is read then."""
        view, tensor = self.view, access.tensor
        dim = view.packing_dim(access, self.vector)
        if dim is None:
            return tensor
        if access.is_contiguous(self.vector) and not tensor.op.constant and self.group == 1:
            index_vars = [loop.var in access.indices[dim].vars for loop in view.reducing]
            spread = view.setting.typical(tensor.shape[dim]) > width and view.extent(*view.reducing) > 32
            spread = spread and not self._is_at_hand(tensor, dim, width)
            if any(index_vars) or not self._pick("pack", spread and row_tiles >= 8):
                return tensor

        def rank(index: Expr) -> int:
            return max((at + 2 for at, loop in enumerate(self.depth) if loop.var in index.vars), default=0)

        size, schedule = self.vector.var.size, view.stage.schedule
        block = width if not isinstance(size, int) else min(width, -(-size // view.lanes) * view.lanes)
        indices, deep = list(access.indices), view.packing_dim(access, self.depth[-1]) if self.group > 1 else None
        start = indices[dim] - self.vector.var
        is_aligned = arith.same(start % block, 0)
        if not is_aligned and tensor.op.constant and isinstance(size, int) and arith.same(start % size, 0):
            # The filters of each group get a dimension of their own, which is then filled to whole panels.
            tensor = schedule.pack(tensor, [*range(tensor.ndim), (dim, size)], view.stage.tensors[0])
            indices[dim] = start // size
            indices, dim, is_aligned = [*indices, self.vector.var], len(indices), True

        ranks: dict[int | tuple[int, int], int] = {other: rank(index) for other, index in enumerate(indices)}
        for other, index in enumerate(indices):
            # A dimension that flattens several loops is stored in two parts, if their order has changed.
            period = arith.stride(index, self.depth[-1].var)
            if (
                other != dim
                and isinstance(period, int)
                and period > 1
                and 0 < rank(index % period) < rank(index // period)
            ):
                ranks[other, period] = rank(index % period)
        order = sorted(ranks, key=(ranks | {dim: 1}).__getitem__)
        order.append((dim, block) if is_aligned else order.pop(order.index(dim)))
        if deep is not None:
            order.append((deep, self.group))
        if self.group == 1 and all(isinstance(entry, int) for entry in order) and self._is_private_copy(access):
            schedule[tensor].reorder_storage(order)  # type: ignore[arg-type]
            schedule[tensor].reorder(*schedule[tensor].stored(schedule[tensor].op.axis))
            return tensor
        if tensor is not access.tensor:  # The copy by groups, which nothing else reads.
            return schedule.pack(tensor, order, view.stage.tensors[0])
        return view.pack(access, order)

    def _is_at_hand(self, tensor: Tensor, dim: int, width: int) -> bool:
        """Whether it has just been computed in cache, with rows of only a few panels."""
        is_placed = self.view.stage.schedule[tensor].attachment is not None
        return is_placed and self.view.setting.typical(tensor.shape[dim]) <= _FEW_PANELS * width

    def _is_private_copy(self, access: Access) -> bool:
        """Whether it is made only for this read, as a padded image is, and so may as well be stored as it is read."""
        schedule, tensor = self.view.stage.schedule, access.tensor
        producer = schedule[tensor]
        is_map = isinstance(producer.op, Compute) and producer.op.reduction is None and not tensor.op.constant
        has_one_read = schedule.readers_of(producer) == [self.view.stage] and not self.view.is_shared(access)
        return is_map and tensor not in schedule.outputs and has_one_read

    def is_late(self, access: Access, block_rows: int) -> bool:
        """Packing a panel just before its use keeps it in cache, but is repeated for each block of rows."""
        view = self.view
        if view.stage.schedule[access.tensor].attachment or view.fixed:
            return view.stage.schedule[access.tensor].attachment is not None
        amortised = not block_rows or block_rows >= _ROWS_PER_PACKING * (1 if access.is_contiguous(self.vector) else 8)
        return self._pick("pack_late", amortised and not self._overlaps(access))

    def _overlaps(self, access: Access) -> bool:
        """Whether windows slide from one panel to the next, so that each would copy most of its neighbour again."""
        others = {loop.var for loop in self.view.spatial if loop is not self.vector}
        steps = {loop.var for loop in self.depth}

        def slides(index: Expr) -> bool:
            reach, _ = arith.split_by_vars(index, steps)
            hops = [arith.stride(index, var) for var in others & index.vars]
            return any(isinstance(hop, int) and reach.hi - reach.lo >= 2 * abs(hop) for hop in hops)

        return any(map(slides, access.indices))
