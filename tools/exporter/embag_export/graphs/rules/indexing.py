"""Lookups, and other reads and writes at indices that depend on the inputs. shapes.py has constant indices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...errors import UnsupportedError
from ...limits import MAX_DIM
from ...pytorch import BAG_OPERATORS, aten
from ...tables import POOLINGS
from .. import nodes
from ..nodes import FLOAT, Node, Shape
from ..trace import MIXES, BatchDim, Trace, Value, by_sample, possible_bdims
from .elementwise import wrap_integers
from .registry import rule, torch_function

# Tables


def as_table(trace: Trace, matrix: Tensor) -> Tensor | None:
    """The rows of a new table, if forward computes the matrix from the model's weights and a table can hold it."""
    if not (trace.is_folded(matrix) and matrix.is_floating_point() and matrix.dim() > 1):
        return None
    rows = trace.constant_sample(matrix).flatten(1).float()
    return rows if rows.shape[1] <= MAX_DIM and rows.isfinite().all() else None


def bag_options(
    _scale_gradients: bool = False,
    mode: int = 0,
    _sparse: bool = False,
    id_weights: Tensor | None = None,
    _include_last_offset: bool = False,
    padding: int = -1,
) -> tuple[str, Tensor | None, int]:
    """Of the arguments that a bag's operator takes after its offsets, those that matter."""
    return POOLINGS[mode], id_weights, padding


@rule(*BAG_OPERATORS)
def _bag(trace: Trace, result: Any, weight: Tensor, ids: Tensor, offsets: Tensor, *options: Any) -> Value:
    table, (mode, id_weights, padding) = trace.weights.table_of(weight), bag_options(*options)
    if not trace.weights.is_whole(weight) or padding != table.options.get("paddingIndex", -1):
        raise UnsupportedError("it must pool a whole table that is not excluded, with that table's padding_idx")
    fields = {"table": trace.weights.name_of(weight)}
    if mode != table.options.get("pooling", "sum"):
        fields["mode"] = mode
    operands = [ids] if id_weights is None else [ids, id_weights]

    if trace.is_traced(offsets):
        # The survey has found which input the offsets follow, so what computes them needs no graph.
        dividers = {trace.is_traced(operand) and trace.value(operand).offsets for operand in operands}
        if len(dividers) > 1 or not all(dividers):
            raise UnsupportedError(
                "its offsets must divide its ids and weights as an input of offsets or lengths does, or a mask"
            )
        if trace.refusal_in(offsets):
            trace.assume("its offsets must divide the lists just as the input that they are computed from does")
        inputs = tuple(trace.value(operand).node for operand in operands)
        return Value(Node("bag", inputs, (table.dim,), FLOAT, fields), BatchDim(0))

    bdim, bags = trace.common_bdim(operands), len(result[0])
    length = len(ids) // bags
    if len(ids) % bags or offsets.tolist() != [at * length for at in range(len(offsets))]:
        raise UnsupportedError("offsets that are not an input must make bags of one length")
    if bdim and bags % (bdim.outer * trace.batch):
        raise UnsupportedError(MIXES)
    count = bags // trace.batch if bdim else bags
    shape = (count,) if count > 1 else ()
    inputs = tuple(nodes.reshape(trace.sample(operand, bdim), (*shape, length)) for operand in operands)
    return Value(Node("bag", inputs, (*shape, table.dim), FLOAT, fields), bdim)


# Along one axis


def _along(trace: Trace, x: Tensor, dim: int, index: Tensor) -> tuple[int, BatchDim | None]:
    bdim = trace.common_bdim([x, index])
    if bdim and bdim.axis == dim % x.dim():
        raise UnsupportedError(MIXES)
    return dim % x.dim(), bdim


