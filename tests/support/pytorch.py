"""What the tests of PyTorch's doors share."""

import pytest

torch = pytest.importorskip("torch")
nn = torch.nn


def assert_same(result, expected, tolerance=1e-4, **options):
    torch.testing.assert_close(result, expected, rtol=tolerance, atol=tolerance / 10, **options)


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


class Lambda(nn.Module):
    """A function of one tensor as a module."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Accumulator(nn.Module):
    def __init__(self, as_buffer=True):
        super().__init__()
        if as_buffer:
            self.register_buffer("total", torch.zeros(2))
        else:
            self.total = torch.zeros(2)

    def forward(self, x):
        self.total += x
        return self.total


def write_through_a_view(x):
    y = x + 1
    y[:2].mul_(10)
    return y


def add_ones_at_one_row(x):
    return x.index_add(0, torch.tensor([1, 1, 1]), torch.ones(3))


def channels_last(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)
