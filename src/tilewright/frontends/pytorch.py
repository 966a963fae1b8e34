"""PyTorch modules, by way of ONNX. Nothing here is imported unless a module is given."""

from __future__ import annotations

import inspect
import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from torch.utils import _pytree as pytree

from tilewright.errors import InputError, ModelError, TilewrightError, UsageError
from tilewright.runtime.model import Model, executable_of

_OPSET = 17


class _Flat(torch.nn.Module):
    """The module as a function from a list of tensors to a list of tensors."""

    def __init__(self, module: torch.nn.Module, leaves: list[Any], structure: Any) -> None:
        super().__init__()
        self.module, self.leaves, self.structure = module, leaves, structure
        self.training = False

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        args, kwargs = _rebuilt(self.leaves, tensors, self.structure)
        leaves, self.result_structure = pytree.tree_flatten(self.module(*args, **kwargs))
        _refuse_opaque(leaves, "returns")
        self.result_leaves = [torch.empty(0) if torch.is_tensor(leaf) else leaf for leaf in leaves]
        return tuple(filter(torch.is_tensor, leaves))


def _refuse_opaque(leaves: Sequence[Any], verb: str) -> None:
    """Whatever is not a tensor is fixed by tracing, which would be wrong for an object with tensors inside."""
    for leaf in leaves:
        if not isinstance(leaf, torch.Tensor | int | float | str | torch.dtype | torch.device | None):
            raise ModelError(
                f"the module {verb} a {type(leaf).__name__}; wrap it so that it uses tensors, tuples, lists and dicts"
            )


def _rebuilt(leaves: Sequence[Any], tensors: Sequence[Any], structure: Any) -> Any:
    """The nested structure again, with `tensors` in place of those among `leaves`."""
    supply = iter(tensors)
    return pytree.tree_unflatten([next(supply) if torch.is_tensor(leaf) else leaf for leaf in leaves], structure)


def tensor_state(tensor: torch.Tensor) -> tuple[int, ...]:
    return id(tensor), tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version


class _Snapshot:
    """Notices a change to a module's weights: replacement, or any in-place operation that autograd would see."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._modules = list(module.modules())
        self._state = self._look()
        self._held = [*module.parameters(), *module.buffers()]  # So that their ids are not used again.

    def _look(self) -> list[Any]:
        return [
            tensor_state(item) if torch.is_tensor(item) else id(item)
            for part in self._modules
            for table in (part._parameters, part._buffers, part._modules)
            for item in table.values()
        ] + [part.training for part in self._modules]

    def is_stale(self) -> bool:
        return self._look() != self._state


@dataclass(frozen=True)
class Exported:
    model: onnx.ModelProto
    feed: dict[str, np.ndarray]  # The example inputs.
    flat: _Flat
    snapshot: _Snapshot

    def wrap(self, model: Model) -> Model:
        return TorchModel(model, self.flat, self.snapshot)


def export_module(module: torch.nn.Module, example_inputs: Any, shapes: Mapping[str, Sequence[Any]] | None) -> Exported:
    """`example_inputs` is one argument, a tuple or list of them, or a dict of keyword arguments."""
    if example_inputs is None:
        raise UsageError("a PyTorch module is traced, so it needs example_inputs: tw.compile(module, (x,))")
    if any(part.training and _depends_on_mode(part) for part in module.modules()):
        raise UsageError("the module is in training mode, and Tilewright compiles inference; call module.eval() first")
    args: tuple[Any, ...]
    if isinstance(example_inputs, Mapping):
        args, kwargs = (), dict(sorted(example_inputs.items()))
    else:
        args, kwargs = tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,), {}
    if isinstance(example_inputs, list) and _takes_list(module):
        args = (example_inputs,)
    paths, structure = pytree.tree_flatten_with_path((args, kwargs))
    leaves = [leaf for _, leaf in paths]
    _refuse_opaque(leaves, "takes")
    tensors = {_input_name(_parameter_names(module), path): leaf for path, leaf in paths if torch.is_tensor(leaf)}
    for name in (shapes or {}).keys() - tensors.keys():
        raise UsageError(f"a shape is given for {name!r}, but the module's inputs are: {', '.join(map(repr, tensors))}")
    dynamic = {
        name: {
            dim: size if isinstance(size, str) else f"{name}.{dim}"
            for dim, size in enumerate(shape)
            if size is None or isinstance(size, str) or size < 0
        }
        for name, shape in (shapes or {}).items()
    }
    flat, modes = _Flat(module, leaves, structure), [(part, part.training) for part in module.modules()]
    fast_attention = torch.backends.mha.get_fastpath_enabled()
    try:
        torch.backends.mha.set_fastpath_enabled(False)  # That fused operator has no ONNX form.
        model = export_flat(flat, tensors, dynamic, type(module).__name__)
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_attention)
        for part, training in modes:
            part.training = training
    return Exported(model, {name: tensor.detach().numpy() for name, tensor in tensors.items()}, flat, _Snapshot(module))


def export_flat(
    module: torch.nn.Module, tensors: Mapping[str, torch.Tensor], dynamic: Mapping[str, Mapping[int, str]], label: str
) -> onnx.ModelProto:
    """Of a module, or a TorchScript one, whose arguments are just `tensors`."""
    file = io.BytesIO()
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # Clones, since the tracer takes one tensor given twice for a single input.
            examples = tuple(tensor.detach().clone() for tensor in tensors.values())
            torch.onnx.export(
                module,
                examples,
                file,
                input_names=list(tensors),
                dynamic_axes=dynamic,
                opset_version=_OPSET,
                dynamo=False,
            )
    except TilewrightError:
        raise
    except Exception as error:
        reason = str(error).strip().splitlines()[0][:400] if str(error).strip() else type(error).__name__
        raise ModelError(f"PyTorch could not export {label} to ONNX: {reason}") from error
    model = onnx.load_from_string(file.getvalue())
    present = {info.name for info in model.graph.input}
    for name, tensor in tensors.items():
        if name not in present:  # The exporter drops inputs that nothing uses.
            kind = onnx.helper.np_dtype_to_tensor_dtype(tensor.detach().numpy().dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, tensor.shape))
    return model


def _depends_on_mode(module: torch.nn.Module) -> bool:
    """Layers known to be the same in both modes may stay in either."""
    name = type(module).__name__
    return (
        "Dropout" in name
        or "DropPath" in name
        or hasattr(module, "running_mean")
        or bool(getattr(module, "dropout", 0))
    )


def _parameter_names(module: torch.nn.Module) -> list[str]:
    parameters = inspect.signature(module.forward).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _takes_list(module: torch.nn.Module) -> bool:
    """Whether the first argument is declared to be a list, as a detector's images are."""
    first = next(iter(inspect.signature(module.forward).parameters.values()), None)
    return first is not None and str(first.annotation).removeprefix("typing.").lower().startswith("list")


