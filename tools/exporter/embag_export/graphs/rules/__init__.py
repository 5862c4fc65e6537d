"""How each of PyTorch's operators is lowered onto nodes."""

from . import (  # noqa: F401 (they register their rules)
    arithmetic,
    buckets,
    elementwise,
    images,
    indexing,
    logic,
    normalizing,
    pooling,
    products,
    reductions,
    sequences,
    shapes,
)
from .arranging import strided_view, strided_write
from .int8 import note_decoding
from .lookups import table_view
from .lowering import lower
from .registry import FUNCTIONS, NO_GRAPH, SUBSTITUTES
from .selections import Selection

__all__ = [
    "FUNCTIONS",
    "NO_GRAPH",
    "SUBSTITUTES",
    "Selection",
    "lower",
    "note_decoding",
    "strided_view",
    "strided_write",
    "table_view",
]
