"""The importer of PyTorch's ATen graphs. Each module below registers the converters of one family of operators."""

from tilewright.frontends.aten import (  # noqa: F401
    attention,
    convolutions,
    creation,
    elementwise,
    indexing,
    matrices,
    normalizations,
    pools,
    random,
    reductions,
    views,
)
from tilewright.frontends.aten.composites import expose_encoder_layers
from tilewright.frontends.aten.importer import ImportedAten, import_aten
from tilewright.frontends.aten.saving import partition
from tilewright.frontends.aten.signature import AtenSignature
from tilewright.frontends.aten.support import decompositions, why_unsupported

__all__ = [
    "AtenSignature",
    "ImportedAten",
    "decompositions",
    "expose_encoder_layers",
    "import_aten",
    "partition",
    "why_unsupported",
]
