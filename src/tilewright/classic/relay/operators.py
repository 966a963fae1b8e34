"""The functions that make calls: `relay.add`, `relay.nn.conv2d` and the rest, one for each entry of the two tables."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.classic.errors import UnsupportedError
from tilewright.classic.relay.expressions import Call, Constant, Expr, TupleWrapper, as_expr
from tilewright.classic.relay.formulas import FORMULAS
from tilewright.classic.relay.layers import LAYERS
from tilewright.ir.expr import Const
from tilewright.ir.expr import Expr as Scalar

# How many results an operator has, if that is a tuple.
_COUNTS: dict[str, Callable[[Mapping[str, Any]], int]] = {
    **dict.fromkeys(("nn.batch_norm", "vision.get_valid_counts"), lambda _: 3),
    **dict.fromkeys(("vision.all_class_non_max_suppression", "vision.multibox_transform_loc"), lambda _: 2),
    "vision.non_max_suppression": lambda given: 2 * given["return_indices"],
    "topk": lambda given: 2 * (given["ret_type"] == "both"),
    "split": lambda given: len(cuts) + 1 if isinstance(cuts := given["indices_or_sections"], list) else cuts,
    "meshgrid": lambda given: len(given["a_tuple"]),
}


def _plain(op: str, role: str, value: Any) -> Any:
    """An attribute as JSON would hold it."""
    if isinstance(value, Constant | np.ndarray | np.generic):
        return np.asarray(value.data if isinstance(value, Constant) else value).tolist()
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(op, role, item) for item in value]
    if isinstance(value, Expr | Scalar) and not isinstance(value, Const):
        raise UnsupportedError(f"relay.{op} with a {role} that only a run can tell", "give numbers, or a relay.const")
    return value.value if isinstance(value, Const) else value.name if isinstance(value, np.dtype) else value


@functools.cache
def constructor(op: str) -> Callable[..., Any]:
    parameters = list(inspect.signature(LAYERS.get(op) or FORMULAS[op]).parameters.values())[op in LAYERS :]
    signature = inspect.Signature(parameters)
    roles = [each.name for each in parameters if "Tensor" in str(each.annotation) or "Port" in str(each.annotation)]

    def call(*args: Any, **kwargs: Any) -> Any:
        if "data" in kwargs and "data" not in signature.parameters:  # topi has other names for it.
            kwargs[parameters[0].name] = kwargs.pop("data")
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        operands = {role: as_expr(bound.arguments[role]) for role in roles}
        attributes = {name: _plain(op, name, value) for name, value in bound.arguments.items() if name not in roles}
        count = _COUNTS[op](operands | attributes) if op in _COUNTS else 0
        result = Call(op, operands, attributes)
        return TupleWrapper(result, count) if count else result

    call.__name__, call.__signature__ = op.rpartition(".")[2], signature  # type: ignore[attr-defined]
    return call


def family(prefix: str) -> dict[str, Callable[..., Any]]:
    """The operators of `relay`, for no prefix, or of a module such as `relay.nn`."""
    return {op.rpartition(".")[2]: constructor(op) for op in (*FORMULAS, *LAYERS) if op.rpartition(".")[0] == prefix}


tensor, nn, image, vision = map(family, ("", "nn", "image", "vision"))
