"""Tells what kind of source a user has given, and reads it.

The front ends are imported only here, and only when needed: onnx and PyTorch take longer to import than a kernel takes
to build, or a cached model to load.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import TYPE_CHECKING, Any

from tilewright.backends import backend_of
from tilewright.driver.ignored import warn_once
from tilewright.driver.options import Options
from tilewright.errors import UsageError
from tilewright.graph.model import Graph
from tilewright.graph.state import implied_shapes
from tilewright.tensor import Tensor

if TYPE_CHECKING:
    import onnx

    from tilewright.frontends.pytorch import Exported
    from tilewright.frontends.pytorch.program import AtenProgram


def is_formula(source: Any) -> bool:
    return isinstance(source, list | tuple | Tensor) or is_template(source)


def is_template(source: Any) -> bool:
    return callable(source) and not isinstance(source, Tensor) and not _is_module(source) and not _is_program(source)


def _is_module(source: Any) -> bool:
    return _is_instance(source, "torch.nn", "Module")


def _is_program(source: Any) -> bool:
    return _is_instance(source, "torch.export", "ExportedProgram")


def _is_instance(source: Any, package: str, name: str) -> bool:
    """`isinstance`, without importing the class: if nobody has, there are no instances."""
    return isinstance(source, getattr(sys.modules.get(package), name, ()))


def is_program_file(source: Any) -> bool:
    """Whether it names a file of `torch.export.save`."""
    return isinstance(source, str | os.PathLike) and str(os.fspath(source)).lower().endswith(".pt2")


def as_aten(source: Any) -> AtenProgram | None:
    return source if _is_instance(source, "tilewright.frontends.pytorch.program", "AtenProgram") else None


def traced(source: Any, example_inputs: Any, options: Options) -> Exported | None:
    """A PyTorch module, exported program or `.pt2` file, as it runs on its examples. None for any other model."""
    options.check_for_model()
    if options.precision not in ("float32", *backend_of(options.target).fast_types(options.target)):
        warn_once(f"{options.target} multiplies no faster in {options.precision}, so the model computes in float32")
    if is_program_file(source) and not importlib.util.find_spec("torch"):
        raise UsageError(f"reading {os.fspath(source)!r} needs PyTorch; install Tilewright's torch extra")
    if _is_module(source) or _is_program(source) or is_program_file(source):
        from tilewright.frontends import pytorch

        if _is_module(source):
            return pytorch.capture_module(source, example_inputs, options.shapes)
        program = pytorch.read_program(source) if is_program_file(source) else source
        return pytorch.capture_program(program, example_inputs, options.shapes)
    return None


def cache_key_of(source: Any) -> Any:
    """What the cache digests for a source. It reads only ONNX, so an ATen graph is an empty model with a label."""
    if (program := as_aten(source)) and (digest := program.digest()):
        import onnx

        return onnx.ModelProto(doc_string=digest)
    return source


def load_onnx(source: Any) -> onnx.ModelProto:
    import onnx

    from tilewright.frontends import zoo
    from tilewright.frontends.onnx.reading import read_model

    if isinstance(source, onnx.ModelProto):
        return source
    if isinstance(source, str) and source.startswith(zoo.PREFIX):
        return zoo.zoo_model(source)
    if is_program_file(source):
        raise UsageError(
            f"{os.fspath(source)!r} is a program of PyTorch's, but this needs an ONNX model; export it as one"
        )
    if isinstance(source, str | os.PathLike):
        return read_model(source)
    raise UsageError(
        "a model is the path of an ONNX or .pt2 file, an onnx.ModelProto, a torch.nn.Module, an ExportedProgram "
        f'or a name such as "zoo:resnet18"; not a {type(source).__name__}'
    )


def import_graph(source: Any, options: Options) -> Graph:
    if program := as_aten(source):
        return program.graph()
    from tilewright.frontends.onnx import import_model

    model = load_onnx(source)
    graph = import_model(model, options.shapes, integer_products=options.opt_level >= 1)
    if implied := implied_shapes(graph, options.state):
        given = options.shapes or {}
        pairs = {name: zip(shape, given.get(name, shape), strict=True) for name, shape in implied.items()}
        shapes = {**given, **{name: [ours or theirs for ours, theirs in both] for name, both in pairs.items()}}
        graph = import_model(model, shapes, integer_products=options.opt_level >= 1)
    return graph
