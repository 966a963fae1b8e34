"""Decompositions that PyTorch lacks: operators written, in PyTorch, in terms of those that have converters.

One that returns `NotImplemented` leaves its operator whole.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

COMPOSITES: dict[str, Callable[..., Any]] = {}  # By operator and overload.


def _defines(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        COMPOSITES.update(dict.fromkeys(names, function))
        return function

    return register


def _self_attention(
    inputs: Sequence[Tensor], heads: int, weights: Sequence[Tensor], mask: Tensor | None, mask_type: int | None
) -> tuple[Tensor, Tensor]:
    """The result and the attention weights of `nn.MultiheadAttention`. The mask is true where a key is hidden."""
    packed, packed_bias, *output = weights
    if inputs[0] is inputs[1] is inputs[2]:
        parts = functional.linear(inputs[0], packed, packed_bias).chunk(3, -1)
    else:
        parts = tuple(map(functional.linear, inputs, packed.chunk(3), packed_bias.chunk(3)))
    query, key, value = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in parts)
    scores = query @ key.mT * query.shape[-1] ** -0.5
    if mask is not None:
        is_of_keys = mask.ndim == 2 and mask_type == 1
        scores = scores.masked_fill((mask[:, None, None] if is_of_keys else mask).bool(), -math.inf)
    shares = scores.softmax(-1)
    return functional.linear((shares @ value).transpose(1, 2).flatten(2), *output), shares


@_defines("_native_multi_head_attention.default")
def _multi_head_attention(
    query: Tensor, key: Tensor, value: Tensor, width: int, heads: int, packed: Tensor, packed_bias: Tensor,
    output: Tensor, output_bias: Tensor, mask: Tensor | None = None, need_weights: bool = True,
    average_attn_weights: bool = True, mask_type: int | None = None,
) -> Any:  # fmt: skip
    if query.is_nested:
        return NotImplemented
    weights = packed, packed_bias, output, output_bias
    result, shares = _self_attention((query, key, value), heads, weights, mask, mask_type)
    return result, (shares.mean(1) if average_attn_weights else shares) if need_weights else None


@_defines("_transformer_encoder_layer_fwd.default")
def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Any:
    """The fused form of `nn.TransformerEncoderLayer`, which it takes in inference."""
    if x.is_nested:
        return NotImplemented
    projections, (uses_gelu, norm_first, epsilon), (mask, mask_type) = rest[:4], rest[4:7], [*rest[15:], None, None][:2]

    def attend(t: Tensor) -> Tensor:
        return _self_attention((t, t, t), heads, projections, mask, mask_type)[0]

    def feed_forward(t: Tensor) -> Tensor:
        hidden = functional.linear(t, *rest[11:13])
        return functional.linear(functional.gelu(hidden) if uses_gelu else hidden.relu(), *rest[13:15])

    for block, affine in ((attend, rest[7:9]), (feed_forward, rest[9:11])):
        norm: Any = (width,), *affine, epsilon
        x = x + block(functional.layer_norm(x, *norm)) if norm_first else functional.layer_norm(x + block(x), *norm)
    return x.contiguous()


def expose_encoder_layers(module: torch.fx.GraphModule) -> None:
    """Spells out the fused layers of a graph of Dynamo's. Autocast would not see their products in a decomposition."""
    exposed = False
    for node in module.graph.find_nodes(op="call_function", target=torch._transformer_encoder_layer_fwd):
        if not node.kwargs and not node.meta["example_value"].is_nested:
            node.target = _encoder_layer
            exposed = True
    if exposed:
        module.recompile()


@_defines("_native_batch_norm_legit_functional.default")
def _batch_norm(x: Tensor, scale: Tensor | None, shift: Tensor | None, *rest: Any) -> tuple[Tensor, ...]:
    """With its elementwise part spelled out, a backward graph can compute that again, and need not have it saved."""
    *running, trains, momentum, epsilon = rest
    if not trains:
        results = torch.ops.aten._native_batch_norm_legit_no_training(x, scale, shift, *running, momentum, epsilon)
        return *results, *running
    plain = torch.ones_like(running[0]), torch.zeros_like(running[0])  # It cannot be traced without a scale and shift.
    _, mean, inverse, _, *updated = torch.ops.aten._batch_norm_with_update_functional(
        x, *plain, *running, momentum, epsilon
    )
    result = x.to(torch.promote_types(x.dtype, torch.float32))
    for apply, vector in ((torch.sub, mean), (torch.mul, inverse), (torch.mul, scale), (torch.add, shift)):
        result = result if vector is None else apply(result, vector.reshape(-1, *[1] * (x.ndim - 2)))
    return result.to(x.dtype), mean, inverse, *updated


