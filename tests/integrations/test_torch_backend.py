"""`torch.compile(backend="tilewright")` against eager PyTorch."""

import copy
import runpy

import pytest
from support.paths import ROOT
from support.pytorch import (
    Accumulator,
    add_ones_at_one_row,
    assert_same,
    channels_last,
    nn,
    torch,
    write_through_a_view,
)

from tilewright.errors import CompileError, ModelError
from tilewright.integrations.pytorch import segments

F = nn.functional


@pytest.fixture(autouse=True)
def builds(monkeypatch):
    """The models that the back end has compiled."""
    models, compile_ = [], segments.compile

    def recording(*arguments, **options):
        models.append(compile_(*arguments, **options))
        return models[-1]

    torch.compiler.reset()
    torch.manual_seed(0)
    monkeypatch.setattr(segments, "compile", recording)
    return models


def compiled(function, dynamic=None, **options):
    options = {"fallback": False} | options
    return torch.compile(function, backend="tilewright", dynamic=dynamic, fullgraph=True, options=options)


def test_a_write_through_a_view_and_repeated_indices():
    assert compiled(write_through_a_view)(torch.arange(4.0)).tolist() == [10, 20, 3, 4]
    assert compiled(add_ones_at_one_row)(torch.zeros(3)).tolist() == [0, 3, 0]


def test_writes_to_inputs_and_buffers():
    module = Accumulator()
    assert [compiled(module)(torch.ones(2))[0].item() for _ in range(3)] == [1, 2, 3]
    assert module.total.tolist() == [3, 3]

    def overlapping(a, b):
        a.add_(1)
        return a * b

    ours, theirs = torch.arange(6.0), torch.arange(6.0)
    assert_same(compiled(overlapping)(ours[:4], ours[2:]), overlapping(theirs[:4], theirs[2:]))
    assert_same(ours, theirs)


def test_results_alias_as_they_do_in_eager():
    def views(x):
        y = x * 2
        return x[1:], y, y.t()[1], y.clone(), x.sum(0).expand(5, 4)

    x = torch.randn(3, 4)
    of_input, whole, column, clone, _ = results = compiled(views)(x)
    assert_same(results, views(x), check_stride=True)
    of_input.zero_(), column.fill_(7)
    assert not x[1:].any()
    assert (whole[:, 1] == 7).all()
    assert not (clone == 7).any()


def test_strides_are_eagers_and_dense_inputs_are_not_copied(builds):
    def pad(x, y):
        return F.pad(x, (1, 1, 2, 0)), y + 1, x[:, :, :1, :1] * 2

    x, y = channels_last(2, 3, 4, 5), torch.randn(4, 6).t()
    ours = compiled(pad)
    assert_same(ours(x, y), pad(x, y), check_stride=True)
    with torch.profiler.profile() as profile:
        ours(x, y)
    assert not {"aten::copy_", "aten::clone"} & {event.name for event in profile.events()}
    assert_same(ours(x[:, :, ::2], y[:, :1].expand(6, 4)), pad(x[:, :, ::2], y[:, :1].expand(6, 4)), check_stride=True)


def test_python_numbers_and_lengths_are_never_frozen(builds):
    scale = compiled(lambda x, s: x * s)
    assert [scale(torch.ones(1), s).item() for s in (2.0, 3.0, 4.0, 5.0)] == [2, 3, 4, 5]
    assert [scale(torch.ones(1), s).item() for s in (2, 3, -4, 5)] == [2, 3, -4, 5]
    assert len(builds) <= 4
    builds.clear()
    mean = compiled(lambda x: x.sum(0) / len(x), dynamic=True)
    assert [mean(torch.ones(rows, 3))[0].item() for rows in (2, 6, 11)] == [1, 1, 1]
    assert len(builds) == 1


@pytest.mark.parametrize("freeze", [False, True])
def test_no_way_of_changing_weights_gives_a_stale_answer(freeze, builds):
    with torch.inference_mode():
        born_in_inference = nn.Linear(4, 3)
    x = torch.randn(2, 4)
    for module in (nn.Linear(4, 3), born_in_inference):
        ours = compiled(module, freeze=freeze)
        changes = [
            lambda module: None,
            lambda module: module.load_state_dict(nn.Linear(4, 3).state_dict()),
            lambda module: module.weight.data.mul_(2),
            lambda module: module.bias.detach().numpy().fill(3),
            lambda module: setattr(module, "weight", nn.Parameter(torch.randn(3, 4))),
        ]
        with torch.inference_mode():
            for change in changes:
                change(module)
                assert_same(ours(x), module(x))
    assert len(builds[0].inputs) == (1 if freeze else 3)


