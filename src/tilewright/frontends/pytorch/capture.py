"""Chooses the way from a module, an exported program or a `.pt2` file to a source for the driver."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from tilewright.errors import FileError, ModelError, TilewrightError, UsageError
from tilewright.frontends.aten.converter import example_of
from tilewright.frontends.aten.symbols import hint_of
from tilewright.frontends.aten.tensors import array_of
from tilewright.frontends.pytorch import eager
from tilewright.frontends.pytorch.examples import Examples, Parameters, Shapes, named_leaves, refuse_opaque
from tilewright.frontends.pytorch.exporting import Functional, export_module, quietly
from tilewright.frontends.pytorch.failures import first_line
from tilewright.frontends.pytorch.model import Exported
from tilewright.frontends.pytorch.tensors import tensor_of
from tilewright.frontends.pytorch.tracing import ADVICE, trace_module
from tilewright.frontends.pytorch.watching import ModuleWatch


def capture_module(module: torch.nn.Module, example_inputs: Any, shapes: Shapes) -> Exported:
    """A module by `torch.export`, or failing that by tracing."""
    if example_inputs is None:
        raise UsageError("a PyTorch module is traced, so it needs example_inputs: tw.compile(module, (x,))")
    if any(part.training and _depends_on_mode(part) for part in module.modules()):
        raise UsageError(
            "the module is in training mode, and tw.compile is for inference; call module.eval() first, "
            'or train through torch.compile(module, backend="tilewright")'
        )
    while isinstance(module, torch._dynamo.OptimizedModule):
        module = module._orig_mod
    with torch.compiler.set_stance("force_eager"):
        exported = _capture(module, Examples.parse(Parameters.of(module), example_inputs, shapes))
    return replace(exported, watch=ModuleWatch(module, ignored=exported.convention.buffers))


def _capture(module: torch.nn.Module, examples: Examples) -> Exported:
    label = type(module).__name__
    try:
        behaviour = eager.Behaviour.observe(module, examples)
    except TilewrightError:
        raise
    except Exception as error:
        raise ModelError(f"{label} fails on the example inputs: {first_line(error)}") from error
    refuse_opaque(behaviour.first, "returns")
    if not behaviour.written and (fault := eager.difference(behaviour.second, behaviour.first)):
        raise ModelError(
            f"{label} keeps state outside its tensors, which compiling would lose: in a second call, {fault}. "
            f"Keep the state in a buffer. {ADVICE}"
        )
    try:
        return export_module(module, examples, behaviour)
    except ModelError as error:
        obstacle = str(error)
    logging.getLogger("tilewright").info("tracing %s, since %s", label, obstacle)
    try:
        return trace_module(module, examples, behaviour)
    except ModelError as error:
        raise ModelError(f"{label} cannot be traced: {error}. {ADVICE}.\nIt was traced because {obstacle}") from error


def _depends_on_mode(module: torch.nn.Module) -> bool:
    """Whether a layer may do something else in training. The others may stay in either mode."""
    name = type(module).__name__
    is_dropout = "Dropout" in name or "DropPath" in name
    return is_dropout or hasattr(module, "running_mean") or bool(getattr(module, "dropout", 0))


def read_program(path: str | os.PathLike[str]) -> ExportedProgram:
    """The program in a file that `torch.export.save` wrote."""
    try:
        with open(path, "rb") as file, quietly():
            return torch.export.load(file)
    except OSError as error:
        raise FileError(f"cannot read {os.fspath(path)!r}: {error.strerror}") from error
    except Exception as error:
        raise ModelError(
            f"{os.fspath(path)!r} is not a program that torch.export.load can read: {first_line(error)}"
        ) from error


def capture_program(program: ExportedProgram, example_inputs: Any, shapes: Shapes) -> Exported:
    """An exported program. Its open sizes stay open, unless `shapes` gives them numbers."""
    examples, traced = _examples_of(program), _traced_inputs(program)
    if example_inputs is not None:
        given = Examples.parse(examples.parameters, example_inputs).tensors
        if given.keys() != examples.tensors.keys():
            raise UsageError(
                f"the examples are for {', '.join(given)}, but the program takes {', '.join(examples.tensors)}"
            )
        examples = examples.holding([given[name] for name in examples.tensors])
    if shapes:
        shapes = {
            name: _declared(x) for name, x in zip(examples.leaves, traced, strict=True) if torch.is_tensor(x)
        } | dict(shapes)
        return _capture(program.module(), examples.shaped(shapes))
    return Functional(program, examples).exported()


def run_program(program: ExportedProgram, feed: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What PyTorch makes of a program, with inputs and outputs named as those of its compiled model."""
    examples = _examples_of(program)
    given = examples.holding([tensor_of(np.array(feed[name])) for name in examples.tensors])
    with eager.borrowed(program.module()) as module:
        try:
            results = named_leaves(eager.call(module, given), "output")
        except Exception as error:
            raise ModelError(f"PyTorch cannot run the program on these inputs: {first_line(error)}") from error
    return {name: array_of(result) for name, result in results.items() if torch.is_tensor(result)}


def _traced_inputs(program: ExportedProgram) -> list[Any]:
    pairs = zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True)
    return [example_of(node) for spec, node in pairs if spec.kind is InputKind.USER_INPUT]


def _examples_of(program: ExportedProgram) -> Examples:
    parameters = Parameters(program.module_call_graph[0].signature.forward_arg_names or ())
    given = program.example_inputs or _blank_examples(_traced_inputs(program), program.call_spec.in_spec)
    return Examples(parameters, *given)


def _declared(example: torch.Tensor) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in example.shape]


def _blank_examples(traced: list[Any], structure: pytree.TreeSpec) -> Any:
    def blank(x: Any) -> Any:
        return (
            torch.zeros([hint_of(size) or 2 for size in x.shape], dtype=x.dtype) if torch.is_tensor(x) else hint_of(x)
        )

    return pytree.tree_unflatten(list(map(blank, traced)), structure)
