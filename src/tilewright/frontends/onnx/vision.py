"""Resizing and region pooling."""

from tilewright.errors import ModelError
from tilewright.frontends.onnx.converter import Call, converts
from tilewright.graph.model import Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Const, Expr
from tilewright.ops import resampling
from tilewright.ops.requirements import axis_of
from tilewright.ops.resampling import Interpolation, Stretch
from tilewright.tensor import functions as f


def _floats(call: Call, position: int) -> list[Expr]:
    value = call.optional(position)
    return [] if value is None else [item.astype("float32") for item in call.builder.scalars(value)]


def _real(size: int | Expr) -> Expr:
    return scalar.cast(size, "float32")


@converts("Resize", "Upsample")
def _resize(call: Call) -> Value:
    x, modern = call[0], call.op == "Resize" and call.version >= 11
    call.require(not call.attribute("antialias", 0), "antialias is not supported")
    how = Interpolation(
        call.attribute("mode"),
        call.attribute("coordinate_transformation_mode", "asymmetric"),
        call.attribute("nearest_mode", "floor"),
        call.attribute("cubic_coeff_a", -0.75),
        bool(call.attribute("exclude_outside", 0)),
        call.attribute("extrapolation_value", 0.0),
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
    stretches = {
        axis: Stretch(size, call.dimension(count), scale, (crop[at], crop[at + len(axes)]) if crop else (0.0, 1.0))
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
def _roi_align(call: Call) -> Value:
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
