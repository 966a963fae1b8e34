"""Loop IR to LLVM IR, and on to object code."""
