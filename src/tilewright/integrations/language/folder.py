"""What a model's folder says, as onnxruntime-genai's builder or optimum's exporter wrote it."""

import json
import os
from pathlib import Path
from typing import Any

from tilewright.errors import FileError

_USUAL_FILES = ("model.onnx", "decoder_model_merged.onnx", "onnx/model.onnx", "onnx/decoder_model_merged.onnx")
_CONTEXT_NAMES = ("max_position_embeddings", "n_positions", "n_ctx", "max_seq_len", "seq_length")


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.is_dir():
            raise FileError(f"{str(path)!r} is not a folder; give the one that holds the model and its tokenizer")
        built, exported = self.settings("genai_config.json").get("model", {}), self.settings("config.json")
        names = [name] if (name := built.get("decoder", {}).get("filename")) else _USUAL_FILES
        found = [self.path / name for name in names if (self.path / name).is_file()]
        if not found:
            raise FileError(f"{str(path)!r} has no {' or '.join(names)}; export the model to ONNX with its cache")
        self.model = found[0]
        self.head_size: int | None = built.get("decoder", {}).get("head_size")
        limits = [built.get("context_length"), *map(exported.get, _CONTEXT_NAMES)]
        self.context_length: int | None = next(filter(None, limits), None)
        ends = (each.get("eos_token_id") for each in (built, self.settings("generation_config.json"), exported))
        end: Any = next((end for end in ends if end is not None), [])
        self.stop_tokens: tuple[int, ...] = tuple(end) if isinstance(end, list) else (end,)

    def text(self, name: str) -> str | None:
        """The contents of a file, if it is there."""
        try:
            return (self.path / name).read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            return None
        except (OSError, UnicodeError) as error:
            raise FileError(f"cannot read {str(self.path / name)!r}: {error}") from None

    def settings(self, name: str) -> dict[str, Any]:
        try:
            return {**json.loads(self.text(name) or "{}")}
        except (ValueError, TypeError) as error:
            raise FileError(f"{str(self.path / name)!r} is not a JSON object: {error}") from None
