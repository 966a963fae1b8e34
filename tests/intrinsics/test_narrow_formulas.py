"""Products of narrow types, however a user lays them out. The numbers are whole, so every sum must be exact."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.kernels import call
from support.random_schedules import RandomChoices
from support.zen4 import ZEN4

import tilewright as tw
from tilewright import te
from tilewright.autoschedule import Setting, auto_schedule
from tilewright.errors import TilewrightWarning

TYPES = [("bfloat16",) * 2, ("float16",) * 2, ("uint8", "int8"), ("int8", "uint8"), ("int8",) * 2, ("uint8",) * 2]
TARGETS = [ZEN4, ZEN4, "llvm -mcpu=x86-64-v3", "llvm -mcpu=x86-64"]


def term(a, b):
    wide = "int32" if "int" in a.dtype else "float32"
    return a.astype(wide) * b.astype(wide)


def product(types, rows, columns, depth, left="plain", right="plain"):
    """The tensors, and a function that gives NumPy's result."""
    a = te.placeholder({"transposed": (depth, rows), "sliced": (rows, depth + 3)}.get(left, (rows, depth)), types[0])
    b = te.placeholder((columns, depth) if right == "transposed" else (depth, columns), types[1])
    k, half = te.reduce_axis((0, depth)), depth // 2
    shuffled = te.compute(a.shape, lambda i, c: a[i, c % 2 * half + c // 2]) if left == "shuffled" else a

    def element(i, j):
        x = a[k, i] if left == "transposed" else shuffled[i, k + 3 * (left == "sliced")]
        return te.sum(term(x, b[j, k] if right == "transposed" else b[k, j]), k)

    def expected(x, y):
        x = x[:, np.arange(depth) % 2 * half + np.arange(depth) // 2] if left == "shuffled" else x
        return (x.T if left == "transposed" else x[:, 3 * (left == "sliced") :]) @ (y.T if right == "transposed" else y)

    return [a, b, te.compute((rows, columns), element)], expected


def convolution(types, channels, filters, side, window=3, stride=1, groups=1, channels_last=False):
    order, count = (0, 2, 3, 1) if channels_last else (0, 1, 2, 3), (side - window) // stride + 1
    x = te.placeholder([(2, groups * channels, side, side)[dim] for dim in order], types[0])
    w = te.placeholder((groups * filters, channels, window, window), types[1])
    c, r, s = (te.reduce_axis((0, size)) for size in w.shape[1:])

    def element(n, h, v, k):
        at = n, k // filters * channels + c, h * stride + r, v * stride + s
        return te.sum(term(x[tuple(at[dim] for dim in order)], w[k, c, r, s]), [c, r, s])

    def expected(image, weights):
        image = image.transpose(np.argsort(order)).reshape(2, groups, channels, side, side)
        windows = sliding_window_view(image, (window, window), (3, 4))[:, :, :, ::stride, ::stride]
        sums = np.einsum("ngchwrs,gkcrs->nhwgk", windows, weights.reshape(groups, filters, channels, window, window))
        return sums.reshape(2, count, count, -1)

    return [x, w, te.compute((2, count, count, groups * filters), element)], expected


def drawn(rng, types):
    def pick(*options):
        return options[rng.integers(len(options))]

    if rng.random() < 0.6:
        sizes = pick(1, 5, 37, 130), pick(3, 16, 40, 75), pick(3, 7, 16, 30, 72, 255)
        return product(types, *sizes, pick("plain", "transposed", "sliced", "shuffled"), pick("plain", "transposed"))
    sizes = pick(2, 3, 4, 8, 13), pick(4, 8, 17, 32), pick(5, 14)
    return convolution(types, *sizes, pick(1, 2, 3), pick(1, 2), pick(1, 1, 4), pick(False, True))


def whole_numbers(rng, tensor):
    low, high = {"uint8": (0, 256), "int8": (-128, 128)}.get(tensor.dtype, (-40, 41))
    return rng.integers(low, high, tensor.shape).astype(tensor.dtype)


@pytest.mark.seeds(24)
def test_every_variant_is_exact_under_any_choices(seed, can_run):
    rng, target = np.random.default_rng(seed), TARGETS[seed // len(TYPES) % len(TARGETS)]
    if not can_run(target):
        pytest.skip("this machine cannot run it")
    tensors, expected = drawn(rng, TYPES[seed % len(TYPES)])
    arrays = [whole_numbers(rng, tensor) for tensor in tensors[:2]]
    wanted, result = expected(*(array.astype(int) for array in arrays)), (tensors[2].shape, tensors[2].dtype)
    (task,) = tw.tasks(tensors, target=target, fast_algorithms=False)
    kernels = [tw.build(tensors, target=target, fast_algorithms=False)]
    for formula in map(task.formula, task.variants):
        schedule, _ = auto_schedule(formula, Setting(task.target, 2), RandomChoices(rng))
        kernels.append(tw.build(formula.arguments, schedule, target=target))
    for kernel in kernels:
        np.testing.assert_array_equal(call(kernel, arrays, result)[0], wanted)


@pytest.mark.parametrize(
    ("types", "instruction"), [(TYPES[0], "vdpbf16ps"), *((each, "vpdpbusd") for each in TYPES[2:])]
)
@pytest.mark.parametrize(
    "make",
    [
        lambda types: product(types, 64, 128, 256, "transposed"),
        lambda types: product(types, 64, 128, 256, "shuffled"),
        lambda types: product(types, 64, 128, 255, right="transposed"),
        lambda types: convolution(types, 64, 64, 28),
        lambda types: convolution(types, 3, 64, 56, 7, 2, channels_last=True),
    ],
)
def test_no_layout_depth_or_sign_loses_the_instruction(make, types, instruction):
    assert instruction in tw.build(make(types)[0], target=ZEN4, fast_algorithms=False).source("asm")


def test_a_read_beyond_the_edge_is_zero_in_any_variant(rng, zen4):
    a, b, k = te.placeholder((40, 16), "int8"), te.placeholder((3, 16, 32), "int8"), te.reduce_axis((0, 16))
    tap = te.reduce_axis((0, 3))
    c = te.compute((2, 40, 32), lambda n, i, j: te.sum(term(a[i + tap - n, k], b[tap, k, j]), [tap, k]))
    x, w = whole_numbers(rng, a), whole_numbers(rng, b)
    windows = sliding_window_view(np.pad(x.astype(int), [(1, 2), (0, 0)]), 3, 0)
    wanted = [np.einsum("ikt,tkj->ij", windows[1 - n : 41 - n], w.astype(int)) for n in (0, 1)]
    (task,) = tw.tasks([a, b, c], target=zen4)
    for candidate in map(task.default_of, task.variants):
        with pytest.warns(TilewrightWarning, match="such reads give zero"):
            kernel = tw.build(candidate.formula.arguments, candidate.schedule, target=zen4)
        np.testing.assert_array_equal(call(kernel, [x, w], (c.shape, "int32"))[0], wanted)
