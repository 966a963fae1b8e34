"""Immutable expressions and loop statements, with their printer, verifier and index arithmetic."""

from tilewright.ir import methods

methods.install()
