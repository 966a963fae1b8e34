"""A compiled model behind the interface of ONNX Runtime's `InferenceSession`. It never imports ONNX Runtime."""

from tilewright.integrations.session.inference import InferenceSession
from tilewright.integrations.session.signature import ModelMetadata, NodeArg

__all__ = ["InferenceSession", "ModelMetadata", "NodeArg"]
