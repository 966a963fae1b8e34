"""The names that a model's open sizes share, which make it faster but are no promise.

A model's first build believes the names that make it faster (see `frontends.onnx.names`). A second, in which every
dimension is on its own, is made when a run first needs it.
"""

import copy
import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.errors import FileError, InputError, TilewrightError
from tilewright.runtime.arrays import ordered_inputs
from tilewright.runtime.model import Model, executable_of

Shapes = Mapping[str, Sequence[Any] | None]


class _Source:
    """A model's source as it was when it was compiled."""

    def __init__(self, source: Any) -> None:
        is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)
        self._source = os.path.abspath(source) if is_file else copy.deepcopy(source)
        self._stamp = self._file_stamp() if is_file else None

    def _file_stamp(self) -> tuple[int, int]:
        status = os.stat(self._source)
        return status.st_size, status.st_mtime_ns

    def get(self) -> Any:
        if self._stamp and (not os.path.isfile(self._source) or self._file_stamp() != self._stamp):
            raise FileError(f"{self._source!r} has changed since it was compiled; compile it again")
        return self._source


class HintedModel(Model):
    """A model that was built for equal sizes under each of `hints`, which its user did not promise."""

    def __init__(
        self, model: Model, hints: set[str], source: Any, shapes: Shapes, compile_: Callable[..., Model]
    ) -> None:
        super().__init__(executable_of(model), model.kernels)
        self._hints, self._source, self._compile = hints, _Source(source), compile_
        self._separate_shapes = dict(shapes) | {
            port.name: [f"{port.name}.{dim}" if size in hints else size for dim, size in enumerate(port.shape)]
            for port in model.inputs
            if not hints.isdisjoint(port.shape)
        }
        self._general: Model | None = None

    def run(self, inputs: Mapping[str, Any]) -> list[np.ndarray]:
        try:
            return super().run(inputs)
        except InputError as error:
            if not self._contradicts_a_hint(inputs):
                raise
            disagreement = str(error).partition(";")[0]
        try:
            if self._general is None:
                logging.getLogger("tilewright").info("%s; compiling for sizes that differ", disagreement)
                self._general = self._compile(self._source.get(), shapes=self._separate_shapes)
            return self._general.run(inputs)
        except TilewrightError as error:
            raise InputError(f"{disagreement}; run with those sizes, the model fails: {error}") from error

    def _contradicts_a_hint(self, inputs: Mapping[str, Any]) -> bool:
        pairs = list(zip(self.inputs, ordered_inputs(self.inputs, inputs, self._executable.accept), strict=True))
        if any(len(port.shape) != len(array.shape) for port, array in pairs):
            return False
        sizes = {pair for port, array in pairs for pair in zip(port.shape, array.shape, strict=True)}
        return sum(name in self._hints for name, _ in sizes) > len(self._hints)


def with_names_as_hints(model: Model, source: Any, shapes: Shapes | None, compile_: Callable[..., Model]) -> Model:
    """`model`, which `compile_(source, shapes=shapes)` gave, able to run where only the names in `shapes` hold."""
    uses = Counter(size for port in model.inputs for size in port.shape)
    promised = {
        size for shape in (shapes or {}).values() if shape is not None for size in shape if isinstance(size, str)
    }
    hints = {size for size, count in uses.items() if isinstance(size, str) and count > 1} - promised
    return HintedModel(model, hints, source, shapes or {}, compile_) if hints else model
