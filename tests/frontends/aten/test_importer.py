import pytest

torch = pytest.importorskip("torch")
from support.aten import check  # noqa: E402
from torch.nn import functional as F  # noqa: E402


def test_a_small_network_at_two_sizes():
    w, v, b = (torch.nn.Parameter(torch.randn(shape), False) for shape in ((4, 3, 3, 3), (5, 4), (5,)))

    def network(x):
        y = F.conv2d(x, w, stride=2, padding=1).relu().permute(0, 2, 3, 1)
        return F.linear(y.reshape(-1, 4), v, b) * x.shape[0] + 1, x.shape[2] * 2

    check(network, torch.randn(2, 3, 9, 8), also=[(torch.randn(5, 3, 12, 7),)])


def test_channels_last_tensors_are_not_copied():
    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    ours = check(lambda x: x * 2, x)
    assert ours.graphs[0].model.inputs[0].shape == (2, 4, 5, 3)
    assert ours(x).stride() == x.stride()
