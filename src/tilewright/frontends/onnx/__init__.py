"""The ONNX importer. Each module below registers the converters of one family of operators."""

from tilewright.frontends.onnx import (  # noqa: F401
    attention,
    control,
    elementwise,
    fused,
    indexing,
    layers,
    normalizations,
    qdq,
    qlinear,
    quantized,
    random,
    recurrent,
    reductions,
    sequences,
    shapes,
    signals,
    vision,
)
from tilewright.frontends.onnx.ports import import_model

__all__ = ["import_model"]
