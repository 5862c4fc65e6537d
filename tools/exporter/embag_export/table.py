"""A table on its way from a module to the file."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

# In the order of the numbers that PyTorch's operators take.
POOLINGS = ("sum", "mean", "max")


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
    has_own_forward: bool = False  # Which a graph follows.
    owner: str = ""  # The path of its collection, or else its own.
    twins: list[Table] = field(default_factory=list)  # Of other modules with these rows, which the file leaves out.
    raw_ids: Tensor | None = None  # Of each row, if TorchRec manages its collisions.
    forgotten: Tensor | None = None  # True for each row that has no raw id.

    def is_plain_weight(self) -> bool:
        """Whether `rows` are what the module looks up, in a memory of their own, so that any view of them is known."""
        is_alone = self.rows.is_contiguous() and self.rows.nbytes == self.rows.untyped_storage().nbytes()
        return self.bits is None and not self.renorm and is_alone
