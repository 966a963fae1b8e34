"""The gradients of a convolution, written as contractions with no zeros in them.

`windows` are those of the convolution: they slide over its input to give its result, whose gradient is `grad`.
"""

import itertools
from collections.abc import Sequence

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import shapes
from tilewright.ops.windows import Window, channels_first, channels_last, padded
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce


def mirrored(weights: Tensor, groups: int) -> Tensor:
    """The weights of the convolution that undoes the direction of one with `weights`, at a stride of one."""
    (filters, depth, *kernel), each = weights.shape, weights.shape[0] // groups

    def element(c: Expr, k: Expr, *tap: Expr) -> Expr:
        flipped = (size - 1 - at for size, at in zip(kernel, tap, strict=True))
        return weights[(c // depth * each + k, c % depth, *flipped)]

    return compute([depth * groups, filters // groups, *kernel], element, "mirrored")


def input_gradient_by_phases(grad: Tensor, weights: Tensor, windows: Sequence[Window], groups: int) -> Tensor:
    """For windows with no dilation. A *phase* is the inputs whose positions leave one remainder by the stride.

    Each phase meets its own few taps, and is a small convolution of its own.
    """
    (filters, depth), batch = weights.shape[:2], grad.shape[0]
    counts = [arith.ceildiv(w.size, w.stride) for w in windows]
    before: list[Size] = [arith.as_size(arith.maximum((w.kernel - 1 - w.before) // w.stride, 0)) for w in windows]
    after: list[Size] = [
        n + (w.stride - 1 + w.before) // w.stride - w.count for n, w in zip(counts, windows, strict=True)
    ]
    source = shapes.pad(channels_last(grad), [0, *before, 0], [0, *after, 0])
    k = reduce.reduce_axis((0, filters // groups), "k")

    def phase(remainders: Sequence[int]) -> Tensor | None:
        shifted = [rest + w.before for rest, w in zip(remainders, windows, strict=True)]
        reach = [arith.ceildiv(w.kernel - at % w.stride, w.stride) for at, w in zip(shifted, windows, strict=True)]
        if any(arith.same(count, 0) for count in reach):
            return None
        steps = [reduce.reduce_axis((0, count), f"tap{dim}") for dim, count in enumerate(reach)]

        def weight(*i: Expr) -> Expr:
            *step, own, c = i
            taps = (at % w.stride + n * w.stride for at, w, n in zip(shifted, windows, step, strict=True))
            return weights[(c // depth * (filters // groups) + own, c % depth, *taps)]

        def element(n: Expr, *rest: Expr) -> Expr:
            *place, c = rest
            parts = zip(place, shifted, windows, steps, before, strict=True)
            origin = [spot + at // w.stride - step + low for spot, at, w, step, low in parts]
            value = source[(n, *origin, c // depth * (filters // groups) + k)]
            return reduce.sum(value * own[(*steps, k, c)], [*steps, k])

        own = compute([*reach, filters // groups, depth * groups], weight, "phase_weights")
        return compute([batch, *counts, depth * groups], element, "phase")

    phases = {rests: phase(rests) for rests in itertools.product(*(range(w.stride) for w in windows))}

    def interleaved(n: Expr, *rest: Expr) -> Expr:
        *spot, c = rest
        value = scalar.const(0, grad.dtype)
        for rests, part in phases.items():
            here = scalar.all_of((at % w.stride).equal(r) for at, w, r in zip(spot, windows, rests, strict=True))
            place = [at // w.stride for at, w in zip(spot, windows, strict=True)]
            value = value if part is None else scalar.select(here, part[(n, *place, c)], value)
        return value

    return channels_first(compute([batch, *(w.size for w in windows), depth * groups], interleaved, "input_gradient"))


def weight_gradient(x: Tensor, grad: Tensor, windows: Sequence[Window], groups: int) -> Tensor:
    """The sum, over the batch and the places, of what each tap read times the gradient there."""
    batch, filters, depth, rank = x.shape[0], grad.shape[1], x.shape[1] // groups, len(windows)
    source, outer = padded(x, windows), channels_last(grad)
    places = [reduce.reduce_axis((0, w.count), f"place{dim}") for dim, w in enumerate(windows)]
    sample, shape = reduce.reduce_axis((0, batch), "sample"), [*(w.kernel for w in windows), depth, filters]

    def term(n: Expr, *rest: Expr) -> Expr:
        *taps, c, k = rest
        channel = c if groups == 1 else k // (filters // groups) * depth + c
        return source[(n, *map(Window.tap, windows, places, taps), channel)] * outer[(n, *places, k)]

    if groups > 1 and arith.same(depth, 1):  # So little arithmetic that each sample had better be finished in cache.
        each = compute([batch, *shape], lambda *i: reduce.sum(term(*i), places), "sample_gradient")
        total = compute(shape, lambda *i: reduce.sum(each[(sample, *i)], sample), "weight_gradient")
    else:
        total = compute(shape, lambda *i: reduce.sum(term(sample, *i), [sample, *places]), "weight_gradient")
    return shapes.transpose(total, [rank + 1, rank, *range(rank)])
