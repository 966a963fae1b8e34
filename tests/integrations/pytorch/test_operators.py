"""`tw.torch_operator`, and gradients of formulas against PyTorch's."""

import runpy

import pytest
from support.paths import ROOT
from support.pytorch import assert_same, torch

import tilewright as tw
from tilewright import te
from tilewright.errors import UsageError
from tilewright.integrations.pytorch import kernels
from tilewright.ops import indexing, shapes, winograd
from tilewright.runtime.arrays import relative_error


@pytest.fixture
def builds(monkeypatch):
    """The formulas for which operators have built kernels."""
    built = []
    monkeypatch.setattr(kernels, "build", lambda tensors: built.append(tensors) or tw.build(tensors))
    monkeypatch.setattr(kernels, "_HOT_SECONDS", 1e9)
    return built


def row_dots(x, w):
    k = te.reduce_axis((0, x.shape[1]))
    return te.compute((x.shape[0] - 1,), lambda i: te.sum(x[i + 1, k] * w[k], axis=k))


def test_one_build_serves_all_lengths_until_one_is_run_a_lot(builds, monkeypatch):
    dots, w = tw.torch_operator(row_dots), torch.randn(4)
    with pytest.raises(UsageError, match="no kernel yet"):
        dots.source()
    for rows in (3, 9, 4, 40):
        x = torch.randn(rows, 4, requires_grad=True)
        assert_same(*([y, torch.autograd.grad(y.sum(), x)] for y in (dots(x, w), x[1:] @ w)))
    assert len(builds) == 2
    assert "define" in dots.source()
    assert "input1" in dots.source("loops")
    monkeypatch.setattr(kernels, "_HOT_SECONDS", 0)
    for _ in range(3):
        assert_same(dots(x[:6], w), x[1:6] @ w)
    assert [tensors[0].shape for tensors in builds[2:]] == [(6, 4)]


def test_a_function_that_looks_at_its_sizes_is_still_right(builds):
    branching = tw.torch_operator(lambda x: x * 2 if x.shape[0] == 3 else x + 5)
    looping = tw.torch_operator(lambda x: te.compute((), lambda: sum(x[i] for i in range(x.shape[0]))))
    assert [branching(torch.ones(n))[0].item() for n in (2, 3, 4)] == [6, 2, 6]
    assert [looping(torch.ones(n)).item() for n in (2, 3)] == [2, 3]


def test_it_is_a_registered_operator(builds):
    dots, x, w = tw.torch_operator(row_dots), torch.randn(5, 4, requires_grad=True), torch.randn(4)
    torch.library.opcheck(dots.op, ([x, w],))
    builds.clear()
    options = {"backend": "tilewright", "fullgraph": True, "dynamic": True, "options": {"fallback": False}}
    ours = torch.compile(lambda x: dots(x, w).tanh(), **options)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for x in (torch.randn(rows, 4, requires_grad=True) for rows in (6, 9)):
            results = [ours(x), (x[1:] @ w).tanh()]
            assert_same(*([y, torch.autograd.grad(y.sum(), x)] for y in results))
    assert not builds


def test_vmap():
    dots, x, w = tw.torch_operator(row_dots), torch.randn(5, 3, 4), torch.randn(3, 4)
    for transform in (lambda f: f, lambda f: torch.func.grad(lambda x, w: f(x, w).sin().sum(), 1)):
        for dims, given in [((1, 0), (x, w)), ((1, None), (x, w[0]))]:
            assert_same(*(torch.vmap(transform(f), dims)(*given) for f in (dots, lambda x, w: x[1:] @ w)))
    rows, ids = (
        tw.torch_operator(lambda table, ids: indexing.gather(table, ids, 0)),
        torch.tensor([[0, 2, 2], [1, 1, 0]]),
    )
    slopes = [torch.func.grad(lambda w, ids, f=f: f(w, ids).sin().sum()) for f in (rows, lambda w, ids: w[ids])]
    assert_same(*(torch.vmap(slope, (None, 0))(w, ids) for slope in slopes))


def test_training_through_a_custom_operator_and_compiling_the_result():
    example = runpy.run_path(str(ROOT / "examples/train_with_custom_operator.py"))
    assert example["main"]() > 0.95
    doubles = [torch.randn(rows, 2, dtype=torch.float64, requires_grad=True) for rows in (3, 2)]
    assert torch.autograd.gradgradcheck(example["distances"], doubles)


def six_stage_winograd(data, kernel, m):
    """NCHW, with tiles numbered by floor division. Where m does not divide the image, the last ones overrun."""
    (batch, channels, side, _), filters, size = data.shape, kernel.shape[0], m + 2
    A, G, B = (te.table(matrix, "float32") for matrix in winograd.transform_matrices(m))
    count = -(-side // m)
    tiles = batch * count * count
    r, s = te.reduce_axis((0, 3)), te.reduce_axis((0, 3))
    u, v, c = te.reduce_axis((0, size)), te.reduce_axis((0, size)), te.reduce_axis((0, channels))

    padded = shapes.pad(data, [0, 0, 1, 1], [0, 0, 1, 1])
    U = te.compute(
        (size, size, channels, filters), lambda a, b, i, o: te.sum(kernel[o, i, r, s] * G[a, r] * G[b, s], [r, s])
    )
    cut = te.compute(
        (channels, tiles, size, size),
        lambda i, p, a, b: padded[p // (count * count), i, p // count % count * m + a, p % count * m + b],
    )
    V = te.compute(
        (size, size, channels, tiles), lambda a, b, i, p: te.sum(cut[i, p, u, v] * B[a, u] * B[b, v], [u, v])
    )
    M = te.compute((size, size, filters, tiles), lambda a, b, o, p: te.sum(U[a, b, c, o] * V[a, b, c, p], c))
    Y = te.compute((filters, tiles, m, m), lambda o, p, y, x: te.sum(M[u, v, o, p] * A[y, u] * A[x, v], [u, v]))
    return te.compute(
        (batch, filters, side, side), lambda n, o, h, w: Y[o, (n * count + h // m) * count + w // m, h % m, w % m]
    )


@pytest.mark.filterwarnings("ignore:.*may read outside")
@pytest.mark.parametrize(("tile", "side", "channels"), [(2, 7, 512), (4, 56, 64)])
def test_gradients_of_winograd_equal_those_of_direct_convolution(tile, side, channels):
    x, w = (torch.randn(shape, requires_grad=True) for shape in [(1, channels, side, side), (channels, channels, 3, 3)])
    y, seed = torch.conv2d(x, w, padding=1), torch.randn(x.shape)
    data, kernel, dy = (te.placeholder(value.shape) for value in (x, w, seed))
    output = six_stage_winograd(data, kernel, tile)
    results = [torch.full_like(value, torch.nan) for value in (y, x, w)]
    backward = tw.build([data, kernel, output, dy, *te.gradient(output, [data, kernel], dy)])
    backward(x.detach(), w.detach(), results[0], seed, *results[1:])
    expected = [y.detach(), *torch.autograd.grad(y, [x, w], seed)]
    assert relative_error([t.numpy() for t in results], [t.numpy() for t in expected]) < 1e-5
