"""The front door of Relay: importers, test workloads, `build` and the executors. Inside, a model is ONNX."""
