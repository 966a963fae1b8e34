"""PyTorch modules and exported programs as models. Nothing here is imported unless one is given."""

from tilewright.frontends.pytorch.capture import capture_module, capture_program, read_program, run_program
from tilewright.frontends.pytorch.model import Exported

__all__ = ["Exported", "capture_module", "capture_program", "read_program", "run_program"]
