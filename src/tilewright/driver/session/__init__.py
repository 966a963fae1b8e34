"""A compiled model behind the interface of ONNX Runtime's `InferenceSession`. It never imports ONNX Runtime."""

from tilewright.driver.session.inference import InferenceSession
from tilewright.driver.session.signature import ModelMetadata, NodeArg

__all__ = ["InferenceSession", "ModelMetadata", "NodeArg"]
