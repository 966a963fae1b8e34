"""The Relay operators that become ONNX's own, which have algorithms and layouts to choose from.

Each takes the writer and then Relay's parameters. One that is annotated with `Port` takes an expression.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright.classic.errors import ClassicValueError, UnsupportedError
from tilewright.classic.relay.writer import OnnxWriter, Port
from tilewright.classic.topi.utils import each_axis, get_pad_tuple
from tilewright.ir import arith, dtypes

_SPACE = {1: "W", 2: "HW", 3: "DHW"}


def _in_order(w: OnnxWriter, name: str, given: str, wanted: str) -> str:
    if sorted(given) != sorted(wanted):
        raise UnsupportedError(f"the layout {given!r}", f"use an order of {wanted}; blocks are chosen for you")
    return name if given == wanted else w.op("Transpose", name, perm=[given.index(axis) for axis in wanted])


def _computed(
    w: OnnxWriter, operands: Sequence[Port], dtype: str, write: Callable[..., str], in_bytes: bool = False
) -> str:
    """`write(*names)` as a `dtype`. ONNX has few integer layers, and doubles hold their sums exactly."""
    if in_bytes and dtype == "int32" and all(port.dtype in ("int8", "uint8") for port in operands):
        return write(*(port.name for port in operands), suffix="Integer")
    working = dtype if dtypes.is_float(dtype) else "float64"
    result = write(*(w.cast(port.name, port.dtype, working) for port in operands))
    return result if working == dtype else w.cast(w.cast(result, working, "int64"), "int64", dtype)


def _convolution(rank: int, transposed: bool) -> Callable[..., str]:
    usual, usual_kernel = f"NC{_SPACE[rank]}", ("IO" if transposed else "OI") + _SPACE[rank]

    def convolve(
        w: OnnxWriter,
        data: Port,
        weight: Port,
        strides: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        channels: int | None = None,
        kernel_size: Any = None,
        data_layout: str = usual,
        kernel_layout: str = usual_kernel,
        out_layout: str = "",
        out_dtype: str = "",
        *,
        output_padding: Any = 0,
    ) -> str:
        del channels  # The weight's shape has it.
        sizes = dict(zip(kernel_layout, weight.shape, strict=False))
        sides, gaps = [sizes.get(axis, 1) for axis in _SPACE[rank]], each_axis(dilation, rank)
        if kernel_size and each_axis(kernel_size, rank) != sides:
            raise ClassicValueError(f"kernel_size is {kernel_size}, but the weight's is {sides}")
        pads = get_pad_tuple(padding, [(side - 1) * gap + 1 for side, gap in zip(sides, gaps, strict=True)])
        geometry = {"strides": each_axis(strides, rank), "dilations": gaps, "pads": pads, "group": groups}
        geometry |= {"output_padding": each_axis(output_padding, rank)} if transposed else {}

        def write(x: str, kernel: str, suffix: str = "") -> str:
            x, kernel = _in_order(w, x, data_layout, usual), _in_order(w, kernel, kernel_layout, usual_kernel)
            if not transposed and 1 < groups == sizes["O"] and arith.same(data.shape[data_layout.index("C")], groups):
                kernel = w.op("Reshape", kernel, w.constant([-1, 1, *sides]))  # Channels by their multiplier.
            result = w.op("ConvTranspose" if transposed else f"Conv{suffix}", x, kernel, **geometry)
            return _in_order(w, result, usual, out_layout or data_layout)

        return _computed(w, [data, weight], out_dtype or data.dtype, write, not transposed)

    return convolve


def _pooling(rank: int, op: str) -> Callable[..., str]:
    usual = f"NC{_SPACE[rank]}"

    def pool(
        w: OnnxWriter,
        data: Port,
        pool_size: Any = 1,
        strides: Any = 1,
        dilation: Any = 1,
        padding: Any = 0,
        layout: str = usual,
        out_layout: str = "",
        ceil_mode: bool = False,
        count_include_pad: bool = False,
    ) -> str:
        sides = each_axis(pool_size, rank)
        geometry = {"kernel_shape": sides, "strides": each_axis(strides, rank), "dilations": each_axis(dilation, rank)}
        geometry |= {"pads": get_pad_tuple(padding, sides), "ceil_mode": int(ceil_mode)}  # type: ignore[dict-item]
        geometry |= {"count_include_pad": int(count_include_pad)} if op == "AveragePool" else {}  # type: ignore[dict-item]
        return _pooled(w, data, (layout, usual, out_layout), op, geometry)

    def global_pool(w: OnnxWriter, data: Port, layout: str = usual, out_layout: str = "") -> str:
        return _pooled(w, data, (layout, usual, out_layout), op, {})

    return global_pool if op.startswith("Global") else pool


def _pooled(w: OnnxWriter, data: Port, layouts: Sequence[str], op: str, geometry: Mapping[str, Any]) -> str:
    given, usual, wanted = layouts

    def write(x: str) -> str:
        return _in_order(w, w.op(op, _in_order(w, x, given, usual), **geometry), usual, wanted or given)

    return _computed(w, [data], data.dtype, write)


def matmul(
    w: OnnxWriter,
    tensor_a: Port,
    tensor_b: Port,
    units: int | None = None,
    out_dtype: str = "",
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> str:
    del units  # The weight's shape has it.

    def turned(name: str, port: Port, wanted: bool) -> str:
        rank = len(port.shape)
        return w.op("Transpose", name, perm=[*range(rank - 2), rank - 1, rank - 2]) if wanted else name

    def write(a: str, b: str, suffix: str = "") -> str:
        return w.op(f"MatMul{suffix}", turned(a, tensor_a, transpose_a), turned(b, tensor_b, transpose_b))

    return _computed(w, [tensor_a, tensor_b], out_dtype or tensor_a.dtype, write, True)


def dense(w: OnnxWriter, data: Port, weight: Port, units: int | None = None, out_dtype: str = "") -> str:
    return matmul(w, data, weight, units, out_dtype, transpose_b=True)


def batch_matmul(
    w: OnnxWriter,
    tensor_a: Port,
    tensor_b: Port,
    out_dtype: str = "",
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> str:
    return matmul(w, tensor_a, tensor_b, None, out_dtype, transpose_a, transpose_b)


def cast(w: OnnxWriter, data: Port, dtype: str) -> str:
    return w.cast(data.name, data.dtype, dtypes.parse(dtype))


def cast_like(w: OnnxWriter, data: Port, dtype_like: Port) -> str:
    return cast(w, data, dtype_like.dtype)


def softmax(w: OnnxWriter, data: Port, axis: int = -1) -> str:
    return w.op("Softmax", data.name, axis=axis)


def batch_norm(
    w: OnnxWriter,
    data: Port,
    gamma: Port,
    beta: Port,
    moving_mean: Port,
    moving_var: Port,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> list[str]:
    """As a product and a sum, which fold into a convolution before them."""
    factor = w.op("Reciprocal", w.op("Sqrt", w.op("Add", moving_var.name, w.constant(epsilon, moving_var.dtype))))
    factor = w.op("Mul", factor, gamma.name) if scale else factor
    offset = w.op("Neg", w.op("Mul", moving_mean.name, factor))
    offset = w.op("Add", offset, beta.name) if center else offset
    spread = w.constant([-1, *[1] * (len(data.shape) - 1 - axis % len(data.shape))])
    result = w.op("Add", w.op("Mul", data.name, w.op("Reshape", factor, spread)), w.op("Reshape", offset, spread))
    return [result, w.op("Identity", moving_mean.name), w.op("Identity", moving_var.name)]


LAYERS: dict[str, Callable[..., Any]] = {
    "cast": cast,
    "cast_like": cast_like,
    **{f"nn.conv{n}d{'_transpose' * turned}": _convolution(n, turned) for n in _SPACE for turned in (False, True)},
    **{
        f"nn.{scope.lower()}{'_' * bool(scope)}{kind}_pool{n}d": _pooling(n, f"{scope}{op}Pool")
        for n in _SPACE
        for scope in ("", "Global")
        for kind, op in (("max", "Max"), ("avg", "Average"))
    },
    **{f"nn.{layer.__name__}": layer for layer in (matmul, dense, batch_matmul, softmax, batch_norm)},
}


def implied_shape(op: str, data: Sequence[Any], attrs: Any) -> list[Any] | None:
    """The shape of a layer's weights, if its attributes and the shape of its data tell it."""
    if op.startswith("nn.conv") and attrs.channels and attrs.kernel_size:
        space, inputs = _SPACE[len(data) - 2], data[attrs.data_layout.index("C")]
        sizes = {"O": attrs.channels // attrs.groups, "I": inputs} if "transpose" in op else {}
        sizes = sizes or {"O": attrs.channels, "I": inputs // attrs.groups}
        sizes |= zip(space, each_axis(attrs.kernel_size, len(space)), strict=True)
        return [sizes[axis] for axis in attrs.kernel_layout]
    if op == "nn.dense" and attrs.units:
        return [attrs.units, data[-1]]
    return [data[attrs.axis]] if op.endswith(("_norm", "bias_add", "prelu")) else None
