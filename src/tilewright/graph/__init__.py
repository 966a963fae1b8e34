"""Whole models: the graph, its folding, fusion, layouts and memory, and the function that runs it."""
