"""Where models come from: ONNX, PyTorch, and the zoo."""
