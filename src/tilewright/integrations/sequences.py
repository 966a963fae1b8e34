"""ONNX's sequences and optionals as lists and None, over compiled models, whose ports are all tensors."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.errors import InputError
from tilewright.runtime.model import Model

if TYPE_CHECKING:
    import onnx


def run_flat(model: Model, feed: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The model's output tensors by name. A list `x` in `feed` stands for its inputs `x.0`, `x.1`, and so on."""
    ports, flat = {port.name for port in model.inputs}, {}
    for name, value in feed.items():
        if name not in ports and isinstance(value, list | tuple) and f"{name}.0" in ports:
            flat.update({f"{name}.{at}": item for at, item in enumerate(value)})
        else:
            flat[name] = value
    return {port.name: result for port, result in zip(model.outputs, model.run(flat), strict=True)}


def gathered(name: str, tensors: Mapping[str, np.ndarray]) -> np.ndarray | list[np.ndarray]:
    """The output of that name, from the tensors that stand for it."""
    if name in tensors:
        return tensors[name]
    if f"{name}.values" in tensors:
        rows = tensors[f"{name}.shapes"]
        parts = np.split(tensors[f"{name}.values"], np.cumsum(np.abs(rows).prod(axis=1)))
        return [part.reshape(row[row >= 0]) for part, row in zip(parts, rows, strict=False)]
    items: list[np.ndarray] = []
    while f"{name}.{len(items)}" in tensors:
        items.append(tensors[f"{name}.{len(items)}"])
    return items


def content(kind: onnx.TypeProto) -> onnx.TypeProto:
    """What an optional holds; any other type as it is."""
    return kind.optional_type.elem_type if kind.HasField("optional_type") else kind


class OpenModel:
    """An ONNX model that may leave open an input's rank, length or presence; each form gets a build of its own.

    If nothing is open, `only_build` is compiled at once, from `source`, whose path finds it in the cache more quickly.
    """

    def __init__(self, model: onnx.ModelProto, source: Any, options: Mapping[str, Any]) -> None:
        from tilewright.driver.compile import compile
        from tilewright.frontends.onnx.ports import fed_inputs

        # Copies, since a part of a message keeps all of it alive, weights included.
        self.inputs = list(map(copy.deepcopy, fed_inputs(model.graph)))
        self.outputs = list(map(copy.deepcopy, model.graph.output))
        self._options = dict(options)
        self._shapes = self._options.pop("shapes", None) or {}
        self._open = [i for i in self.inputs if not i.type.tensor_type.HasField("shape") and i.name not in self._shapes]
        self._model = model if self._open else None
        self._builds: dict[str, Model] = {}
        self.only_build = None if self._open else compile(source, **options)

    def run(self, feed: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The output tensors by name. A sequence is fed as a list, and an empty optional as None or not at all."""
        if self.only_build:
            return run_flat(self.only_build, feed)
        from tilewright.driver.compile import compile

        flat, shapes = dict(feed), dict(self._shapes)
        for info in self._open:
            name, kind, given = info.name, content(info.type), flat.pop(info.name, None)
            if given is None and info.type.HasField("optional_type"):
                shapes[name] = None
            elif given is None:
                raise InputError(f"the input {name!r} is missing")
            elif not kind.HasField("sequence_type"):
                flat[name] = given
                shapes |= {} if kind.tensor_type.HasField("shape") else {name: [None] * np.ndim(given)}
            elif isinstance(given, Sequence):
                flat.update({f"{name}.{at}": item for at, item in enumerate(given)})
                shapes[name] = [[None] * np.ndim(item) for item in given]
            else:
                raise InputError(
                    f"{name!r} is a sequence, so it must be a list of arrays, not a {type(given).__name__}"
                )
        if (form := repr(shapes)) not in self._builds:
            self._builds[form] = compile(self._model, shapes=shapes, **self._options)
        return run_flat(self._builds[form], flat)

    def gather(self, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """The model's own outputs, from what `run` gave."""
        outputs = {info.name: gathered(info.name, tensors) for info in self.outputs}
        optional = (info.name for info in self.outputs if info.type.HasField("optional_type"))
        return outputs | {name: None for name in optional if isinstance(outputs[name], list) and not outputs[name]}
