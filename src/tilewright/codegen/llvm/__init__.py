"""The CPU back end. It writes LLVM IR as text."""
