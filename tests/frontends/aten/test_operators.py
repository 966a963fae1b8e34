"""Operators against eager PyTorch, at the corners that OpInfo's samples seldom reach."""

import math

import pytest

torch = pytest.importorskip("torch")
from support.aten import check, compiled  # noqa: E402
from torch import nn, special  # noqa: E402
from torch.nn import functional as F  # noqa: E402

EDGES = [0.0, -0.0, 1e-20, 1e-8, 0.3, -0.7, 0.999999, 1, -1, 2, -2.5, 2.6, 6, 9.5, -15.3, 17, 80, 1e10]
EDGES += [math.inf, -math.inf, math.nan]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.float64, 1e-10)])
def test_special_functions(dtype, tolerance):
    functions = [torch.erfc, special.erfcx, torch.erfinv, special.ndtri, torch.lgamma, torch.digamma, torch.log10]
    functions += [special.i0e, special.i1e, lambda x: torch.i0(x.clamp(-80, 80))]
    x = torch.tensor(EDGES, dtype=dtype)
    for function, result in zip(functions, compiled(lambda x: [each(x) for each in functions])(x), strict=True):
        expected = function(x.double()).to(dtype)
        floor = 1e-14 if function is torch.lgamma else 1e-37  # Near its zeros, only the absolute error is small.
        torch.testing.assert_close(result, expected, rtol=tolerance, atol=floor, equal_nan=True, msg=function.__name__)


def test_every_pair_of_edge_values():
    functions = [torch.atan2, torch.hypot, torch.copysign, torch.floor_divide, torch.remainder, torch.fmod, torch.pow]
    functions += [torch.maximum, torch.fmin, torch.nextafter, torch.ne, torch.logaddexp, torch.logical_xor]
    x = torch.tensor(EDGES)
    check(lambda a, b: [each(a, b) for each in functions], x[:, None], x.clone(), tolerance=1e-5)


def test_integers_wrap_and_round_as_in_eager():
    def function(a, b):
        quotients = a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a / b
        return *quotients, a**5, a ** b.abs(), a << b, a >> b, a + 300, a.sum(0), a.cumsum(0), a.sign(), ~a

    values = torch.tensor([-127, -7, -1, 1, 3, 8, 127], dtype=torch.int8)
    check(function, values[:, None], values.clone())


def test_promotion():
    def function(half, whole, flag, wide):
        sums = half + wide, whole * 2.5, whole + wide, flag + flag, flag + 1, whole.sin(), half * whole
        return *sums, half == 0.1, whole < 1.5, torch.where(flag, half, wide), torch.cat([half, whole]), flag.sum()

    half = torch.tensor([0.1, 3, -2], dtype=torch.bfloat16)
    arguments = (
        half,
        torch.tensor([1, 2, -3]),
        torch.tensor([True, False, True]),
        torch.tensor(0.5, dtype=torch.float64),
    )
    check(function, *arguments, tolerance=0)


def test_repeated_indices_accumulate():
    def function(x, rows, new):
        spread = rows[:, None].expand(3, 2)
        sums = x.index_add(0, rows, new), x.index_put([rows - 4], new, True), x.scatter_add(0, spread, new)
        return *sums, x.scatter_reduce(0, spread, new, "mean", include_self=False), F.embedding(rows, x), x[rows, -1]

    check(function, leaf(4, 2), torch.tensor([1, 1, 1]), leaf(3, 2))


def test_extremes_with_ties_and_nan():
    def function(x):
        pools = F.max_pool2d(x[None], 3, 2, 1, return_indices=True), F.adaptive_max_pool2d(x[None], 3, True)
        return *pools, x.max(1), x.argmin(), x.cummax(1), x.sort(dim=1, descending=True, stable=True), x.median(1)[0]

    x = torch.randint(3, (7, 7)).float()
    x[1, 1] = x[1, 2] = math.nan
    x[4:, 4:] = -math.inf
    check(function, x)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 3, "padding": 1},
        {"kernel_size": (3, 2), "stride": 2, "padding": 1, "groups": 2},
        {"kernel_size": 1, "stride": 2},
        {"kernel_size": 5, "stride": (2, 1), "padding": (2, 5), "groups": 4},
        {"kernel_size": 2, "stride": 3, "dilation": 2},
    ],
    ids=str,
)
def test_convolution_gradients(options):
    layer = nn.Conv2d(4, 8, **options)
    check(lambda x, *_: layer(x), leaf(2, 4, 9, 8), *layer.parameters())


def test_a_training_step_with_open_sizes():
    layers = nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8), nn.ReLU6(), nn.MaxPool2d(3, 2, 1)
    network = nn.Sequential(*layers, nn.AvgPool2d(2, 1, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))

    def batch(*shape):
        return torch.randn(shape), torch.randint(5, shape[:1]), *network.parameters()

    check(lambda x, y, *_: F.cross_entropy(network(x), y), *batch(4, 3, 17, 14), also=[batch(7, 3, 20, 23)])


@pytest.mark.parametrize("affine", [False, True])
def test_batch_norm_updates_its_history(affine):
    x, ours, eager = torch.randn(4, 3, 5, 5) + 100, nn.BatchNorm2d(3, affine=affine), nn.BatchNorm2d(3, affine=affine)
    torch.testing.assert_close(compiled(ours)(x), eager(x), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(ours.state_dict(), eager.state_dict(), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("trains", [False, True])
def test_attention_with_shared_heads_and_a_hidden_row(trains):
    def function(q, k, v, mask):
        attend = F.scaled_dot_product_attention
        return attend(q, k, v, mask, enable_gqa=True), attend(q, k, v, is_causal=True, scale=0.3, enable_gqa=True)

    mask = torch.rand(5, 7) > 0.3
    mask[2] = False
    shapes = (2, 4, 5, 8), (2, 2, 7, 8), (2, 2, 7, 8)
    check(function, *(torch.randn(shape, requires_grad=trains) for shape in shapes), mask)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_encoder_layer(norm_first):
    layer = nn.TransformerEncoderLayer(16, 2, 24, activation="gelu", batch_first=True, norm_first=norm_first).eval()
    attention, mask = layer.self_attn, torch.arange(5) >= torch.tensor([[3], [5]])
    projections = attention.in_proj_weight, attention.in_proj_bias, *attention.out_proj.parameters()
    rest = [p for part in (layer.norm1, layer.norm2, layer.linear1, layer.linear2) for p in part.parameters()]

    def function(x):
        whole = torch._transformer_encoder_layer_fwd(x, 16, 2, *projections, True, norm_first, 1e-5, *rest, mask, 1)
        return whole, torch._native_multi_head_attention(x, x, x, 16, 2, *projections, mask, True, True, 1)

    with torch.no_grad():
        check(function, torch.randn(2, 5, 16))


def test_random_numbers_follow_the_seed():
    def function(x):
        return F.dropout(x, 0.25), F.dropout(x, 0.25), torch.randn_like(x), torch.randint(-3, 4, x.shape)

    def drawn(seed):
        torch.manual_seed(seed)
        return ours(x)

    x, ours = torch.ones(20000, requires_grad=True), compiled(function)
    first, second, normal, whole = drawn(1)
    torch.testing.assert_close(drawn(1), (first, second, normal, whole))
    assert not any(map(torch.equal, drawn(2), (first, second, normal, whole)))
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(1 / 16, abs=0.01)
    assert (normal.mean().item(), normal.std().item()) == pytest.approx((0, 1), abs=0.03)
    assert whole.unique().tolist() == list(range(-3, 4))
    torch.testing.assert_close(torch.autograd.grad(first.sum(), x)[0], first)
