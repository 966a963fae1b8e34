"""`InferenceSession`: a compiled model behind the interface of ONNX Runtime's class of that name."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilewright.errors import InputError, ModelError, UsageError
from tilewright.runtime.model import executable_of
from tilewright.runtime.package import MAGIC, load
from tilewright.runtime.program import Port

_ONNX_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A dimension is a number, the model's name for it, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class InferenceSession:
    """Takes a `.tw` file, a serialised ONNX model, or whatever `compile` takes; `options` go to `compile`.

    Of `sess_options`, only `intra_op_num_threads` counts. `providers` are ignored: `target=` chooses the device.
    """

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **options: Any,
    ) -> None:
        options.setdefault("threads", getattr(sess_options, "intra_op_num_threads", 0) or None)
        self._source = None if _is_package(path_or_bytes) else path_or_bytes
        if self._source is None:
            if fixed := ", ".join(options.keys() - {"threads"}):
                raise UsageError(f"a .tw file is already compiled, so it takes no {fixed}")
            self._model = load(path_or_bytes, **options)
        else:
            from tilewright.driver.api import compile

            self._model = compile(_parsed(self._source), **options)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[np.ndarray]:
        """The outputs of those names, or with None all of them."""
        names = [port.name for port in self._model.outputs]
        listed = ", ".join(map(repr, names))
        if isinstance(output_names, str):
            raise InputError(f"output_names must be a list or None; the model's outputs are {listed}")
        for name in output_names or ():
            if name not in names:
                raise InputError(f"there is no output {name!r}; the model's outputs are {listed}")
        outputs = self._model.run(input_feed)
        return [outputs[names.index(name)] for name in output_names] if output_names else outputs

    def get_inputs(self) -> list[NodeArg]:
        return list(map(self._argument, self._model.inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(self._argument, self._model.outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None can be: weights are compiled in."""
        return []

    def get_providers(self) -> list[str]:
        return ["CUDAExecutionProvider" if executable_of(self._model).program.device else "CPUExecutionProvider"]

    def get_modelmeta(self) -> ModelMetadata:
        """Empty for a `.tw` file."""
        if self._source is None:
            return ModelMetadata()
        from tilewright.driver.plan import load_onnx

        model = load_onnx(_parsed(self._source))
        return ModelMetadata(
            model.producer_name,
            model.graph.name,
            model.domain,
            model.doc_string,
            model.graph.doc_string,
            model.model_version,
            {entry.key: entry.value for entry in model.metadata_props},
        )

    def _argument(self, port: Port) -> NodeArg:
        named = {
            size
            for given in self._model.inputs
            for size in given.shape
            if isinstance(size, str) and not re.fullmatch(rf"{re.escape(given.name)}\.\d+", size)
        }
        shape = [size if isinstance(size, int) or size in named else None for size in port.shape]
        return NodeArg(port.name, f"tensor({_ONNX_NAMES.get(port.dtype, port.dtype)})", shape)


def _is_package(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        with contextlib.suppress(OSError, ValueError), open(source, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    return False


def _parsed(source: Any) -> Any:
    if not isinstance(source, bytes):
        return source
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.ModelProto.FromString(source)
    except DecodeError:
        raise ModelError("the bytes are not an ONNX model: they are damaged, cut off or of another format") from None
