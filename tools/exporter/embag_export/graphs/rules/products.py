"""Matrix products. All are spelled as bmm, which becomes `linear`, `scores` or `matmul`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .. import nodes
from ..nodes import Weight
from ..values import MIXES, UnsupportedError, Value
from .int8 import weight_of
from .lookups import as_table, scores
from .registry import rule, spelling, spellings

if TYPE_CHECKING:
    from ..tracer import Tracer

# A matrix this large that forward computes is a catalogue, such as a table's normalized rows, and is packed as one.
LEAST_PACKED_VALUES = 2**22
MOST_LAYERS, LEAST_LAYER_SIDE = 64, 8


@rule("bmm")
def _bmm(tracer: Tracer, _result: Tensor, a: Tensor, b: Tensor) -> Value | Tensor:
    if not a.is_floating_point():
        raise UnsupportedError("it multiplies matrices of integers")
    if tracer.is_traced(b) and not tracer.is_traced(a):
        return tracer.retrace(lambda: b.mT.bmm(a.mT).mT)
    is_table = tracer.weights.is_rows(b.mT)
    left, right = tracer.layout(a), None if is_table else tracer.layout(b)
    is_summed_over = (left and left.axis == 2) or (right and right.axis == 1)
    if is_summed_over or (left and right and (left != right or left.axis != 0)):
        raise UnsupportedError(MIXES)
    layout = left or right
    shared = layout if layout and layout.axis == 0 else None
    rows = tracer.sample(a, shared)
    if is_table:
        return Value(scores(tracer, rows, b), layout)
    if tracer.is_constant(b) and (len(b) == 1 or b.stride(0) == 0 or (b == b[0]).all()):
        if b[0].numel() >= LEAST_PACKED_VALUES and (table := as_table(tracer, b[0].T)) is not None:
            return Value(nodes.product("scores", rows, len(table), table=table), layout)
        return Value(nodes.product("linear", rows, b.shape[2], weight=weight_of(tracer, b[0].T)), layout)
    if tracer.is_constant(b) and _are_layers(matrices := tracer.constant_sample(b, shared)):
        layers = []
        for at, matrix in enumerate(matrices):
            own = nodes.reshape(nodes.sliced(rows, 0, range(at, at + 1)), rows.shape[1:])
            layers.append(nodes.flatten(nodes.product("linear", own, b.shape[2], weight=Weight(matrix.T))))
        return Value(nodes.concat(layers, 0), layout)
    return Value(nodes.matmul(rows, tracer.sample(b, shared)), layout)


def _are_layers(matrices: Tensor) -> bool:
    """A matrix for each of a few heads, experts or groups runs faster as a linear layer, unless it is tiny."""
    count, *sizes = matrices.shape
    return count <= MOST_LAYERS and min(sizes) >= LEAST_LAYER_SIDE


@spelling("_trilinear")
def _bilinear(a: Tensor, weight: Tensor, b: Tensor, *axes: Sequence[int]) -> Tensor:
    if [list(group) for group in axes[:4]] != [[1, 3], [0], [1, 2], [2, 3]]:
        raise UnsupportedError("it is supported only as nn.Bilinear")
    return (torch.einsum("nj,oij->noi", b, weight) * a[:, None]).sum(2)


spellings(
    {
        "mm": lambda a, b: a.to_dense()[None].bmm(b.to_dense()[None]).squeeze(0),
        "mv": lambda a, b: a.mm(b[:, None]).squeeze(1),
        "_sparse_addmm": lambda x, a, b, **options: x.addmm(a.to_dense(), b.to_dense(), **options),
    }
)
