"""The importer of PyTorch's ATen graphs. Each module below registers the converters of one family of operators."""

from tilewright.frontends.aten import convolutions, elementwise, matrices, views  # noqa: F401
from tilewright.frontends.aten.importer import ImportedAten, import_aten
from tilewright.frontends.aten.signature import AtenSignature
from tilewright.frontends.aten.support import decompositions, why_unsupported

__all__ = ["AtenSignature", "ImportedAten", "decompositions", "import_aten", "why_unsupported"]
