"""The ONNX importer. Each module below registers the converters of one family of operators."""

from tilewright.frontends.onnx import control, elementwise, indexing, layers, reductions, shapes, vision  # noqa: F401
from tilewright.frontends.onnx.importer import import_model

__all__ = ["import_model"]
