"""Immutable expressions and loop statements, with their printer, verifier and index arithmetic."""

from tilewright.ir import expr as expr  # First, because it completes the cycle with `arith` and `scalar`.
