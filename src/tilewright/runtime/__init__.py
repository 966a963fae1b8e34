"""Loading and calling compiled code. It knows nothing of the compiler."""
