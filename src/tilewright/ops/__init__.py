"""Operators as formulas over their logical (ONNX) axes. No schedules live here."""
