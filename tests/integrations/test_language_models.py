"""Generating from small random decoders of several families, against transformers' own greedy search."""

import json
import warnings

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import tilewright as tw
from tilewright.errors import FileError, InputError, UsageError
from tilewright.integrations.language.sampling import Sampler

WORDS, CONTEXT = 64, 512
SHARED = {"vocab_size": WORDS, "initializer_range": 0.5, "eos_token_id": 1, "bos_token_id": 0, "pad_token_id": 1}
SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 4}
FAMILIES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": CONTEXT},
    "qwen2": SIZES | {"num_key_value_heads": 2, "max_position_embeddings": CONTEXT},
    "phi": SIZES | {"max_position_embeddings": CONTEXT},
}


class WithPast(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, positions, *past):
        cache = transformers.DynamicCache()
        for layer, pair in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(*pair, layer)
            cache.layers[layer].keys, cache.layers[layer].values = pair
        hidden = (torch.arange(mask.shape[1]) > positions[:, None, :, None]) | (mask[:, None, None] == 0)
        bias = torch.where(hidden, torch.finfo().min, 0.0)
        logits = self.model(ids, attention_mask=bias, position_ids=positions, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def export(family, folder):
    """Writes a folder with the files and names that optimum's exporter gives."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SHARED, **FAMILIES[family])
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    config.save_pretrained(folder)
    caches = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    past = torch.zeros(1, FAMILIES[family].get("num_key_value_heads", 4), 3, 8)
    axes = {"input_ids": {1: "n"}, "attention_mask": {1: "total"}, "position_ids": {1: "n"}}
    axes |= {f"past_key_values.{name}": {2: "past"} for name in caches}
    example = torch.ones(1, 2).long(), torch.ones(1, 5).long(), torch.tensor([[3, 4]]), *(past.clone() for _ in caches)
    names = {"input_names": list(axes), "output_names": ["logits", *(f"present.{name}" for name in caches)]}
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            WithPast(model).eval(), example, folder / "model.onnx", **names, dynamic_axes=axes, dynamo=False
        )
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{at}": at for at in range(WORDS)}, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{% for m in messages %}{{ bos_token }} {{ m.content }}{% endfor %} w9"
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template, "bos_token": "w7"}))
    return model


def greedy(model, prompt, count):
    ids = torch.tensor([prompt])
    settings = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None}
    return model.generate(ids, attention_mask=torch.ones_like(ids), **settings)[0, len(prompt) :].tolist()


@pytest.mark.parametrize("family", ["qwen2", "phi"])
def test_greedy_tokens_are_those_of_transformers(family, tmp_path, rng):
    model, ours = export(family, tmp_path), tw.LanguageModel(tmp_path)
    for length in (1, 9, 400):  # The last is taken in two chunks.
        prompt = rng.integers(2, WORDS, length).tolist()
        assert list(ours.generate(prompt, max_new_tokens=12, stop=())) == greedy(model, prompt, 12)


def test_text_stops_limits_and_the_command(tmp_path, cli):
    model, ours = export("gpt2", tmp_path), tw.LanguageModel(tmp_path)
    expected = greedy(model, [7, 20, 30, 9], 8)
    text = "".join(ours.generate("w20 w30", max_new_tokens=8, stop=()))
    assert text.split() == [f"w{token}" for token in expected]
    assert ours.encode("w20 w30", chat=False) == [20, 30]
    assert list(ours.generate([7, 20, 30, 9], stop=[expected[3]])) == expected[: expected.index(expected[3])]
    assert len(list(ours.generate([5] * (CONTEXT - 2), stop=()))) == 3
    drawn = [list(ours.generate([5], max_new_tokens=20, temperature=9, top_k=30, seed=s, stop=())) for s in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]
    with pytest.raises(InputError, match="513 tokens, but the model's context holds 512"):
        ours.generate([5] * 513)
    with pytest.raises(InputError, match="token id 64"):
        ours.generate([64])
    with pytest.raises(UsageError, match="top_p"):
        ours.generate([5], temperature=1, top_p=0)
    with pytest.raises(FileError, match=r"no model\.onnx"):
        tw.LanguageModel(tmp_path / "home")
    printed = cli("generate", tmp_path, "w20 w30", "--max-new-tokens", 8)
    assert text.startswith(printed.out.rstrip("\n"))
    assert "tokens a second" in printed.err


@pytest.mark.parametrize(
    ("top_k", "top_p", "shares"),
    [(None, None, [0.1, 0.4, 0.2, 0.3]), (2, None, [0, 4 / 7, 0, 3 / 7]), (None, 0.75, [0, 4 / 9, 2 / 9, 3 / 9])],
)
def test_draws_follow_the_probabilities(top_k, top_p, shares):
    draw, logits = Sampler(2, top_k, top_p, 0), 2 * np.log(np.float32([0.1, 0.4, 0.2, 0.3]))
    np.testing.assert_allclose(np.bincount([draw(logits) for _ in range(4000)], minlength=4) / 4000, shares, atol=0.03)
