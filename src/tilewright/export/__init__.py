"""Writing a model as files for a program that has no Python."""
