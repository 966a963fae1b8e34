"""Modules that only tracing can take: it must be right, or say why not."""

import pytest
from support.pytorch import Accumulator, Lambda, UNet, add_ones_at_one_row, assert_same, nn, torch

import tilewright as tw
from tilewright.errors import ModelError
from tilewright.frontends.pytorch import capture

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")


@pytest.fixture
def only_by_tracing(monkeypatch):
    def fail(*_):
        raise ModelError("torch.export is turned off")

    monkeypatch.setattr(capture, "export_module", fail)


def test_a_right_trace_is_kept(only_by_tracing):
    net = UNet().eval()
    model = tw.compile(net, (torch.randn(1, 3, 4, 4),), shapes={"x": ("n", 3, -1, -1)})
    x = torch.randn(2, 3, 10, 6)
    assert_same(model(x), net(x))


def test_torchscript():
    module, x = nn.Sequential(nn.Linear(3, 2), nn.ReLU()), torch.randn(2, 3)
    assert_same(tw.compile(torch.jit.script(module), x)(x), module(x))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (add_ones_at_one_row, "differs from the module on the examples"),
        (lambda x: x.sum(0) / len(x), r"at the sizes \{'n': 8\}.*len\(\)"),
        (lambda x: x * x.sum().item(), r"turns data into a Python value at .*test_tracing.py"),
        (lambda x: x.add_(1), "writes to 'x'"),
    ],
)
def test_a_wrong_trace_is_refused(only_by_tracing, function, message):
    with pytest.raises(ModelError, match=message) as caught:
        tw.compile(Lambda(function), torch.zeros(4), shapes={"x": ("n",)})
    assert "torch.compile" in str(caught.value)


def test_a_write_to_a_buffer_is_refused_and_not_made(only_by_tracing):
    module = Accumulator()
    with pytest.raises(ModelError, match="writes to 'total'"):
        tw.compile(module, torch.ones(2))
    assert not module.total.any()


def test_a_classic_script_is_compared_too():
    from tilewright.classic.relay.models import from_pytorch

    with pytest.raises(ModelError, match="differs from the module on the examples"):
        from_pytorch(torch.jit.trace(Lambda(add_ones_at_one_row), torch.ones(3)), [("x", (3,))])


def test_a_branch_on_data_is_refused():
    with pytest.raises(ModelError, match=r"turns data into a Python value.*torch\.where"):
        tw.compile(Lambda(lambda x: x + 1 if x.sum() > 0 else x - 1), torch.ones(2))
