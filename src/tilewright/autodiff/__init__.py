"""Reverse-mode gradients, as ordinary tensor expressions."""

from tilewright.autodiff.reverse import gradient

__all__ = ["gradient"]
