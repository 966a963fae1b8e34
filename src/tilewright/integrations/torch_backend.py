"""`torch.compile(module, backend="tilewright")`.

AOTAutograd turns what Dynamo has captured into functional ATen graphs, forward and backward, and itself sees to
mutation and to outputs that alias inputs. Each graph is compiled when it first runs, since that is when its weights
are at hand.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis
from torch._functorch import config as autograd_config
from torch._guards import TracingContext

from tilewright.frontends.aten import decompositions, expose_encoder_layers, partition
from tilewright.integrations.pytorch.segments import Segment
from tilewright.integrations.pytorch.settings import Settings
from tilewright.integrations.pytorch.splitting import refusals, split


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph of Dynamo's. `options` are "freeze", "fallback", and those of `tilewright.compile`."""
    settings = Settings.parse(options or {}, mode)
    devices = {value.device.type for value in example_inputs if isinstance(value, torch.Tensor) and value.ndim}
    if devices and "cpu" not in devices:  # Decomposing its operators would only slow it down.
        return _uncompiled(graph, settings, f"its tensors are on the device {min(devices)!r}")

    def for_inference(module: torch.fx.GraphModule, _: Any) -> _Compiled:
        written = TracingContext.get().fw_metadata.mutated_inp_runtime_indices
        inputs = module.graph.find_nodes(op="placeholder")
        unchanged = [node.name for at, node in enumerate(inputs) if at not in written]
        return _Compiled(module, settings, unchanged if settings.freeze else ())

    def for_training(module: torch.fx.GraphModule, _: Any) -> _Compiled:
        if settings.freeze:
            settings.report("weights that need gradients are not frozen; for inference, call under torch.no_grad()")
        return _Compiled(module, settings, ())

    expose_encoder_layers(graph)
    compiler = aot_autograd(
        inference_compiler=for_inference,
        fw_compiler=for_training,
        bw_compiler=lambda module, _: _Compiled(module, settings, ()),
        partition_fn=partition,
        decompositions=decompositions(),
    )
    try:
        # No saved tensor is overwritten, and to promise otherwise would rule out `retain_graph`.
        with autograd_config.patch(donated_buffer=False):
            return compiler(graph, example_inputs)
    except RestartAnalysis:
        raise
    except Exception as error:
        return _uncompiled(graph, settings, f"AOTAutograd cannot trace it: {error}")


def _uncompiled(graph: torch.fx.GraphModule, settings: Settings, reason: str) -> Callable[..., Any]:
    settings.leave_to_pytorch({"a whole graph": reason})
    return graph.forward


class _Compiled:
    """An ATen graph, as segments of compiled code with PyTorch's operators between them."""

    def __init__(self, module: torch.fx.GraphModule, settings: Settings, freezable: Collection[str]) -> None:
        self._module, self._settings, self._freezable = module, settings, freezable
        self._boxed_call = True  # It takes a list, and empties it, so that saved tensors are freed early.

    @functools.cached_property
    def _run(self) -> Callable[..., Any]:
        refused = refusals(self._module)
        self._settings.leave_to_pytorch({str(node.target): reason for node, reason in refused.items()})
        return split(self._module, refused, lambda part: Segment(part, self._settings, self._freezable)).forward

    def __call__(self, arguments: list[Any]) -> Any:
        results = self._run(*arguments)
        arguments.clear()
        return results
