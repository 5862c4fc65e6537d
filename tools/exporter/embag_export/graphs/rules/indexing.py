"""Indexing by indices that depend on the inputs. Constant indices only move values, which arranging.py follows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import nodes
from ..values import MIXES, Layout, UnsupportedError, Value
from .reductions import positions_along
from .registry import rule, spelling

if TYPE_CHECKING:
    from ..tracer import Tracer


@rule("gather")
def _gather(tracer: Tracer, _result: Tensor, x: Tensor, dim: int, index: Tensor, **_: Any) -> Value:
    if tracer.is_constant(index):
        return NotImplemented
    dim, layout = dim % x.dim(), tracer.common_layout([x, index])
    if layout and layout.axis == dim:
        raise UnsupportedError(MIXES)
    source, indices = tracer.sample(x, layout), tracer.sample(index)
    for axis, size in enumerate(indices.shape):
        if axis != dim:
            shape = (*source.shape[:axis], size, *source.shape[axis + 1 :])
            source = nodes.reshape(nodes.sliced(source, axis, range(size)), shape)
    return Value(nodes.along("take", [source, indices], dim, indices.shape[dim]), layout)


@rule("index_select")
def _index_select(tracer: Tracer, _result: Tensor, x: Tensor, dim: int, index: Tensor) -> Tensor:
    def selected() -> Tensor:
        # Indexing counts a negative index from the end. Here it must stay negative, and so be refused.
        flat = index.reshape(-1)
        return torch.ops.aten.index(x, [*[None] * (dim % x.dim()), torch.where(flat < 0, flat - x.shape[dim], flat)])

    return tracer.retrace(selected)


def _from_start(index: Tensor, size: int) -> Tensor:
    return torch.where(index < 0, index + size, index)


@rule("index")
def _index(tracer: Tracer, _result: Tensor, x: Tensor, indices: Sequence[Tensor | None]) -> Value | Tensor:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if list(given) == [0] and given[0].dtype in (torch.int32, torch.int64) and tracer.weights.is_whole(x):
        return tracer.retrace(lambda: torch.embedding(x, _from_start(given[0], len(x))))
    traced = [dim for dim, index in given.items() if not tracer.is_constant(index)]
    if not traced:
        return NotImplemented
    dim, own = traced[0], tracer.layout(x)
    if len(traced) > 1 or len(given) > 2 or (len(given) == 2 and not own):
        raise UnsupportedError("it takes one index that depends on the inputs, beside arange(batch) for the samples")
    shape = torch.broadcast_shapes(*(index.shape for index in given.values()))
    index = tracer.retrace(lambda: _from_start(given[dim], x.shape[dim]).expand(shape))
    layout = tracer.layout(index)
    if own and not (layout and own.axis != dim and _counts_samples(tracer, x, given.get(own.axis), index, layout)):
        raise UnsupportedError(MIXES)

    source, chosen = tracer.sample(x), tracer.sample(index)
    node = nodes.pick(source, dim, chosen)
    if max(given) - min(given) < len(given):
        return Value(node, layout and layout.moved(min(given)))
    # Indices that are not neighbours put their axes first.
    return Value(
        nodes.permute(
            nodes.reshape(node, (prod(source.shape[:dim]), chosen.size, prod(source.shape[dim + 1 :]))), (1, 0, 2)
        ),
        layout,
    )


def _counts_samples(tracer: Tracer, x: Tensor, samples: Tensor | None, index: Tensor, layout: Layout) -> bool:
    """Whether `samples` is arange(batch), along the axis where the other index has its batch."""
    if samples is None or not x.shape[tracer.layout(x).axis] == index.shape[layout.axis] == tracer.batch:
        return False
    return bool((samples == positions_along(index, layout.axis)).all())


@rule("index_put")
def _index_put(
    tracer: Tracer,
    _result: Tensor,
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
) -> Tensor:
    if accumulate:
        raise UnsupportedError("it cannot accumulate")
    *skipped, mask = indices
    if mask is None or mask.dtype != torch.bool or values.numel() > 1 or any(index is not None for index in skipped):
        return NotImplemented
    trailing = [1] * (x.dim() - len(skipped) - mask.dim())
    return tracer.retrace(lambda: x.masked_fill(mask.reshape(*mask.shape, *trailing), values.reshape(())))


@spelling("scatter")
def _scatter(x: Tensor, dim: int, index: Tensor, source: Tensor | float, reduce: str | None = None) -> Tensor:
    is_partial = index.select(dim, 0).shape != x.select(dim, 0).shape
    if reduce not in (None, "add") or is_partial or (isinstance(source, Tensor) and source.shape != index.shape):
        raise UnsupportedError("it can only set or add, and its operands must differ only along its axis")
    for at in range(index.shape[dim]):
        value = source.narrow(dim, at, 1) if isinstance(source, Tensor) else x.new_full((), source)
        x = torch.where(index.narrow(dim, at, 1) == positions_along(x, dim), x + value if reduce else value, x)
    return x


spelling("scatter_add")(partial(_scatter, reduce="add"))
