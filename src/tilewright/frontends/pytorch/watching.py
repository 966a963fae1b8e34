"""Notices changes to weights that have been compiled in."""

from collections.abc import Collection, Sequence
from typing import Any

import torch

_SAMPLES = 4  # Elements of each tensor.


class Watch:
    """The state of some tensors: their memory, their version counters and a few of their elements.

    The elements give away most writes that no counter sees: through `.data` or NumPy, or to an inference tensor.
    """

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        # They keep the memory alive too, so that its address is not used again.
        self._samples = [_sample(tensor) for tensor in tensors]
        self._counted = [not tensor.is_inference() for tensor in tensors]
        self._states = self._look(tensors)

    def _look(self, tensors: Sequence[torch.Tensor]) -> list[tuple]:
        return [
            (address := tensor.data_ptr(), counted and address == known and tensor._version, sample.tobytes())
            for tensor, counted, (known, sample) in zip(tensors, self._counted, self._samples, strict=True)
        ]

    def changed(self, tensors: Sequence[torch.Tensor]) -> list[int]:
        """The positions of those that are not as they were."""
        states = self._look(tensors)
        return [] if states == self._states else [at for at, old in enumerate(self._states) if old != states[at]]


def _sample(tensor: torch.Tensor) -> tuple[int, Any]:
    """A tensor's address, and an array over the bytes of a few of its elements."""
    span = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)) + 1
    flat = tensor.detach().as_strided([span if tensor.numel() else 0, 1], [1, 1])
    spread = flat.view(torch.uint8)[:: max(span // _SAMPLES - 1, 1)]
    return tensor.data_ptr(), spread.numpy() if tensor.device.type == "cpu" else memoryview(b"")


class ModuleWatch:
    """Notices a change to a module's mode, parts or weights, other than those `ignored`."""

    def __init__(self, module: torch.nn.Module, ignored: Collection[str] = ()) -> None:
        self._parts = list(module.modules())
        tables = [(name, table) for name, part in module.named_modules() for table in (part._parameters, part._buffers)]
        self._places = [
            (table, key)
            for name, table in tables
            for key, tensor in table.items()
            if tensor is not None and f"{name}.{key}".lstrip(".") not in ignored
        ]
        self._structure, self._watch = self._look(), Watch([table[key] for table, key in self._places])

    def _look(self) -> list[Any]:
        return [(part.training, *part._modules.values()) for part in self._parts]

    def is_stale(self) -> bool:
        try:
            return self._look() != self._structure or bool(self._watch.changed([t[key] for t, key in self._places]))
        except (KeyError, AttributeError):  # A weight has been deleted, or set to None.
            return True
