"""Users' own ONNX operators, each defined by a formula."""

from collections.abc import Callable
from typing import Any, TypeVar

from tilewright.errors import UsageError

_Function = TypeVar("_Function", bound=Callable[..., Any])
OPERATORS: dict[tuple[str, str], Callable[..., Any]] = {}  # By domain and name.


def plain_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def onnx_operator(name: str, domain: str = "") -> Callable[[_Function], _Function]:
    """Makes the decorated function the meaning of an ONNX operator, ahead of any other that it has.

    The function gets a tensor for each input of a node (None for an omitted one) and the node's attributes
    as keywords. It returns a tensor made by `te.compute`, or one for each output.
    """
    if not isinstance(name, str) or not isinstance(domain, str):
        raise UsageError('give the operator\'s name and domain, as in @tw.onnx_operator("Swish", "com.example")')

    def register(function: _Function) -> _Function:
        OPERATORS[plain_domain(domain), name] = function
        return function

    return register
