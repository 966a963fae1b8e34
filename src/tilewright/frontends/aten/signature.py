"""How the arguments and results of an ATen graph correspond to the inputs and outputs of ours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tilewright.frontends.aten.tensors import inverse


@dataclass(frozen=True)
class Feed:
    """One input of our graph: the placeholder at `position`, or with none a seed for random numbers.

    The input is the tensor with its axes permuted into `order`. A number is fed as a tensor of no dimensions.
    """

    position: int | None
    dtype: torch.dtype
    order: tuple[int, ...] = ()

    def take(self, arguments: Sequence[Any]) -> torch.Tensor:
        """The input, dense. A tensor with the strides that were traced is not copied, unless they have gaps."""
        if self.position is None:
            return torch.empty((), dtype=self.dtype).random_()
        given = arguments[self.position]
        if not isinstance(given, torch.Tensor):
            return torch.tensor(given, dtype=self.dtype)
        return given.detach().resolve_neg().permute(self.order).contiguous()


@dataclass(frozen=True)
class Returned:
    """One result of the ATen graph: our output at `position`, or with none the `constant`.

    The output is the tensor with its axes permuted into `order`. A number comes as a tensor of no dimensions.
    """

    position: int | None
    order: tuple[int, ...] = ()
    is_number: bool = False
    constant: Any = None

    def give(self, outputs: Sequence[torch.Tensor]) -> Any:
        if self.position is None:
            return self.constant
        output = outputs[self.position]
        return output.item() if self.is_number else output.permute(inverse(self.order))


@dataclass(frozen=True)
class AtenSignature:
    """A `Feed` for each input of our graph, and a `Returned` for each of the ATen graph's flattened results."""

    feeds: tuple[Feed, ...]
    returned: tuple[Returned, ...]

    def inputs(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        """Our graph's inputs, given a value for every placeholder."""
        return [feed.take(arguments) for feed in self.feeds]

    def results(self, outputs: Sequence[torch.Tensor]) -> list[Any]:
        """The ATen graph's results, given our outputs. One that is returned twice is one output."""
        return [result.give(outputs) for result in self.returned]
