"""Top-k, binary search, non-maximum suppression and ranking."""

from collections.abc import Sequence

from tilewright.ir import arith, scalar
from tilewright.ir.dtypes import INDEX
from tilewright.ir.expr import Expr, Operand, Size
from tilewright.ops.requirements import require, require_same
from tilewright.ops.shapes import replaced
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce
from tilewright.tensor.functions import isnan, maximum, minimum
from tilewright.tensor.procedure import Writer, procedure


class _Heap:
    """(value, position) pairs with the worst on top. NaN is the largest value; ties go to the lower position."""

    def __init__(self, w: Writer, capacity: Size, dtype: str, largest: bool) -> None:
        self.w, self.largest = w, largest
        self.values, self.positions = (
            w.scratch("heap_values", [capacity], dtype),
            w.scratch("heap_positions", [capacity], INDEX),
        )

    def at(self, slot: Size) -> tuple[Expr, Expr]:
        return self.values[slot], self.positions[slot]

    def put(self, slot: Size, pair: tuple[Expr, Expr]) -> None:
        self.w.store(self.values, slot, pair[0])
        self.w.store(self.positions, slot, pair[1])

    def better(self, a: tuple[Expr, Expr], b: tuple[Expr, Expr]) -> Expr:
        high, low = (a[0], b[0]) if self.largest else (b[0], a[0])
        tied = high.equal(low) | (isnan(high) & isnan(low))
        return (high > low) | (isnan(high) & ~isnan(low)) | (tied & (a[1] < b[1]))

    def sink(self, start: Size, pair: tuple[Expr, Expr], count: Size) -> None:
        """Puts `pair` at `start`, or as far below it as it belongs among the first `count` slots."""
        w = self.w
        held = w.let("value", pair[0]), w.let("position", pair[1])
        slot, sinking = w.variable("slot", start), w.variable("sinking", True, "bool")
        with w.repeat_while(sinking[()] & (2 * slot[()] + 1 < count)):
            left = w.let("left", 2 * slot[()] + 1)
            right = arith.minimum(left + 1, count - 1)
            child = w.let("child", scalar.select(self.better(self.at(left), self.at(right)), right, left))
            w.store(sinking, (), self.better(held, self.at(child)))
            with w.when(sinking[()]):
                self.put(slot[()], self.at(child))
                w.store(slot, (), child)
        self.put(slot[()], held)


def top_k(x: Tensor, k: Size, axis: int, largest: bool = True) -> tuple[Tensor, ...]:
    """The values and positions of the `k` best along `axis`, best first."""
    size = x.shape[axis]
    require((arith.index(k) >= 0) & (k <= size), "k must be from 0 to the size of the axis, {}, but is {}", size, k)

    def write(w: Writer, values: Tensor, positions: Tensor) -> None:
        with w.loops(replaced(x.shape, axis, 1), "parallel") as row, w.when(arith.index(k) > 0):

            def candidate(at: Expr) -> tuple[Expr, Expr]:
                return x[replaced(row, axis, at)], at

            heap = _Heap(w, k, x.dtype, largest)
            with w.loop("fill", k) as step:
                heap.sink(k - 1 - step, candidate(k - 1 - step), k)
            with w.loop("offer", size - k) as step, w.when(heap.better(candidate(k + step), heap.at(0))):
                heap.sink(0, candidate(k + step), k)
            with w.loop("drain", k) as step:
                last = k - 1 - step
                for result, part in zip((values, positions), heap.at(0), strict=True):
                    w.store(result, replaced(row, axis, last), part)
                heap.sink(0, heap.at(last), last)

    shape = replaced(x.shape, axis, k)
    return procedure("top_k", [(shape, x.dtype), (shape, "int64")], write)


