"""`tw.compile` of modules and exported programs, against eager PyTorch."""

import copy
import logging
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from support.pytorch import (
    Accumulator,
    Lambda,
    UNet,
    add_ones_at_one_row,
    assert_same,
    channels_last,
    nn,
    torch,
    write_through_a_view,
)

import tilewright as tw
from tilewright.driver import compile as compiling
from tilewright.errors import ExecutionError, FileError, InputError, ModelError, UsageError
from tilewright.frontends.pytorch import capture


@pytest.fixture(autouse=True)
def only_by_export(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "tilewright")
    monkeypatch.setattr(capture, "trace_module", lambda *_: pytest.fail(caplog.text))


@pytest.fixture
def net():
    torch.manual_seed(0)
    return UNet().eval()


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


def test_a_write_through_a_view_repeated_indices_and_strides():
    assert tw.compile(Lambda(write_through_a_view), torch.zeros(4))(torch.arange(4.0)).tolist() == [10, 20, 3, 4]
    assert tw.compile(Lambda(add_ones_at_one_row), torch.zeros(3))(torch.zeros(3)).tolist() == [0, 3, 0]
    pad, x = nn.ZeroPad2d(1), channels_last(2, 3, 4, 5)
    assert_same(tw.compile(pad, x)(x), pad(x), check_stride=True)


@pytest.mark.parametrize("as_buffer", [True, False])
def test_a_buffer_that_is_written_belongs_to_the_model(as_buffer, tmp_path):
    module, ones = Accumulator(as_buffer), torch.ones(2)
    total, model = module.total, tw.compile(module, ones)
    assert [model(ones)[0].item() for _ in range(3)] == [1, 2, 3]
    assert module.total is total
    assert not total.any()
    module(ones)
    twins = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    assert [each(ones)[0].item() for each in (*twins, model)] == [4, 4, 4]
    assert [port.name for port in (*model.inputs, *model.outputs)] == ["x", "output"]
    model.save(tmp_path / "total.tw")
    assert np.array_equal(tw.load(tmp_path / "total.tw")(x=ones, total=model.buffers["total"]), [[5, 5], [5, 5]])


def test_a_write_to_an_input_is_made_but_not_to_the_example():
    example, x = torch.ones(2), torch.ones(2)
    assert tw.compile(Lambda(lambda x: x.mul_(3) + 1), example)(x).tolist() == [4, 4]
    assert (example.tolist(), x.tolist()) == ([1, 1], [3, 3])


def test_state_that_python_keeps_is_refused_and_left_alone():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls, self.seen = 0, []

        def forward(self, x):
            self.calls += 1
            self.seen.append(x)
            return x * self.calls

    module = Counting()
    with pytest.raises(ModelError, match=r"keeps state outside its tensors.*buffer"):
        tw.compile(module, torch.ones(2))
    assert (module.calls, module.seen) == (0, [])


def test_open_sizes_stay_open():
    mean = tw.compile(Lambda(lambda x: x.sum(0) / len(x)), torch.ones(2, 3), shapes={"x": ("batch", 3)})
    assert mean(torch.ones(6, 3)).tolist() == [1, 1, 1]
    assert mean.inputs[0].shape == ("batch", 3)
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    model = tw.compile(layer, torch.randn(1, 5, 8), shapes={"src": ("batch", "length", 8)})
    for shape in [(3, 9, 8), (1, 1, 8)]:
        x = torch.randn(shape)
        assert_same(model(x), layer(x))


@pytest.mark.parametrize(
    ("function", "fine", "other"),
    [
        (lambda x: x + 1 if x.shape[0] > 4 else x - 1, 4, 5),
        (lambda x: x + 1 if x.shape[0] == 1 else x - 1, 7, 1),
        (lambda x: x.squeeze() * 2, 7, 1),
    ],
)
def test_a_size_for_which_python_would_do_something_else_is_refused(function, fine, other):
    model = tw.compile(Lambda(function), torch.ones(3), shapes={"x": ("n",)})
    assert_same(model(torch.ones(fine)), function(torch.ones(fine)))
    with pytest.raises(ExecutionError, match=f"traced for sizes with n .* but n is {other}"):
        model(torch.ones(other))


