"""`torch.compile(module, backend="tilewright")`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from tilewright.driver.compile import compile
from tilewright.errors import ModelError
from tilewright.frontends.pytorch import tensor_state

_MAX_BUILDS = 8  # Kept for one graph; each is for one set of shapes and weights.


def _is_weight(value: Any) -> bool:
    """Dynamo passes a module's parameters and buffers as arguments, and marks the buffers."""
    return isinstance(value, torch.nn.Parameter) or hasattr(value, "_dynamo_static_input_type")


class _Bound(torch.nn.Module):
    """The graph with its weights and integers fixed, so that they can be folded and packed."""

    def __init__(self, graph: Callable[..., Any], arguments: Sequence[Any], free: Sequence[int]) -> None:
        super().__init__()
        self.call = lambda *values: graph(*values)
        self.fixed = [
            value.detach() if torch.is_tensor(value) and at not in free else value for at, value in enumerate(arguments)
        ]
        self.free = free

    def forward(self, *tensors: Any) -> Any:
        given = dict(zip(self.free, tensors, strict=True))
        return self.call(*(given.get(at, value) for at, value in enumerate(self.fixed)))


class _NoBackward(torch.autograd.Function):
    """Keeps a result attached to what it came from, so that asking for gradients fails and is not ignored."""

    @staticmethod
    def forward(context: Any, result: Any, *sources: Any) -> Any:
        return result.detach()

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        raise ModelError("the tilewright backend compiles inference only; use another backend for training")


def _refuse_mutation(graph: Callable[..., Any], arguments: Sequence[Any]) -> None:
    with torch.inference_mode(False), torch.no_grad():
        copies = [value.clone() if torch.is_tensor(value) else value for value in arguments]
        graph(*copies)
    if any(copy._version for copy in copies if torch.is_tensor(copy)):
        raise ModelError(
            "the graph changes an input or a buffer in place, which is not supported; is the module in training mode?"
        )


def backend(graph: Any, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None) -> Callable[..., Any]:
    """`options` are those of `tilewright.compile`. New shapes or changed weights cause a new build."""
    builds: dict[tuple, Callable[..., Any]] = {}

    def run(*arguments: Any) -> Any:
        free = [at for at, value in enumerate(arguments) if torch.is_tensor(value) and not _is_weight(value)]
        key = tuple(
            (value.shape, value.dtype) if at in free else tensor_state(value) if torch.is_tensor(value) else value
            for at, value in enumerate(arguments)
        )
        inputs = tuple(arguments[at].detach() for at in free)
        if key not in builds:
            if len(builds) == _MAX_BUILDS:
                del builds[next(iter(builds))]
            _refuse_mutation(graph, arguments)
            builds[key] = compile(_Bound(graph, arguments, free).eval(), inputs, **(options or {}))
        results = builds[key](*inputs)
        sources = [value for value in arguments if torch.is_grad_enabled() and getattr(value, "requires_grad", False)]
        return [
            _NoBackward.apply(result, *sources)
            if sources and torch.is_tensor(result) and result.is_floating_point()
            else result
            for result in results
        ]

    return run