def search_sorted(rows: Tensor, x: Tensor, right: bool) -> Tensor:
    """For each of `x`, how many of its sorted row are below it or, with `right`, not above it. A vector serves all."""

    def write(w: Writer, result: Tensor) -> None:
        with w.loops(x.shape, "parallel") as i:
            low, high = w.variable("low", 0), w.variable("high", rows.shape[-1])
            with w.repeat_while(low[()] < high[()]):
                middle = w.let("middle", (low[()] + high[()]) // 2)
                probe = rows[(*i[: rows.ndim - 1], middle)]
                with w.when(probe > x[i] if right else probe >= x[i]):
                    w.store(high, (), middle)
                with w.otherwise():
                    w.store(low, (), middle + 1)
            w.store(result, i, low[()])

    return procedure("search_sorted", [(x.shape, "int64")], write)[0]


def intersection_over_union(a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
    """Of two boxes, each given by its least corner and then its greatest."""

    def area(box: Sequence[Expr]) -> Expr:
        return maximum(box[2] - box[0], 0) * maximum(box[3] - box[1], 0)

    shared = area([*map(maximum, a[:2], b[:2]), *map(minimum, a[2:], b[2:])])
    return scalar.select(shared > 0, shared / (area(a) + area(b) - shared), 0)


def suppress_overlaps(
    boxes: Tensor, scores: Tensor, limit: Size, overlap: Operand, threshold: Operand | None, centred: bool
) -> tuple[Tensor, ...]:
    """Rows of (batch, class, box) for the boxes kept, and how many of the rows were filled."""
    require(boxes.ndim == scores.ndim == 3, "boxes must be (batch, box, 4) and scores (batch, class, box)")
    batches, classes, count = scores.shape
    for size, wanted in zip(boxes.shape, (batches, count, 4), strict=True):
        require_same(size, wanted, "the sizes of the boxes, and (batch, box, 4)")
    limit = arith.as_size(arith.minimum(arith.maximum(limit, 0), count))
    ranked, order = top_k(scores, count, 2)

    def corners(batch: Expr, box: Expr) -> list[Expr]:
        a, b, c, d = (boxes[batch, box, part] for part in range(4))
        if centred:
            return [a - c / 2, b - d / 2, a + c / 2, b + d / 2]
        return [minimum(a, c), minimum(b, d), maximum(a, c), maximum(b, d)]

    def write(w: Writer, rows: Tensor, total: Tensor) -> None:
        w.store(total, 0, 0)
        chosen = w.scratch("chosen", [limit, 4], boxes.dtype)
        with w.loops([batches, classes]) as (batch, kind):
            kept = w.variable("kept", 0)
            with w.loop("rank", count) as rank:
                with w.when((kept[()] < limit) & (threshold is None or ranked[batch, kind, rank] > threshold)):
                    box = w.let("box", scalar.subscript(order[batch, kind, rank]))
                    mine: list[Expr] = [w.let("corner", corner) for corner in corners(batch, box)]
                    other, clear = w.variable("other", 0), w.variable("clear", True, "bool")
                    with w.repeat_while(clear[()] & (other[()] < kept[()])):
                        theirs = [chosen[other[()], part] for part in range(4)]
                        w.store(clear, (), ~(intersection_over_union(mine, theirs) > maximum(overlap, 0)))
                        w.store(other, (), other[()] + 1)
                    with w.when(clear[()]):
                        for part, corner in enumerate(mine):
                            w.store(chosen, (kept[()], part), corner)
                        for part, value in enumerate((batch, kind, box)):
                            w.store(rows, (total[0], part), value)
                        w.store(kept, (), kept[()] + 1)
                        w.store(total, 0, total[0] + 1)

    return procedure("suppress_overlaps", [((batches * classes * limit, 3), "int64"), ((1,), "int64")], write)


def rank_rows(x: Tensor) -> Tensor:
    """For each row of a matrix, how many rows come before it in dictionary order."""
    (rows, width), other = x.shape, reduce.reduce_axis((0, x.shape[0]), "other")
    k = reduce.reduce_axis((0, width), "k")
    parting = compute(
        [rows, rows], lambda a, b: reduce.min(k.astype("int64"), k, where=~x[a, k].equal(x[b, k])), "parting"
    )

    def rank(row: Expr) -> Expr:
        at = scalar.subscript(parting[row, other])
        return reduce.sum(scalar.select(at < width, x[other, at] < x[row, at], False).astype("int64"), other)

    return compute([rows], rank, "rank")
