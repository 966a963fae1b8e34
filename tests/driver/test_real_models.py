"""Large models with real or calibrated weights. They need the `benchmarks` extra, and download their weights."""

import numpy as np
import onnx
import pytest
from support.models import assert_matches

import tilewright as tw
from tilewright.runtime.arrays import relative_error

pytestmark = pytest.mark.long
torch = pytest.importorskip("torch")


def assert_same_detections(results, expected):
    assert len(results[0]) == len(expected["boxes"])
    for result, wanted in zip(results, expected.values(), strict=True):
        torch.testing.assert_close(torch.as_tensor(result), wanted, rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_mask_rcnn_with_none_a_few_and_a_hundred_detections(layout, as_file, tmp_path):
    import detector

    module, image = detector.make_detector(), detector.make_image()
    with torch.no_grad():
        # Fainter images score lower, so one threshold and one build give all three counts.
        images = [image * contrast + 0.45 * (1 - contrast) for contrast in (1.5, 1, 0.05)]
        module.roi_heads.score_thresh = float(module([images[1]])[0]["scores"][4:6].mean())
        expected = [module([x])[0] for x in images]
    assert [len(found["boxes"]) for found in expected] == [100, 5, 0]
    if as_file:
        detector.export(module, images[0], tmp_path / "detector.onnx", any_size=True)
    model = (
        tw.compile(tmp_path / "detector.onnx", layout=layout)
        if as_file
        else tw.compile(module, ([images[0]],), layout=layout)
    )
    for x, found in zip(images, expected, strict=True):
        assert_same_detections(model(x) if as_file else list(model([x])[0].values()), found)
    if as_file:
        other = detector.make_image(210, 330)
        with torch.no_grad():
            assert_same_detections(model(other), module([other])[0])


def test_the_mask_head_is_tunable_and_faster_rcnn_records_carry_over():
    import detector

    example = ([detector.make_image()],)
    masked, plain = detector.make_detector(), detector.make_detector(masks=False)
    head = [task for task in tw.tasks(masked, example) if ",14,14,256]" in task.describe() and "conv" in task.name]
    assert [task.name.startswith("conv_transpose") for task in head] == [False, True]
    assert all(task.describe().startswith("[min(n") for task in head)

    shared = {task.key for task in tw.tasks(masked, example)}
    assert all(task.key in shared for task in tw.tasks(plain, example) if task.name.startswith(("conv", "gemm")))
    tw.tune(plain, example, trials=6, only="*_relu_*")
    assert sum(kernel.origin == "tuned" for kernel in tw.compile(masked, example).kernels) >= 2


def test_one_minilm_for_every_batch_and_length(rng):
    from huggingface_hub import hf_hub_download

    source = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    model = tw.compile(source)
    for batch, length in [(1, 1), (8, 2), (3, 17), (5, 100), (1, 128), (7, 65), (2, 511), (1, 512)]:
        mask = (np.arange(length) <= rng.integers(0, length, (batch, 1))) * 1
        tokens = rng.integers(0, 30000, (batch, length))
        assert_matches(source, {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * mask}, model, 1e-4)


class Wrapped(torch.nn.Module):
    def __init__(self, inner, call):
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, *inputs):
        return self.call(self.inner, *inputs)


def assert_like_pytorch(module, examples, **options):
    model = tw.compile(module.eval(), examples[0], **options)
    for inputs in examples:
        with torch.no_grad():
            expected = module(*inputs)
        assert relative_error([t.numpy() for t in model(*inputs)], [t.numpy() for t in expected]) < 1e-4


@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-uncased", "google/vit-base-patch16-224", "openai/whisper-tiny"]
)
def test_encoders(name):
    import transformers

    inner = transformers.AutoModel.from_pretrained(name, attn_implementation="eager")
    inputs = {
        "bert": (torch.randint(0, 30000, (2, 40)), (torch.arange(40) < torch.tensor([[40], [9]])).long()),
        "vit": (torch.randn(1, 3, 224, 224),),
        "whisper": (torch.randn(1, 80, 3000),),
    }[inner.config.model_type]
    assert_like_pytorch(
        Wrapped(inner.encoder if "whisper" in name else inner, lambda m, *x: [m(*x).last_hidden_state]), [inputs]
    )


def test_distilgpt2_with_its_key_value_cache():
    import transformers

    inner = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")

    def step(model, tokens, positions, mask, *past):
        cache = transformers.DynamicCache()
        for layer in range(6):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        output = model(tokens, past_key_values=cache, position_ids=positions, attention_mask=mask, use_cache=True)
        return [output.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]

    def inputs(new, old):
        causal = torch.full((new, old + new), -1e9).triu(old + 1)[None, None]
        return (
            torch.randint(0, 50000, (1, new)),
            torch.arange(old, old + new)[None],
            causal,
            *torch.randn(12, 1, 12, old, 64),
        )

    shapes = {"input0": (1, "new"), "input1": (1, "new"), "input2": (1, 1, "new", "all")}
    shapes |= {f"input{at}": (1, 12, "old", 64) for at in range(3, 15)}
    assert_like_pytorch(Wrapped(inner, step), [inputs(3, 5), inputs(1, 8), inputs(1, 70), inputs(20, 0)], shapes=shapes)
