"""Tells what kind of source a user has given, and reads it.

The front ends are imported only here, and only when needed: onnx and PyTorch take longer to import than a kernel takes
to build, or a cached model to load.
"""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

from tilewright.driver.options import Options
from tilewright.errors import UsageError
from tilewright.graph.model import Graph
from tilewright.tensor import Tensor

if TYPE_CHECKING:
    import onnx

    from tilewright.frontends.pytorch import Exported


def is_formula(source: Any) -> bool:
    return isinstance(source, list | tuple | Tensor) or is_template(source)


def is_template(source: Any) -> bool:
    return callable(source) and not isinstance(source, Tensor) and not _is_module(source)


def _is_module(source: Any) -> bool:
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)


def traced(source: Any, example_inputs: Any, options: Options) -> Exported | None:
    """What a PyTorch module does on its examples. None for any other model."""
    options.check_for_model()
    if _is_module(source):
        from tilewright.frontends.pytorch import export_module

        return export_module(source, example_inputs, options.shapes)
    if example_inputs is not None:
        raise UsageError("example_inputs is for tracing a PyTorch module; give an ONNX model's sizes with shapes=")
    return None


def load_onnx(source: Any) -> onnx.ModelProto:
    import onnx

    from tilewright.frontends import zoo
    from tilewright.frontends.onnx.reading import read_model

    if isinstance(source, onnx.ModelProto):
        return source
    if isinstance(source, str) and source.startswith(zoo.PREFIX):
        return zoo.zoo_model(source)
    if isinstance(source, str | os.PathLike):
        return read_model(source)
    raise UsageError(
        f'a model is the path of an ONNX file, an onnx.ModelProto, a torch.nn.Module or a name such as "zoo:resnet18"; '
        f"not a {type(source).__name__}"
    )


def import_graph(source: Any, options: Options) -> Graph:
    from tilewright.frontends.onnx import import_model

    return import_model(load_onnx(source), options.shapes, integer_products=options.opt_level >= 1)
