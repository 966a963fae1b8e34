"""Runs scripts written for TVM 0.8 to 0.19. docs/classic.md says what is supported.

`names` lists the modules that a script can import; everything else here adapts old calls to new ones.
"""

from tilewright.classic.importing import install

__all__ = ["install"]