@_defines("addbmm.default")
def _add_batch_products(x: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


def _ranked(x: Tensor, dim: int, keepdim: bool, rank: Callable[[Tensor], Any]) -> Any:
    """The value and position that sorting along `dim` puts at `rank(sorted values)`."""
    if x.numel() == 0:
        return NotImplemented
    values, positions = torch.atleast_1d(x).sort(dim=dim, stable=True)
    place = torch.zeros_like(positions.narrow(dim, 0, 1)) + rank(values)
    picked = (each.gather(dim, place) for each in (values, positions))
    return tuple(each if keepdim and x.ndim else each.squeeze(dim) for each in picked)


@_defines("kthvalue.default")
def _kth_value(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return _ranked(x, dim, keepdim, lambda _: k - 1) if 1 <= k <= (x.shape[dim] if x.ndim else 1) else NotImplemented


@_defines("nanmedian.dim")
def _median_of_numbers(x: Tensor, dim: int, keepdim: bool = False) -> Any:
    return _ranked(x, dim, keepdim, lambda values: ((values == values).sum(dim, True) - 1).clamp(min=0) // 2)


@_defines("median.dim")
def _median(x: Tensor, dim: int, keepdim: bool = False) -> Any:
    def rank(values: Tensor) -> Tensor:
        numbers = (values == values).sum(dim, True)  # Any NaN is the answer, and the first comes right after these.
        return torch.where(numbers < values.shape[dim], numbers, (numbers - 1) // 2)

    return _ranked(x, dim, keepdim, rank)


COMPOSITES["median.default"] = lambda x: _median(x.flatten(), 0)[0] if x.numel() else NotImplemented
COMPOSITES["nanmedian.default"] = lambda x: _median_of_numbers(x.flatten(), 0)[0] if x.numel() else NotImplemented


@_defines("put.default")
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return torch.ops.aten.copy(x, x.flatten().index_put([index.flatten()], source.flatten(), accumulate).view(x.shape))


@_defines("masked_scatter.default")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Any:
    if source.numel() == 0:
        return NotImplemented
    x, mask = torch.broadcast_tensors(x, mask)
    places = (mask.flatten().cumsum(0) - 1).clamp(min=0)
    return torch.where(mask, source.flatten()[places].view(x.shape), x).contiguous()


@_defines("_cdist_forward.default")
def _distances(a: Tensor, b: Tensor, p: float, _: int | None) -> Any:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1) if a.shape[-1] else NotImplemented


@_defines("_trilinear.default")
def _trilinear(a: Tensor, b: Tensor, c: Tensor, *axes: Any) -> Tensor:
    """`axes` lists, for each operand, those of the whole product that it lacks, and then those that are summed."""
    rank = a.ndim + len(axes[0])
    *operands, result = ("".join(chr(97 + dim) for dim in range(rank) if dim not in absent) for absent in axes[:4])
    return torch.einsum(f"{','.join(operands)}->{result}", a, b, c).contiguous()


@_defines("_pdist_forward.default")
def _pairwise_distances(x: Tensor, p: float = 2) -> Any:
    rows, others = torch.triu_indices(x.shape[0], x.shape[0], 1, device=x.device)
    return torch.linalg.vector_norm(x[rows] - x[others], p, -1) if x.numel() else NotImplemented


@_defines("repeat_interleave.Tensor")
def _repeated_positions(repeats: Tensor, *, output_size: Any = None) -> Any:
    if output_size is None or repeats.numel() == 0:
        return NotImplemented
    ends = repeats.cumsum(0, dtype=repeats.dtype)
    torch._assert_async((repeats >= 0).all() & (ends[-1] == output_size), "the repeats must add up to output_size")
    places = torch.arange(output_size, dtype=repeats.dtype, device=repeats.device)
    return torch.searchsorted(ends, places, right=True).to(repeats.dtype)


@_defines(*(f"replication_pad{rank}d_backward.default" for rank in (1, 2, 3)))
def _replication_pad_backward(grad: Tensor, x: Tensor, pads: Sequence[int]) -> Tensor:
    for dim, before in zip(range(x.ndim - 1, -1, -1), pads[::2], strict=False):
        sources = (torch.arange(grad.shape[dim], device=x.device) - before).clamp(0, x.shape[dim] - 1)
        grad = grad.new_zeros([*grad.shape[:dim], x.shape[dim], *grad.shape[dim + 1 :]]).index_add(dim, sources, grad)
    return grad


@_defines("_weight_norm_interface_backward.default")
def _weight_norm_backward(grad: Tensor, v: Tensor, gain: Tensor, norms: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    along = (grad * v).sum([other for other in range(v.ndim) if other != dim], True) if v.ndim > 1 else grad * v
    return (gain / norms * (grad - v * along / norms**2)).to(v.dtype), (along / norms).to(gain.dtype)
