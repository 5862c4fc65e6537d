"""A table on its way from a module to the file."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor


@dataclass
class Table:
    name: str
    path: str  # Of the module that holds the rows.
    dim: int
    rows: Tensor  # Floats still to be packed if `bits` is None, and otherwise the tensor that the file stores.
    bits: int | None = None
    options: dict[str, Any] = field(default_factory=dict)  # Under their names in the file.
    renorm: tuple[float, float] | None = None  # max_norm and norm_type.
    needs_mapping: bool = False
