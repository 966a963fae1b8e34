"""`topi.vision`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright import te
from tilewright.classic import tir
from tilewright.classic.topi.elementwise import cast
from tilewright.classic.topi.utils import each_axis, get_const_float, get_const_int, in_layout, tagged
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr
from tilewright.ops import boxes as tables
from tilewright.ops import resampling, selection, shapes
from tilewright.tensor import Tensor


@tagged()
def roi_align(
    data: Tensor,
    rois: Tensor,
    pooled_size: Any,
    spatial_scale: float,
    sample_ratio: int = -1,
    layout: str = "NCHW",
    mode: str = "avg",
) -> Tensor:
    """A row of `rois` is an image's number and then its box."""
    images = te.compute(rois.shape[:1], lambda row: rois[row, 0].astype("int32"), "images")
    boxes, bins = shapes.strided_slice(rois, {1: (1, 1, 4)}), each_axis(pooled_size, 2)
    how = bins, max(sample_ratio, 0), spatial_scale, False, mode in ("max", b"max", 1)
    return in_layout(data, layout, lambda x: resampling.roi_align(x, boxes, images, *how))


def roi_align_nchw(
    data: Tensor, rois: Tensor, pooled_size: Any, spatial_scale: float, mode: Any, sample_ratio: int = -1
) -> Tensor:
    return roi_align(data, rois, pooled_size, spatial_scale, sample_ratio, "NCHW", mode)


def roi_align_nhwc(
    data: Tensor, rois: Tensor, pooled_size: Any, spatial_scale: float, mode: Any, sample_ratio: int = -1
) -> Tensor:
    return roi_align(data, rois, pooled_size, spatial_scale, sample_ratio, "NHWC", mode)


@tagged()
def roi_pool(data: Tensor, rois: Tensor, pooled_size: Any, spatial_scale: float, layout: str = "NCHW") -> Tensor:
    """An empty bin gives zero."""
    bins = each_axis(pooled_size, 2)

    def operate(x: Tensor) -> Tensor:
        def element(row: Expr, c: Expr, *place: Expr) -> Expr:
            taps = []
            for at, count, size, part in zip(place, bins, x.shape[2:], (2, 1), strict=True):
                first, last = (
                    scalar.cast(tir.round(rois[row, p] * spatial_scale), dtypes.INDEX) for p in (part, part + 2)
                )
                length = arith.maximum(last - first + 1, 1)
                edges = first + at * length // count, first + arith.ceildiv((at + 1) * length, count)
                taps.append(te.reduce_axis(tuple(arith.minimum(arith.maximum(edge, 0), size) for edge in edges)))
            largest = te.max(x[(scalar.cast(rois[row, 0], dtypes.INDEX), c, *taps)], taps)
            return scalar.select(scalar.all_of(arith.index(tap.size) > 0 for tap in taps), largest, 0)

        return te.compute([rois.shape[0], x.shape[1], *bins], element, "roi_pool")

    return in_layout(data, layout, operate)


roi_pool_nchw = roi_pool


@tagged()
def get_valid_counts(data: Tensor, score_threshold: float = 0, id_index: int = 0, score_index: int = 1) -> list[Tensor]:
    """How many rows pass, those rows on top, and where they were."""

    def is_valid(batch: Expr, row: Expr) -> Expr:
        has_class = id_index < 0 or data[batch, row, id_index] >= 0
        return (data[batch, row, score_index] > get_const_float(score_threshold)) & has_class

    positions, counts = tables.chosen_rows(data.shape[0], data.shape[1], is_valid)
    return [counts, tables.rows_at(data, positions), positions]


@tagged()
def non_max_suppression(
    data: Tensor,
    valid_count: Tensor,
    indices: Tensor,
    max_output_size: int = -1,
    iou_threshold: float = 0.5,
    force_suppress: bool = False,
    top_k: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = 0,
    return_indices: bool = True,
    invalid_to_bottom: bool = False,
) -> Any:
    """The boxes by falling score, with -1 for the suppressed; or the survivors' `indices` and their number."""
    fields, threshold = tables.Fields(id_index, score_index, coord_start), get_const_float(iou_threshold)
    limits = threshold if threshold > 0 else math.inf, top_k, get_const_int(max_output_size)
    order = tables.surviving_rows(data, valid_count, fields, *limits, force_suppress)
    if not return_indices and not invalid_to_bottom:
        return tables.rows_at(data, order)
    ranks, counts = tables.chosen_rows(data.shape[0], data.shape[1], lambda batch, rank: order[batch, rank] >= 0)
    rows = tables.rows_at(order, ranks)
    if return_indices:
        return [tables.rows_at(indices, rows), shapes.reshape(counts, [data.shape[0], 1])]
    return tables.rows_at(data, rows)


