import re

import pytest
from support.kernels import random_array
from support.models import parse, reference

import tilewright as tw
from tilewright.runtime.arrays import relative_error


def loops_of(model, feed):
    compiled = tw.compile(model, target="x86-64-v3", threads=1, fast_algorithms=False)
    assert relative_error(tw.compile(model).run(feed), reference(model, feed)) < 1e-5
    return compiled.kernels[0].source("loops")


def test_each_groups_filters_are_packed_in_panels_of_their_own(rng):
    model = parse("(float[1,96,5,5] x) => (y) { y = Conv<group=2>(x, w) }", w=random_array(rng, [2 * 45, 48, 3, 3]))
    assert "input1_packed_packed[" in loops_of(model, {"x": random_array(rng, [1, 96, 5, 5])})


@pytest.mark.parametrize("scale", [0.7, 2.0])
def test_resizing_looks_up_stored_positions_in_the_smaller_image(scale, rng):
    nodes = f'scales = Constant<value_floats=[1.0, 1.0, {scale}, {scale}]>() y = Resize<mode="linear">(x, "", scales)'
    loops = loops_of(parse(f"(float[1,3,40,50] x) => (y) {{ {nodes} }}"), {"x": random_array(rng, [1, 3, 40, 50])})
    assert "origin: int32" in loops
    assert re.search(rf"resize: float32\[.*, {max(50, int(50 * scale))}\]", loops)


@pytest.mark.parametrize(("stride", "is_transposed"), [(2, True), (4, False)])
def test_an_image_is_not_transposed_for_the_few_pixels_that_a_stride_reads(stride, is_transposed, rng):
    nodes = f"y = Conv<strides=[{stride}, {stride}]>(x, w)"
    model = parse(f"(float[1,96,60,40] x) => (y) {{ {nodes} }}", w=random_array(rng, [256, 96, 1, 1]))
    loops = loops_of(model, {"x": random_array(rng, [1, 96, 60, 40])})
    assert ("input0_packed: float32[1, 60, 40, 96]" in loops) == is_transposed
