"""Between text and tokens, by the folder's tokenizer and chat template."""

import datetime
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tilewright.errors import FileError, InputError, UsageError
from tilewright.integrations.language.folder import Folder

Messages = Sequence[Mapping[str, Any]]


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


class Text:
    def __init__(self, folder: Folder) -> None:
        try:
            import tokenizers
        except ImportError:
            raise UsageError("a text prompt needs the tokenizers library; install Tilewright's text extra") from None
        source, settings = folder.text("tokenizer.json"), folder.settings("tokenizer_config.json")
        if source is None:
            raise FileError(f"{str(folder.path)!r} has no tokenizer.json; add it, or give the prompt as token ids")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(source)
        except Exception as error:  # The library raises nothing more exact.
            raise FileError(f"the tokenizer.json of {str(folder.path)!r} cannot be read: {error}") from None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._new_decoder = tokenizers.decoders.DecodeStream
        template = folder.text("chat_template.jinja") or settings.get("chat_template")
        named = {each["name"]: each["template"] for each in template} if isinstance(template, list) else {}
        self.template: str | None = named.get("default") if named else template
        self._special_tokens = {
            name: token.get("content") if isinstance(token, dict) else token
            for name, token in settings.items()
            if name.endswith("_token")
        }

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text).ids

    def encode_chat(self, messages: Messages) -> list[int]:
        """A conversation, up to where the model's answer begins. The template is the folder's, so it has a sandbox."""
        if not self.template:
            raise InputError("the model's folder has no chat template, so the prompt must be plain text")
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        helpers = {"raise_exception": _refuse, "strftime_now": lambda form: datetime.datetime.now().strftime(form)}
        try:
            template = sandbox.from_string(self.template, helpers | self._special_tokens)
            text = template.render(messages=messages, add_generation_prompt=True)
        except TemplateError as error:
            raise InputError(f"the folder's chat template fails on this prompt: {error}") from None
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def pieces(self, tokens: Iterable[int], after: Sequence[int]) -> Iterator[str]:
        """The text of `tokens` as it comes, in whole characters. A word's space may depend on what it is `after`."""
        decoder = self._new_decoder(skip_special_tokens=True)
        for token in after[-4:]:
            decoder.step(self._tokenizer, token)
        return (piece for token in tokens if (piece := decoder.step(self._tokenizer, token)))
