"""Tilewright inside PyTorch: the parts of the `torch.compile` back end, and formulas as PyTorch operators."""
