"""Tilewright behind other libraries' interfaces: PyTorch's, and ONNX Runtime's."""
