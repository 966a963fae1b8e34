"""NNVM. A symbol is a Relay expression whose variables get their shapes only when it is built."""

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.classic.autotvm.tasks import Task, extract_from_program
from tilewright.classic.passes import PassContext
from tilewright.classic.relay import building, testing
from tilewright.classic.relay.executors import Library
from tilewright.classic.relay.expressions import Expr, Tuple, Var, bind, free_vars, var
from tilewright.classic.relay.models import IRModule, Params
from tilewright.classic.relay.operators import constructor, nn, tensor
from tilewright.driver.ignored import warn_ignored

_Shapes = Mapping[str, Sequence[int]] | None
_named_so_far: collections.Counter[str] = collections.Counter()
_RENAMED = {
    "flatten": "nn.batch_flatten",
    **{
        f"{family}_{short}": name
        for family in ("elemwise", "broadcast")
        for short, name in {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}.items()
    },
}


def _own_name(kind: str, name: str | None) -> str:
    _named_so_far[kind] += 1
    return name or f"{kind}{_named_so_far[kind] - 1}"


def _symbol(op: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which also takes a `name`, and knows the Relay operator that it stands for."""

    def make(*args: Any, name: str | None = None, **attributes: Any) -> Any:
        del name  # A label.
        return function(*args, **attributes)

    make.op = op  # type: ignore[attr-defined]
    return make


def _weighted(kind: str) -> Callable[..., Expr]:
    def make(
        data: Expr, weight: Any = None, bias: Any = None, use_bias: bool = True, name: str | None = None, **given: Any
    ) -> Expr:
        name = _own_name(kind, name)
        layouts = {"data_layout": given.pop("layout")} if "layout" in given else {}
        result = nn[kind](data, weight or Var(f"{name}_weight"), **layouts, **given)
        axis = layouts.get("data_layout", "NC").index("C") if kind != "dense" else -1
        return nn["bias_add"](result, bias or Var(f"{name}_bias"), axis) if use_bias else result

    make.op = f"nn.{kind}"  # type: ignore[attr-defined]
    return make


def _batch_norm(data: Expr, *weights: Expr, name: str | None = None, **given: Any) -> Expr:
    roles = dict(zip(("gamma", "beta", "moving_mean", "moving_var"), weights, strict=False))
    return testing.batch_norm_infer(data, _own_name("batch_norm", name), **roles, **given)


symbols: dict[str, Any] = {
    **{name: _symbol(name, function) for name, function in tensor.items()},
    **{name: _symbol(f"nn.{name}", function) for name, function in nn.items()},
    **{old: _symbol(new, constructor(new)) for old, new in _RENAMED.items()},
    **{kind: _weighted(kind) for kind in ("conv2d", "conv2d_transpose", "dense")},
    "batch_norm": _batch_norm,
    "concatenate": _symbol("concatenate", lambda *parts, axis=1: tensor["concatenate"](parts, axis)),
    "reshape": _symbol("reshape", lambda data, shape: tensor["reshape"](data, shape)),
    "upsampling": _symbol("nn.upsampling", lambda data, scale, **rest: nn["upsampling"](data, scale, scale, **rest)),
    "Variable": lambda name, shape=None, dtype="float32": var(name, shape=shape, dtype=dtype),
    "Group": Tuple,
    "Symbol": Expr,
}


def _module(graph: Any, shape: _Shapes, dtype: Any, params: Mapping[str, Any] | None = None) -> IRModule:
    """A symbol, or a workload of `nnvm.testing`, at the given shapes."""
    if isinstance(graph, IRModule):
        declared = {param.name_hint: param.checked_type.shape for param in graph.params}
        other = {name: tuple(given) for name, given in (shape or {}).items() if tuple(given) != declared.get(name)}
        warn_ignored("building a workload", "its shapes are those that get_workload was given", shape=other or None)
        return graph

    def typed(old: Var) -> Var:
        name = old.name_hint
        if name in (params or {}):
            return var(name, shape=params[name].shape, dtype=str(params[name].dtype))  # type: ignore[index]
        kind = dtype.get(name, "float32") if isinstance(dtype, Mapping) else dtype
        return var(name, shape=shape[name], dtype=kind) if shape and name in shape else Var(name, old.type_annotation)

    return IRModule.from_expr(bind(graph, {old: typed(old) for old in free_vars(graph)}))


def _initial_weights(mod: IRModule, inputs: Mapping[str, Any], seed: int = 0) -> Params:
    value = functools.partial(testing.initial_value, random=np.random.default_rng(seed))
    weights = {param.name_hint: param.checked_type for param in mod.params if param.name_hint not in inputs}
    return {name: value(name, kind.concrete_shape, kind.dtype) for name, kind in weights.items()}


def create_workload(
    net: Expr, batch_size: int, image_shape: Sequence[int] = (3, 224, 224), dtype: str = "float32", seed: int = 0
) -> tuple[Expr, Params]:
    shape = {"data": (batch_size, *image_shape)}
    return net, _initial_weights(_module(net, shape, dtype), shape, seed)


def build_config(opt_level: int = 2, add_pass: Any = None) -> PassContext:
    return PassContext(opt_level, required_pass=add_pass)


def build(
    graph: Any,
    target: Any = None,
    shape: _Shapes = None,
    dtype: Any = "float32",
    params: Any = None,
    target_host: Any = None,
) -> tuple[str, Library, Params]:
    library = building.build(_module(graph, shape, dtype, params), target, target_host, params)
    return library.graph_json, library, library.params


def extract_from_graph(
    graph: Any, shape: _Shapes, dtype: Any, target: Any, symbols: Sequence[Any] | None = None, target_host: Any = None
) -> list[Task]:
    """Every input that `shape` does not name is taken for a weight, as it will be in the build."""
    mod = _module(graph, shape, dtype)
    ops = None if symbols is None else [symbol.op for symbol in symbols]
    return extract_from_program(mod, _initial_weights(mod, shape or {}), target, target_host, ops)
