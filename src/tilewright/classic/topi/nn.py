"""The layers of `topi.nn`, other than convolutions."""

from collections.abc import Sequence
from typing import Any

from tilewright import te
from tilewright.classic.errors import ClassicValueError, UnsupportedError
from tilewright.classic.topi.utils import (
    BROADCAST,
    ELEMWISE,
    each_axis,
    get_const_tuple,
    get_pad_tuple,
    in_layout,
    tagged,
)
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr
from tilewright.ops import pooling, reductions, resampling, shapes
from tilewright.ops.broadcast import broadcast_shape, stretch
from tilewright.ops.requirements import axis_of, require, require_same
from tilewright.ops.windows import slide
from tilewright.tensor import Tensor

SPARSE_OPERANDS = "sparse_operands"  # The key in `attrs` of a block-sparse product's data, indices and row starts.


@tagged(ELEMWISE)
def relu(x: Tensor) -> Tensor:
    return te.compute(x.shape, lambda *i: te.max(x[i], 0), "relu")


@tagged(ELEMWISE)
def leaky_relu(x: Tensor, alpha: float) -> Tensor:
    return te.compute(x.shape, lambda *i: scalar.select(x[i] > 0, x[i], x[i] * alpha), "leaky_relu")


@tagged(BROADCAST)
def prelu(x: Tensor, slope: Tensor, axis: int = 1) -> Tensor:
    return te.compute(x.shape, lambda *i: scalar.select(x[i] > 0, x[i], x[i] * slope[i[axis]]), "prelu")


@tagged(BROADCAST)
def scale_shift_nchw(Input: Tensor, Scale: Tensor, Shift: Tensor) -> Tensor:
    return te.compute(Input.shape, lambda *i: Input[i] * Scale[i[1]] + Shift[i[1]], "ScaleShift")


@tagged("softmax_output")
def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return reductions.softmax(x, [axis_of(axis, x.ndim)])


@tagged("log_softmax_output")
def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    return reductions.log_softmax(x, [axis_of(axis, x.ndim)])


@tagged()
def layer_norm(data: Tensor, gamma: Tensor, beta: Tensor | None, axis: Sequence[int], epsilon: float = 1e-5) -> Tensor:
    axes = [axis_of(dim, data.ndim) for dim in axis]
    plain = reductions.standardise(data, axes, epsilon)[0]

    def element(*i: Expr) -> Expr:
        at = [i[dim] for dim in axes]
        return plain[i] * gamma[at] + (0 if beta is None else beta[at])

    return te.compute(data.shape, element, "layer_norm")


@tagged()
def batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> list[Tensor]:
    """Batch normalisation for inference: the result, and copies of the two statistics."""

    def element(*i: Expr) -> Expr:
        c = i[axis]
        plain = (data[i] - moving_mean[c]) * te.rsqrt(moving_var[c] + epsilon)
        return plain * (gamma[c] if scale else 1) + (beta[c] if center else 0)

    return [te.compute(data.shape, element, "batch_norm"), shapes.identity(moving_mean), shapes.identity(moving_var)]


@tagged()
def flatten(data: Tensor) -> Tensor:
    return shapes.reshape(data, [data.shape[0], arith.product(data.shape[1:])])


@tagged("injective,pad")
def pad(
    data: Tensor,
    pad_before: Sequence[int],
    pad_after: Sequence[int] | None = None,
    pad_value: Any = 0.0,
    name: str = "PadInput",
    attrs: Any = None,
) -> Tensor:
    before, after = get_const_tuple(pad_before), get_const_tuple(pad_after or pad_before)
    if not len(before) == len(after) == data.ndim:
        raise ClassicValueError(f"padding {data} takes {data.ndim} amounts for each side")
    result = shapes.pad(data, before, after, fill=pad_value)
    result.name = result.op.name = name
    result.op.attrs = attrs or result.op.attrs
    return result


