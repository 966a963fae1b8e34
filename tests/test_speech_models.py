"""Text-to-speech models, which draw noise. They need the `benchmarks` extra, and download from huggingface.co."""

import numpy as np
import onnx
import pytest
from support.models import reference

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
