"""What the tracer knows of a tensor: the node that computes one sample of it, and where its batch lies.

The model is traced at a prime batch size that divides no other size, so a shape shows which axis has the batch.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from torch import Tensor

from .nodes import Node, Shape

READS = "Python reads a value or a size that depends on the inputs"
MIXES = "it mixes the samples of a batch, or depends on their number or order"


class UnsupportedError(Exception):
    """Why an operator has no graph. The tracer adds which operator it is, and where."""


@dataclass(frozen=True)
class Layout:
    """The batch is a factor of `axis`, whose index counts through `outer`, then the samples, then the rest.

    Attention's [N · heads, L, d] is Layout(0), its [L, N, E] is Layout(1), and its [L · N, E] is Layout(0, outer=L).
    """

    axis: int
    outer: int = 1

    def moved(self, by: int) -> Layout:
        return Layout(self.axis + by, self.outer)

    def before(self, shape: Sequence[int]) -> int:
        """How many times the samples are counted through in the whole tensor."""
        return prod(shape[: self.axis]) * self.outer


@dataclass(frozen=True)
class Value:
    node: Node  # Its values are in the order of the sample's, in any shape.
    layout: Layout | None = None  # None if the tensor has no batch, or is lists.
    offsets: str | None = None  # For lists and their offsets, the name of the input that divides them.


def sample_shape(shape: Sequence[int], layout: Layout | None, batch: int) -> Shape:
    return tuple(size // batch if layout and axis == layout.axis else size for axis, size in enumerate(shape))


def layouts_of(shape: Sequence[int], batch: int) -> Iterator[Layout]:
    """Every layout that a tensor of this shape could have."""
    for axis, size in enumerate(shape):
        if size % batch == 0:
            yield from (Layout(axis, outer) for outer in range(1, size // batch + 1) if size // batch % outer == 0)


def by_sample(tensor: Tensor, layout: Layout, batch: int) -> Tensor:
    """The tensor's samples, along a new first axis."""
    samples = tensor.unflatten(layout.axis, (layout.outer, batch, -1)).movedim(layout.axis + 1, 0)
    return samples.flatten(layout.axis + 1, layout.axis + 2)


def common_sample(tensor: Tensor, layout: Layout, batch: int) -> Tensor | None:
    """The sample of a constant that is the same for all samples."""
    samples = by_sample(tensor, layout, batch)
    is_same = samples.stride(0) == 0 or ((samples == samples[0]) | (samples.isnan() & samples[0].isnan())).all()
    return samples[0] if is_same else None


def unbroadcast(tensor: Tensor) -> Tensor:
    """The tensor with the size 1 on every axis along which it only repeats itself."""
    return tensor[tuple(slice(None if step else 1) for step in tensor.stride())]
