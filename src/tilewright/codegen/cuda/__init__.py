"""Loop IR to CUDA C++, and the host code that launches it."""
