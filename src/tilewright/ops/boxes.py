"""Detections held in a table of fixed height, (batch, row, fields), whose unused rows are -1."""

from collections.abc import Callable
from dataclasses import dataclass

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops.requirements import require
from tilewright.ops.selection import intersection_over_union, top_k
from tilewright.tensor import Tensor, compute
from tilewright.tensor.functions import maximum, minimum
from tilewright.tensor.procedure import Writer, procedure


@dataclass(frozen=True)
class Fields:
    """Where a row has its class (nowhere, if negative), its score and the first of its four corners."""

    kind: int = 0
    score: int = 1
    corners: int = 2


def chosen_rows(batches: Size, rows: Size, is_chosen: Callable[[Expr, Expr], Expr]) -> tuple[Tensor, ...]:
    """The chosen rows of each batch in order, then -1; and how many they are."""

    def write(w: Writer, positions: Tensor, counts: Tensor) -> None:
        with w.loop("batch", batches, "parallel") as batch:
            count = w.variable("count", 0)
            with w.loop("row", rows) as row:
                w.store(positions, (batch, row), -1)
                with w.when(is_chosen(batch, row)):
                    w.store(positions, (batch, count[()]), row)
                    w.store(count, (), count[()] + 1)
            w.store(counts, batch, count[()])

    return procedure("chosen_rows", [((batches, rows), "int32"), ((batches,), "int32")], write)


def rows_at(table: Tensor, positions: Tensor) -> Tensor:
    def element(batch: Expr, row: Expr, *field: Expr) -> Expr:
        at = scalar.subscript(positions[batch, row])
        return scalar.select(at >= 0, table[(batch, at, *field)], -1)

    return compute(table.shape, element, "rows")


def overlap(a: list[Expr], b: list[Expr]) -> Expr:
    """Intersection over union, of boxes given by two opposite corners."""

    def ordered(box: list[Expr]) -> list[Expr]:
        return [*map(minimum, box[:2], box[2:]), *map(maximum, box[:2], box[2:])]

    return intersection_over_union(ordered(a), ordered(b))


def surviving_rows(
    table: Tensor, counts: Tensor, fields: Fields, threshold: float, considered: int, most: int, across_kinds: bool
) -> Tensor:
    """The first `counts` rows by falling score, with -1 for each that overlaps a better survivor by `threshold`.

    `considered` and `most` limit the candidates and the survivors, unless they are negative.
    """
    require(table.ndim == 3 and counts.ndim == 1, "the boxes must be (batch, row, fields), with a count for each batch")
    batches, rows, width = table.shape
    require(arith.index(width) > max(fields.kind, fields.score, fields.corners + 3), "a row has only {} fields", width)

    def score(batch: Expr, row: Expr) -> Expr:
        return scalar.select(row < scalar.subscript(counts[batch]), table[batch, row, fields.score], -1)

    ranked, order = top_k(compute([batches, rows], score, "scores"), rows, 1)

    def write(w: Writer, result: Tensor) -> None:
        with w.loop("batch", batches, "parallel") as batch:
            kept = w.variable("kept", 0)

            def corners(row: Expr) -> list[Expr]:
                return [table[batch, row, fields.corners + part] for part in range(4)]

            with w.loop("rank", rows) as rank:
                row = w.let("row", scalar.subscript(order[batch, rank]))
                kind = table[batch, row, max(fields.kind, 0)]
                tests = [ranked[batch, rank] > 0, fields.kind < 0 or kind >= 0]
                tests += [considered <= 0 or rank < considered, most <= 0 or kept[()] < most]
                clear, better = w.variable("clear", scalar.all_of(tests), "bool"), w.variable("better", 0)
                with w.repeat_while(clear[()] & (better[()] < rank)):
                    other = w.let("other", scalar.subscript(result[batch, better[()]]))
                    with w.when(other >= 0):
                        alike = across_kinds or fields.kind < 0 or kind.equal(table[batch, other, fields.kind])
                        w.store(clear, (), ~((overlap(corners(row), corners(other)) >= threshold) & alike))
                    w.store(better, (), better[()] + 1)
                w.store(result, (batch, rank), scalar.select(clear[()], row, -1))
                w.store(kept, (), kept[()] + scalar.select(clear[()], 1, 0))

    return procedure("surviving_rows", [((batches, rows), "int32")], write)[0]
