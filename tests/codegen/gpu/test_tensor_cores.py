"""Matrix instructions. The emulator has its own account of their fragments, so a wrong layout gives a wrong answer."""

import re

import numpy as np
import pytest
from support.gpu import assert_compiles_without_spills, needs_nvrtc
from support.kernels import assert_close, call
from support.models import Net, parse, random_feed, reference

import tilewright as tw
from tilewright import te
from tilewright.errors import ScheduleError
from tilewright.ops import convolution
from tilewright.ops.windows import slide
from tilewright.runtime.arrays import relative_error

pytestmark = [pytest.mark.gpu, needs_nvrtc]

TYPES = [("float16",) * 2, ("bfloat16",) * 2, ("int8", "int8"), ("uint8", "int8"), ("int8", "uint8")]


def product(m, n, k, left="float16", right="float16", form="ik,kj"):
    sizes, total = {"i": m, "j": n, "k": k}, "int32" if "int" in left else "float32"
    sides = form.split(",")
    A, B = (
        te.placeholder([sizes[c] for c in side], t, name)
        for side, t, name in zip(sides, (left, right), "AB", strict=True)
    )
    step = te.reduce_axis((0, k), "k")

    def element(i, j):
        a, b = (t[tuple({"i": i, "j": j, "k": step}[c] for c in side)] for t, side in zip((A, B), sides, strict=True))
        return te.sum(a.astype(total) * b.astype(total), step)

    return [A, B, te.compute((m, n), element, "C")]


def numbers(rng, shape, dtype):
    return rng.integers(0, 256, shape).astype(dtype) if "int" in dtype else rng.standard_normal(shape).astype(dtype)


def check(kernel, tensors, rng, form="ik,kj", shapes=None):
    a, b = (
        numbers(rng, shape, t.dtype)
        for shape, t in zip(shapes or [t.shape for t in tensors], tensors[:2], strict=False)
    )
    expected = np.einsum(f"{form}->ij", a.astype("float64"), b.astype("float64")).astype(tensors[2].dtype)
    assert_close(call(kernel, [a, b], (expected.shape, expected.dtype))[0], expected)
    assert "mma.sync" in kernel.source()
    assert_compiles_without_spills(kernel.source(), ["sm_80"])


@pytest.mark.parametrize("form", ["ik,kj", "ki,jk"])
@pytest.mark.parametrize("types", TYPES)
def test_products_in_every_type_and_order(types, form, rng):
    tensors = product(80, 112, 208, *types, form)
    kernel = tw.build(tensors, target="cuda")
    check(kernel, tensors, rng, form)
    assert "cp.async.cg" in kernel.source()


@pytest.mark.parametrize("types", TYPES[:3:2])
def test_odd_and_open_sizes(types, rng):
    tensors = product(467, 345, 131, *types)
    check(tw.build(tensors, target="cuda"), tensors, rng)
    tensors = product(te.var("m"), 2048, te.var("k"), *types)
    kernel = tw.build(tensors, target="cuda")
    for m, k in [(1, 1), (70, 50), (3, 0)]:
        check(kernel, tensors, rng, shapes=[(m, k), (k, 2048)])


def by_hand(tensors, row_fragments=4, column_fragments=8, depth=64, cached=True):
    s, C = te.create_schedule(tensors[2]), tensors[2]
    stage, pieces = s[C], []
    for axis, size, fragments, tags in zip(
        C.op.axis, (16, 8), (row_fragments, column_fragments), ("xz", "yy"), strict=True
    ):
        rest, inner = stage.split(axis, size)
        rest, fragment = stage.split(rest, fragments)
        pieces.append((*stage.split(rest, 2), fragment, inner))
        stage.bind(pieces[-1][0], f"blockIdx.{tags[0]}"), stage.bind(pieces[-1][1], f"threadIdx.{tags[1]}")
    outer, within = stage.split(C.op.reduce_axis[0], depth)
    within, steps = stage.split(within, 16)
    blocks, warps, fragments, inner = zip(*pieces, strict=True)
    stage.reorder(*blocks, *warps, outer, within, *fragments, *inner, steps)
    if cached:
        stage.cache_operands(outer)
    stage.tensorize(inner[0])
    return s


@pytest.mark.parametrize(("tile", "is_large"), [((4, 8, 64), True), ((3, 3, 48), False), ((1, 1, 16), False)])
def test_a_schedule_by_hand(tile, is_large, rng):
    tensors = product(136, 152, 264)
    kernel = tw.build(tensors, by_hand(tensors, *tile), target="cuda")
    check(kernel, tensors, rng)
    assert ("extern __shared__" in kernel.source()) == is_large
    assert "tensorize(" in kernel.source("schedule")


