"""Turns a schedule into one function of the loop IR, a pass at a time."""

from tilewright.lower.pipeline import Lowered, lower

__all__ = ["Lowered", "lower"]
