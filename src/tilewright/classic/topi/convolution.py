"""The convolutions of `topi.nn`.

People schedule these by hand, so they keep their old stages: one that pads, then one that sums.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from tilewright import te
from tilewright.classic.errors import ClassicValueError, UnsupportedError
from tilewright.classic.topi.elementwise import cast
from tilewright.classic.topi.nn import pad
from tilewright.classic.topi.utils import const_matrix, each_axis, get_const_tuple, get_pad_tuple, tagged
from tilewright.driver.ignored import warn_ignored
from tilewright.ir.expr import Expr
from tilewright.ops import convolution, shapes, winograd
from tilewright.ops.requirements import require, require_same
from tilewright.ops.windows import Window, slide
from tilewright.tensor import Tensor

_KERNEL_LAYOUTS = {"NCHW": "OIHW", "NHWC": "HWIO", "HWCN": "HWIO", "NCW": "OIW", "NWC": "WIO"}
_KERNEL_LAYOUTS |= {"NCDHW": "OIDHW", "NDHWC": "DHWIO"}
_POINTS = [Fraction(point) for point in (0, -1, 1, "1/2", -2, 2, "-1/2", "-1/4", 4, "1/4", -4, "3/4", "-4/3")]


def _windows(sizes: Sequence[Any], sides: Sequence[Any], strides: Any, padding: Any, dilation: Any) -> list[Window]:
    rank = len(sizes)
    steps, gaps = each_axis(strides, rank), each_axis(dilation, rank)
    pads = get_pad_tuple(padding, [(side - 1) * gap + 1 for side, gap in zip(sides, gaps, strict=True)])
    return [slide(sizes[dim], sides[dim], steps[dim], gaps[dim], pads[dim::rank]) for dim in range(rank)]


@tagged()
def _convolve(
    data: Tensor, kernel: Tensor, geometry: Sequence[Any], groups: int | None, layouts: Sequence[str], out_dtype: Any
) -> Tensor:
    """A convolution.

    `geometry` is the strides, padding and dilation. With no `groups` it is depthwise: O counts the channels.
    """
    layout, kernel_layout = layouts[0], layouts[1] or _KERNEL_LAYOUTS.get(layouts[0], "")
    if layout not in _KERNEL_LAYOUTS or sorted(kernel_layout) != sorted(_KERNEL_LAYOUTS[layout]):
        raise UnsupportedError(f"the layout {layout!r}", f"use one of {', '.join(_KERNEL_LAYOUTS)}")
    require(data.ndim == kernel.ndim == len(layout), f"{data} and {kernel} do not fit the layout {layout}")
    sizes, sides = dict(zip(layout, data.shape, strict=True)), dict(zip(kernel_layout, kernel.shape, strict=True))
    space = [axis for axis in layout if axis in "DHW"]
    windows = dict(zip(space, _windows([sizes[a] for a in space], [sides[a] for a in space], *geometry), strict=True))
    require_same(sizes["C"], sides["I"] * groups if groups else sides["O"], "the channels of the data and the kernel")
    require(sides["O"] % (groups or 1) == 0, f"{sides['O']} filters cannot be divided into {groups} groups")
    before, after = ([getattr(windows.get(axis), side, 0) for axis in layout] for side in ("before", "after"))
    padded, dtype = pad(data, before, after, name="pad_temp"), out_dtype or data.dtype
    names = {"I": "rc", "D": "rz", "H": "ry", "W": "rx"}
    over = {a: te.reduce_axis((0, sides[a]), names[a]) for a in kernel_layout if a in space or (a == "I" and groups)}

    def element(*i: Expr) -> Expr:
        at = dict(zip(layout, i, strict=True))
        if groups:
            channel, which = at["C"] // (sides["O"] // groups) * sides["I"] + over["I"], {"O": at["C"]}
        else:
            channel, which = at["C"] // sides["I"], {"O": at["C"] // sides["I"], "I": at["C"] % sides["I"]}
        source = at | {"C": channel} | {axis: window.tap(at[axis], over[axis]) for axis, window in windows.items()}
        value, weight = padded[[source[a] for a in layout]], kernel[[(over | which)[a] for a in kernel_layout]]
        return te.sum(value.astype(dtype) * weight.astype(dtype), list(over.values()))

    counts = sizes | {"C": sides["O"] * (1 if groups else sides["I"])} | {a: w.count for a, w in windows.items()}
    name = f"{'' if groups == 1 else 'group_' if groups else 'depthwise_'}conv{len(space)}d_{layout.lower()}"
    return te.compute([counts[axis] for axis in layout], element, name, name)


def conv2d(
    input: Tensor,
    filter: Tensor,
    strides: Any,
    padding: Any,
    dilation: Any,
    data_layout: str = "NCHW",
    kernel_layout: str | None = "",
    out_dtype: str | None = None,
    *,
    layout: str | None = None,
) -> Tensor:
    if kernel_layout and not kernel_layout.isupper():  # Until 0.10, the dtype came in its place.
        kernel_layout, out_dtype = "", kernel_layout
    layouts = layout or data_layout, kernel_layout or ""
    return _convolve(input, filter, (strides, padding, dilation), 1, layouts, out_dtype)


def conv1d(
    data: Tensor,
    kernel: Tensor,
    strides: Any = 1,
    padding: Any = "VALID",
    dilation: Any = 1,
    data_layout: str = "NCW",
    kernel_layout: str = "",
    out_dtype: str | None = None,
) -> Tensor:
    return conv2d(data, kernel, strides, padding, dilation, data_layout, kernel_layout, out_dtype)


def _fixed(layout: str, kernel_layout: str = "", groups: int | None = 1) -> Any:
    def apply(
        Input: Tensor,
        Filter: Tensor,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        out_dtype: str | None = None,
        *,
        strides: Any = 1,
    ) -> Tensor:
        geometry = strides if stride is None else stride, padding, dilation
        return _convolve(Input, Filter, geometry, groups, (layout, kernel_layout), out_dtype)

    return apply


def _grouped(layout: str) -> Any:
    def apply(
        Input: Tensor, Filter: Tensor, stride: Any, padding: Any, dilation: Any, groups: Any = 1, out_dtype: Any = None
    ) -> Tensor:
        if not isinstance(groups, int):  # The three-dimensional ones once had no groups.
            groups, out_dtype = 1, groups
        return _convolve(Input, Filter, (stride, padding, dilation), groups, (layout, ""), out_dtype)

    return apply


conv2d_nchw, conv2d_nhwc, conv2d_hwcn, conv1d_ncw, conv1d_nwc = map(_fixed, ("NCHW", "NHWC", "HWCN", "NCW", "NWC"))
depthwise_conv2d_nchw, depthwise_conv2d_nhwc = _fixed("NCHW", "OIHW", None), _fixed("NHWC", "HWOI", None)
group_conv2d_nchw, group_conv2d_nhwc, conv3d_ncdhw, conv3d_ndhwc = map(_grouped, ("NCHW", "NHWC", "NCDHW", "NDHWC"))


@tagged("conv2d_transpose_nchw")
def conv2d_transpose_nchw(
    Input: Tensor, Filter: Tensor, strides: Any, padding: Any, out_dtype: str, output_padding: Any = 0
) -> Tensor:
    sides, steps, extra = get_const_tuple(Filter.shape[2:]), each_axis(strides, 2), each_axis(output_padding, 2)
    pads = get_pad_tuple(padding, sides)
    windows = []
    for dim, count in enumerate(Input.shape[2:]):
        size = (count - 1) * steps[dim] + sides[dim] - sum(pads[dim::2]) + extra[dim]
        windows.append(Window(size, sides[dim], steps[dim], 1, pads[dim], pads[dim + 2], count))
    return convolution.convolve_transposed(cast(Input, out_dtype), cast(Filter, out_dtype), windows)


def winograd_transform_matrices(tile_size: int, kernel_size: int, out_dtype: str) -> tuple[Tensor, ...]:
    """A, B and G, such that a tile of the output is `A.T @ ((G @ g @ G.T) * (B.T @ d @ B)) @ A`."""
    if not (2 <= tile_size <= 8 and 3 <= kernel_size <= 7):
        raise ClassicValueError(
            f"Winograd takes tiles of 2 to 8 and kernels of 3 to 7, not {tile_size} and {kernel_size}"
        )
    output, weight, data = winograd.toom_cook(_POINTS[: tile_size + kernel_size - 2], int(kernel_size))
    if weight[0, 0] < 0:  # The usual convention.
        weight[0], data[0] = 0 - weight[0], 0 - data[0]
    return tuple(const_matrix(m.astype(out_dtype), name) for m, name in ((output.T, "A"), (data.T, "B"), (weight, "G")))


@tagged("conv2d_winograd")
def _conv2d_winograd_nhwc_impl(
    data: Tensor,
    weight: Tensor,
    strides: Any,
    padding: Any,
    dilation: Any,
    out_dtype: str,
    tile_size: int,
    pre_computed: bool = False,
    *layout_rewriting: Any,
    **more_rewriting: Any,
) -> Tensor:
    rewritten = next(filter(None, (*layout_rewriting, *more_rewriting.values())), None)
    warn_ignored("Winograd", "weights keep their layout", rewritten_layout=rewritten)
    if pre_computed or tile_size not in winograd.TILE_SIZES:
        raise UnsupportedError(
            "Winograd with transformed weights" if pre_computed else f"the Winograd tile {tile_size}",
            f"pass the plain 3x3 weights, and a tile from {winograd.TILE_SIZES}",
        )
    windows = _windows(data.shape[1:3], weight.shape[:2], strides, padding, dilation)
    require(all((w.kernel, w.stride) == (3, 1) for w in windows), "Winograd needs a 3x3 kernel and a stride of 1")
    x, w = shapes.transpose(cast(data, out_dtype), [0, 3, 1, 2]), shapes.transpose(weight, [3, 2, 0, 1])
    return shapes.transpose(winograd.convolve(x, w, windows, tile_size), [0, 2, 3, 1])


def conv2d_winograd_nhwc(
    data: Tensor, weight: Tensor, strides: Any, padding: Any, dilation: Any, out_dtype: str, *args: Any, **kwargs: Any
) -> Tensor:
    return _conv2d_winograd_nhwc_impl(data, weight, strides, padding, dilation, out_dtype, 4, *args, **kwargs)
