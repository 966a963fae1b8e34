"""The Relay operators that are plain formulas, under Relay's signatures. Most are `topi`'s as they stand.

A parameter that is annotated with `Tensor` takes an expression. The others are attributes.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tilewright import te
from tilewright.classic.errors import ClassicValueError
from tilewright.classic.topi import elementwise, image, nn, transform, vision
from tilewright.classic.topi.utils import in_layout
from tilewright.ir import arith, scalar
from tilewright.ops import reductions, shapes
from tilewright.ops.requirements import axis_of, require, require_same
from tilewright.tensor import Tensor

_UNARY = """abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp floor isfinite isinf isnan log log10
    log2 logical_not negative round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc"""
_BINARY = """add bitwise_and bitwise_or bitwise_xor divide equal floor_divide floor_mod greater greater_equal left_shift
    less less_equal logical_and logical_or logical_xor maximum minimum mod multiply not_equal power right_shift
    subtract"""


def _unary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(data: Tensor) -> Tensor:
        return function(data)

    return apply


def _binary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(lhs: Tensor, rhs: Tensor) -> Tensor:
        require(lhs.dtype == rhs.dtype, f"its operands are {lhs.dtype} and {rhs.dtype}; cast one of them")
        return function(lhs, rhs)

    return apply


def _axes(data: Tensor, axis: Any, exclude: bool = False) -> list[int]:
    listed = range(data.ndim) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    named = {axis_of(dim, data.ndim) for dim in listed}
    return [dim for dim in range(data.ndim) if axis is None or (dim in named) != exclude]


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(data: Tensor, axis: Any = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
        return function(data, _axes(data, axis, exclude), keepdims)

    return apply


def _position(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(
        data: Tensor, axis: Any = None, keepdims: bool = False, exclude: bool = False, select_last_index: bool = False
    ) -> Tensor:
        return function(data, _axes(data, axis, exclude), keepdims, select_last_index)

    return apply


def _spread(finish: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def apply(
        data: Tensor, axis: Any = None, keepdims: bool = False, exclude: bool = False, unbiased: bool = False
    ) -> Tensor:
        axes = _axes(data, axis, exclude)
        gaps = elementwise.subtract(data, reductions.mean(data, axes))
        count = scalar.cast(arith.product(data.shape[dim] for dim in axes) - int(unbiased), data.dtype)
        return finish(elementwise.divide(elementwise.sum(elementwise.multiply(gaps, gaps), axes, keepdims), count))

    return apply


def _like(data: Tensor, vector: Tensor, axis: int) -> Tensor:
    """A vector that broadcasts along an axis of `data`."""
    require(vector.ndim == 1, f"{vector} must be a vector")
    require_same(vector.shape[0], data.shape[axis], "the lengths of the vector and of its axis")
    return shapes.reshape(vector, shapes.replaced([1] * data.ndim, axis_of(axis, data.ndim), vector.size))


def _filling(value: int) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def of_shape(shape: Any, dtype: str) -> Tensor:
        return elementwise.full(shape, dtype, value)

    return of_shape, _unary(lambda data: elementwise.full_like(data, value))


def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return elementwise.where(elementwise.cast(condition, "bool"), x, y)


def clip(a: Tensor, a_min: float, a_max: float) -> Tensor:
    return elementwise.clip(a, a_min, a_max)


def full(fill_value: Tensor, shape: Any = (), dtype: str = "") -> Tensor:
    return transform.broadcast_to(elementwise.cast(fill_value, dtype or fill_value.dtype), shape)


def full_like(data: Tensor, fill_value: Tensor) -> Tensor:
    return full(fill_value, data.shape, data.dtype)


def reshape(data: Tensor, newshape: Any, allowzero: bool = False) -> Tensor:
    """In a shape, 0 copies a size, -1 is the rest, -2 copies all others, -3 joins two, and -4 splits one in two."""
    wanted, old, new = list(newshape) if isinstance(newshape, Sequence) else [newshape], list(data.shape), list[Any]()
    while wanted:
        code = wanted.pop(0)
        taken = len(old) if code == -2 else 2 if code == -3 else 1
        used, old = old[:taken], old[taken:]
        require(len(used) == taken or code in (-1, -2) or code > 0, f"{newshape} asks for more axes than {data} has")
        if code == -4:
            a, b, *wanted = wanted
            new += [used[0] // b if a == -1 else a, used[0] // a if b == -1 else b]
        else:
            new += [arith.product(used)] if code == -3 else used if code == -2 or code == 0 == allowzero else [code]
    known = arith.product(size for size in new if not arith.same(size, -1))
    return shapes.reshape(data, [arith.as_size(data.size // known) if arith.same(size, -1) else size for size in new])


def reshape_like(data: Tensor, shape_like: Tensor) -> Tensor:
    return shapes.reshape(data, shape_like.shape)


def broadcast_to_like(data: Tensor, broadcast_type: Tensor) -> Tensor:
    return transform.broadcast_to(data, broadcast_type.shape)


def collapse_sum_like(data: Tensor, collapse_type: Tensor) -> Tensor:
    return elementwise.collapse_sum(data, collapse_type.shape)


def slice_like(data: Tensor, shape_like: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    dims = _axes(data, axes)[: shape_like.ndim]
    return transform.strided_slice(data, [0] * len(dims), [shape_like.shape[dim] for dim in dims], axes=dims)


def concatenate(data: Sequence[Tensor], axis: int) -> Tensor:
    require(len({part.dtype for part in data}) == 1, "its tensors must have one dtype")
    return transform.concatenate(data, axis)


def one_hot(indices: Tensor, on_value: float, off_value: float, depth: int, axis: int, dtype: str) -> Tensor:
    return transform.one_hot(indices, on_value, off_value, depth, axis, dtype)


def take(data: Tensor, indices: Tensor, axis: int | None = None, batch_dims: int = 0, mode: str = "clip") -> Tensor:
    return transform.take(data, indices, axis, batch_dims, mode)


def adv_index(inputs: Sequence[Tensor]) -> Tensor:
    return transform.adv_index(inputs[0], inputs[1:])


def argsort(data: Tensor, axis: int = -1, is_ascend: bool = True, dtype: str = "int32") -> Tensor:
    return transform.argsort(data, None, axis, is_ascend, dtype)


def topk(
    data: Tensor, k: int = 1, axis: int = -1, ret_type: str = "both", is_ascend: bool = False, dtype: str = "int32"
) -> Any:
    return transform.topk(data, k, axis, ret_type, is_ascend, dtype)


def einsum(data: Sequence[Tensor], equation: str) -> Tensor:
    return transform.einsum(equation, *data)


def bias_add(data: Tensor, bias: Tensor, axis: int = 1) -> Tensor:
    return elementwise.add(data, _like(data, bias, axis))


def leaky_relu(data: Tensor, alpha: float = 0.01) -> Tensor:
    return nn.leaky_relu(data, alpha)


def prelu(data: Tensor, alpha: Tensor, axis: int = 1) -> Tensor:
    return nn.prelu(data, alpha, axis)


def dropout(data: Tensor, rate: float = 0.5) -> Tensor:
    del rate  # Inference drops nothing.
    return shapes.identity(data)


def pad(data: Tensor, pad_width: Sequence[Sequence[int]], pad_value: float = 0, pad_mode: str = "constant") -> Tensor:
    require(len(pad_width) == data.ndim, f"padding {data} takes {data.ndim} pairs")
    if pad_mode not in ("constant", "edge", "reflect"):
        raise ClassicValueError(f'pad_mode is "constant", "edge" or "reflect", not {pad_mode!r}')
    before, after = zip(*pad_width, strict=True)
    return shapes.pad(data, before, after, pad_mode, scalar.cast(pad_value, data.dtype))


def _normalised(
    data: Tensor, plain: Tensor, gamma: Tensor, beta: Tensor, axis: int, center: bool, scale: bool
) -> Tensor:
    scaled = elementwise.multiply(plain, _like(data, gamma, axis)) if scale else plain
    return elementwise.add(scaled, _like(data, beta, axis)) if center else scaled


def layer_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    axis: int = -1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Tensor:
    plain = reductions.standardise(data, _axes(data, axis), epsilon)[0]
    return _normalised(data, plain, gamma, beta, axis, center, scale)


def instance_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Tensor:
    plain = reductions.standardise(data, _axes(data, [0, axis], True), epsilon)[0]
    return _normalised(data, plain, gamma, beta, axis, center, scale)


def group_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    num_groups: int,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Tensor:
    dim = axis_of(axis, data.ndim)
    grouped = shapes.reshape(data, shapes.replaced(data.shape, dim, num_groups, data.shape[dim] // num_groups))
    plain = reductions.standardise(grouped, _axes(grouped, [0, dim], True), epsilon)[0]
    return _normalised(data, shapes.reshape(plain, data.shape), gamma, beta, axis, center, scale)


def l2_normalize(data: Tensor, eps: float, axis: Any = None) -> Tensor:
    squares = elementwise.sum(elementwise.multiply(data, data), _axes(data, axis), True)
    return elementwise.divide(data, elementwise.sqrt(elementwise.maximum(squares, eps)))


def lrn(data: Tensor, size: int = 5, axis: int = 1, bias: float = 2, alpha: float = 1e-5, beta: float = 0.75) -> Tensor:
    dim, tap = axis_of(axis, data.ndim), te.reduce_axis((0, size), "tap")
    margins = shapes.replaced([0] * data.ndim, dim, size // 2)
    squares = shapes.pad(elementwise.multiply(data, data), margins, margins)
    sums = te.compute(data.shape, lambda *i: te.sum(squares[shapes.replaced(i, dim, i[dim] + tap)], tap), "sums")
    return te.compute(data.shape, lambda *i: data[i] / te.power(bias + alpha * sums[i] / size, beta), "lrn")


def upsampling(
    data: Tensor,
    scale_h: float = 1,
    scale_w: float = 1,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Tensor:
    return nn.upsampling(data, scale_h, scale_w, layout, method, align_corners)


def depth_to_space(data: Tensor, block_size: int, layout: str = "NCHW", mode: str = "DCR") -> Tensor:
    def operate(x: Tensor) -> Tensor:
        (n, c, h, w), b = x.shape, block_size
        parts, order = (
            ([b, b, c // b**2], [0, 3, 4, 1, 5, 2]) if mode == "DCR" else ([c // b**2, b, b], [0, 1, 4, 2, 5, 3])
        )
        return shapes.reshape(
            shapes.transpose(shapes.reshape(x, [n, *parts, h, w]), order), [n, c // b**2, h * b, w * b]
        )

    return in_layout(data, layout, operate)


def space_to_depth(data: Tensor, block_size: int, layout: str = "NCHW") -> Tensor:
    def operate(x: Tensor) -> Tensor:
        (n, c, h, w), b = x.shape, block_size
        blocks = shapes.transpose(shapes.reshape(x, [n, c, h // b, b, w // b, b]), [0, 3, 5, 1, 2, 4])
        return shapes.reshape(blocks, [n, c * b**2, h // b, w // b])

    return in_layout(data, layout, operate)


def _adaptive(kind: str, usual_layout: str) -> Callable[..., Tensor]:
    def pool(data: Tensor, output_size: Any = None, layout: str = usual_layout) -> Tensor:
        return nn.adaptive_pool(data, output_size, kind, layout) if output_size else shapes.identity(data)

    return pool


def _resizing(function: Callable[..., Tensor], usual_layout: str) -> Callable[..., Tensor]:
    def resize(
        data: Tensor,
        size: Any,
        roi: Any = None,
        layout: str = usual_layout,
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = "",
        cubic_alpha: float = -0.5,
        cubic_exclude: int = 0,
        extrapolation_value: float = 0.0,
        out_dtype: str | None = None,
    ) -> Tensor:
        how = coordinate_transformation_mode, rounding_method, cubic_alpha, cubic_exclude, extrapolation_value
        return function(data, roi, size, layout, method, *how, out_dtype)

    return resize


def _named(
    prefix: str, source: Any, names: str, adapt: Callable[..., Any] = lambda function: function
) -> dict[str, Any]:
    """Each of `names` is a function's own name, or `new=own`."""
    found = source if isinstance(source, dict) else vars(source)
    return {prefix + label.partition("=")[0]: adapt(found[label.rpartition("=")[2]]) for label in names.split()}