def _input_name(names: Sequence[str], path: Sequence[Any]) -> str:
    """The parameter's name, then the way to the tensor within it: "x", or "images.0"."""
    keys: list[Any] = [getattr(key, "idx", getattr(key, "key", getattr(key, "name", ""))) for key in path]
    first = keys[1] if keys[0] else names[keys[1]] if keys[1] < len(names) else f"input{keys[1]}"
    return ".".join(map(str, [first, *keys[2:]]))


def _as_tensor(result: Any) -> torch.Tensor:
    """A model's outputs stay on the GPU if its inputs were there."""
    return torch.from_numpy(result) if isinstance(result, np.ndarray) else torch.from_dlpack(result)


class TorchModel(Model):
    """Called like the module, it gives tensors in the module's own structure. No data is copied.

    A deep copy or a pickle keeps the weights that were compiled in, and no longer watches the module.
    """

    def __init__(self, model: Model, flat: _Flat, snapshot: _Snapshot) -> None:
        super().__init__(executable_of(model), model.kernels)
        self._snapshot: _Snapshot | None = snapshot
        self._parameters = _parameter_names(flat.module)
        traced, _ = pytree.tree_flatten_with_path(pytree.tree_unflatten(flat.leaves, flat.structure))
        self._fixed = {_input_name(self._parameters, path): leaf for path, leaf in traced if not torch.is_tensor(leaf)}
        self._result = pytree.tree_unflatten(flat.result_leaves, flat.result_structure)  # With empty tensors.

    def _attributes(self) -> dict[str, Any]:
        return super()._attributes() | {"_snapshot": None}

    def run(self, inputs: Mapping[str, Any]) -> list[np.ndarray]:
        if self._snapshot and self._snapshot.is_stale():
            raise ModelError("the module's weights or mode have changed since it was compiled; compile it again")
        return super().run(inputs)

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        paths, _ = pytree.tree_flatten_with_path((inputs, named))
        given = {_input_name(self._parameters, path): leaf for path, leaf in paths}
        for name, leaf in self._fixed.items():
            if given.pop(name, None) != leaf:
                raise InputError(f"{name!r} was {leaf!r} when the module was traced, and is now fixed")
        if torch.is_grad_enabled() and any(getattr(value, "requires_grad", False) for value in given.values()):
            raise InputError(
                "an input requires gradients, which a compiled model does not give; use torch.no_grad() or detach it"
            )
        results = self.run({name: value.detach() if torch.is_tensor(value) else value for name, value in given.items()})
        leaves, structure = pytree.tree_flatten(self._result)
        return _rebuilt(leaves, list(map(_as_tensor, results)), structure)
