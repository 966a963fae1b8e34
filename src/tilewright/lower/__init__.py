"""Turns a schedule into one function of the loop IR, a pass at a time."""

from tilewright.lower.pipeline import Lowered, Lowering, lower

__all__ = ["Lowered", "Lowering", "lower"]