def test_frozen_modules_that_share_a_graph_and_a_weight_that_keeps_changing(builds):
    layers, x = [nn.Linear(4, 4) for _ in range(2)], torch.randn(2, 4)
    ours = [compiled(layer, freeze=True) for layer in layers]
    with torch.no_grad():
        for _ in range(2):
            assert_same([each(x) for each in ours], [layer(x) for layer in layers])
        assert len(builds) == 2
        for _ in range(5):
            layers[0].bias.add_(1)
            assert_same(ours[0](x), layers[0](x))
    assert [len(model.inputs) for model in builds] == [1, 1, 1, 2]


def test_what_we_lack_runs_in_pytorch_between_as_few_segments_as_can_be(caplog, builds):
    def spectrum(x):
        early = torch.fft.rfft(x + 1).abs()
        return (early * 2).sum() + torch.linalg.slogdet(x * 3)[1], x.exp()

    x = torch.randn(4, 4)
    ours = compiled(spectrum, fallback=True)
    assert_same([ours(x), ours(x)], [spectrum(x)] * 2)
    (line,) = [record.getMessage() for record in caplog.records if record.name == "tilewright"]
    assert "fft_r2c" in line
    assert "slogdet" in line
    assert len(builds) == 2
    with pytest.raises(ModelError, match=r"fft_r2c.*\"fallback\": False"):
        compiled(spectrum)(x)


def test_tensors_that_compiled_code_cannot_hold(caplog):
    def double(x):
        return x * 2

    for x in (torch.randn(3, dtype=torch.complex64), torch.eye(3).to_sparse(), torch.ones(3, device="meta")):
        torch.compiler.reset()
        assert_same(torch.compile(double, backend="tilewright")(x), double(x))
    assert "'meta'" in caplog.text


def test_a_failure_of_the_compiler_or_of_the_data(monkeypatch, caplog):
    table = torch.randn(3, 2)
    with pytest.raises(IndexError, match="out of range"):
        compiled(lambda ids: F.embedding(ids, table), fallback=True)(torch.tensor([5]))

    def fail(*_, **__):
        raise CompileError("no registers")

    monkeypatch.setattr(segments, "compile", fail)
    assert compiled(lambda x: x + 1, fallback=True)(torch.ones(1)) == 2
    assert "no registers" in caplog.text
    with pytest.raises(CompileError, match="no registers"):
        compiled(lambda x: x + 2)(torch.ones(1))


def test_modes_and_options(builds):
    module, x = nn.Linear(16, 8), torch.randn(4, 16)
    with torch.no_grad():
        for mode in ("reduce-overhead", "max-autotune"):
            assert_same(torch.compile(module, backend="tilewright", mode=mode)(x), module(x))
            assert any(kernel.tuned for kernel in builds[-1].kernels) == (mode == "max-autotune")
        assert_same(compiled(module, threads=1, opt_level=0, records=False)(x), module(x))
        for options, message in [({"frezee": True}, "no option 'frezee'"), ({"opt_level": 9}, "opt_level must be")]:
            with pytest.raises(Exception, match=message):
                compiled(module, fallback=True, **options)(x)


def test_autocast_and_bfloat16():
    module, x = nn.Sequential(nn.Linear(8, 8), nn.RMSNorm(8), nn.GELU()), torch.randn(3, 8)
    with torch.no_grad():
        with torch.autocast("cpu"):
            assert_same(compiled(module[0])(x), module[0](x), 0.1)
        assert_same(compiled(module.bfloat16())(x.bfloat16()), module(x.bfloat16()), 0.2)


def test_under_autocast_frozen_layers_get_pairs_and_fast_algorithms(builds, zen4):
    layers = [nn.Conv2d(16, 64, 1), nn.BatchNorm2d(64), nn.ReLU(), nn.Conv2d(64, 64, 3, padding=1)]
    module, x = nn.Sequential(*layers).eval(), torch.randn(1, 16, 28, 28)
    module[1].running_var.uniform_(0.5, 2)
    with torch.no_grad():
        wanted = module(x)
        with torch.autocast("cpu"):
            result = compiled(module, freeze=True, target=zen4)(x)
    assert result.dtype == torch.bfloat16
    assert (result - wanted).norm() < 1e-2 * wanted.norm()
    first, second = (kernel for kernel in builds[-1].kernels if "conv" in kernel.name)
    assert "dpbf16ps" in first.source("llvm")
    assert first.source("loops").count("bfloat16(") == 1  # Only what it stores is rounded.
    assert second.variant == "winograd2"


