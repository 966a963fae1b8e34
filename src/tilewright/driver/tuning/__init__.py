"""Tuning whole models and kernels: the budget, its division among tasks, and the result."""