def _cropped(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x[tuple(map(slice, shape))]


@rule("gather")
def _gather(trace: Trace, _result: Tensor, x: Tensor, dim: int, index: Tensor, **_: Any) -> Value:
    if trace.is_constant(index):
        return NotImplemented
    dim, bdim = _along(trace, x, dim, index)
    x = trace.retrace(_cropped, x, (*index.shape[:dim], x.shape[dim], *index.shape[dim + 1 :]))
    indices = trace.sample(index)
    return Value(nodes.along("take", [trace.sample(x, bdim), indices], dim, indices.shape[dim]), bdim)


def _scattered(operands: Sequence[Node], axis: int, accumulate: bool, dtype: torch.dtype) -> Node:
    node = nodes.along("scatter", operands, axis, operands[0].shape[axis], **{"accumulate": True} if accumulate else {})
    if accumulate and dtype == torch.bool:
        return nodes.elementwise("minimum", node, nodes.number(1, FLOAT))
    return wrap_integers(node, dtype) if accumulate else node


@rule("scatter")
def _scatter(
    trace: Trace,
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
    source = trace.retrace(lambda: _cropped(source, index.shape) if is_tensor else x.new_full(index.shape, source))
    dim, bdim = _along(trace, x, dim, source if trace.is_constant(index) else index)
    operands = [trace.sample(tensor, bdim) for tensor in (x, index, source)]
    return Value(_scattered(operands, dim, bool(reduce), x.dtype), bdim)


rule("scatter_add")(partial(_scatter, reduce="add"))


@torch_function(functional.one_hot)
def _one_hot(_trace: Trace, tensor: Tensor, num_classes: int = -1) -> Tensor:
    """PyTorch's `one_hot` reads the ids in Python to check them. A scatter checks them when the graph runs."""
    count = num_classes if num_classes >= 0 else int(tensor.max()) + 1
    return (tensor.new_zeros(*tensor.shape, count, dtype=torch.float32).scatter(-1, tensor[..., None], 1) > 0).long()


# Along several axes


@dataclass
class _IndexedRows:
    """A sample of a tensor as [before, rows, after], in which the indexed axes together count the rows."""

    order: list[int]  # Of the tensor's axes. PyTorch puts indexed axes first unless they are neighbours.
    shape: Shape
    chosen: Node  # The number of a row for each index. One that is out of range makes the graph throw.
    bdim: BatchDim | None  # Of the tensor.
    outer: int  # Of the chosen values' bdim.

    def of(self, sample: Node) -> Node:
        return nodes.reshape(nodes.permute(sample, self.order), self.shape)

    def bdim_of_chosen(self, shape: Sequence[int], batch: int) -> BatchDim | None:
        return next((bdim for bdim in possible_bdims(shape, batch) if bdim.outer == self.outer), None)


def _rows(trace: Trace, x: Tensor, given: Mapping[int, Tensor]) -> _IndexedRows:
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        raise UnsupportedError("a mask cannot stand beside other indices, if any of them depends on the inputs")
    shape = torch.broadcast_shapes(*(index.shape for index in given.values()))
    own, bdim = trace.common_bdim([x]), trace.common_bdim(list(given.values()))
    within = dict(given)  # The indices into one sample.
    if own and (bdim or own.axis in given):
        # Each sample may read only itself, as in x[arange(batch), index].
        samples = within.pop(own.axis, None)
        if not (bdim and x.shape[own.axis] == trace.batch and _counts_samples(trace, samples, shape, bdim)):
            raise UnsupportedError(MIXES)
    chosen = trace.retrace(lambda: _row_numbers(x, within).expand(shape))

    sizes, are_neighbours = trace.sample_shape(x, own), max(given) - min(given) < len(given)
    first = min(given) if are_neighbours else 0
    others = [dim for dim in range(x.dim()) if dim not in given]
    groups = (others[:first], list(given), others[first:])
    return _IndexedRows(
        order=[dim for group in groups for dim in group],
        shape=tuple(prod(sizes[dim] for dim in group) for group in groups),
        chosen=trace.sample(chosen, bdim),
        bdim=own,
        outer=(bdim or own or BatchDim(0)).outer,
    )


def _counts_samples(trace: Trace, index: Tensor | None, shape: Sequence[int], bdim: BatchDim) -> bool:
    """Whether the index gives every sample its own number, as arange(batch) does."""
    if index is None or not trace.is_constant(index):
        return False
    numbers = by_sample(index.cpu().expand(shape), bdim, trace.batch).reshape(trace.batch, -1)
    return bool((numbers == torch.arange(trace.batch)[:, None]).all())


def _row_numbers(x: Tensor, given: Mapping[int, Tensor]) -> Tensor:
    if len(given) == 1:
        return next(iter(given.values()))
    number, is_valid = x.new_zeros((), dtype=torch.int64), x.new_ones((), dtype=torch.bool)
    for dim, index in given.items():
        number, is_valid = number * x.shape[dim] + index, is_valid & (index > -1) & (index < x.shape[dim])
    return torch.where(is_valid, number, -1)


def _read(trace: Trace, result: Tensor, x: Tensor, given: Mapping[int, Tensor]) -> Value:
    """Every lookup ends here. No index may be negative."""
    rows = _rows(trace, x, given)
    is_lookup = list(given) == [0] and not rows.bdim
    if is_lookup and trace.weights.is_whole(x):
        node = nodes.embedding(trace.weights.name_of(x), x.shape[1], rows.chosen)
    elif is_lookup and (table := as_table(trace, x)) is not None:
        node = nodes.embedding(table, table.shape[1], rows.chosen)
    else:
        node = nodes.pick(rows.of(trace.sample(x, rows.bdim)), 1, rows.chosen)
    return Value(node, rows.bdim_of_chosen(result.shape, trace.batch))


def _from_start(trace: Trace, x: Tensor, indices: Sequence[Tensor | None]) -> dict[int, Tensor]:
    """The indices by their axes, with negative ones counted from the end. `gather` and its kin allow none."""

    def wrap(index: Tensor, size: int) -> Tensor:
        return index if index.dtype in (torch.bool, torch.uint8) else torch.where(index < 0, index + size, index)

    return {dim: trace.retrace(wrap, index, x.shape[dim]) for dim, index in enumerate(indices) if index is not None}


def _are_constant(trace: Trace, indices: Sequence[Tensor | None]) -> bool:
    return all(index is None or trace.is_constant(index) for index in indices)


@rule("index", "_unsafe_index")
def _index(trace: Trace, result: Tensor, x: Tensor, indices: Sequence[Tensor | None]) -> Value:
    if _are_constant(trace, indices):
        return NotImplemented
    return _read(trace, result, x, _from_start(trace, x, indices))


@rule("index_select")
def _index_select(trace: Trace, result: Tensor, x: Tensor, dim: int, index: Tensor) -> Value:
    return NotImplemented if trace.is_constant(index) else _read(trace, result, x, {dim % x.dim(): index})


@rule("embedding")
def _embedding(trace: Trace, result: Tensor, weight: Tensor, ids: Tensor, *_: Any) -> Value:
    return _read(trace, result, weight, {0: ids})


@rule("index_put")
def _index_put(
    trace: Trace,
    _result: Tensor,
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
) -> Value:
    if _are_constant(trace, indices) and not accumulate:
        return NotImplemented
    rows, shape = _rows(trace, x, _from_start(trace, x, indices)), aten.index(x, indices).shape
    bdim = rows.bdim_of_chosen(shape, trace.batch)
    values = trace.retrace(lambda: values.reshape(values.shape[-len(shape) :]).expand(shape))
    if (bdim and not rows.bdim) or trace.bdim(values) not in (None, bdim):
        raise UnsupportedError(MIXES)
    base, at = trace.sample(x, rows.bdim), nodes.row_index(rows.chosen, rows.shape)
    node = _scattered([rows.of(base), at, nodes.reshape(trace.sample(values, bdim), at.shape)], 1, accumulate, x.dtype)
    node = nodes.reshape(node, [base.shape[dim] for dim in rows.order])
    return Value(nodes.permute(node, [rows.order.index(dim) for dim in range(x.dim())]), rows.bdim)
