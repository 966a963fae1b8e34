"""`topi.testing`: references in NumPy, which share no formula with the operators that they check."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.classic.errors import ClassicValueError
from tilewright.classic.schedules import default_schedule
from tilewright.classic.targets import Target
from tilewright.classic.topi.convolution import conv2d_nchw
from tilewright.classic.topi.utils import each_axis, get_pad_tuple


def conv2d_nchw_python(a_np: np.ndarray, w_np: np.ndarray, stride: Any, padding: Any, groups: int = 1) -> np.ndarray:
    """A reference convolution, in any number of dimensions."""
    rank = a_np.ndim - 2
    pads, steps = get_pad_tuple(padding, w_np.shape[2:]), each_axis(stride, rank)
    wide = np.float64 if a_np.dtype.kind == "f" else np.int64
    padded = np.pad(a_np.astype(wide), [(0, 0), (0, 0), *(pads[dim::rank] for dim in range(rank))])
    patches = np.lib.stride_tricks.sliding_window_view(padded, w_np.shape[2:], range(2, 2 + rank))  # type: ignore[call-overload]
    patches = patches[(slice(None), slice(None), *(slice(None, None, step) for step in steps))]
    parts = [
        np.tensordot(part, weights, ([1, *range(2 + rank, 2 + 2 * rank)], range(1, 2 + rank)))
        for part, weights in zip(np.split(patches, groups, 1), np.split(w_np.astype(wide), groups), strict=True)
    ]
    return np.moveaxis(np.concatenate(parts, -1), -1, 1).astype(a_np.dtype if wide is np.float64 else wide)


conv3d_ncdhw_python = conv2d_nchw_python


def conv2d_nhwc_python(a_np: np.ndarray, w_np: np.ndarray, stride: Any, padding: Any, groups: int = 1) -> np.ndarray:
    result = conv2d_nchw_python(np.moveaxis(a_np, -1, 1), np.moveaxis(w_np, (-1, -2), (0, 1)), stride, padding, groups)
    return np.moveaxis(result, 1, -1)


conv3d_ndhwc_python = conv2d_nhwc_python


def conv2d_hwcn_python(a_np: np.ndarray, w_np: np.ndarray, stride: Any, padding: Any) -> np.ndarray:
    return np.moveaxis(conv2d_nhwc_python(np.moveaxis(a_np, -1, 0), w_np, stride, padding), 0, -1)


def conv1d_ncw_python(a_np: np.ndarray, w_np: np.ndarray, stride: Any, padding: Any, dilation: Any) -> np.ndarray:
    return conv2d_nchw_python(a_np, dilate_python(w_np, [1, 1, *each_axis(dilation, 1)]), stride, padding)


def depthwise_conv2d_python_nchw(input_np: np.ndarray, filter_np: np.ndarray, stride: Any, padding: Any) -> np.ndarray:
    return conv2d_nchw_python(input_np, filter_np.reshape(-1, 1, *filter_np.shape[2:]), stride, padding, len(filter_np))


def depthwise_conv2d_python_nhwc(input_np: np.ndarray, filter_np: np.ndarray, stride: Any, padding: Any) -> np.ndarray:
    weights = filter_np.reshape(*filter_np.shape[:2], 1, -1)
    return conv2d_nhwc_python(input_np, weights, stride, padding, filter_np.shape[2])


def conv2d_transpose_nchw_python(
    a_np: np.ndarray, w_np: np.ndarray, stride: Any, padding: Any, output_padding: Any
) -> np.ndarray:
    pads, sides = get_pad_tuple(padding, w_np.shape[2:]), w_np.shape[2:]
    spread = dilate_python(a_np, [1, 1, *each_axis(stride, 2)])
    whole = conv2d_nchw_python(spread, w_np[:, :, ::-1, ::-1].swapaxes(0, 1), 1, [side - 1 for side in sides])
    whole = np.pad(whole, [(0, 0), (0, 0), *((0, extra) for extra in each_axis(output_padding, 2))])
    return whole[:, :, pads[0] : whole.shape[2] - pads[2], pads[1] : whole.shape[3] - pads[3]]


def dilate_python(input_np: np.ndarray, strides: Sequence[int], dilation_value: float = 0.0) -> np.ndarray:
    shape = [(size - 1) * step + 1 for size, step in zip(input_np.shape, strides, strict=True)]
    result = np.full(shape, dilation_value, input_np.dtype)
    result[tuple(slice(None, None, step) for step in strides)] = input_np
    return result


def poolnd_python(
    np_data: np.ndarray,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilation: Sequence[int],
    padding_before: Sequence[int],
    padding_after: Sequence[int],
    pool_type: str,
    count_include_pad: bool = True,
    ceil_mode: bool = False,
    dtype: str = "float32",
    layout: str | None = None,
) -> np.ndarray:
    axes = [at for at, name in enumerate(layout or "") if name in "DHW"] or list(range(np_data.ndim))[-len(kernel) :]
    data, windows = np.moveaxis(np_data, axes, range(len(axes))), []
    for size, side, step, gap, low, high in zip(
        data.shape, kernel, strides, dilation, padding_before, padding_after, strict=False
    ):
        span = (side - 1) * gap + 1
        starts = range(-low, min(size + high - span + 1 + (step - 1) * ceil_mode, size), step)
        taps = [range(start, min(start + span, size + high), gap) for start in starts]
        windows.append([([at for at in window if 0 <= at < size], len(window)) for window in taps])
    cells = []
    for cell in itertools.product(*windows):
        values = data[np.ix_(*(inside for inside, _ in cell))].reshape(-1, *data.shape[len(axes) :])
        count = np.prod([padded for _, padded in cell]) if count_include_pad else len(values)
        cells.append(values.max(0) if pool_type == "max" else values.sum(0) / count)
    result = np.reshape(cells, [*map(len, windows), *data.shape[len(axes) :]])
    return np.moveaxis(result, range(len(axes)), axes).astype(dtype)


def log_softmax_python(a_np: np.ndarray, axis: int = 1) -> np.ndarray:
    shifted = a_np - a_np.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmax_python(a_np: np.ndarray, axis: int = 1) -> np.ndarray:
    powers = np.exp(a_np - a_np.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def dense(x: np.ndarray, y: np.ndarray, bias: Any, use_bias: bool = False, use_relu: bool = False) -> np.ndarray:
    result = x @ y.T + (bias if use_bias else 0)
    return np.maximum(result, 0) if use_relu else result


def batch_matmul(
    x: np.ndarray, y: np.ndarray, out_dtype: Any = None, trans_x: bool = False, trans_y: bool = True
) -> Any:
    return np.matmul(x.mT if trans_x else x, y.mT if trans_y else y, dtype=out_dtype)


def strided_slice_python(
    data: np.ndarray, begin: Any, end: Any, strides: Any, slice_mode: str = "end", axes: Any = None
) -> Any:
    cuts = [slice(None)] * data.ndim
    for at, (start, stop, step) in enumerate(itertools.zip_longest(begin, end, strides or ())):
        by_size = slice(start, None if stop is None or stop < 0 else (start or 0) + stop)
        cuts[axes[at] if axes else at] = by_size if slice_mode == "size" else slice(start, stop, step)
    return data[tuple(cuts)]


def gather_python(data: np.ndarray, axis: int, indices: np.ndarray) -> np.ndarray:
    position: list[Any] = list(np.indices(indices.shape))
    position[axis] = indices
    return data[tuple(position)]


def gather_nd_python(a_np: np.ndarray, indices_np: np.ndarray) -> np.ndarray:
    return a_np[tuple(indices_np.astype(int))]


def one_hot(indices: np.ndarray, on_value: Any, off_value: Any, depth: int, axis: int, dtype: str) -> np.ndarray:
    return np.moveaxis(np.where(indices[..., None] == np.arange(depth), on_value, off_value), -1, axis).astype(dtype)


def random_bsr_matrix(m: int, n: int, bs_r: int, bs_c: int, density: float, dtype: str) -> Any:
    """A random block-sparse matrix, from NumPy's global generator so that a script's seed holds."""
    import scipy.sparse

    blocks = m // bs_r * (n // bs_c)
    chosen = np.zeros(blocks, bool)
    chosen[np.random.choice(blocks, min(int(density * blocks) + 1, blocks), replace=False)] = True
    mask = np.kron(chosen.reshape(m // bs_r, n // bs_c), np.ones((bs_r, bs_c), bool))
    return scipy.sparse.bsr_matrix((np.random.randn(m, n) * mask).astype(dtype), blocksize=(bs_r, bs_c))


def dispatch(target: Any, dispatch_map: Mapping[str, Any]) -> Any:
    for key in [*Target(target).keys, "generic"]:
        if key in dispatch_map:
            return dispatch_map[key]
    raise ClassicValueError(f"nothing among {', '.join(dispatch_map)} is for the target {target}")


def get_injective_schedule(target: Any) -> Any:
    def schedule(outs: Any) -> Any:
        with Target(target):
            return default_schedule(outs)

    return schedule


get_broadcast_schedule = get_elemwise_schedule = get_reduce_schedule = get_injective_schedule


def get_conv2d_nchw_implement(target: Any) -> tuple[Any, Any]:
    return conv2d_nchw, get_injective_schedule(target)
