import numpy as np
import pytest

import tilewright as tw
from tilewright.errors import InputError, ModelError, UsageError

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