def test_refusals():
    tensors = product(64, 64, 64)
    with pytest.raises(ScheduleError, match="call cache_operands"):
        tw.build(tensors, by_hand(tensors, cached=False), target="cuda")
    with pytest.raises(ScheduleError, match=r"sm_80 and later, which T4 \(sm_75\) lacks"):
        tw.build(tensors, by_hand(tensors), target="cuda -arch=sm_75")
    with pytest.raises(ScheduleError, match=r"the extents differ\n.*16 of k.*\n.*by 32 steps"):
        by_hand(product(64, 64, 64, "int8", "int8"))
    with pytest.raises(ScheduleError, match=r"the types differ\n.*A is float32"):
        by_hand(product(64, 64, 64, "float32", "float32"))
    assert "mma" not in tw.build(tensors, target="cuda -arch=sm_75").source()


@pytest.mark.parametrize("types", TYPES[:3])
def test_large_products_and_convolutions_do_not_spill(types):
    x, w = te.placeholder((32, 256, 14, 14), types[0]), te.placeholder((256, 256, 3, 3), types[1])
    total = "int32" if "int" in x.dtype else "float32"
    wide = [te.compute(t.shape, lambda *at, t=t: t[at].astype(total)) for t in (x, w)]
    layer = [x, w, convolution.convolve(*wide, [slide(14, 3, 1, 1, (1, 1))] * 2, 1)]
    for tensors in (product(4096, 4096, 4096, *types), layer):
        for arch in ("sm_80", "sm_90"):
            source = tw.build(tensors, target=f"cuda -arch={arch}").source()
            assert "mma.sync" in source
            assert_compiles_without_spills(source, [arch])


def test_the_rows_of_a_fragment_fall_in_different_banks():
    loops = tw.build(tensors := product(128, 128, 128), by_hand(tensors), target="cuda").source("loops")
    for row, column in re.findall(r"load_4_matrices\w*\(.*_shared\[.*?, (.*), (.*)\]\)", loops) or [None]:
        names = dict.fromkeys(re.findall(r"[a-z]\w*", row + " " + column), 0)
        assert len({eval(column, names | {"lane": lane}) * 2 % 128 for lane in range(8)}) == 8


def products_of(compiled):
    return [kernel.source().count("tw_mma_") - 1 for kernel in compiled.kernels if "mma.sync" in kernel.source()]


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_a_networks_convolutions_under_precision(precision, rng):
    net = Net(rng, [2, 32, 12, 12])
    model = net.model(net.conv(net.op("Relu", net.conv(net.op("Relu", net.conv("x", 64)), 48, 1)), 32))
    compiled, feed = tw.compile(model, target="cuda", precision=precision), random_feed(model, rng)
    assert len(products_of(compiled)) == 3
    assert (
        1e-5 < relative_error(compiled.run(feed), reference(model, feed)) < (2e-3 if precision == "float16" else 2e-2)
    )
    for kernel in compiled.kernels:
        assert_compiles_without_spills(kernel.source())


_ATTENTION = {
    "spelled out": "t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)",
    "fused": "y = Attention<scale=1.0, is_causal=1>(q, k, v)",
}


@pytest.mark.parametrize("form", _ATTENTION)
@pytest.mark.parametrize(("dtype", "precision"), [("float", "float16"), ("float16", "float32")])
def test_both_products_of_attention(form, dtype, precision, rng):
    ports = ", ".join(f"{dtype}[2,6,144,64] {name}" for name in "qkv")
    model = parse(f"({ports}) => (y) {{ {_ATTENTION[form]} }}", opset=23)
    feed = {
        name: (rng.standard_normal((2, 6, 144, 64)) / 2).astype(dtype.replace("float", "f").replace("f16", "e"))
        for name in "qkv"
    }
    compiled = tw.compile(model, target="cuda", precision=precision)
    assert sum(products_of(compiled)) == 2
    assert relative_error(compiled.run(feed), reference(model, feed)) < 3e-3


def test_a_quantised_model(rng):
    weights = rng.integers(-127, 128, (96, 64)).astype("int8")
    model = parse("(uint8[70,96] x) => (y) { y = MatMulInteger(x, w, zero) }", w=weights, zero=np.uint8(3))
    compiled, x = tw.compile(model, target="cuda"), numbers(rng, (70, 96), "uint8")
    np.testing.assert_array_equal(compiled(x), (x.astype(int) - 3) @ weights)
    assert products_of(compiled) == [1]
