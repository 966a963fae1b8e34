"""The loop that generates tokens."""

from __future__ import annotations

import numbers
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.driver.compile import build_model
from tilewright.driver.ignored import warn_ignored
from tilewright.driver.options import Options
from tilewright.driver.sources import traced
from tilewright.errors import InputError, ModelError, UsageError
from tilewright.frontends.onnx.ports import declared_inputs
from tilewright.integrations.language.folder import Folder
from tilewright.integrations.language.sampling import Sampler
from tilewright.integrations.language.text import Messages, Text
from tilewright.runtime.stream import Stream
from tilewright.search.records import RecordsArgument

_CHUNK = 384  # Tokens of a prompt in one run, which bounds the memory.
_FED: dict[str, list[Any]] = {
    "input_ids": [1, "new"],
    "position_ids": [1, "new"],
    "attention_mask": [1, "total"],
    "use_cache_branch": [1],
}


class LanguageModel:
    """A decoder from its folder. It takes the options of `compile`, and any number of threads may generate at once."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        records: RecordsArgument = None,
        require_tuned: bool = False,
        shapes: Any = None,
        **options: Any,
    ) -> None:
        warn_ignored("LanguageModel", "it takes one sequence of any length", shapes=shapes)
        self._folder = Folder(folder)
        self.context_length, self.stop_tokens = self._folder.context_length, self._folder.stop_tokens
        given = replace(Options.parse(**options), shapes=self._shapes(), state="auto", last_position_of="logits")
        traced(self._folder.model, None, given)
        self._model = build_model(self._folder.model, given, records, require_tuned, None)
        self._logits = [port.name for port in self._model.stream().outputs].index("logits")
        self._vocabulary = self._model.stream().outputs[self._logits].shape[-1]

    def _shapes(self) -> dict[str, list[Any]]:
        inputs, outputs = declared_inputs(self._folder.model)
        caches = {name: shape for name, shape in inputs.items() if name.startswith("past") and len(shape) == 4}
        if "input_ids" not in inputs or "logits" not in outputs or not caches or inputs.keys() - {*_FED, *caches}:
            raise ModelError(
                f"{str(self._folder.model)!r} is not a decoder with a cache: that takes {', '.join(_FED)} and past "
                f"keys and values, and gives logits; this takes {', '.join(inputs)}. "
                "Export it as text-generation-with-past"
            )
        return {name: shape for name, shape in _FED.items() if name in inputs} | {
            name: [1, heads, "past", size if isinstance(size, int) else self._folder.head_size]
            for name, (_, heads, _, size) in caches.items()
        }

    @cached_property
    def _text(self) -> Text:
        return Text(self._folder)

    def encode(self, prompt: str | Messages, chat: bool = True) -> list[int]:
        """The tokens of a text or of chat messages. With `chat`, text is a user's message, if there is a template."""
        if not isinstance(prompt, str):
            return self._text.encode_chat(prompt)
        is_message = chat and self._text.template
        return self.encode([{"role": "user", "content": prompt}]) if is_message else self._text.encode(prompt)

    def decode(self, tokens: Iterator[int] | Sequence[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text of tokens, in pieces as they come. They follow those that they are `after`."""
        return self._text.pieces(tokens, after)

    def generate(
        self,
        prompt: str | Messages | Sequence[int],
        *,
        max_new_tokens: int = 256,
        temperature: float = 0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop: Collection[int] | None = None,
        chat: bool = True,
    ) -> Iterator[Any]:
        """What follows the prompt, lazily: pieces of text for text or messages, and token ids for ids.

        It ends before a token in `stop`, which by default holds the model's own, or where the context is full.
        """
        sampler = Sampler(temperature, top_k, top_p, seed)
        if not temperature:
            warn_ignored("generate", "at temperature 0 it takes the likeliest token", top_k=top_k, top_p=top_p)
        if not isinstance(max_new_tokens, numbers.Integral) or max_new_tokens < 0:
            raise UsageError(f"max_new_tokens must be a whole number from 0, not {max_new_tokens!r}")
        ends = self.stop_tokens if stop is None else stop
        if not isinstance(ends, Collection) or not all(isinstance(token, numbers.Integral) for token in ends):
            raise UsageError(f"stop must hold token ids, not {stop!r}")
        is_text = isinstance(prompt, str) or (
            isinstance(prompt, Sequence) and any(isinstance(m, Mapping) for m in prompt)
        )
        ids = self._checked(self.encode(prompt, chat) if is_text else prompt)
        count = min(max_new_tokens, (self.context_length or len(ids) + max_new_tokens) - len(ids) + 1)
        tokens = self._tokens(ids, count, sampler, set(ends))
        return self.decode(tokens, ids) if is_text else tokens

    def _checked(self, prompt: Any) -> list[int]:
        ids = np.asarray(prompt)
        if ids.ndim != 1 or not ids.size or ids.dtype.kind not in "iu":
            raise InputError("the prompt must be text, chat messages or a list of token ids, and cannot be empty")
        if ids.min() < 0 or (isinstance(self._vocabulary, int) and ids.max() >= self._vocabulary):
            wrong = ids.min() if ids.min() < 0 else ids.max()
            raise InputError(f"the prompt has the token id {wrong}, but the model has {self._vocabulary} tokens")
        if self.context_length and len(ids) > self.context_length:
            raise InputError(
                f"the prompt has {len(ids)} tokens, but the model's context holds {self.context_length}; shorten it"
            )
        return ids.tolist()

    def _tokens(self, ids: list[int], count: int, sampler: Sampler, ends: set[int]) -> Iterator[int]:
        stream, done = self._model.stream(), 0
        for _ in range(count):
            for start in range(0, len(ids), _CHUNK):
                logits = self._advance(stream, ids[start : start + _CHUNK], done + start)
            if (token := sampler(logits)) in ends:
                return
            yield token
            ids, done = [token], done + len(ids)

    def _advance(self, stream: Stream, ids: list[int], done: int) -> np.ndarray:
        """The logits after `ids`, which follow so many tokens that are `done`."""
        total = done + len(ids)
        feed = {
            "input_ids": [ids],
            "position_ids": [range(done, total)],
            "attention_mask": np.ones((1, total)),
            "use_cache_branch": [done > 0],
        }
        return stream.run({port.name: np.asarray(feed[port.name], port.dtype) for port in stream.inputs})[self._logits][
            0, -1
        ]