@tagged("injective,dilate")
def dilate(data: Tensor, strides: Sequence[int], dilation_value: Any = 0.0, name: str = "DilatedInput") -> Tensor:
    steps = each_axis(list(strides), data.ndim)

    def element(*i: Expr) -> Expr:
        present = scalar.all_of(at % step < 1 for at, step in zip(i, steps, strict=True))
        source = data[[at // step for at, step in zip(i, steps, strict=True)]]
        return scalar.select(present, source, scalar.cast(dilation_value, data.dtype))

    return te.compute([(size - 1) * step + 1 for size, step in zip(data.shape, steps, strict=True)], element, name)


def _product(a: Tensor, b: Tensor, out_dtype: str | None, a_turned: bool, b_turned: bool, tag: str) -> Tensor:
    """The matrix product of the last two axes; the others broadcast."""
    (rows, depth), (other_depth, columns) = (
        a.shape[-2:][:: -1 if a_turned else 1],
        b.shape[-2:][:: -1 if b_turned else 1],
    )
    require_same(depth, other_depth, "the inner sizes of a matrix product")
    batch, k, dtype = broadcast_shape(a.shape[:-2], b.shape[:-2]), te.reduce_axis((0, depth), "k"), out_dtype or a.dtype

    def element(*i: Expr) -> Expr:
        left = a[(*stretch(a.shape[:-2], batch, i[:-2]), *((k, i[-2]) if a_turned else (i[-2], k)))]
        right = b[(*stretch(b.shape[:-2], batch, i[:-2]), *((i[-1], k) if b_turned else (k, i[-1])))]
        return te.sum(left.astype(dtype) * right.astype(dtype), k)

    return te.compute([*batch, rows, columns], element, f"T_{tag}", tag)


@tagged(BROADCAST)
def matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    bias: Tensor | None = None,
    out_dtype: str | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Tensor:
    tag = "dense" if transpose_b and not transpose_a else "matmul"
    result = _product(tensor_a, tensor_b, out_dtype, transpose_a, transpose_b, tag)
    return result if bias is None else te.compute(result.shape, lambda *i: result[i] + bias[i[-1]].astype(result.dtype))


def dense(data: Tensor, weight: Tensor, bias: Tensor | None = None, out_dtype: str | None = None) -> Tensor:
    return matmul(data, weight, bias, out_dtype, transpose_b=True)


@tagged()
def batch_matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    oshape: Any = None,
    out_dtype: str | None = None,
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> Tensor:
    del oshape  # It follows from the operands.
    return _product(tensor_a, tensor_b, out_dtype, transpose_a, transpose_b, "batch_matmul")


@tagged("sparse_dense")
def sparse_dense(
    dense_data: Tensor, sparse_data: Tensor, sparse_indices: Tensor, sparse_indptr: Tensor, sparse_lhs: bool = False
) -> Tensor:
    """X times the transpose of W, which is CSR if its data is a vector and BSR if that is a list of blocks."""
    require(sparse_data.ndim in (1, 3), f"{sparse_data} is neither CSR's values nor BSR's blocks")
    height, width = sparse_data.shape[1:] or (1, 1)

    def element(m: Expr, row: Expr, i: Expr) -> Expr:
        entry = te.reduce_axis((sparse_indptr[row], sparse_indptr[row + 1]), "entry")
        j = te.reduce_axis((0, width), "c")
        weight = sparse_data[(entry, i, j)[: sparse_data.ndim]]
        return te.sum(weight * dense_data[m, scalar.subscript(sparse_indices[entry]) * width + j], [entry, j])

    count, rows = dense_data.shape[0], sparse_indptr.shape[0] - 1
    attrs = {SPARSE_OPERANDS: (dense_data, sparse_data, sparse_indices, sparse_indptr)}
    result = shapes.reshape(te.compute([count, rows, height], element, "blocks", attrs=attrs), [count, rows * height])
    return shapes.transpose(result, [1, 0]) if sparse_lhs else result


def _check_pool_type(pool_type: str) -> None:
    if pool_type not in ("max", "avg"):
        raise ClassicValueError(f'pool_type is "max" or "avg", not {pool_type!r}')


def _pooling(usual_layout: str) -> Any:
    @tagged("pool")
    def pool(
        data: Tensor,
        kernel: Any,
        stride: Any,
        dilation: Any,
        padding: Any,
        pool_type: str,
        ceil_mode: bool = False,
        layout: str = usual_layout,
        count_include_pad: bool = True,
    ) -> Tensor:
        _check_pool_type(pool_type)
        rank = len(usual_layout) - 2
        sides, steps, gaps = (each_axis(value, rank) for value in (kernel, stride, dilation))
        pads = get_pad_tuple(padding, sides)

        def operate(x: Tensor) -> Tensor:
            windows = [
                slide(size, sides[dim], steps[dim], gaps[dim], pads[dim::rank], ceil=ceil_mode)
                for dim, size in enumerate(x.shape[2:])
            ]
            return (
                pooling.max_pool(x, windows)
                if pool_type == "max"
                else pooling.average_pool(x, windows, count_include_pad)
            )

        return in_layout(data, layout, operate)

    return pool


pool1d, pool2d, pool3d = map(_pooling, ("NCW", "NCHW", "NCDHW"))


def pool(data: Tensor, kernel: Any, stride: Any, padding: Any, *args: Any, **kwargs: Any) -> Tensor:
    """`pool2d` before it had a dilation."""
    return pool2d(data, kernel, stride, 1, padding, *args, **kwargs)


@tagged("adaptive_pool")
def adaptive_pool(data: Tensor, output_size: Any, pool_type: str, layout: str = "NCHW") -> Tensor:
    _check_pool_type(pool_type)
    axes = [layout.index(axis) for axis in "DHW" if axis in layout]
    counts = dict(zip(axes, each_axis(output_size, len(axes)), strict=True))

    def element(*i: Expr) -> Expr:
        over = {
            dim: te.reduce_axis((i[dim] * data.shape[dim] // n, arith.ceildiv((i[dim] + 1) * data.shape[dim], n)))
            for dim, n in counts.items()
        }
        value, taps = data[[over.get(dim, at) for dim, at in enumerate(i)]], list(over.values())
        if pool_type == "max":
            return te.max(value, taps)
        return te.div(te.sum(value, taps), scalar.cast(arith.product(tap.size for tap in taps), data.dtype))

    return te.compute([counts.get(dim, size) for dim, size in enumerate(data.shape)], element, "adaptive_pool")


def global_pool(data: Tensor, pool_type: str, layout: str = "NCHW") -> Tensor:
    return adaptive_pool(data, 1, pool_type, layout)


@tagged()
def upsampling(
    data: Tensor,
    scale_h: float,
    scale_w: float,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Tensor:
    methods = {"nearest_neighbor": "nearest", "bilinear": "linear"}
    if method not in methods or not dtypes.is_float(data.dtype):
        raise UnsupportedError(f"upsampling {data} by {method!r}", f"use floats, and {' or '.join(methods)}")
    how = resampling.Interpolation(
        methods[method], *(("align_corners", "round_prefer_ceil") if align_corners else ("asymmetric", "floor"))
    )
    stretches = {}
    for dim, scale in ((layout.index("H"), scale_h), (layout.index("W"), scale_w)):
        size = data.shape[dim]
        if not isinstance(size, int) and scale != int(scale):
            raise UnsupportedError(
                f"upsampling the symbolic size {size} by {scale}", "use a whole factor, or fix the size"
            )
        count = round(size * scale) if isinstance(size, int) else size * int(scale)
        stretches[dim] = resampling.Stretch(size, count, scalar.cast(count, "float32") / size)
    return resampling.resize(data, stretches, how)
