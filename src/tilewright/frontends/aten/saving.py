"""Decides what a forward graph saves for its backward graph, and how that lies in memory."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._prims_common import make_channels_last_strides_for

from tilewright.frontends.aten.converter import example_of
from tilewright.frontends.aten.support import why_unsupported

_ATEN = torch.ops.aten


def partition(
    joint: torch.fx.GraphModule, inputs: Sequence[Any], *, num_fwd_outputs: int, **options: Any
) -> tuple[torch.fx.GraphModule, torch.fx.GraphModule]:
    """AOTAutograd's `partition_fn`: PyTorch's minimum cut, with the images between convolutions saved channels-last.

    That is how kernels want them, and nobody but the backward graph sees them.
    """
    forward, backward = min_cut_rematerialization_partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **options)
    _copy_inputs_that_are_written_back(forward, num_fwd_outputs)
    nodes = [*forward.graph.nodes, *backward.graph.nodes]
    targets = {node.target for node in nodes}
    sees_strides = any("as_strided" in str(target) for target in targets) or any(
        map(why_unsupported, forward.graph.nodes)
    )
    if _ATEN.convolution.default not in targets or sees_strides:
        return forward, backward
    results = list(forward.graph.find_nodes(op="output")[0].args[0])
    receivers = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    for node in results[num_fwd_outputs:]:
        if node.name in receivers and node not in results[:num_fwd_outputs] and _is_new_image(node):
            image = example_of(node)
            stored = image.new_empty_strided(image.shape, make_channels_last_strides_for(image.shape))
            node.meta["val"] = receivers[node.name].meta["val"] = stored
    for node in nodes:  # If PyTorch runs one of these, it may meet strides that allow no view.
        if node.target in (_ATEN.view.default, _ATEN._unsafe_view.default):
            node.target = _ATEN.reshape.default
    forward.recompile()
    backward.recompile()
    return forward, backward


def _copy_inputs_that_are_written_back(forward: torch.fx.GraphModule, num_fwd_outputs: int) -> None:
    """An operator may claim to change an input and leave it as it is. Autograd would find the saved one modified."""
    (output,) = forward.graph.find_nodes(op="output")
    results = list(output.args[0])
    for at, node in enumerate(results):
        if at >= num_fwd_outputs and node in results[:num_fwd_outputs] and _is_input_tensor(node):
            with forward.graph.inserting_before(output):
                results[at] = forward.graph.call_function(_ATEN.clone.default, (node,))
            results[at].meta["val"] = example_of(node)
    output.args = (tuple(results),)
    forward.recompile()


def _is_input_tensor(node: torch.fx.Node) -> bool:
    return node.op == "placeholder" and isinstance(example_of(node), torch.Tensor)


def _is_new_image(node: torch.fx.Node) -> bool:
    """Whether it is computed, not viewed, and has the batch and channels of some convolution's input or result."""
    image = example_of(node)
    if (
        node.op != "call_function"
        or getattr(node.target, "is_view", False)
        or getattr(image, "ndim", 0) not in (3, 4, 5)
    ):
        return False
    convolutions = node.graph.find_nodes(op="call_function", target=_ATEN.convolution.default)
    shapes = [example_of(side).shape for each in convolutions for side in (each, each.args[0])]
    return any(len(shape) == image.ndim and str(shape[:2]) == str(image.shape[:2]) for shape in shapes)
