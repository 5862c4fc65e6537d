"""How each of PyTorch's operators is lowered onto nodes."""

from . import (  # noqa: F401 (they register their rules)
    activations,
    arithmetic,
    buckets,
    elementwise,
    images,
    indexing,
    logic,
    pooling,
    products,
    reductions,
    shapes,
)
from .arranging import strided_view, strided_write
from .int8 import note_decoding
from .lookups import table_view
from .lowering import lower
from .registry import NO_GRAPH

__all__ = ["NO_GRAPH", "lower", "note_decoding", "strided_view", "strided_write", "table_view"]