@pytest.mark.parametrize("norm_first", [False, True])
def test_under_autocast_a_fused_encoder_layer_gets_pairs(builds, zen4, norm_first):
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True, norm_first=norm_first)
    module, x = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).eval(), torch.randn(2, 20, 64)
    with torch.no_grad():
        wanted = module(x)
        with torch.autocast("cpu"):
            result = compiled(module, target=zen4)(x)
    assert (result - wanted).norm() < 1e-2 * wanted.norm()
    products = [kernel for kernel in builds[-1].kernels if "matmul" in kernel.name]
    assert {"dpbf16ps" in kernel.source("llvm") for kernel in products} == {True}


def test_under_autocast_the_gradient_of_a_weight_gets_pairs(builds, zen4):
    module, x = nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 64)), torch.randn(4, 32, 64)
    (wanted,) = torch.autograd.grad(module(x).square().sum(), module[0].weight)
    with torch.autocast("cpu"):
        result = compiled(module, target=zen4)(x)
    (gradient,) = torch.autograd.grad(result.float().square().sum(), module[0].weight)
    assert (gradient - wanted).norm() < 2e-2 * wanted.norm()
    assert all("dpbf16ps" in kernel.source("llvm") for kernel in builds[-1].kernels if "matmul" in kernel.name)


def test_the_stock_encoder_at_any_length_and_grouped_attention(builds):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 1).eval()
    ours = compiled(encoder, dynamic=True)
    with torch.inference_mode():
        for length in (5, 9, 3):
            x = torch.randn(2, length, 8)
            assert_same(ours(x), encoder(x))
    assert len(builds) == 1

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    q, (k, v) = torch.randn(1, 4, 5, 8), torch.randn(2, 1, 2, 5, 8)
    assert_same(compiled(attend)(q, k, v), attend(q, k, v))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(5, 4)
        self.image = nn.Sequential(nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))
        self.head = nn.Linear(4, 3)

    def forward(self, x, ids, labels):
        tokens = torch.cat([self.image(x).flatten(2).mT, self.embed(ids)], 1)[:, None]
        return F.cross_entropy(self.head(F.scaled_dot_product_attention(tokens, tokens, tokens).mean((1, 2))), labels)


def test_training_steps_match_eager(builds):
    theirs = Classifier()
    ours = copy.deepcopy(theirs)
    batches = [(torch.randn(3, 2, 6, 6), torch.randint(5, (3, 2)), torch.randint(3, (3,))) for _ in range(3)]
    for module, forward in [(ours, compiled(ours)), (theirs, theirs)]:
        optimiser = torch.optim.SGD(module.parameters(), 0.1)
        for batch in batches:
            optimiser.zero_grad()
            loss = forward(*batch)
            loss.backward(retain_graph=True)
            loss.backward()
            optimiser.step()
    assert_same(ours.state_dict(), theirs.state_dict(), 1e-3)
    assert len(builds) == 2


def test_dropout_follows_the_seed_and_its_gradient_uses_the_same_mask():
    drop, x = compiled(lambda x: F.dropout(x, 0.25)), torch.ones(4000, requires_grad=True)
    torch.manual_seed(1)
    first, second = drop(x), drop(x)
    torch.manual_seed(1)
    assert torch.equal(drop(x), first)
    assert not torch.equal(first, second)
    assert 0.22 < (first == 0).float().mean() < 0.28
    assert_same(torch.autograd.grad(first.sum(), x)[0], first)


def test_a_gradient_that_autograd_gives_no_memory():
    x = torch.randn(3, requires_grad=True)
    compiled(lambda x: x * x)(x).sgn().sum().backward()
    assert not x.grad.any()


def test_training_on_digits():
    assert runpy.run_path(str(ROOT / "examples/train_digits.py"))["main"]() > 0.95


@pytest.mark.long
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate_builds_nothing_once_dynamo_has_settled(cache, builds):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    settings = {"do_sample": False, "max_new_tokens": 8, "cache_implementation": cache, "pad_token_id": 0}
    prompts = [torch.arange(400, 400 + length)[None] for length in (5, 7, 11)]
    expected = [model.generate(prompt, **settings) for prompt in prompts]
    model.forward = torch.compile(model.forward, backend="tilewright", options={"fallback": False})
    counts = []
    for prompt, tokens in zip(prompts, expected, strict=True):
        assert torch.equal(model.generate(prompt, **settings), tokens)
        counts.append(len(builds))
    assert counts[1] == counts[2]


def test_integer_powers_of_tensors_whose_squares_share_every_subexpression():
    base, exponent = torch.arange(-4, 5)[:, None], torch.tensor([0, 1, 2, 5, 40, 63])
    compiled = torch.compile(lambda x, n: x**n, backend="tilewright", options={"fallback": False})
    assert torch.equal(compiled(base, exponent), base**exponent)
