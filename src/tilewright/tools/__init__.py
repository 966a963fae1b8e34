"""Measuring and checking whole models: profiles, reports, benchmarks and comparisons of answers."""
