"""Constant parameters: weights that keep their stored type until a kernel's are prepared.

What an importer computes from one is only written down, as a `Derivation`. Preparing a kernel's weights then goes
from the stored array to the packed one, with nothing widened or copied in between.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from tilewright.backends.prepare import Preparation, Sources
from tilewright.graph.model import Value
from tilewright.tensor import Tensor


def sources_of(values: Mapping[Tensor, Value]) -> Sources:
    """What stands behind the placeholders of constant `values`, all the way down to the stored arrays."""
    sources: dict[Tensor, np.ndarray | Tensor] = {}
    pending = list(values.items())
    while pending:
        tensor, value = pending.pop()
        if value.derivation is None:
            assert value.known is not None, f"{value.name!r} is not a constant"
            sources[tensor] = value.known
        elif tensor not in sources:
            sources[tensor] = value.derivation.tensor
            pending += value.derivation.inputs.items()
    return sources


def elements(value: Value) -> np.ndarray:
    """The elements of a value that no run computes. Those of a derived one are computed, and not kept."""
    if value.derivation is not None:
        return Preparation(value.derivation.tensor, sources_of(value.derivation.inputs)).elements()
    assert value.known is not None, f"{value.name!r} is not a constant"
    return value.known


def forget_stored(values: Iterable[Value]) -> None:
    """Lets go of the stored arrays behind the parameters among `values`, which can then not be prepared again."""
    pending = list(values)
    while pending:
        value = pending.pop()
        if value.is_parameter:
            pending += value.derivation.inputs.values() if value.derivation else ()
            value.known = value.derivation = None


class Weights(Mapping[Tensor, np.ndarray]):
    """The `elements` of constants by their placeholders. None is computed until it is asked for."""

    def __init__(self, values: Mapping[Tensor, Value]) -> None:
        self._values = values

    def __getitem__(self, tensor: Tensor) -> np.ndarray:
        return elements(self._values[tensor])

    def __contains__(self, tensor: object) -> bool:
        return tensor in self._values

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
