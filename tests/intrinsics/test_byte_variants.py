"""The variants of a model's products of bytes. Each must give exactly the sums that NumPy does."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.models import parse, with_variant

import tilewright as tw
from tilewright import te
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for
from tilewright.errors import ScheduleError
from tilewright.ops.integer_winograd import MOST_CHANNELS

AVX2 = "llvm -mcpu=x86-64-v3"
WINOGRADS = ["integer_winograd2", "integer_winograd4"]


@pytest.fixture
def target(can_run):
    if not can_run(AVX2):
        pytest.skip("this machine cannot run it")
    return AVX2


def convolution(shape, w, zero=0, pads=(1, 1, 1, 1), stride=1, dilation=1):
    geometry = f"pads={list(pads)}, strides={[stride] * 2}, dilations={[dilation] * 2}"
    signature = f"(uint8[{','.join(map(str, shape))}] x) => (int32[?,?,?,?] y)"
    return parse(f"{signature} {{ y = ConvInteger<{geometry}>(x, w, zero) }}", w=w, zero=np.uint8(zero))


def convolved(x, w, zero=0, pads=(1, 1, 1, 1), stride=1, dilation=1):
    padded = np.pad(x.astype(int) - zero, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    windows = sliding_window_view(padded, [2 * dilation + 1] * 2, (2, 3))
    return np.einsum("nchwrs,kcrs->nkhw", windows[:, :, ::stride, ::stride, ::dilation, ::dilation], w.astype(int))


def product(*weights, rows=13):
    """A product for each of the `weights`, all of one input."""
    names = [f"w{at}" for at in range(len(weights))]
    outputs = ", ".join(f"int32[?,?] y{name}" for name in names)
    nodes = " ".join(f"y{name} = MatMulInteger(x, {name})" for name in names)
    text = f"(uint8[{rows},{len(weights[0])}] x) => ({outputs}) {{ {nodes} }}"
    return parse(text, **dict(zip(names, weights, strict=True)))


def variants(model, target=AVX2, **options):
    return {name for task in tw.tasks(model, target=target, **options) for name in task.variants}


@pytest.mark.seeds(12)
def test_convolutions_of_any_geometry(seed, target):
    rng, variant = np.random.default_rng(seed), [*WINOGRADS, "widened"][seed % 3]
    channels, filters = int(rng.choice([8, 10, 21, 48])), int(rng.choice([16, 21, 48]))
    shape = [int(rng.integers(1, 3)), channels, *map(int, rng.integers(5, 15, 2))]
    geometry = {"zero": int(rng.choice([0, 77, 255])), "pads": tuple(map(int, rng.integers(0, 3, 4)))}
    geometry["dilation"] = int(rng.integers(1, 3))
    x, w = rng.integers(0, 256, shape, "uint8"), rng.integers(-128, 128, (filters, channels, 3, 3), "int8")
    declared = ["n", channels, "h", "w"] if seed % 4 == 3 else shape
    (y,) = with_variant(convolution(declared, w, **geometry), variant, target=target).run({"x": x})
    np.testing.assert_array_equal(y, convolved(x, w, **geometry))


@pytest.mark.parametrize("variant", WINOGRADS)
def test_winograd_at_the_greatest_sums_and_transforms(variant, target, rng):
    """Flat images give the greatest sums, and products of sign patterns the greatest transformed values."""
    signs = 1 - 2 * (np.arange(64)[:, None] >> np.arange(6) & 1)
    patterns = np.where(signs[:, :, None] * signs[:, None, :] > 0, 0, 255).astype("uint8")
    w = np.where(rng.random((8, 1, 3, 1)) < 0.5, -128, 127) * np.ones((1, 1, 1, 3), int)
    w[0], w[1] = -128, 127
    for images, channels in (patterns, 8), (np.uint8([0, 255])[:, None, None].repeat(6, 1).repeat(6, 2), MOST_CHANNELS):
        x, weights, pads = images[:, None].repeat(channels, 1), w.astype("int8").repeat(channels, 1), (0, 0, 0, 0)
        (y,) = with_variant(convolution(x.shape, weights, pads=pads), variant, target=target).run({"x": x})
        np.testing.assert_array_equal(y, convolved(x, weights, pads=pads))


def test_where_winograd_is_offered():
    def layer(channels):
        return convolution([1, channels, 6, 6], np.full((16, channels, 3, 3), 100, "int8"))

    assert variants(layer(16)) == {"direct", "widened", *WINOGRADS}
    assert variants(layer(MOST_CHANNELS + 1)) == variants(layer(16), fast_algorithms=False) == {"direct", "widened"}
    for cpu in "znver4", "alderlake":
        assert variants(layer(16), f"llvm -mcpu={cpu}") == {"direct", *WINOGRADS}
    assert variants(layer(16), "llvm -mcpu=neoverse-n1") == {"direct"}


@pytest.mark.parametrize("variant", WINOGRADS)
def test_winograd_with_vnni(variant, zen4, rng):
    x, w = rng.integers(0, 256, (2, 21, 9, 13), "uint8"), rng.integers(-128, 128, (40, 21, 3, 3), "int8")
    model = convolution(x.shape, w, zero=77)
    np.testing.assert_array_equal(with_variant(model, variant, target=zen4).run({"x": x})[0], convolved(x, w, 77))
    assert "vpdpwssd" in with_variant(model, variant, target="alderlake").kernels[0].source("asm")


@pytest.mark.seeds(8)
def test_depthwise_convolutions_take_their_windows_in_words(seed, zen4):
    rng = np.random.default_rng(seed)
    channels, zero = int(rng.choice([8, 16, 21, 72])), int(rng.choice([0, 77]))
    window, dilation, pads = rng.integers([3, 1], 8), int(rng.integers(1, 3)), rng.integers(0, 3, 4)
    x = rng.integers(0, 256, (2, channels, *rng.integers(13, 20, 2)), "uint8")
    w = rng.integers(-128, 128, (channels, 1, *window), "int8")
    shape = f"n, {channels}, h, w" if seed % 4 == 3 else ", ".join(map(str, x.shape))
    node = f"ConvInteger<group={channels}, pads={pads.tolist()}, dilations={[dilation] * 2}>(x, w, zero)"
    model = parse(f"(uint8[{shape}] x) => (int32[?,?,?,?] y) {{ y = {node} }}", w=w, zero=np.uint8(zero))
    compiled = with_variant(model, "window_words", target=zen4)
    padded = np.pad(x.astype(int) - zero, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    windows = sliding_window_view(padded, (window - 1) * dilation + 1, (2, 3))[..., ::dilation, ::dilation]
    np.testing.assert_array_equal(
        compiled.run({"x": x})[0], np.einsum("nchwrs,crs->nchw", windows, w[:, 0].astype(int))
    )
    assert channels < 72 or "vpdpbusd" in compiled.kernels[0].source("llvm")


@pytest.mark.seeds(12)
def test_small_groups_share_the_vectors_of_a_dot_product(seed, can_run):
    rng, cpu = np.random.default_rng(seed), "llvm -mcpu=znver4" if seed % 2 else AVX2
    if not can_run(cpu):
        pytest.skip("this machine cannot run it")
    depth, channels = int(rng.choice([4, 8] if seed % 2 else [4])), int(rng.choice([16, 48, 128]))
    window, stride, pads = rng.integers(1, 6, 2), int(rng.integers(1, 3)), rng.integers(0, 3, 4)
    x = rng.integers(0, 256, (2, *rng.integers(7, 20, 2), channels), "uint8")
    w = rng.integers(-128, 128, (channels, depth, *window), "int8")
    shape = f"n, h, w, {channels}" if seed % 4 > 1 else ", ".join(map(str, x.shape))
    node = f"ConvInteger<group={channels // depth}, pads={pads.tolist()}, strides={[stride] * 2}>(t, w)"
    nodes = f"t = Transpose<perm=[0,3,1,2]>(x) sums = {node} y = Transpose<perm=[0,2,3,1]>(sums)"
    compiled = tw.compile(parse(f"(uint8[{shape}] x) => (int32[?,?,?,?] y) {{ {nodes} }}", w=w), target=cpu)
    padded = np.pad(x.astype(int), [(0, 0), pads[::2], pads[1::2], (0, 0)]).transpose(0, 3, 1, 2)
    windows = sliding_window_view(padded, window, (2, 3))[:, :, ::stride, ::stride]
    by_groups = windows.reshape(2, -1, depth, *windows.shape[2:]), w.astype(int).reshape(-1, depth, depth, *window)
    (y,) = compiled.run({"x": x})
    np.testing.assert_array_equal(y, np.einsum("ngchwrs,gkcrs->nhwgk", *by_groups).reshape(y.shape))
    assert ("vpdpbusd.512" if seed % 2 else "pmaddwd.256") in "".join(k.source("llvm") for k in compiled.kernels)


def test_only_weights_of_seven_bits_take_the_instruction_that_saturates(target, rng):
    seven = rng.choice([-64, 64, 63, 5], (72, 40)).astype("int8")
    seven[:, 0], seven[:, 1] = 64, -64
    eight = seven.copy()
    eight[2:4, 0] = 65  # Twice 65 times 255 does not fit 16 bits.
    x = rng.choice([255, 255, 0, 9], (13, 72)).astype("uint8")
    x[0] = 255
    model = tw.compile(product(seven, eight), target=target)
    assert ["vpmaddubsw" in kernel.source("asm") for kernel in model.kernels] == [True, False]
    for y, w in zip(model.run({"x": x}), (seven, eight), strict=True):
        np.testing.assert_array_equal(y, x.astype(int) @ w.astype(int))


def test_a_record_for_seven_bits_is_not_used_for_eight(target, rng, tmp_path):
    seven, x = rng.integers(-64, 65, (256, 64), "int8"), rng.integers(0, 256, (64, 256), "uint8")
    options = {"target": target, "records": tmp_path / "records"}
    tw.tune(product(seven, rows=64), trials=2, **options)
    eight = np.clip(2 * seven.astype(int), -128, 127)
    (y,) = tw.compile(product(eight.astype("int8"), rows=64), **options).run({"x": x})
    np.testing.assert_array_equal(y, x @ eight)


@pytest.mark.parametrize(("greatest", "variant"), [(64, "seven_bits"), (127, "widened")])
def test_every_version_takes_one_variant_and_so_one_copy_of_the_weights(greatest, variant):
    model = product(np.full((1024, 512), greatest, "int8"), rows="n")
    (task,) = plan_for(model, Options.parse(target=AVX2, threads=2)).tasks
    assert [version.default.variant for version in task.versions] == [variant] * 3


@pytest.mark.parametrize(("limit", "is_safe"), [(64, True), (65, False)])
def test_a_formula_may_name_that_instruction_if_it_clips(limit, is_safe):
    A, B, k = te.placeholder((8, 4), "uint8"), te.placeholder((8, 4), "int8"), te.reduce_axis((0, 4))
    clipped = te.compute((8, 4), lambda i, j: te.max(te.min(B[i, j], limit), -64))
    C = te.compute((8,), lambda i: te.sum(A[i, k].astype("int32") * clipped[i, k].astype("int32"), k))
    s = te.create_schedule(C)
    if is_safe:
        s[C].tensorize(C.op.axis[0], "pmaddubsw.256")
        assert "vpmaddubsw" in tw.build([A, B, C], s, target=AVX2).source("asm")
    else:
        with pytest.raises(ScheduleError, match="if b is clipped to ±64"):
            s[C].tensorize(C.op.axis[0], "pmaddubsw.256")
