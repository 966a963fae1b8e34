"""The helpers of `relay.testing`, for networks that are built by hand."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.classic import arrays
from tilewright.classic.relay.expressions import Expr, Function, var
from tilewright.classic.relay.models import IRModule, Params, Pass, checked
from tilewright.classic.relay.operators import nn


def run_opt_pass(expr: Expr, opt_pass: Pass, import_prelude: bool = False) -> Any:
    del import_prelude  # Nothing of it can be used.
    main = opt_pass(IRModule.from_expr(expr))["main"]
    return main if isinstance(expr, Function) else main.body


def run_infer_type(expr: Expr) -> Any:
    return run_opt_pass(expr, checked)


def initial_value(name: str, shape: Sequence[int], dtype: str, random: np.random.Generator) -> arrays.NDArray:
    """A weight's starting value, by the last word of its name."""
    if name.endswith(("gamma", "var", "bias", "beta", "mean")):
        return arrays.array(np.full(shape, name.endswith(("gamma", "var")), dtype))
    limit = math.sqrt(3 / max(math.prod(shape[1:]), 1))
    return arrays.array(random.uniform(-limit, limit, shape).astype(dtype))


def create_workload(net: Function, initializer: Any = None, seed: int = 0) -> tuple[IRModule, Params]:
    """Every parameter but "data" is a weight. `initializer(name, array)` fills one in."""
    mod, random, params = IRModule.from_expr(net), np.random.default_rng(seed), {}
    for param in (param for param in mod.params if param.name_hint != "data"):
        name, kind = param.name_hint, param.checked_type
        params[name] = initial_value(name, kind.concrete_shape, kind.dtype, random)
        if initializer:
            initializer(name, params[name].data)
    return mod, params


def conv2d(data: Expr, weight: Expr | None = None, name: str = "", **attributes: Any) -> Expr:
    return nn["conv2d"](data, weight or var(f"{name}_weight"), **attributes)


def conv2d_transpose(data: Expr, weight: Expr | None = None, name: str = "", **attributes: Any) -> Expr:
    return nn["conv2d_transpose"](data, weight or var(f"{name}_weight"), **attributes)


def dense_add_bias(data: Expr, weight: Any = None, bias: Any = None, units: int | None = None, name: str = "") -> Expr:
    return nn["bias_add"](nn["dense"](data, weight or var(f"{name}_weight"), units), bias or var(f"{name}_bias"), -1)


def batch_norm_infer(data: Expr, name: str = "", **given: Any) -> Expr:
    weights = {
        role: given.pop(role, None) or var(f"{name}_{role}") for role in ("gamma", "beta", "moving_mean", "moving_var")
    }
    return nn["batch_norm"](data, **weights, **given)[0]
