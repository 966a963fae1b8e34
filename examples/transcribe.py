"""Transcribes speech with Whisper. The decoder's keys and values are state, which a stream holds between tokens.

    python examples/transcribe.py speech.wav

It needs PyTorch and transformers, and downloads openai/whisper-tiny. The file is a WAV of up to 30 seconds of English.
"""

import sys

import numpy as np
import scipy.io.wavfile
import scipy.signal
import torch
import transformers

import tilewright as tw

NAME, RATE = "openai/whisper-tiny", 16_000


def by_heads(attention, x):
    return x.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)


def attend(attention, x, keys, values):
    mixed = torch.nn.functional.scaled_dot_product_attention(by_heads(attention, attention.q_proj(x)), keys, values)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


class Listener(torch.nn.Module):
    """From a spectrogram to the keys and values that each layer of the decoder attends to."""

    def __init__(self, whisper):
        super().__init__()
        self.encoder = whisper.model.encoder
        self.attentions = torch.nn.ModuleList(layer.encoder_attn for layer in whisper.model.decoder.layers)

    def forward(self, features):
        heard = self.encoder(features).last_hidden_state
        return torch.stack([by_heads(a, side(heard)) for a in self.attentions for side in (a.k_proj, a.v_proj)])


class Writer(torch.nn.Module):
    """One token's step of the decoder. `past` holds each layer's keys and then its values."""

    def __init__(self, whisper):
        super().__init__()
        self.decoder, self.head = whisper.model.decoder, whisper.proj_out

    def forward(self, token, position, heard, past):
        x, present = self.decoder.embed_tokens(token) + self.decoder.embed_positions.weight[position], []
        for at, layer in enumerate(self.decoder.layers):
            own, normed = layer.self_attn, layer.self_attn_layer_norm(x)
            for side in (own.k_proj, own.v_proj):
                present.append(torch.cat([past[len(present)], by_heads(own, side(normed))], 2))
            x = x + attend(own, normed, *present[-2:])
            x = x + attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), heard[2 * at], heard[2 * at + 1])
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        return {"logits": self.head(self.decoder.layer_norm(x)), "present": present}


def transcribe(path):
    rate, samples = scipy.io.wavfile.read(path)
    samples = samples.reshape(len(samples), -1).mean(axis=1)
    samples = scipy.signal.resample_poly(samples / max(np.abs(samples).max(), 1e-9), RATE, rate)
    processor = transformers.WhisperProcessor.from_pretrained(NAME, language="english", task="transcribe")
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained(NAME).eval()

    features = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features
    heard = tw.compile(Listener(whisper).eval(), features)(features)

    past = [heard[at, :, :, :3].clone() for at in range(len(heard))]
    state = {f"past.{at}": f"output.present.{at}" for at in range(len(past))}
    shapes = dict.fromkeys(state, (*past[0].shape[:2], "length", past[0].shape[3]))
    example = torch.tensor([[0]]), torch.tensor([[0]]), heard, past
    stream = tw.compile(Writer(whisper).eval(), example, shapes=shapes, state=state).stream()

    tokens = list(processor.tokenizer.prefix_tokens)
    for position in range(whisper.config.max_target_positions):
        (logits,) = stream.run({"token": [[tokens[position]]], "position": [[position]], "heard": heard})
        tokens += [int(logits.argmax())] * (position == len(tokens) - 1)
        if tokens[-1] == processor.tokenizer.eos_token_id:
            break
    return processor.decode(tokens, skip_special_tokens=True).strip()


if __name__ == "__main__":
    print(transcribe(sys.argv[1]))
