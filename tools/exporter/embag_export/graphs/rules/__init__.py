"""How each of PyTorch's operators is lowered onto nodes. registry.py describes the kinds of rule."""

from . import elementwise, indexing, layers, masks, reductions, shapes  # noqa: F401 (they register their rules)
