import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from support.paths import ROOT

import tilewright as tw
from tilewright import te
from tilewright.errors import InputError, ModelError, UsageError
from tilewright.ops import shapes, winograd
from tilewright.tools.bench import relative_error

torch = pytest.importorskip("torch")
nn = torch.nn


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 16, 3, padding=1), nn.GELU())
        self.up, self.head = nn.ConvTranspose2d(16, 8, 2, 2), nn.Conv2d(32, 2, 3, padding=1)

    def forward(self, x, gain=1.0):
        skip = self.down(x)
        deep = self.middle(skip)
        smooth = nn.functional.interpolate(deep, scale_factor=2, mode="bilinear")
        logits = self.head(torch.cat([skip, self.up(deep), smooth], 1)) * gain
        return {"logits": logits, "extra": [logits.argmax(1), None]}


@pytest.fixture
def net():
    torch.manual_seed(0)
    return UNet().eval()


def assert_same(result, expected):
    torch.testing.assert_close(result, expected, rtol=1e-4, atol=1e-5)


def test_tensors_come_back_in_the_modules_own_structure(net):
    model = tw.compile(net, (torch.randn(1, 3, 8, 8),), shapes={"x": ("n", 3, -1, -1)})
    for shape in [(1, 3, 8, 8), (2, 3, 20, 6)]:
        x = torch.randn(shape)
        assert_same(model(x), net(x))
    assert_same(model(x=x.transpose(2, 3)), net(x.transpose(2, 3)))
    assert isinstance(model.run({"x": x.numpy()})[0], np.ndarray)


def test_tuning_a_module(net):
    x = torch.randn(1, 3, 8, 8)
    assert tw.tune(net, x, trials=3).trials == 3
    model = tw.compile(net, x)
    assert any(kernel.tuned for kernel in model.kernels)
    assert_same(model(x), net(x))


def test_a_result_is_never_stale_or_silently_detached(net):
    x = torch.randn(1, 3, 4, 4)
    model = tw.compile(net, {"x": x, "gain": 2.0})
    assert_same(model(x, 2.0), net(x, 2.0))
    with pytest.raises(InputError, match=r"'gain' was 2\.0 when the module was traced"):
        model(x, gain=3.0)
    with pytest.raises(InputError, match="requires gradients"):
        model(x.clone().requires_grad_(), 2.0)
    net.load_state_dict(UNet().state_dict())
    with pytest.raises(ModelError, match="have changed since it was compiled"):
        model(x, 2.0)
    with pytest.raises(UsageError, match=r"call module\.eval"):
        tw.compile(net.train(), x)
    with pytest.raises(UsageError, match="needs example_inputs"):
        tw.compile(net)


def test_an_object_that_tracing_would_freeze_is_refused():
    class Boxing(nn.Module):
        def forward(self, x):
            return x + 1, SimpleNamespace(cached=x)

    with pytest.raises(ModelError, match="returns a SimpleNamespace"):
        tw.compile(Boxing(), torch.ones(2))


def test_the_torch_compile_backend(net):
    compiled = torch.compile(net, backend="tilewright")
    with torch.no_grad():
        for side in (4, 6):
            x = torch.randn(1, 3, side, side)
            assert_same(compiled(x), net(x))
        net.head.weight.mul_(2)
        net.down[1].running_mean.add_(1)
        assert_same(compiled(x), net(x))
    with pytest.raises(ModelError, match="inference only"):
        compiled(x)["logits"].sum().backward()
    with pytest.raises(ModelError, match="training mode"):
        torch.compile(net.train(), backend="tilewright")(x)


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
