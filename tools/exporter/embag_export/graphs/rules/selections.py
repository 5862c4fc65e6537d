"""`x[mask]`, whose size depends on the inputs.

A graph computes on all the values, chosen or not. That is right if the results only go back to where they came from, as
in `out[mask] = f(x[mask])`, or are pooled by a bag. So they bear a mark until then, and no output may have one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional

from ...errors import ExportError
from ...table import POOLINGS
from .. import nodes
from ..dispatch import BAG_OPERATORS, aten
from ..nodes import Node
from ..values import READS, Layout, UnsupportedError
from .registry import substitute

if TYPE_CHECKING:
    from ..tracer import Tracer

_UNPLACED = f"{READS}: what a mask chooses can only be written back through that mask, or pooled by an EmbeddingBag"


@dataclass(eq=False)
class Selection:
    mask: Tensor
    node: Node  # The mask's.
    size: int  # Of the axis that holds the chosen values.
    refusal: ExportError


def _lone_mask(tracer: Tracer, indices: Sequence[Tensor | None]) -> tuple[int, Tensor] | None:
    """The first axis and the mask, if the indices are just one mask."""
    (dim, index), *others = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    return (dim, index) if not others and index.dtype == torch.bool else None


def _aligned(mask: Tensor, dim: int, x: Tensor) -> Tensor:
    return mask.reshape(*mask.shape, *[1] * (x.dim() - dim - mask.dim()))


def _chooses_one(tracer: Tracer, dim: int, mask: Tensor) -> bool:
    """Whether the mask is like `arange(length) == last[:, None]`, which holds at most once in a sample."""
    node = nodes.beneath(tracer.sample(mask))
    if (dim, mask.dim(), tracer.layout(mask), node.op) != (0, 2, Layout(0), "equal"):
        return False
    one, many = sorted(node.inputs, key=lambda operand: operand.size)
    return one.size == 1 and many.op == "constant" and len(many.fields["data"].unique()) == mask.shape[1] > 1


def harmless(x: Tensor, mask: Tensor) -> Tensor:
    """Values that were not chosen may be out of range. A 1 will do as an id, a length and a divisor."""
    return torch.where(mask, x, x.new_ones(()))


def _select(tracer: Tracer, x: Tensor, mask: Tensor, spread: Tensor, axes: range) -> Tensor:
    """`spread` is the mask, shaped to broadcast against `x`."""
    chosen = tracer.retrace(lambda: harmless(x, spread).flatten(axes.start, axes.stop - 1))
    if tracer.selecting == "none":
        return chosen.narrow(axes.start, 0, 0).clone()
    tracer.selections.append(
        Selection(mask, tracer.value(mask).node, chosen.shape[axes.start], tracer.refusal(_UNPLACED))
    )
    tracer.marks(chosen).add(tracer.selections[-1])
    tracer.assume(_UNPLACED)
    return chosen


@substitute("index")
def _index(tracer: Tracer, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    dim, mask = _lone_mask(tracer, indices) or (0, None)
    if mask is None or not tracer.is_traced(mask):
        return NotImplemented
    if _chooses_one(tracer, dim, mask):
        return tracer.retrace(_the_chosen_one, x, mask)
    return _select(tracer, x, mask, tracer.retrace(_aligned, mask, dim, x), range(dim, dim + mask.dim()))


def _the_chosen_one(x: Tensor, mask: Tensor) -> Tensor:
    """A sample that has none is given an index out of range."""
    place = (mask * torch.arange(1, mask.shape[1] + 1, device=x.device)).sum(1, keepdim=True) - 1
    return x.gather(1, _aligned(place, 0, x).expand(-1, 1, *x.shape[2:])).squeeze(1)


@substitute("masked_select")
def _masked_select(tracer: Tracer, x: Tensor, mask: Tensor) -> Tensor:
    if not tracer.is_traced(mask):
        return NotImplemented
    shape = torch.broadcast_shapes(x.shape, mask.shape)
    return _select(tracer, tracer.retrace(x.expand, shape), mask, mask, range(len(shape)))


@substitute("index_put")
def _index_put(
    tracer: Tracer, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    dim, mask = _lone_mask(tracer, indices) or (0, None)
    if mask is None or not (tracer.is_traced(mask) or values.numel() == 1):
        return NotImplemented
    if values.numel() == 0:
        return tracer.retrace(x.clone)
    before, after = x.shape[:dim], x.shape[dim + mask.dim() :]
    is_one = values.numel() > 1 and _chooses_one(tracer, dim, mask)

    def placed() -> Tensor:
        if values.dim() <= len(after) or values.numel() == 1:
            new = values.reshape(()) if values.numel() == 1 else values
        elif is_one:
            new = values[:, None]
        else:
            new = values.expand(*before, mask.numel(), *after).unflatten(dim, mask.shape)
        where = _aligned(mask if tracer.selecting == "all" else torch.zeros_like(mask), dim, x)
        return torch.where(where, x + new if accumulate else new, x)

    result = tracer.retrace(placed)
    if tracer.is_traced(mask):
        node = tracer.value(mask).node
        ended = {selection for selection in tracer.selections if nodes.same(selection.node, node)} - tracer.marks(x)
        tracer.marks(result).difference_update(ended)
    return result


@substitute("index_put_")
def _index_put_in_place(tracer: Tracer, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    result = _index_put(tracer, x, *args, **kwargs)
    return result if result is NotImplemented else tracer.retrace(x.copy_, result)


def _selections_in(tracer: Tracer, tensor: Tensor) -> list[Selection]:
    return [selection for selection in tracer.selections if selection in tracer.marks(tensor)]


@substitute("embedding")
def _embedding(tracer: Tracer, weight: Tensor, ids: Tensor, *_: Any) -> Tensor:
    """Ids that are computed from what was not chosen may be out of range again, as in `table(ids[ids >= n] - n)`."""
    selections = _selections_in(tracer, ids)
    masks = [selection.mask for selection in selections if selection.mask.numel() == selection.size == len(ids)]
    if not masks or tracer.is_lowering(aten.embedding.default):
        return NotImplemented
    return tracer.retrace(lambda: torch.embedding(weight, ids * _aligned(masks[-1].flatten(), 0, ids)))


@substitute(*BAG_OPERATORS)
def _bag(
    tracer: Tracer,
    weight: Tensor,
    ids: Tensor,
    offsets: Tensor,
    _scale_gradients: bool = False,
    mode: int = 0,
    _sparse: bool = False,
    id_weights: Tensor | None = None,
    _include_last_offset: bool = False,
    padding: int = -1,
) -> tuple[Tensor, ...]:
    """For `bag(ids[mask], offsets)`, in which each sample's chosen ids are one bag."""
    selections = _selections_in(tracer, ids)
    if not (selections and tracer.is_traced(offsets)):
        return NotImplemented
    mask = selections[0].mask
    counts = mask.sum(-1).flatten()
    if mask.dim() < 2 or mask.numel() != len(ids) or not offsets[: len(counts)].equal(counts.cumsum(0) - counts):
        raise UnsupportedError(
            "its ids are chosen by a mask, so its offsets must count them along the mask's last axis"
        )

    def pooled() -> Tensor:
        rows = ids.view(len(counts), -1)
        is_kept = mask.reshape(rows.shape) if padding < 0 else mask.reshape(rows.shape) & (rows != padding)
        if POOLINGS[mode] == "max":
            greatest = functional.embedding(rows, weight).masked_fill(~is_kept[..., None], -torch.inf).amax(1)
            return torch.where(is_kept.any(1, keepdim=True), greatest, 0)
        shares = is_kept.to(weight.dtype) if id_weights is None else torch.where(is_kept, id_weights.view_as(rows), 0)
        options = {"mode": "sum", "per_sample_weights": shares, "padding_idx": None if padding < 0 else padding}
        total = functional.embedding_bag(rows, weight, **options)
        return total / shares.sum(1, keepdim=True).clamp(min=1) if POOLINGS[mode] == "mean" else total

    result, node = tracer.retrace(pooled), selections[0].node
    tracer.marks(result).difference_update(other for other in tracer.selections if nodes.same(other.node, node))
    return result, *[offsets.new_zeros(0)] * 3  # The others are for the backward pass.
