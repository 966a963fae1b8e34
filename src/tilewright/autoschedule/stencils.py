"""Register tiles for a reduction that is no contraction, such as a depthwise convolution or a pool."""

from tilewright.autoschedule.choices import Choices
from tilewright.autoschedule.view import View
from tilewright.ir import arith
from tilewright.ir.expr import Size
from tilewright.lower.nests import Loop

_SMALL_WINDOW = 9
_SUMS_IN_FLIGHT = 8  # That keep two units busy, if a multiply-add takes four cycles.


def _window_steps(view: View, row: Loop) -> list[Size | None]:
    """How far each window that slides with `row` moves at a time."""
    return [
        arith.stride(index, row.var)
        for access in view.operands
        for index in access.indices
        if row.var in index.vars and any(loop.var in index.vars for loop in view.reducing)
    ]


def tiled_row(view: View, rows: list[Loop], vectors: int, choices: Choices, knob: str) -> Loop | None:
    """The loop whose neighbours share a tile, in rows of that many `vectors`."""
    above, last = [None, None, *rows][-2:]
    if last is None or last.var in view.range_vars:
        return None
    if above is None or above.var in view.range_vars or vectors < 2 or not (steps := _window_steps(view, above)):
        return last
    # Tiles of pixels above one another walk the image's rows in order, which prefetchers follow if those are few.
    few_rows = view.extent(*view.reducing) <= _SMALL_WINDOW and set(steps) == {1}
    pays = few_rows and view.is_root and vectors > 4 and view.extent(above) >= 8 and view.exceeds_cache(view.store)
    return above if choices.pick(f"{knob}.upright", [pays, not pays]) else last


def tile_shapes(view: View, row: Loop | None, vectors: int) -> list[tuple[int, int]]:
    """The likely numbers of rows and of vectors in a tile, best first."""
    registers = view.setting.target.instructions.registers // len(view.nest.sources)
    flat = [(1, count) for count in (4, 8, 2, 1) if count <= max(1, min(vectors, registers // 2))]
    if row is None:
        return flat
    extent, windowed, best = view.extent(row), bool(_window_steps(view, row)), registers // 4
    if windowed and len(view.operands) > 1:
        best = min(_SUMS_IN_FLIGHT, registers // 2)
    heights = sorted(
        range(2, min(extent, registers // 2) + 1),
        key=lambda n: (extent % n > 0) * 2.5 + abs(n - best) * (n < extent),
    )
    tall = [(height, 1) for height in heights[:4]]
    tall += [(height, 2) for height in heights[:6] if vectors > 1 and height <= registers // 4]
    return tall + flat if windowed or vectors < 4 else flat + tall[:2]
