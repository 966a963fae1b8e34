"""A formula as a differentiable PyTorch function."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewright.autodiff import gradient
from tilewright.driver.build import build
from tilewright.driver.tune import tune
from tilewright.driver.tuning.budget import DEFAULT_SECONDS, TuneResult
from tilewright.errors import FormulaError, InputError
from tilewright.frontends.custom import OPERATORS
from tilewright.ops.shapes import identity
from tilewright.runtime.kernel import Kernel
from tilewright.tensor import Tensor, placeholder

_serials = itertools.count()


def torch_operator(formula: Callable[..., Tensor]) -> TorchOperator:
    """Decorates a function from `te` tensors to one `te` tensor, so that it takes and gives PyTorch tensors."""
    return TorchOperator(formula)


class TorchOperator:
    """Kernels are built for each set of shapes on first use, from your own store of records."""

    def __init__(self, formula: Callable[..., Tensor]) -> None:
        self._formula = formula
        self._kernels: dict[tuple, tuple[Kernel, Tensor]] = {}
        self._gradients: dict[int, TorchOperator] = {}
        self._onnx_name = f"Formula{next(_serials)}"

    def __call__(self, *inputs: Any) -> Any:
        for at, value in enumerate(inputs):
            if not torch.is_tensor(value):
                raise InputError(f"the argument {at} must be a tensor, not a {type(value).__name__}")
        return _Apply.apply(self, *inputs)

    def tune(self, *inputs: Any, seconds: float = DEFAULT_SECONDS) -> list[TuneResult]:
        """Tunes, for inputs like these, the forward kernel and the gradient of each one that requires it."""
        head = torch.randn_like(self._forward(inputs))
        jobs = [
            (self, inputs),
            *((self._gradient(at), (*inputs, head)) for at, x in enumerate(inputs) if x.requires_grad),
        ]
        results = []
        for operator, arguments in jobs:
            tensors = operator._trace(arguments)
            data = {tensor.name: value.detach() for tensor, value in zip(tensors, arguments, strict=False)}
            results.append(tune(tensors, seconds=seconds / len(jobs), inputs=data))
            operator._kernels.clear()
        return results

    def _trace(self, inputs: Sequence[Any]) -> list[Tensor]:
        tensors = [
            placeholder(list(map(int, value.shape)), str(value.dtype).removeprefix("torch."), f"input{at}")
            for at, value in enumerate(inputs)
        ]
        result = self._formula(*tensors)
        if not isinstance(result, Tensor):
            raise FormulaError(f"an operator's function must return one tensor made by te.compute, not {result!r}")
        return [*tensors, identity(result) if result in tensors else result]

    def _forward(self, inputs: Sequence[Any]) -> Any:
        key = tuple((value.dtype, *map(int, value.shape)) for value in inputs)
        if key not in self._kernels:
            tensors = self._trace(inputs)
            self._kernels[key] = build(tensors), tensors[-1]
        kernel, output = self._kernels[key]
        result = torch.empty(output.shape, dtype=getattr(torch, output.dtype))
        kernel(*(value.detach() for value in inputs), result)
        return result

    def _gradient(self, position: int) -> TorchOperator:
        """An operator like any other, of the inputs and then the head; so it has gradients too."""

        def formula(*tensors: Tensor) -> Tensor:
            return gradient(self._formula(*tensors[:-1]), tensors[position], tensors[-1])[0]

        if position not in self._gradients:
            self._gradients[position] = TorchOperator(formula)
        return self._gradients[position]


class _Apply(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, operator: TorchOperator, *inputs: Any) -> Any:
        context.operator = operator
        context.save_for_backward(*inputs)
        return operator._forward(inputs)

    @staticmethod
    def backward(context: Any, head: Any) -> tuple:
        wanted, inputs = context.needs_input_grad[1:], context.saved_tensors
        return None, *(
            context.operator._gradient(at)(*inputs, head) if needed else None for at, needed in enumerate(wanted)
        )

    @staticmethod
    def symbolic(graph: Any, operator: TorchOperator, *inputs: Any) -> Any:
        """In ONNX it is one node, which the importer turns back into the formula."""
        OPERATORS["tilewright", operator._onnx_name] = operator._formula
        _, output = next(reversed(operator._kernels.values()))
        kind = inputs[0].type().with_dtype(getattr(torch, output.dtype)).with_sizes([None] * output.ndim)
        return graph.op(f"tilewright::{operator._onnx_name}", *inputs).setType(kind)
