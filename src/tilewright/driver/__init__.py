"""The plan, and the operations on whole models that rest on it."""