def test_keywords_defaults_numbers_and_narrow_types():
    class Scaling(nn.Module):
        def forward(self, x, *, twice=False, offset=0, **others):
            y = x * (2 if twice else 1) + offset
            return y, y, x.shape[0] * 2, others["label"]

    x = torch.ones(3, dtype=torch.bfloat16)
    model = tw.compile(Scaling(), {"x": x, "twice": False, "label": "a"}, shapes={"x": ("n",)})
    first, second, count, label = model(x[1:], label="a", offset=0)
    assert_same([first, second], [x[1:], x[1:]])
    assert (count, label) == (4, "a")
    for wrong in [{"twice": True, "label": "a"}, {"offset": 1, "label": "a"}, {}]:
        with pytest.raises(InputError, match="when the module was traced"):
            model(x, **wrong)


def test_random_numbers_follow_pytorchs_seed():
    model, x = tw.compile(Lambda(torch.rand_like), torch.ones(9)), torch.ones(9)
    torch.manual_seed(0)
    first, second = model(x), model(x)
    torch.manual_seed(0)
    assert torch.equal(model(x), first)
    assert not torch.equal(first, second)


def test_a_module_comes_from_the_cache_unless_a_weight_differs(monkeypatch):
    module, x = nn.Linear(3, 2), torch.ones(1, 3)
    tw.compile(module, x)
    module.bias.data[1] += 1
    with pytest.MonkeyPatch.context() as patch:
        assert_same(tw.compile(module, x)(x), module(x))
        patch.setattr(compiling, "build_plan", None)
        assert_same(tw.compile(module, x)(x), module(x))


def test_an_exported_program_and_its_file(tmp_path):
    module, x = nn.Sequential(nn.Linear(3, 4), nn.Softmax(1)), torch.randn(5, 3)
    program = torch.export.export(module, (x[:2],), dynamic_shapes=[{0: torch.export.Dim("n", max=8)}])
    torch.export.save(program, path := tmp_path / "net.pt2")
    for source in (program, path):
        model = tw.compile(source)
        assert_same(model(input=x), module(x))
        with pytest.raises(ExecutionError, match=r"input\.0 <= 8, but input\.0 is 9"):
            model(torch.ones(9, 3))
    assert tw.compile(path, shapes={"input": (5, 3)}).inputs[0].shape == (5, 3)
    assert tw.tasks(path)
    with pytest.raises(FileError, match="cannot read"):
        tw.compile(tmp_path / "missing.pt2")
    path.write_bytes(b"PK")
    with pytest.raises(ModelError, match="is not a program"):
        tw.compile(path)


def test_the_commands_take_a_file_of_torch_export(cli, tmp_path):
    module = nn.Sequential(nn.Linear(3, 4), nn.ReLU())
    torch.export.save(torch.export.export(module, (torch.ones(2, 3),)), tmp_path / "net.pt2")
    cli("tune", "net.pt2", "--trials", 2)
    assert "1 tuned" in cli("compile", "net.pt2").out
    assert "match PyTorch" in cli("run", "net.tw", "--check").out
    assert "relu" in cli("profile", "net.pt2").out
    cli("export", "net.pt2", "-o", "folder")
    assert "input" in (tmp_path / "folder/model.h").read_text()
    assert "needs an ONNX model" in cli("bench", "net.pt2", status=2).err


@pytest.mark.long
def test_a_model_of_transformers_gives_its_output_class():
    import transformers

    module = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    example = {"input_ids": torch.arange(6)[None], "attention_mask": torch.ones(1, 6).long(), "use_cache": False}
    model = tw.compile(module, example, shapes=dict.fromkeys(["input_ids", "attention_mask"], ("batch", "length")))
    given = {"input_ids": torch.arange(18).view(2, 9), "attention_mask": torch.ones(2, 9).long(), "use_cache": False}
    result, expected = model(**given), module(**given)
    assert type(result) is type(expected)
    assert_same(result.logits, expected.logits, 1e-3)
