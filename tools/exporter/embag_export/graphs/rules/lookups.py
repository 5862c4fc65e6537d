"""Operators that read tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...limits import MAX_DIM
from ...table import POOLINGS
from .. import nodes
from ..dispatch import BAG_OPERATORS
from ..nodes import FLOAT, Node
from ..unpacked import view_of_rows
from ..values import MIXES, Layout, UnsupportedError, Value, unbroadcast
from .registry import rule

if TYPE_CHECKING:
    from ..tracer import Tracer


def _name_of_table(tracer: Tracer, weight: Tensor) -> str:
    table = tracer.weights.table_of(weight)
    if "mapping" in tracer.weights.stored(weight).entry and not table.needs_mapping:
        raise UnsupportedError(f"table {table.name!r} is given a mapping, but the model looks up its rows without one")
    return table.name


def _rows(table: str | Tensor, dim: int, ids: Node) -> Node:
    ids = nodes.beneath(ids)
    return Node("embedding", (ids,), (*ids.shape, dim), FLOAT, {"table": table})


def as_table(tracer: Tracer, matrix: Tensor) -> Tensor | None:
    """The rows of a new table, if forward computes the matrix from the model's weights and a table can hold it."""
    if not (tracer.is_folded(matrix) and matrix.is_floating_point() and matrix.dim() > 1):
        return None
    rows = tracer.constant_sample(matrix).flatten(1).float()
    return rows if rows.shape[1] <= MAX_DIM and rows.isfinite().all() else None


def rows_of(tracer: Tracer, matrix: Tensor, ids: Node) -> Node | None:
    """None unless the matrix is a table, or can become one."""
    if tracer.weights.is_whole(matrix):
        return _rows(_name_of_table(tracer, matrix), matrix.shape[1], ids)
    rows = as_table(tracer, matrix)
    return None if rows is None else _rows(rows, rows.shape[1], ids)


def table_view(tracer: Tracer, view: Tensor) -> Value:
    """A part of a table's weight, as the rows of constant ids."""
    rows, dim = tracer.weights.rows_under(view), tracer.weights.table_of(view).dim
    node = _rows(_name_of_table(tracer, view), dim, nodes.constant(torch.arange(rows.start, rows.stop)))
    layout, core = tracer.layout(view), unbroadcast(view)
    if core.dim() > 1 and tracer.weights.is_rows(core.mT):
        node = nodes.permute(node, (1, 0))
    elif not tracer.weights.is_rows(core):
        node = nodes.select(node, view_of_rows(torch.arange(node.size).view(-1, dim), rows, core))
    return Value(nodes.expand(nodes.reshape(node, core.shape), tracer.sample_shape(view, layout)), layout)


def scores(tracer: Tracer, queries: Node, columns: Tensor) -> Node:
    name = _name_of_table(tracer, columns)
    node = nodes.product("scores", queries, len(tracer.weights.stored(columns).ids), table=name)
    return nodes.sliced(node, len(node.shape) - 1, tracer.weights.rows_under(columns))


@rule(*BAG_OPERATORS)
def _bag(
    tracer: Tracer,
    result: tuple[Tensor, ...],
    weight: Tensor,
    ids: Tensor,
    offsets: Tensor,
    _scale_gradients: bool = False,
    mode: int = 0,
    _sparse: bool = False,
    id_weights: Tensor | None = None,
    _include_last_offset: bool = False,
    padding: int = -1,
) -> Value:
    table = tracer.weights.table_of(weight)
    if not tracer.weights.is_whole(weight) or padding != table.options.get("paddingIndex", -1):
        raise UnsupportedError("it must pool a whole table that is not excluded, with that table's padding_idx")
    fields = {"table": _name_of_table(tracer, weight)}
    if POOLINGS[mode] != table.options.get("pooling", "sum"):
        fields["mode"] = POOLINGS[mode]
    operands = [ids] if id_weights is None else [ids, id_weights]

    if tracer.is_traced(offsets):
        # The survey has found which input the offsets follow, so what computes them needs no graph.
        dividers = {tracer.is_traced(operand) and tracer.value(operand).offsets for operand in operands}
        if len(dividers) > 1 or not all(dividers):
            raise UnsupportedError(
                "its offsets must divide its ids and weights as an input of offsets or lengths does, or a mask"
            )
        if tracer.fault_in(offsets):
            tracer.assume("its offsets must divide the lists just as the input that they are computed from does")
        inputs = tuple(tracer.value(operand).node for operand in operands)
        return Value(Node("bag", inputs, (table.dim,), FLOAT, fields), Layout(0))

    layout, bags = tracer.common_layout(operands), len(result[0])
    length = len(ids) // bags
    if len(ids) % bags or offsets.tolist() != [at * length for at in range(len(offsets))]:
        raise UnsupportedError("offsets that are not an input must make bags of one length")
    if layout and bags % (layout.outer * tracer.batch):
        raise UnsupportedError(MIXES)
    count = bags // tracer.batch if layout else bags
    shape = (count,) if count > 1 else ()
    inputs = tuple(nodes.reshape(tracer.sample(operand, layout), (*shape, length)) for operand in operands)
    return Value(Node("bag", inputs, (*shape, table.dim), FLOAT, fields), layout)
