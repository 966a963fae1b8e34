"""The instruction that docs/extending.md adds."""

import runpy

import numpy as np
import pytest
from support.paths import ROOT

import tilewright as tw
from tilewright import intrinsics, te
from tilewright.target import parse_target, runs_here


@pytest.mark.parametrize("target", ["x86-64", "x86-64-v3", "x86-64-v4"])
def test_the_default_schedule_uses_it(target, monkeypatch, rng):
    if not runs_here(parse_target(target)):
        pytest.skip(f"this CPU cannot run {target}")
    A, B, k = te.placeholder((13, 64), "int16"), te.placeholder((64, 50), "uint8"), te.reduce_axis((0, 64))
    C = te.compute((13, 50), lambda i, j: te.sum(A[i, k].astype("int32") * B[k, j].astype("int32"), k))
    assert "tensorize" not in tw.build([A, B, C], target=target).source("schedule")

    monkeypatch.setattr(intrinsics, "INTRINSICS", list(intrinsics.INTRINSICS))
    runpy.run_path(ROOT / "examples/extending/short_products.py")
    kernel = tw.build([A, B, C], target=target)
    assert "tensorize" in kernel.source("schedule")
    assert "pmaddwd" in kernel.source("asm")

    a, b = rng.integers(-(2**15), 2**15, A.shape, np.int16), rng.integers(0, 256, B.shape, np.uint8)
    c = np.empty((13, 50), np.int32)
    kernel(a, b, c)
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b.astype(np.int32))
