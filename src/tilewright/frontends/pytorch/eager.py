"""Runs a module in PyTorch without leaving a mark on it, to learn what compiled code must do."""

import contextlib
import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tilewright.frontends.pytorch.examples import Examples, named_leaves

_TOLERANCE, _NARROW_TOLERANCE = 2e-3, 5e-2  # Of the norm of a difference, over that of the right result.


@contextlib.contextmanager
def borrowed(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """The module with copies of its tensors and containers, for inference. Afterwards it is just as it was.

    The copies are swapped in, since hooks and closures would reach past a copy of the module to the original.
    """
    copies: dict[int, Any] = {}

    def copied(value: Any) -> Any:
        if id(value) not in copies:
            if isinstance(value, torch.jit.ScriptModule):  # Its tensors are out of Python's reach.
                copies[id(value)] = copy.deepcopy(value)
            elif isinstance(value, torch.Tensor):
                clone = value.detach().to("cpu", copy=True)
                copies[id(value)] = torch.nn.Parameter(clone, False) if isinstance(value, torch.nn.Parameter) else clone
            elif isinstance(value, dict | list | set):
                twin: Any = copies.setdefault(id(value), copy.copy(value))
                for key in value if type(value) is dict else range(len(value)) if type(value) is list else ():
                    twin[key] = copied(twin[key])
        return copies.get(id(value), value)

    parts = [(part, dict(vars(part))) for part in module.modules() if not isinstance(part, torch.jit.ScriptModule)]
    try:
        with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices=[]):
            for part, attributes in parts:
                vars(part).update({name: copied(value) for name, value in attributes.items()})
            yield copied(module)
    finally:
        for part, attributes in parts:
            vars(part).clear()
            vars(part).update(attributes)


def held_tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """A module's parameters, buffers and other tensor attributes, by their full names."""
    others = {
        f"{prefix}.{name}".lstrip("."): value
        for prefix, part in module.named_modules()
        for name, value in vars(part).items()
        if isinstance(value, torch.Tensor)
    }
    return dict(module.named_parameters()) | dict(module.named_buffers()) | others


def call(module: torch.nn.Module, examples: Examples) -> Any:
    """What a module gives for copies of the examples. The result shares no memory with the module."""
    given = examples.copied()
    return pytree.tree_map_only(torch.Tensor, torch.clone, module(*given.args, **given.kwargs))


def result_of(module: torch.nn.Module, examples: Examples) -> Any | None:
    """The result of a first call, or None if the module does not accept the examples."""
    with borrowed(module) as scratch, contextlib.suppress(Exception):
        return call(scratch, examples)
    return None


@dataclass(frozen=True)
class Behaviour:
    """What a module gave in two calls on the same examples, and the tensors, its own and inputs, that it wrote to."""

    first: Any
    second: Any
    written: list[str]
    written_inputs: list[str]
    is_random: bool

    @staticmethod
    def observe(module: torch.nn.Module, examples: Examples) -> "Behaviour":
        originals = held_tensors(module)
        with borrowed(module) as scratch:
            given, seed = examples.copied(), torch.get_rng_state()
            versions = {name: (tensor, tensor._version) for name, tensor in held_tensors(scratch).items()}
            first = pytree.tree_map_only(torch.Tensor, torch.clone, scratch(*given.args, **given.kwargs))
            is_random, now = not torch.equal(seed, torch.get_rng_state()), held_tensors(scratch)
            written = [
                name
                for name, (tensor, version) in versions.items()
                if tensor._version != version or name not in now or not _identical(now[name], originals[name])
            ]
            torch.set_rng_state(seed)
            second = call(scratch, examples)
        before = examples.tensors
        inputs = [name for name, x in given.tensors.items() if x._version or not _identical(x, before[name])]
        return Behaviour(first, second, written, inputs, is_random)


def _identical(a: torch.Tensor, b: torch.Tensor) -> bool:
    if (a.shape, a.dtype, a.layout) != (b.shape, b.dtype, b.layout):
        return False
    a, b = a.to_dense(), b.cpu().to_dense()
    return torch.equal(a, b) or bool(((a == b) | (a.isnan() & b.isnan())).all())


def difference(actual: Any, expected: Any, shapes_only: bool = False) -> str | None:
    """How a result differs from the right one by more than rounding, in words. None if it does not."""
    ours, theirs = named_leaves(actual, "output"), named_leaves(expected, "output")
    if list(ours) != list(theirs):
        return f"the results are {', '.join(ours)}, not {', '.join(theirs)}"
    for name, right in theirs.items():
        got = ours[name]
        if not isinstance(right, torch.Tensor) or not isinstance(got, torch.Tensor):
            if type(got) is not type(right) or (got != right and not shapes_only):
                return f"{name!r} is {got!r}, not {right!r}"
        elif (got.dtype, got.shape) != (right.dtype, right.shape):
            return f"{name!r} is {got.dtype}{list(got.shape)}, not {right.dtype}{list(right.shape)}"
        elif not shapes_only and (error := _error(got, right)) > _tolerance(right.dtype):
            return f"{name!r} has a relative error of {error:.2g}"
    return None


def _tolerance(dtype: torch.dtype) -> float:
    return _NARROW_TOLERANCE if dtype.is_floating_point and dtype.itemsize < 4 else _TOLERANCE


def _error(got: torch.Tensor, right: torch.Tensor) -> float:
    """The relative norm of the difference. For integers it is the share that differ, since a near tie may tip."""
    if not right.is_floating_point():
        return float((got != right).sum()) / max(right.numel(), 1)
    got, right = got.double(), right.double()
    gaps = torch.where((got == right) | (got.isnan() & right.isnan()), 0, got - right)
    error = float(gaps.norm()) / max(float(right.nan_to_num(0, 0, 0).norm()), 1e-4)
    return math.inf if math.isnan(error) else error


def is_unstable(module: torch.nn.Module, examples: Examples, expected: Any) -> bool:
    """Whether rounding alone changes the module's own result, as when a detector's scores are nearly tied."""
    generator = torch.Generator().manual_seed(0)

    def nudged(x: torch.Tensor) -> torch.Tensor:
        noise = 1e-5 * torch.randn(x.shape, generator=generator)
        return (x + noise * torch.where(x == 0, 0.1, x)).to(x.dtype) if x.is_floating_point() else x

    nearby = examples.holding([nudged(x) for x in examples.copied().tensors.values()])
    return difference(result_of(module, nearby), expected) is not None