@tagged()
def all_class_non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_output_boxes_per_class: int = -1,
    iou_threshold: float = -1,
    score_threshold: float = -1,
) -> list[Tensor]:
    """Rows of (batch, class, box), and how many of them are filled."""
    most, overlap = get_const_int(max_output_boxes_per_class), get_const_float(iou_threshold)
    limits = (
        most if most >= 0 else scores.shape[2],
        overlap if overlap >= 0 else math.inf,
        get_const_float(score_threshold),
    )
    rows, count = selection.suppress_overlaps(boxes, scores, *limits, False)

    def element(row: Expr, part: Expr) -> Expr:
        return scalar.select(row < scalar.subscript(count[0]), rows[row, part], -1)

    return [te.compute([scores.size, 3], element, "selected"), count]


@tagged()
def multibox_prior(
    data: Tensor,
    sizes: Sequence[float] = (1,),
    ratios: Sequence[float] = (1,),
    steps: Sequence[float] = (-1, -1),
    offsets: Sequence[float] = (0.5, 0.5),
    clip: bool = False,
) -> Tensor:
    """Each size at the first ratio, then the first size at each other ratio, around every cell of the image."""
    height, width = map(get_const_int, data.shape[2:])
    kinds = [*((size, 1.0) for size in sizes), *((sizes[0], ratio) for ratio in ratios[1:])]
    halves = np.array([[size * height / width * ratio**0.5, size / ratio**0.5] for size, ratio in kinds]) / 2
    y, x = (
        (np.arange(n) + at) * (step if step > 0 else 1 / n)
        for n, at, step in zip((height, width), offsets, steps, strict=True)
    )
    centres = np.stack(np.meshgrid(x, y), -1)[:, :, None]
    anchors = np.concatenate([centres - halves, centres + halves], -1).reshape(1, -1, 4)
    return shapes.identity(te.table((anchors.clip(0, 1) if clip else anchors).astype(data.dtype)))


@tagged()
def multibox_transform_loc(
    cls_prob: Tensor,
    loc_pred: Tensor,
    anchor: Tensor,
    clip: bool = True,
    threshold: float = 0.01,
    variances: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
) -> list[Tensor]:
    """The rows (class, score, corners) of the anchors whose best class but the background passes; and their number."""
    batches, classes, rows = cls_prob.shape
    objects = shapes.strided_slice(cls_prob, {1: (1, 1, classes - 1)})
    scores, kinds = selection.top_k(objects, 1, 1)

    def element(batch: Expr, row: Expr, field: Expr) -> Expr:
        part = (field + 2) % 2
        low, high = anchor[0, row, part], anchor[0, row, part + 2]
        shift, growth = (
            loc_pred[batch, 4 * row + at + part] * scalar.select(part < 1, *variances[at : at + 2]) for at in (0, 2)
        )
        corner = (low + high) / 2 + (high - low) * (shift + te.exp(growth) * scalar.select(field < 4, -0.5, 0.5))
        label = scalar.select(field < 1, kinds[batch, 0, row].astype(scores.dtype), scores[batch, 0, row])
        return scalar.select(field < 2, label, te.min(te.max(corner, 0), 1) if clip else corner)

    positions, counts = tables.chosen_rows(batches, rows, lambda batch, row: scores[batch, 0, row] >= threshold)
    return [tables.rows_at(te.compute([batches, rows, 6], element, "decoded"), positions), cast(counts, "int32")]


@tagged()
def reorg(data: Tensor, stride: int) -> Tensor:
    """Darknet's way of trading space for channels."""
    n, c, h, w = data.shape
    spread = shapes.reshape(data, [n, c // stride**2, h, stride, w, stride])
    return shapes.reshape(shapes.transpose(spread, [0, 3, 5, 1, 2, 4]), [n, c * stride**2, h // stride, w // stride])
