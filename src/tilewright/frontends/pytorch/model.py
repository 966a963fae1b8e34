"""A compiled model that stands in for a PyTorch module."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from tilewright.errors import InputError, ModelError
from tilewright.frontends.aten.tensors import array_of, inverse
from tilewright.frontends.pytorch.examples import Parameters, with_tensors
from tilewright.frontends.pytorch.program import AtenProgram
from tilewright.frontends.pytorch.tensors import tensor_of
from tilewright.frontends.pytorch.watching import ModuleWatch
from tilewright.runtime.arrays import ordered_inputs
from tilewright.runtime.model import Model, executable_of
from tilewright.runtime.program import Port

if TYPE_CHECKING:
    import onnx

SEED = "random.seed"  # The input of a model that draws random numbers.
_MISSING = object()


@dataclass(frozen=True)
class Convention:
    """How a module's arguments and results correspond to a model's inputs and outputs.

    The model's first outputs are the tensors of `result`, which holds empty ones in their place. The others are the
    new values of the inputs that are `written`. Some of those are `buffers`, given here with their first values.
    """

    parameters: Parameters
    fixed: Mapping[str, Any]  # The arguments that are not tensors.
    result: Any
    orders: Mapping[int, tuple[int, ...]] = field(default_factory=dict)  # Of the axes of results that are not dense.
    numbers: Sequence[int] = ()  # The results that are Python numbers.
    written: Sequence[str] = ()
    buffers: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Exported:
    """A module as a source for the driver. `feed` holds the examples, and `verify` raises if a model is wrong."""

    model: AtenProgram | onnx.ModelProto
    feed: dict[str, np.ndarray]
    convention: Convention
    watch: ModuleWatch | None = None
    verify: Callable[[Model], None] | None = None

    def wrap(self, model: Model) -> Model:
        return TorchModel(model, self.convention, self.watch)

    def completed(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """A feed of the user's, with the inputs that a model sees to itself."""
        own = {name: self.feed[name] for name in (*self.convention.buffers, SEED) if name in self.feed}
        return own | {name: _readable(value) for name, value in inputs.items()}


def _readable(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return array_of(value) if value.device.type == "cpu" else value.detach()


class TorchModel(Model):
    """A model that is called like the module, and gives tensors in the module's own structure.

    It has its own copy of the `buffers` that the module writes to. A deep copy or a pickle keeps the weights that
    were compiled in, and no longer watches the module.
    """

    def __init__(self, model: Model, convention: Convention, watch: ModuleWatch | None) -> None:
        super().__init__(executable_of(model), model.kernels)
        self._convention, self._watch = convention, watch
        self._inputs = tuple(port for port in model.inputs if port.name not in (*convention.buffers, SEED))
        self._is_random = any(port.name == SEED for port in model.inputs)
        self.buffers = {name: array.copy() for name, array in convention.buffers.items()}

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        ports = super().outputs
        return ports[: len(ports) - len(self._convention.written)]

    def _attributes(self) -> dict[str, Any]:
        return super()._attributes() | {"_watch": None}

    def run(self, inputs: Mapping[str, Any]) -> list[np.ndarray]:
        if self._watch and self._watch.is_stale():
            raise ModelError("the module's weights or mode have changed since it was compiled; compile it again")
        given = ordered_inputs(self._inputs, inputs, lambda value, _: _readable(value))
        feed = {port.name: value for port, value in zip(self._inputs, given, strict=True)}
        self._refuse_overlap(feed)
        feed |= self.buffers | ({SEED: torch.empty((), dtype=torch.int64).random_().numpy()} if self._is_random else {})
        executable, count = self._executable, len(self.outputs)
        outputs = executable.run(ordered_inputs(executable.program.inputs, feed, executable.accept))
        for name, value in zip(self._convention.written, outputs[count:], strict=True):
            if name in self.buffers:
                self.buffers[name] = value
            elif isinstance(inputs[name], torch.Tensor):
                inputs[name].detach().copy_(tensor_of(value))
            else:
                inputs[name][...] = value
        return outputs[:count]

    def _refuse_overlap(self, feed: Mapping[str, Any]) -> None:
        for name in (name for name in self._convention.written if name in feed):
            for other, array in feed.items():
                if other != name and isinstance(array, np.ndarray) and np.shares_memory(array, feed[name]):
                    raise InputError(f"the module writes to {name!r}, which overlaps {other!r}; pass a clone of one")

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        convention = self._convention
        given, defaults = convention.parameters.named(inputs, named), convention.parameters.defaults
        unused = {name: defaults[name] for name in given.keys() & defaults.keys() - {p.name for p in self._inputs}}
        for name, traced in (unused | dict(convention.fixed)).items():
            value = given.pop(name, defaults.get(name, None if traced is None else _MISSING))
            if isinstance(value, torch.Tensor) or value != traced:
                raise InputError(f"{name!r} was {traced!r} when the module was traced, and is now fixed")
        if torch.is_grad_enabled() and any(getattr(value, "requires_grad", False) for value in given.values()):
            raise InputError(
                "an input requires gradients, which a compiled model does not give; "
                'use torch.no_grad(), or train through torch.compile(module, backend="tilewright")'
            )
        results: list[Any] = list(map(tensor_of, self.run(given)))
        for at, order in convention.orders.items():
            results[at] = results[at].permute(order).contiguous().permute(inverse(order))
        for at in convention.numbers:
            results[at] = results[at].item()
        return with_tensors(convention.result, results)
