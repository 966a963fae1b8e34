"""The pieces of attention that are not plain matrix products. Tensors are (batch, heads, position, feature)."""

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops.requirements import failure, require, require_same
from tilewright.tensor import Tensor, compute
from tilewright.tensor.procedure import Writer, procedure


def rotate(x: Tensor, cosines: Tensor, sines: Tensor, positions: Tensor, interleaved: bool) -> Tensor:
    """Turns pairs of features by the angles of their (batch, position); features beyond the tables stay."""
    half = cosines.shape[1]
    require(2 * half <= x.shape[3], "tables of {} sines and cosines are wider than half a head of {}", half, x.shape[3])
    for size, wanted in zip((*sines.shape, *positions.shape), (*cosines.shape, x.shape[0], x.shape[2]), strict=True):
        require_same(size, wanted, "the sizes of the tables and positions, and those that the input calls for,")

    def element(b: Expr, h: Expr, s: Expr, d: Expr) -> Expr:
        pair, side = (d // 2, d % 2) if interleaved else (d % half, d // half)
        row, other = scalar.subscript(positions[b, s]), x[b, h, s, d + (1 - 2 * side) * (1 if interleaved else half)]
        turned = x[b, h, s, d] * cosines[row, pair] + scalar.select(side < 1, -other, other) * sines[row, pair]
        turned = scalar.select(
            (row >= 0) & (row < cosines.shape[0]),
            turned,
            failure(x.dtype, "a position is out of range: {} in tables of {}", row, cosines.shape[0]),
        )
        return scalar.select(d < 2 * half, turned, x[b, h, s, d])

    return compute(x.shape, element, "rotated")


def horizons(lasts: Tensor, length: Size, total: Size) -> Tensor:
    """The (batch, length) position of the last key that each query sees, given each sequence's last among `total`.

    A first prompt, which is all `total` keys long, may be padded on the right. Anything later ends at its last key.
    """
    is_first = arith.index(total).equal(length)

    def write(w: Writer, result: Tensor) -> None:
        with w.loop("sequence", lasts.shape[0]) as b:
            last, least = w.let("last", scalar.subscript(lasts[b])), scalar.select(is_first, 0, length - 1)
            with w.when((last < least) | (last >= total)):
                w.fail("an entry of seqlens_k is out of range: {} is not from {} to {}", last, least, total - 1)
            with w.loop("query", length) as s:
                w.store(result, (b, s), scalar.select(is_first, arith.minimum(s, last), last + 1 - length + s))

    return procedure("horizons", [((lasts.shape[0], length), lasts.dtype)], write)[0]


def extend_cache(past: Tensor, new: Tensor, starts: Tensor, length: int | Expr) -> Tensor:
    """For each batch, `past` up to its start, then `new`, then zeros up to `length`."""

    def element(b: Expr, h: Expr, t: Expr, d: Expr) -> Expr:
        step = t - scalar.subscript(starts[b])
        return scalar.select(step < 0, past[b, h, t, d], scalar.select(step < new.shape[2], new[b, h, step, d], 0))

    for dim in (0, 1, 3):
        require_same(past.shape[dim], new.shape[dim], "the sizes of the cache and of the new keys and values")
    return compute([*new.shape[:2], length, new.shape[3]], element, "cache")
