"""Where models come from: ONNX, PyTorch by way of ONNX, and the zoo."""
