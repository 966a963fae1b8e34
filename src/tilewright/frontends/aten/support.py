"""Which operators can be imported, and the decompositions that reduce others to them."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.utils._pytree import tree_leaves

from tilewright.frontends.aten.composites import COMPOSITES
from tilewright.frontends.aten.converter import arguments_of, conversion_of, example_of
from tilewright.frontends.aten.symbols import NUMBERS, SYMBOLIC, unknown_function
from tilewright.frontends.aten.tensors import DTYPES
from tilewright.graph.builder import MAX_RANK

# Operators whose decompositions PyTorch has, but leaves out of its core set.
_ALSO_DECOMPOSED = (
    "_addmm_activation", "_batch_norm_no_update", "batch_norm_backward",
    "cauchy", "dist", "exponential", "geometric", "ldexp", "linalg_vector_norm", "log_normal", "narrow_copy",
    "tril_indices", "triu_indices", "unbind_copy", "rrelu_with_noise_functional", "rrelu_with_noise_backward",
    "upsample_bicubic2d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_linear1d", "upsample_nearest1d",
    "upsample_nearest2d", "upsample_nearest3d", "_upsample_nearest_exact1d", "_upsample_nearest_exact2d",
    "_upsample_nearest_exact3d",
)  # fmt: skip


def _only_for_floats(decomposition: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """For a decomposition that rounds integers otherwise than the operator does."""
    return decomposition(*args, **kwargs) if (kwargs.get("dtype") or torch.float).is_floating_point else NotImplemented


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    others = [getattr(torch.ops.aten, name) for name in _ALSO_DECOMPOSED if hasattr(torch.ops.aten, name)]
    table = dict(core_aten_decompositions().items()) | get_decompositions(others)
    for name, function in COMPOSITES.items():
        table[operator.attrgetter(name)(torch.ops.aten)] = function
    for spacing in (torch.ops.aten.linspace, torch.ops.aten.logspace):
        for target in table.keys() & {getattr(spacing, name) for name in spacing.overloads()}:
            table[target] = functools.partial(_only_for_floats, table[target])
    return {target: function for target, function in table.items() if conversion_of(target) is None}


def decompositions() -> dict[Any, Callable[..., Any]]:
    """The table for AOTAutograd and `run_decompositions`. Operators that have converters stay whole."""
    return dict(_decompositions())


def is_arithmetic(node: torch.fx.Node) -> bool:
    """Whether a node works out a number from sizes and other numbers, so that its traced expression says it all."""
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    is_query = is_operator and node.target._schema.name.startswith("aten::sym_")
    reads_numbers = all(isinstance(example_of(source), NUMBERS) for source in node.all_input_nodes)
    return isinstance(example_of(node), NUMBERS) and (is_query or (reads_numbers and not is_operator))


def _why_unsupported_value(example: Any) -> str | None:
    if isinstance(example, SYMBOLIC):
        function = unknown_function(example.node.expr)
        return function and f"the function {function} of a symbolic number is not supported"
    if isinstance(example, complex):
        return "complex numbers are not supported"
    if isinstance(example, int) and not -(2**63) <= example < 2**64:
        return f"the integer {example} does not fit in 64 bits"
    if not isinstance(example, torch.Tensor):
        return None
    if example.dtype not in DTYPES:
        return f"tensors of {example.dtype} are not supported"
    if example.layout is not torch.strided or example.is_nested:
        return "sparse and nested tensors are not supported"
    if example.device.type != "cpu":
        return f"tensors on the device {example.device.type!r} are not supported"
    if example.ndim > MAX_RANK:
        return f"tensors of more than {MAX_RANK} dimensions are not supported"
    return next(filter(None, map(_why_unsupported_value, example.shape)), None)


def why_unsupported(node: torch.fx.Node) -> str | None:
    """Why `import_aten` would refuse a node, judged by its target, its arguments and what was traced. Or None."""
    if node.op == "output":
        return None
    if node.op not in ("call_function", "placeholder", "get_attr"):
        return "it is not an ATen operator"
    if node.op == "call_function" and node.target is operator.getitem:
        return why_unsupported(node.args[0])
    if node.op == "call_function" and is_arithmetic(node):
        return _why_unsupported_value(example_of(node))
    conversion = conversion_of(node.target)
    if node.op == "call_function" and conversion is None:
        return "this operator is not supported"
    untraced = [each for each in (node, *node.all_input_nodes) if "val" not in each.meta and each.users]
    if any(each.op != "get_attr" for each in untraced):
        return "it was traced without example values"
    arguments = arguments_of(node, example_of) if conversion else []
    if reason := next(filter(None, map(_why_unsupported_value, tree_leaves([example_of(node), arguments]))), None):
        return reason
    if node.kwargs.get("generator") is not None:
        return "a generator of its own is not supported"
    if node.kwargs.get("pin_memory"):
        return "pinned memory is not supported"
    objection = conversion and conversion.unless and conversion.unless(*arguments)
    return f"it is not supported {objection}" if objection else None
