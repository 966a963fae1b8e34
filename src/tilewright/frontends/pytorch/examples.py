"""The arguments on which a module is traced: their names, their open sizes, and their like at other sizes."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tilewright.errors import ModelError, UsageError
from tilewright.frontends.aten.tensors import inverse, memory_order

Shapes = Mapping[str, Sequence[Any]] | None
_CONSTANT = int | float | str | torch.dtype | torch.device | None


@dataclass(frozen=True)
class Parameters:
    """The names of a `forward`'s positional parameters, and the defaults that are constants."""

    positional: Sequence[str]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    takes_list: bool = False  # Whether the first is declared to be a list, as a detector's images are.

    @staticmethod
    def of(module: torch.nn.Module) -> Parameters:
        if isinstance(module.forward, torch.ScriptMethod):
            return Parameters([argument.name for argument in module.forward.schema.arguments[1:]])
        listed = list(inspect.signature(module.forward).parameters.values())
        return Parameters(
            [p.name for p in listed if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)],
            {p.name: p.default for p in listed if isinstance(p.default, _CONSTANT)},
            any(str(p.annotation).removeprefix("typing.").lower().startswith("list") for p in listed[:1]),
        )

    def named(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """A call's leaves, each under its parameter's name and then the way to it: "x", or "images.0"."""
        names = [*self.positional, *(f"input{at}" for at in range(len(self.positional), len(args)))]
        leaves: dict[str, Any] = {}
        for name, value in [*zip(names, args, strict=False), *kwargs.items()]:
            leaves |= {name: value} if isinstance(value, torch.Tensor) else named_leaves(value, name)
        return leaves


def named_leaves(tree: Any, *prefix: str) -> dict[str, Any]:
    """The leaves of nested tuples, lists and dicts, each under its keys joined by dots."""

    def key_of(entry: Any) -> str:
        return str(getattr(entry, "idx", getattr(entry, "key", getattr(entry, "name", ""))))

    return {".".join([*prefix, *map(key_of, path)]): leaf for path, leaf in pytree.tree_flatten_with_path(tree)[0]}


def refuse_opaque(tree: Any, verb: str) -> None:
    """Refuses an object of a class that PyTorch cannot look into: any tensor in it would be fixed by tracing."""
    for leaf in pytree.tree_leaves(tree):
        if not isinstance(leaf, torch.Tensor | _CONSTANT):
            raise ModelError(
                f"the module {verb} a {type(leaf).__name__}; call or wrap it so that it uses only tensors, numbers, "
                "tuples, lists and dicts, or use torch.compile"
            )


def with_tensors(tree: Any, tensors: Sequence[Any]) -> Any:
    """A nested structure again, with `tensors` in place of its own."""
    supply = iter(tensors)
    return pytree.tree_map_only(torch.Tensor, lambda _: next(supply), tree)


@dataclass(frozen=True)
class Examples:
    """One call of a module. `open` gives, for each size that may vary, the inputs and dimensions that have it."""

    parameters: Parameters
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    open: Mapping[str, Sequence[tuple[str, int]]] = field(default_factory=dict)

    @staticmethod
    def parse(parameters: Parameters, given: Any, shapes: Shapes = None) -> Examples:
        """`given` is one argument, a tuple or list of them, or a dict of keyword arguments."""
        if isinstance(given, Mapping):
            return Examples(parameters, (), dict(sorted(given.items()))).shaped(shapes)
        is_several = isinstance(given, tuple) or (isinstance(given, list) and not parameters.takes_list)
        return Examples(parameters, tuple(given) if is_several else (given,), {}).shaped(shapes)

    def shaped(self, shapes: Shapes) -> Examples:
        """These examples at the sizes that `shapes` fixes, and with the others open."""
        refuse_opaque((self.args, self.kwargs), "takes")
        tensors, fixed, opened = self.tensors, {}, dict[str, list[tuple[str, int]]]()
        for name, shape in (shapes or {}).items():
            if name not in tensors:
                listed = ", ".join(map(repr, tensors))
                raise UsageError(f"a shape is given for {name!r}, but the module's inputs are: {listed}")
            sizes = shape if isinstance(shape, Sequence) and not isinstance(shape, str) else [shape, ...]
            if len(sizes) != tensors[name].ndim or not all(isinstance(n, Integral | str | None) for n in sizes):
                raise UsageError(
                    f"the shape of {name!r} must be {tensors[name].ndim} numbers or names, like its example's, "
                    f"not {shape!r}"
                )
            for dim, size in enumerate(shape):
                if isinstance(size, Integral) and int(size) >= 0:
                    fixed[name, dim] = int(size)
                else:
                    opened.setdefault(size if isinstance(size, str) else f"{name}.{dim}", []).append((name, dim))
        return replace(self._resized(fixed), open=opened)

    @property
    def leaves(self) -> dict[str, Any]:
        return self.parameters.named(self.args, self.kwargs)

    @property
    def tensors(self) -> dict[str, torch.Tensor]:
        return {name: leaf for name, leaf in self.leaves.items() if isinstance(leaf, torch.Tensor)}

    @property
    def sizes(self) -> dict[str, int]:
        """The value of each open size."""
        tensors = self.tensors
        return {size: tensors[places[0][0]].shape[places[0][1]] for size, places in self.open.items()}

    def holding(self, tensors: Sequence[torch.Tensor]) -> Examples:
        args, kwargs = with_tensors((self.args, self.kwargs), tensors)
        return replace(self, args=args, kwargs=kwargs)

    def copied(self) -> Examples:
        """Copies that a module may write to. One tensor that is given twice becomes two."""
        return self.holding([tensor.detach().to("cpu", copy=True) for tensor in self.tensors.values()])

    def at(self, sizes: Mapping[str, int]) -> Examples:
        """These examples, cut or repeated so that the open sizes have other values."""
        return self._resized({place: count for size, count in sizes.items() for place in self.open[size]})

    def _resized(self, counts: Mapping[tuple[str, int], int]) -> Examples:
        tensors = self.tensors
        for (name, dim), count in counts.items():
            tensors[name] = _resized(tensors[name], dim, count)
        return self.holding(list(tensors.values()))

    def enlivened(self) -> Examples:
        """These examples with random floats in place of zeros, on which almost any result would pass for right."""
        generator, tensors = torch.Generator().manual_seed(0), self.tensors.values()
        return self.holding(
            [
                torch.rand(x.shape, generator=generator).to(x) if x.is_floating_point() and not x.any() else x
                for x in tensors
            ]
        )

    def at_other_sizes(self) -> Iterator[list[Examples]]:
        """For all open sizes at once, and then for each alone, some examples of which the module may accept one."""
        sizes = self.sizes
        for group in [list(sizes), *([size] for size in sizes if len(sizes) > 1)] if sizes else ():
            changes = [{size: max(int(sizes[size] * factor), 2) for size in group} for factor in (2, 0.5)]
            changes.append({size: sizes[size] + 1 for size in group})
            yield [self.at(change).enlivened() for change in changes if not change.items() <= sizes.items()]


class Flat(torch.nn.Module):
    """A module as a function of just the tensors among its examples. It holds the module as `INNER`."""

    INNER = "module"

    def __init__(self, module: torch.nn.Module, examples: Examples) -> None:
        super().__init__()
        leaves, self.structure = pytree.tree_flatten((examples.args, examples.kwargs))
        self.places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        self.leaves = [None if at in self.places else leaf for at, leaf in enumerate(leaves)]
        self.module, self.training = module, False

    def forward(self, *tensors: torch.Tensor) -> Any:
        leaves = list(self.leaves)
        for at, tensor in zip(self.places, tensors, strict=True):
            leaves[at] = tensor
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        return self.module(*args, **kwargs)


def _resized(tensor: torch.Tensor, dim: int, count: int) -> torch.Tensor:
    if tensor.shape[dim] == count:
        return tensor
    if tensor.shape[dim] == 0:
        return tensor.new_zeros([*tensor.shape[:dim], count, *tensor.shape[dim + 1 :]])
    order, rows = memory_order(tensor), torch.arange(count, device=tensor.device) % tensor.shape[dim]
    return tensor.detach().index_select(dim, rows).permute(order).contiguous().permute(inverse(order))
