"""`topi.image`."""

from collections.abc import Sequence
from typing import Any

from tilewright import te
from tilewright.classic.errors import ClassicValueError
from tilewright.classic.topi.elementwise import cast
from tilewright.classic.topi.utils import each_axis, in_layout, tagged
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr
from tilewright.ops import resampling, sampling, shapes
from tilewright.tensor import Tensor

_METHODS = {"nearest_neighbor": "nearest", "nearest": "nearest", "bicubic": "cubic", "cubic": "cubic"}
_METHODS |= dict.fromkeys(("linear", "bilinear", "trilinear"), "linear")


def _method(name: str) -> str:
    if name.lower() not in _METHODS:
        raise ClassicValueError(f"the method is one of {', '.join(_METHODS)}; not {name!r}")
    return _METHODS[name.lower()]


def _resizing(usual_layout: str) -> Any:
    @tagged()
    def resize(
        data: Tensor,
        roi: Sequence[float] | None,
        size: Any,
        layout: str = usual_layout,
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = "",
        bicubic_alpha: float = -0.75,
        bicubic_exclude: int = 0,
        extrapolation_value: float = 0.0,
        out_dtype: str | None = None,
    ) -> Tensor:
        axes, mode = [layout.index(axis) for axis in usual_layout[2:]], coordinate_transformation_mode
        rounding = rounding_method or ("round" if mode == "align_corners" else "floor")
        rounding = "round_prefer_ceil" if rounding == "round" else rounding
        how = resampling.Interpolation(
            _method(method), mode, rounding, bicubic_alpha, bool(bicubic_exclude), extrapolation_value
        )
        stretches = {}
        for at, (dim, count) in enumerate(zip(axes, each_axis(size, len(axes)), strict=True)):
            crop = (roi[at], roi[at + len(axes)]) if roi and mode == "tf_crop_and_resize" else (0.0, 1.0)
            scale = scalar.cast(count, "float32") / scalar.cast(data.shape[dim], "float32")
            stretches[dim] = resampling.Stretch(data.shape[dim], count, scale, crop)
        source = data if dtypes.is_float(data.dtype) or how.method == "nearest" else cast(data, "float32")
        return cast(resampling.resize(source, stretches, how), out_dtype or data.dtype)

    return resize


resize1d, resize2d, resize3d = map(_resizing, ("NCW", "NCHW", "NCDHW"))


@tagged()
def crop_and_resize(
    data: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: Sequence[int],
    layout: str = "NCHW",
    method: str = "bilinear",
    extrapolation_value: float | None = None,
    out_dtype: str | None = None,
) -> Tensor:
    """A box is (top, left, bottom, right), as fractions of its image."""

    def operate(x: Tensor) -> Tensor:
        def element(box: Expr, c: Expr, *place: Expr) -> Expr:
            corners, inside = [((), scalar.const(1, "float32"))], []
            for dim, (at, count, size) in enumerate(zip(place, crop_size, x.shape[2:], strict=True)):
                crop = boxes[box, dim], boxes[box, dim + 2]
                where = resampling.Stretch(size, count, scalar.const(1.0, "float32"), crop).source(
                    at, "tf_crop_and_resize"
                )
                inside.append((where >= 0) & (where <= scalar.cast(size - 1, "float32")))
                low = te.floor(where + 0.5) if _method(method) == "nearest" else te.floor(where)
                taps = [(0, 1)] if _method(method) == "nearest" else [(0, 1 - (where - low)), (1, where - low)]
                first = scalar.cast(low, dtypes.INDEX)
                corners = [
                    ((*position, arith.minimum(arith.maximum(first + step, 0), size - 1)), weight * share)  # type: ignore[misc]
                    for position, weight in corners
                    for step, share in taps
                ]
            image = scalar.subscript(box_indices[box])
            value = sum(x[(image, c, *position)].astype("float32") * weight for position, weight in corners)
            return scalar.select(scalar.all_of(inside), value, extrapolation_value or 0).astype(out_dtype or x.dtype)

        return te.compute([boxes.shape[0], x.shape[1], *crop_size], element, "crop_and_resize")

    return in_layout(data, layout, operate)


@tagged()
def affine_grid(data: Tensor, target_shape: Sequence[int]) -> Tensor:
    def element(n: Expr, dim: Expr, *place: Expr) -> Expr:
        y, x = (
            at.astype(data.dtype) * (2 / max(size - 1, 1)) - 1 for at, size in zip(place, target_shape, strict=True)
        )
        return data[n, dim, 0] * x + data[n, dim, 1] * y + data[n, dim, 2]

    return te.compute([data.shape[0], 2, *target_shape], element, "affine_grid")


@tagged()
def grid_sample(
    data: Tensor,
    grid: Tensor,
    method: str = "bilinear",
    layout: str = "NCHW",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Tensor:
    """The coordinates are on the grid's second axis."""
    places = shapes.transpose(grid, [0, *range(2, grid.ndim), 1])
    return in_layout(
        data, layout, lambda x: sampling.grid_sample(x, places, _method(method), padding_mode, align_corners)
    )
