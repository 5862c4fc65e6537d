"""Reading and writing at indices that depend on the inputs. Constant ones only move values: see arranging.py."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import nodes
from ..dispatch import aten
from ..nodes import Node, Shape
from ..values import MIXES, Layout, UnsupportedError, Value, by_sample, layouts_of
from .elementwise import wrapped
from .lookups import rows_of
from .registry import function, rule

if TYPE_CHECKING:
    from ..tracer import Tracer

# Along one axis


def _along(tracer: Tracer, x: Tensor, dim: int, index: Tensor) -> tuple[int, Layout | None]:
    layout = tracer.common_layout([x, index])
    if layout and layout.axis == dim % x.dim():
        raise UnsupportedError(MIXES)
    return dim % x.dim(), layout


def _corner(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x[tuple(map(slice, shape))]


@rule("gather")
def _gather(tracer: Tracer, _result: Tensor, x: Tensor, dim: int, index: Tensor, **_: Any) -> Value:
    if tracer.is_constant(index):
        return NotImplemented
    dim, layout = _along(tracer, x, dim, index)
    x = tracer.retrace(_corner, x, (*index.shape[:dim], x.shape[dim], *index.shape[dim + 1 :]))
    indices = tracer.sample(index)
    return Value(nodes.along("take", [tracer.sample(x, layout), indices], dim, indices.shape[dim]), layout)


def _scattered(operands: Sequence[Node], axis: int, accumulate: bool, dtype: torch.dtype) -> Node:
    node = nodes.along("scatter", operands, axis, operands[0].shape[axis], **{"accumulate": True} if accumulate else {})
    if accumulate and dtype == torch.bool:
        return nodes.elementwise("minimum", node, nodes.number(1, nodes.FLOAT))
    return wrapped(node, dtype) if accumulate else node


@rule("scatter")
def _scatter(
    tracer: Tracer,
    _result: Tensor,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor | float,
    reduce: str | None = None,
) -> Value:
    if reduce not in (None, "add") or index.select(dim, 0).shape != x.select(dim, 0).shape:
        raise UnsupportedError("it can only set or add, and its index may differ from its input only along its axis")
    is_tensor = isinstance(source, Tensor)
    source = tracer.retrace(lambda: _corner(source, index.shape) if is_tensor else x.new_full(index.shape, source))
    dim, layout = _along(tracer, x, dim, source if tracer.is_constant(index) else index)
    operands = [tracer.sample(tensor, layout) for tensor in (x, index, source)]
    return Value(_scattered(operands, dim, bool(reduce), x.dtype), layout)


rule("scatter_add")(partial(_scatter, reduce="add"))


@function(functional.one_hot)
def _one_hot(_tracer: Tracer, tensor: Tensor, num_classes: int = -1) -> Tensor:
    """PyTorch's own reads the ids to check them."""
    count = num_classes if num_classes >= 0 else int(tensor.max()) + 1
    return (tensor.new_zeros(*tensor.shape, count, dtype=torch.float32).scatter(-1, tensor[..., None], 1) > 0).long()


# Along several axes


@dataclass
class _Rows:
    """A sample of a tensor as [before, rows, after], in which the indexed axes together count the rows."""

    order: list[int]  # Of the tensor's axes. PyTorch puts indexed axes first unless they are neighbours.
    shape: Shape
    chosen: Node  # The number of a row for each index. One that is out of range makes the graph throw.
    layout: Layout | None  # Of the tensor.
    outer: int  # Of the chosen values' layout.

    def of(self, sample: Node) -> Node:
        return nodes.reshape(nodes.permute(sample, self.order), self.shape)

    def layout_of_chosen(self, shape: Sequence[int], batch: int) -> Layout | None:
        return next((layout for layout in layouts_of(shape, batch) if layout.outer == self.outer), None)


def _rows(tracer: Tracer, x: Tensor, given: Mapping[int, Tensor]) -> _Rows:
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        raise UnsupportedError("a mask cannot stand beside other indices, if any of them depends on the inputs")
    shape = torch.broadcast_shapes(*(index.shape for index in given.values()))
    own, layout, within = tracer.common_layout([x]), tracer.common_layout(list(given.values())), dict(given)
    if own and (layout or own.axis in given):
        samples = within.pop(own.axis, None)
        if not (layout and x.shape[own.axis] == tracer.batch and _counts_samples(tracer, samples, shape, layout)):
            raise UnsupportedError(MIXES)
    chosen = tracer.retrace(lambda: _row_numbers(x, within).expand(shape))

    sizes, first = tracer.sample_shape(x, own), min(given) if max(given) - min(given) < len(given) else 0
    others = [dim for dim in range(x.dim()) if dim not in given]
    groups = (others[:first], list(given), others[first:])
    return _Rows(
        order=[dim for group in groups for dim in group],
        shape=tuple(prod(sizes[dim] for dim in group) for group in groups),
        chosen=tracer.sample(chosen, layout),
        layout=own,
        outer=(layout or own or Layout(0)).outer,
    )


