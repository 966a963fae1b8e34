"""Operators that only move elements."""

from collections.abc import Sequence
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, axis_of, converts
from tilewright.graph.model import Value


@converts("view.default", "_unsafe_view", "squeeze", "unsqueeze", typed=True)
def _reshape(call: AtenNode, x: Value, *_: Any) -> Value:
    return call.reshaped(x, call.shape)


@converts("clone", "alias", "detach", "lift_fresh_copy", "_to_copy", typed=True)
def _same(call: AtenNode, x: Value) -> Value:
    return x


@converts("permute", typed=True)
def _permute(call: AtenNode, x: Value, order: Sequence[int]) -> Value:
    return call.transposed(x, [axis_of(dim, x) for dim in order])
