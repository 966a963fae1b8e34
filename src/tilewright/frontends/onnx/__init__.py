"""The ONNX importer. `builtin` lists the modules of converters, one for each family of operators."""

from tilewright.frontends.onnx.ports import import_model

__all__ = ["import_model"]
