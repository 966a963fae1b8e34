"""ONNX's standard backend interface. Use this module, or its `Backend`, wherever a backend is asked for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from tilewright.driver.sources import load_onnx
from tilewright.errors import InputError, ModelError, UsageError
from tilewright.integrations.sequences import OpenModel

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class BackendRep(base.BackendRep):
    """A model that leaves open an input's rank, length or presence is compiled for each form that it is run with."""

    def __init__(self, model: onnx.ModelProto, options: dict[str, Any]) -> None:
        self._model = OpenModel(model, model, options)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list or a dict of inputs. A sequence is a list of arrays, and an empty optional is None."""
        outputs = self._model.gather(self._model.run(self._by_name(inputs)))
        names = [info.name for info in self._model.outputs]
        return base.namedtupledict("Outputs", names)(*(outputs[name] for name in names))

    def _by_name(self, inputs: Any) -> dict[str, Any]:
        if isinstance(inputs, Mapping):
            return dict(inputs)
        names = [info.name for info in self._model.inputs]
        given = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(given) != len(names):
            raise InputError(f"the model takes {len(names)} inputs ({', '.join(names)}), but got {len(given)}")
        return dict(zip(names, given, strict=True))


class Backend(base.Backend):
    """Keyword arguments are those of `tilewright.compile`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Of a model whose inputs are left open, only a run can tell."""
        try:
            return cls.supports_device(device) and bool(cls.prepare(model, device, **kwargs))
        except ModelError:
            return False

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise UsageError(f"the backend runs on 'CPU', not on {device!r}")
        # ONNX's test runner hands its tolerances on.
        return BackendRep(load_onnx(model), {k: v for k, v in kwargs.items() if k not in ("rtol", "atol")})

    @classmethod
    def run_model(cls, model: Any, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Sequence | None = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Takes an array for each input that the node names."""
        helper, names = onnx.helper, list(filter(None, node.input))
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise InputError(f"the node takes {len(names)} inputs ({', '.join(names)}), but got {len(inputs)}")
        pairs = inputs.items() if isinstance(inputs, Mapping) else zip(names, inputs, strict=True)
        feed = {name: np.asarray(value) for name, value in pairs}
        graph = helper.make_graph(
            [node],
            "node",
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for n, x in feed.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in filter(None, node.output)],
        )
        opsets = {node.domain: 1, "": kwargs.pop("opset_version", onnx.defs.onnx_opset_version())}
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()])
        return cls.run_model(model, feed, device, **kwargs)


is_compatible, supports_device = Backend.is_compatible, Backend.supports_device
prepare, run_model, run_node = Backend.prepare, Backend.run_model, Backend.run_node
