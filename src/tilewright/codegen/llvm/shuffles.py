"""Vector loads whose lanes are not side by side, made of a few wide loads and shuffles."""

from collections.abc import Callable, Sequence

from tilewright.codegen.llvm.builder import IrBuilder, IrValue, constant_vector
from tilewright.ir import arith
from tilewright.ir.expr import Expr, Size

Reader = Callable[[Expr, int], IrValue]  # So many elements, from an offset on.
MOST_WINDOWS = 4
_QUAD = 4


def shuffled_load(b: IrBuilder, read: Reader, offsets: Sequence[Expr], size: Size) -> IrValue | None:
    """The elements at `offsets`, all within a buffer of `size`. None if there is no better way than one by one."""
    distances = [arith.as_size(offset - offsets[0]) for offset in offsets]
    steps = [distance for distance in distances if isinstance(distance, int)]
    if len(steps) == len(offsets) and max(steps) - min(steps) < MOST_WINDOWS * len(offsets):
        return _from_windows(b, read, offsets[0] + min(steps), [step - min(steps) for step in steps], size)
    within = _place_in_block(offsets[0], _QUAD, size)
    if within is None or len(offsets) % _QUAD or not all(arith.same(distance % _QUAD, 0) for distance in distances):
        return None
    return _from_quads(b, [read(offset - within, _QUAD) for offset in offsets], within)


def _place_in_block(offset: Expr, block: int, size: Size) -> int | None:
    """Where `offset` lies in its aligned block, if that is known and the buffer is made of whole blocks."""
    within = arith.as_size(offset % block)
    return within if isinstance(within, int) and arith.same(size % block, 0) else None


def shuffle(b: IrBuilder, low: IrValue, high: IrValue, picks: Sequence[int]) -> IrValue:
    return b.emit(f"shufflevector {low}, {high}, {constant_vector(tuple(picks), 'i32')}", low.element, len(picks))


def _joined(b: IrBuilder, parts: Sequence[IrValue]) -> IrValue:
    """The vectors end to end. Their number is a power of two."""
    if len(parts) == 1:
        return parts[0]
    low, high = _joined(b, parts[: len(parts) // 2]), _joined(b, parts[len(parts) // 2 :])
    return shuffle(b, low, high, range(2 * low.lanes))


def interleave(b: IrBuilder, parts: Sequence[IrValue]) -> IrValue:
    """The first lane of each of the `parts`, then the second of each, and so on."""
    lanes, half = parts[0].lanes, 1 << ((len(parts) - 1).bit_length() - 1)
    filled = [*parts, *[parts[0]] * (2 * half - len(parts))]
    picks = [part * lanes + lane for lane in range(lanes) for part in range(len(parts))]
    return shuffle(b, _joined(b, filled[:half]), _joined(b, filled[half:]), picks)


def _from_windows(b: IrBuilder, read: Reader, first: Expr, steps: list[int], size: Size) -> IrValue:
    lanes, span = len(steps), max(steps) + 1
    for block in (lanes >> halvings for halvings in range(lanes.bit_length())):
        within = _place_in_block(first, block, size)
        if within is not None and within + span <= block:  # The same load then serves its neighbours too.
            whole = read(first - within, block)
            return shuffle(b, whole, whole, [within + step for step in steps])
    # The last window starts early, so that nothing past the last element is touched.
    width = min(lanes, 1 << (span.bit_length() - 1))
    starts = [*range(0, span - width, width), span - width]
    result = None
    for at, start in enumerate(starts):
        window = read(first + start, width)
        own = [start <= step < start + width and min(step // width, len(starts) - 1) == at for step in steps]
        part = shuffle(b, window, window, [step - start if mine else 0 for step, mine in zip(steps, own, strict=True)])
        result = shuffle(b, result, part, [lane + lanes * mine for lane, mine in enumerate(own)]) if result else part
    assert result is not None
    return result


def _from_quads(b: IrBuilder, quads: list[IrValue], column: int) -> IrValue:
    """One column of a four by four transposition. LLVM shares most of it with the other three, if they are near."""
    lanes, rows = len(quads), [_joined(b, quads[row::_QUAD]) for row in range(_QUAD)]

    def each_quad(*picks: int) -> list[int]:
        return [start + pick for start in range(0, lanes, _QUAD) for pick in picks]

    pair, side = column // 2 * 2, column % 2 * 2
    interleaved = each_quad(pair, lanes + pair, pair + 1, lanes + pair + 1)
    upper, lower = shuffle(b, rows[0], rows[1], interleaved), shuffle(b, rows[2], rows[3], interleaved)
    return shuffle(b, upper, lower, each_quad(side, side + 1, lanes + side, lanes + side + 1))
