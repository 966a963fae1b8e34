"""Running on an OpenCL device."""