_LAYOUTS = {1: "NCW", 2: "NCHW", 3: "NCDHW"}
FORMULAS: dict[str, Callable[..., Any]] = {
    **_named("", elementwise, f"{_UNARY} copy=identity", _unary),
    **_named("", elementwise, _BINARY, _binary),
    **_named("", elementwise, "sum prod max min any all", _reduction),
    **_named("", elementwise, "argmax argmin", _position),
    **_named("", elementwise, "reinterpret collapse_sum_to=collapse_sum"),
    **_named("", reductions, "mean logsumexp=log_of_summed_powers", _reduction),
    "variance": _spread(shapes.identity),
    "std": _spread(elementwise.sqrt),
    **dict(zip(("zeros", "zeros_like", "ones", "ones_like"), (*_filling(0), *_filling(1)), strict=True)),
    **_named(
        "", transform, "arange broadcast_to cumprod cumsum expand_dims gather gather_nd layout_transform meshgrid"
    ),
    **_named("", transform, "ndarray_size repeat reverse=flip shape_of=shape sort split"),
    **_named(
        "", transform, "scatter scatter_add scatter_elements scatter_nd squeeze stack strided_slice tile transpose"
    ),
    **_named("", globals(), "where clip full full_like reshape reshape_like broadcast_to_like slice_like"),
    **_named("", globals(), "collapse_sum_like concatenate one_hot take adv_index argsort topk einsum"),
    **_named("nn.", nn, "relu batch_flatten=flatten", _unary),
    **_named("nn.", nn, "dilate log_softmax"),
    **_named(
        "nn.", globals(), "bias_add leaky_relu prelu dropout pad layer_norm instance_norm group_norm l2_normalize"
    ),
    **_named("nn.", globals(), "lrn upsampling depth_to_space space_to_depth"),
    **{f"nn.adaptive_{kind}_pool{n}d": _adaptive(kind, _LAYOUTS[n]) for kind in ("max", "avg") for n in _LAYOUTS},
    **{f"image.resize{n}d": _resizing(getattr(image, f"resize{n}d"), layout) for n, layout in _LAYOUTS.items()},
    **_named("image.", image, "affine_grid crop_and_resize grid_sample"),
    **_named("vision.", vision, "all_class_non_max_suppression get_valid_counts multibox_prior multibox_transform_loc"),
    **_named("vision.", vision, "non_max_suppression roi_align roi_pool yolo_reorg=reorg"),
}