def _counts_samples(tracer: Tracer, index: Tensor | None, shape: Sequence[int], layout: Layout) -> bool:
    """Whether the index gives every sample its own number, as arange(batch) does."""
    if index is None or not tracer.is_constant(index):
        return False
    numbers = by_sample(index.cpu().expand(shape), layout, tracer.batch).reshape(tracer.batch, -1)
    return bool((numbers == torch.arange(tracer.batch)[:, None]).all())


def _row_numbers(x: Tensor, given: Mapping[int, Tensor]) -> Tensor:
    if len(given) == 1:
        return next(iter(given.values()))
    number, is_valid = x.new_zeros((), dtype=torch.int64), x.new_ones((), dtype=torch.bool)
    for dim, index in given.items():
        number, is_valid = number * x.shape[dim] + index, is_valid & (index > -1) & (index < x.shape[dim])
    return torch.where(is_valid, number, -1)


def _read(tracer: Tracer, result: Tensor, x: Tensor, given: Mapping[int, Tensor]) -> Value:
    """Every lookup ends here. No index may be negative."""
    rows = _rows(tracer, x, given)
    node = rows_of(tracer, x, rows.chosen) if list(given) == [0] and not rows.layout else None
    node = node or nodes.pick(rows.of(tracer.sample(x, rows.layout)), 1, rows.chosen)
    return Value(node, rows.layout_of_chosen(result.shape, tracer.batch))


def _from_start(tracer: Tracer, x: Tensor, indices: Sequence[Tensor | None]) -> dict[int, Tensor]:
    """Only indexing counts a negative index from the end."""

    def wrap(index: Tensor, size: int) -> Tensor:
        return index if index.dtype in (torch.bool, torch.uint8) else torch.where(index < 0, index + size, index)

    return {dim: tracer.retrace(wrap, index, x.shape[dim]) for dim, index in enumerate(indices) if index is not None}


def _are_constant(tracer: Tracer, indices: Sequence[Tensor | None]) -> bool:
    return all(index is None or tracer.is_constant(index) for index in indices)


@rule("index", "_unsafe_index")
def _index(tracer: Tracer, result: Tensor, x: Tensor, indices: Sequence[Tensor | None]) -> Value:
    return (
        NotImplemented if _are_constant(tracer, indices) else _read(tracer, result, x, _from_start(tracer, x, indices))
    )


@rule("index_select")
def _index_select(tracer: Tracer, result: Tensor, x: Tensor, dim: int, index: Tensor) -> Value:
    return NotImplemented if tracer.is_constant(index) else _read(tracer, result, x, {dim % x.dim(): index})


@rule("embedding")
def _embedding(tracer: Tracer, result: Tensor, weight: Tensor, ids: Tensor, *_: Any) -> Value:
    return _read(tracer, result, weight, {0: ids})


@rule("index_put")
def _index_put(
    tracer: Tracer,
    _result: Tensor,
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
) -> Value:
    if _are_constant(tracer, indices) and not accumulate:
        return NotImplemented
    rows, shape = _rows(tracer, x, _from_start(tracer, x, indices)), aten.index(x, indices).shape
    layout = rows.layout_of_chosen(shape, tracer.batch)
    values = tracer.retrace(lambda: values.reshape(values.shape[-len(shape) :]).expand(shape))
    if (layout and not rows.layout) or tracer.layout(values) not in (None, layout):
        raise UnsupportedError(MIXES)
    base, at = tracer.sample(x, rows.layout), nodes.spread(rows.chosen, rows.shape)
    node = _scattered(
        [rows.of(base), at, nodes.reshape(tracer.sample(values, layout), at.shape)], 1, accumulate, x.dtype
    )
    node = nodes.reshape(node, [base.shape[dim] for dim in rows.order])
    return Value(nodes.permute(node, [rows.order.index(dim) for dim in range(x.dim())]), rows.layout)
