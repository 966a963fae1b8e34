"""The geometry of sliding windows, shared by every convolution and pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.ir import arith
from tilewright.ir.expr import Expr, Size, Var
from tilewright.ops import shapes
from tilewright.ops.requirements import require
from tilewright.tensor import Tensor
from tilewright.tensor.reductions import reduce_axis


@dataclass(frozen=True)
class Window:
    """How a window slides along one axis of `size`, padded by `before` and `after`, to `count` places."""

    size: Size
    kernel: int
    stride: int
    dilation: int
    before: Size
    after: Size
    count: Size

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def overhang(self) -> Size:
        """How far past the input the last window reaches."""
        reach = (self.count - 1) * self.stride + self.span - self.before - self.size
        return (
            arith.as_size(arith.maximum(reach, 0))
            if isinstance(reach, int)
            else self.after + self.stride - 1
            if self._is_ceiled
            else self.after
        )

    @property
    def _is_ceiled(self) -> bool:
        return not arith.same(self.count, (self.size + self.before + self.after - self.span) // self.stride + 1)

    def tap(self, place: Expr, step: Expr) -> Expr:
        """The position in the padded input."""
        return place * self.stride + step * self.dilation


def slide(
    size: Size,
    kernel: int,
    stride: int = 1,
    dilation: int = 1,
    pads: Sequence[Size] = (0, 0),
    mode: str = "NOTSET",
    ceil: bool = False,
    least: int = 1,
) -> Window:
    """`mode` is ONNX's `auto_pad`. With `ceil`, a last partial window counts if it starts inside the input.

    It is an error if there are fewer than `least` places.
    """
    require(min(stride, dilation) >= 1 and kernel >= 1, "kernel sizes, strides and dilations must be positive")
    span = (kernel - 1) * dilation + 1
    before, after = (0, 0) if mode == "VALID" else pads
    if mode in ("SAME_UPPER", "SAME_LOWER"):
        count = arith.ceildiv(size, stride)
        total = arith.as_size(arith.maximum((count - 1) * stride + span - size, 0))
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        return Window(size, kernel, stride, dilation, before, total - before, count)
    require(mode in ("NOTSET", "VALID"), f"{mode!r} is not a padding mode")
    require(arith.minimum(before, after) >= 0, "pads cannot be negative")
    room = size + before + after - span
    count = room // stride + 1
    if ceil and mode == "NOTSET":
        count = arith.minimum(arith.ceildiv(room, stride) + 1, arith.ceildiv(size + before, stride))
    require(
        count >= least,
        "a window of {} does not fit in a dimension of {} with its padding of {}",
        span,
        size,
        before + after,
    )
    return Window(size, kernel, stride, dilation, before, after, arith.as_size(count))


def window_axes(windows: Sequence[Window]) -> list[Var]:
    return [reduce_axis((0, window.kernel), f"tap{dim}") for dim, window in enumerate(windows)]


def channels_last(x: Tensor) -> Tensor:
    return shapes.transpose(x, [0, *range(2, x.ndim), 1])


def channels_first(x: Tensor) -> Tensor:
    return shapes.transpose(x, [0, x.ndim - 1, *range(1, x.ndim - 1)])


def padded(x: Tensor, windows: Sequence[Window], fill: Any = 0) -> Tensor:
    """`x` with its channels last, and enough padding for every window."""
    before, after = [0, *(w.before for w in windows), 0], [0, *(w.overhang for w in windows), 0]
    return shapes.pad(channels_last(x), before, after, fill=fill)
