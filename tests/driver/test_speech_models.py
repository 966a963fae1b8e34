"""Text-to-speech models. They need the `benchmarks` extra, and download their weights."""

import json
import runpy

import numpy as np
import onnx
import pytest
from support.models import reference
from support.paths import ROOT

import tilewright as tw

pytestmark = pytest.mark.long


@pytest.mark.parametrize("voice", ["en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"])
def test_piper(voice, rng):
    from huggingface_hub import hf_hub_download

    source = onnx.load(hf_hub_download("rhasspy/piper-voices", f"en/{voice.replace('-', '/')}/{voice}.onnx"))
    model = tw.compile(source)
    for length in (1, 7, 33, 120):
        phonemes = {"input": rng.integers(1, 120, (1, length)), "input_lengths": np.array([length])}
        feed = phonemes | {"scales": np.array([0, 1, 0], "f")}  # Noise, pace, and the noise of durations.
        (quiet,) = model.run(feed)
        np.testing.assert_allclose(quiet, reference(source, feed)[0], atol=1e-3)
    first, second = (model.run(phonemes | {"scales": np.array([0.667, 1, 0], "f")})[0] for _ in range(2))
    assert np.abs(first - second).max() > 0.01
    assert 0.5 < first.std() / quiet.std() < 2


def test_kokoro():
    """It takes the phases of bins that hold only rounding error, so both engines are given the same phases."""
    from huggingface_hub import hf_hub_download

    source = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    graph, phases = source.graph, "/decoder/decoder/generator/Where_1_output_0"
    spectra = next(node.output[0] for node in graph.node if node.op_type == "STFT")
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, (spectra, phases)))
    tokens = np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]])
    feed = {"input_ids": tokens, "style": np.zeros((1, 256), "f"), "speed": np.ones(1, "f")}
    expected = reference(source, feed)
    next(node for node in graph.node if phases in node.output).output[0] = "own_phases"
    graph.input.append(onnx.helper.make_tensor_value_info(phases, onnx.TensorProto.FLOAT, [1, 11, "frames"]))
    for result, wanted in zip(tw.compile(source).run(feed | {phases: expected[-1]}), expected, strict=True):
        # Its oscillators add up their pitch over the whole clip, which magnifies the last bit of every layer before.
        assert np.abs(result - wanted).max() < 1e-2 * np.abs(wanted).max()


def test_the_example_transcribes_what_piper_says(tmp_path):
    import scipy.io.wavfile
    from huggingface_hub import hf_hub_download

    path = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    with open(hf_hub_download("rhasspy/piper-voices", f"{path}.json"), encoding="utf-8") as file:
        voice = json.load(file)
    ids = [[at for sound in "^ðə wˈɛðɚ ɪz vˈɛɹi nˈaɪs tədˈeɪ.$" for at in (*voice["phoneme_id_map"][sound], 0)]]
    feed = {"input": np.array(ids), "input_lengths": np.array([len(ids[0])]), "scales": np.array([0, 1, 0], "f")}
    (speech,) = reference(onnx.load(hf_hub_download("rhasspy/piper-voices", path)), feed)
    scipy.io.wavfile.write(tmp_path / "speech.wav", voice["audio"]["sample_rate"], speech.ravel())
    transcribe = runpy.run_path(str(ROOT / "examples/transcribe.py"))["transcribe"]
    assert transcribe(tmp_path / "speech.wav") == "The weather is very nice today."
