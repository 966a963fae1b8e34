"""Resizing, sampling and rearranging images."""

from typing import Any

from tilewright.errors import ModelError
from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.layers import geometry_of, per_channel, windows_of
from tilewright.frontends.onnx.views import filled, reshaped
from tilewright.graph.model import Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Const, Expr, Size
from tilewright.ops import convolution, resampling, sampling
from tilewright.ops.requirements import axis_of
from tilewright.ops.resampling import Interpolation, Stretch
from tilewright.ops.shapes import replaced
from tilewright.ops.windows import slide
from tilewright.tensor import functions as f


def _floats(call: OnnxNode, position: int) -> list[Expr]:
    value = call.optional(position)
    return [] if value is None else [item.astype("float32") for item in call.builder.scalars(value)]


def _real(size: int | Expr) -> Expr:
    return scalar.cast(size, "float32")


@converts("Resize", "Upsample")
def _resize(call: OnnxNode) -> Value:
    x, modern = call[0], call.op == "Resize" and call.version >= 11
    how = Interpolation(
        call.attribute("mode"),
        call.attribute("coordinate_transformation_mode", "asymmetric"),
        call.attribute("nearest_mode", "floor"),
        call.attribute("cubic_coeff_a", -0.75),
        bool(call.attribute("exclude_outside", 0)),
        call.attribute("extrapolation_value", 0.0),
        call.op == "Resize" and not modern,
    )
    axes = [axis_of(axis, x.ndim) for axis in call.attribute("axes", range(x.ndim))]
    scales = _floats(call, 2 if modern else 1) or [
        scalar.const(scale, "float32") for scale in call.attribute("scales", ())
    ]
    counts, policy = call.sizes(3) or [], call.attribute("keep_aspect_ratio_policy", "stretch")
    crop = _floats(call, 1) if how.coordinates == "tf_crop_and_resize" else []
    if bool(scales) == bool(counts) or len(scales or counts) != len(axes) or len(crop) not in (0, 2 * len(axes)):
        raise ModelError(f"it needs either scales or sizes, for {len(axes)} axes")
    sizes = [x.shape[axis] for axis in axes]
    if scales:
        counts = [
            size * int(scale.value) if isinstance(scale, Const) and scale.value.is_integer()
            else scalar.cast(f.floor(_real(size) * scale), dtypes.INDEX)
            for size, scale in zip(sizes, scales, strict=True)
        ]  # fmt: skip
        if not modern and all(not isinstance(scale, Const) or 1 <= scale.value < 2 for scale in scales):
            # The old opsets leave the sampling to ONNX Runtime, which copies an input that keeps its shape.
            is_copy = scalar.all_of(arith.index(count).equal(size) for count, size in zip(counts, sizes, strict=True))
            scales = [scalar.select(is_copy, 1.0, scale) for scale in scales]
    else:
        scales = [_ratio(count, size) for count, size in zip(counts, sizes, strict=True)]
        if policy != "stretch":
            call.require(policy in ("not_larger", "not_smaller"), f"{policy!r} is not a keep_aspect_ratio_policy")
            common = scales[0]
            for scale in scales:
                common = f.minimum(common, scale) if policy == "not_larger" else f.maximum(common, scale)
            scales, counts = (
                [common] * len(axes),
                [scalar.cast(f.floor(common * _real(size) + 0.5), dtypes.INDEX) for size in sizes],
            )
    radius = {"linear": 1, "cubic": 2}.get(how.method, 0) * call.attribute("antialias", 0)

    def reach(scale: Expr) -> Size | None:
        return call.dimension(scalar.cast(f.ceil(radius / f.minimum(scale, 1)), dtypes.INDEX)) if radius else None

    stretches = {
        axis: Stretch(
            size, call.dimension(count), scale, (crop[at], crop[at + len(axes)]) if crop else (0.0, 1.0), reach(scale)
        )
        for at, (axis, size, count, scale) in enumerate(zip(axes, sizes, counts, scales, strict=True))
    }
    changed = {axis: s for axis, s in stretches.items() if not scalar.is_const(s.scale, 1) or not _is_whole(s)}
    return call.apply(lambda t: resampling.resize(t, changed, how), x)


def _is_whole(stretch: Stretch) -> bool:
    return all(scalar.is_const(scalar.convert(end, "float32"), side) for side, end in enumerate(stretch.crop))


def _ratio(count: int | Expr, size: int | Expr) -> Expr:
    times = arith.as_size(arith.floordiv(count, size))
    return _real(times) if isinstance(times, int) and arith.same(count, size * times) else _real(count) / _real(size)


@converts("RoiAlign")
def _roi_align(call: OnnxNode) -> Value:
    bins = call.attribute("output_height"), call.attribute("output_width")
    samples, scale, mode = call.attribute("sampling_ratio"), call.attribute("spatial_scale"), call.attribute("mode")
    coordinates = call.attribute("coordinate_transformation_mode", "output_half_pixel")
    call.require(
        mode in ("avg", "max") and coordinates in ("half_pixel", "output_half_pixel"), "its mode is not supported"
    )
    return call.apply(
        lambda x, boxes, images: resampling.roi_align(
            x, boxes, images, bins, max(samples, 0), scale, coordinates == "half_pixel", mode == "max"
        ),
        *call.inputs,
        spatial=True,
    )


@converts("GridSample")
def _grid_sample(call: OnnxNode) -> Value:
    how = (
        call.attribute("mode").removeprefix("bi"),
        call.attribute("padding_mode"),
        bool(call.attribute("align_corners")),
    )
    return call.apply(lambda x, grid: sampling.grid_sample(x, grid, *how), call[0], call[1])


@converts("DeformConv")
def _deform_conv(call: OnnxNode) -> Value:
    windows, offsets, bias = windows_of(call, call[1].shape[2:]), call[2], call.optional(3)
    groups = call.attribute("group"), call.attribute("offset_group")
    mask = call.optional(4) or filled(
        call, replaced(offsets.shape, 1, offsets.shape[1] // len(windows)), 1, offsets.dtype
    )
    result = call.apply(
        lambda x, w, o, m: sampling.deformable_convolve(x, w, o, m, windows, *groups),
        call[0],
        call[1],
        offsets,
        mask,
        spatial=True,
    )
    return call.delegate("Add", result, per_channel(call, bias, result)) if bias else result


@converts("Col2Im")
def _col2im(call: OnnxNode) -> Value:
    image, block = ([call.dimension(size) for size in call.builder.sizes(call[at])] for at in (1, 2))
    strides, dilations = (call.attribute(name) or [1] * len(image) for name in ("strides", "dilations"))
    pads = call.attribute("pads") or [0] * 2 * len(image)
    sides = zip(pads[: len(image)], pads[len(image) :], strict=True)
    geometry: list[Any] = list(zip(image, block, strides, dilations, sides, strict=True))
    return call.apply(lambda x: convolution.add_up_patches(x, [slide(*axis) for axis in geometry]), call[0])


@converts("MaxUnpool")
def _max_unpool(call: OnnxNode) -> Value:
    x, geometry = call[0], geometry_of(call, call.attribute("kernel_shape"))
    sides = (
        (n - 1) * stride + kernel - sum(pads)
        for n, (kernel, stride, _, pads) in zip(x.shape[2:], geometry, strict=True)
    )
    shape = list(map(call.dimension, call.sizes(2) or [*x.shape[:2], *sides]))
    flat = [filled(call, [arith.product(shape)], 0, x.dtype), *(reshaped(call, v, [x.size]) for v in (call[1], x))]
    return reshaped(call, call.delegate("ScatterElements", *flat), shape)
