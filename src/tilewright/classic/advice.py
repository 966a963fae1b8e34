"""What old scripts look for on objects: a few more attributes, and advice in the place of those that are not there."""

from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from tilewright.classic.errors import MissingAttributeError
from tilewright.ir import expr
from tilewright.tensor import Operation, Tensor, functions


def _missing(self: object, name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(name)
    raise MissingAttributeError(f"{type(self).__name__.removeprefix('Classic')}.{name}")


def advise_on(module: ModuleType) -> None:
    for kind in vars(module).values():
        is_own = isinstance(kind, type) and kind.__module__ == module.__name__ and not issubclass(kind, BaseException)
        if is_own and not hasattr(kind, "__getattr__"):
            kind.__getattr__ = _missing


def _intrinsic(node: expr.Op) -> SimpleNamespace:
    """The function that a node calls. Two of them are spelled out in others as soon as they are made."""
    inner = node
    for _ in range(4):
        inner = inner.args[-1] if inner.args[-1].args else inner.args[0]  # type: ignore[assignment]
        for function in (functions.rsqrt, functions.sigmoid):
            if inner.dtype == node.dtype and node.name == "div" and function(inner) is node:
                return SimpleNamespace(name=f"tir.{function.__name__}")
        if not inner.args:
            break
    return SimpleNamespace(name=f"tir.{node.name}")


def extend_formulas() -> None:
    """Tensors and expressions are Tilewright's own, so their classes are added to."""
    additions: dict[type, dict[str, Any]] = {
        expr.Op: {"op": property(_intrinsic), "a": property(lambda n: n.args[0]), "b": property(lambda n: n.args[1])},
        expr.Load: {"producer": property(lambda n: n.buffer), "indices": property(lambda n: n.args)},
        expr.Reduce: {"source": property(lambda n: n.sources), "axis": property(lambda n: n.axes)},
        **{kind: {"__getattr__": _missing} for kind in (expr.Expr, Tensor, Operation)},
    }
    for kind, attributes in additions.items():
        for name, value in attributes.items():
            if not hasattr(kind, name):
                setattr(kind, name, value)
