"""Text generation from a folder with a decoder in ONNX, its tokenizer and its settings."""

from tilewright.integrations.language.model import LanguageModel

__all__ = ["LanguageModel"]
