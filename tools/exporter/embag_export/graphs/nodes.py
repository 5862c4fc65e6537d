"""Builds graph nodes, in their simplest form.

A shape here is that of one sample, and axes count from 0. A result has its values in the expected order, but in
whatever shape is simplest: whoever needs a certain one asks `reshape` for it, which is free if nothing changes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from math import prod
from typing import Any

import torch
from torch import Tensor

from ..errors import Location

Shape = tuple[int, ...]
FLOAT, INTEGER = "float32", "int64"
TORCH_TYPES = {FLOAT: torch.float32, INTEGER: torch.int64}
CODE_TYPES = {torch.quint8: "quint8", torch.uint8: "quint8", torch.qint8: "qint8", torch.int8: "qint8"}


@dataclass(frozen=True)
class Encoding:
    """The type of a node that holds codes."""

    dtype: str
    scale: float
    zero_point: int

    def fields(self) -> dict[str, Any]:
        return {"scale": self.scale, "zeroPoint": self.zero_point}


@dataclass(frozen=True)
class Weight:
    """A layer's weight, with the int8 codes that it stands for if it has any."""

    floats: Tensor
    codes: Tensor | None = None
    scale: Tensor | None = None
    zero_point: Tensor | None = None


@dataclass(eq=False, repr=False)
class Node:
    op: str
    inputs: tuple[Node, ...]
    shape: Shape
    dtype: str | Encoding = FLOAT
    fields: dict[str, Any] = field(default_factory=dict)
    location: Location | None = None

    @property
    def size(self) -> int:
        return prod(self.shape)


def ordered(outputs: Iterable[Node]) -> list[Node]:
    """The nodes that the outputs need, each after its operands."""
    done: dict[Node, None] = {}
    stack = list(outputs)[::-1]
    while stack:
        if waiting := [operand for operand in stack[-1].inputs if operand not in done]:
            stack += reversed(waiting)
        else:
            done[stack.pop()] = None
    return list(done)


def locate(made: Iterable[Node], location: Location) -> None:
    """Gives the location to these nodes and their operands, as far as they have none."""
    stack = list(made)
    while stack:
        if (node := stack.pop()).location is None:
            node.location = location
            stack += node.inputs


def same(a: Node, b: Node) -> bool:
    """Whether two nodes compute the same values in the same way."""

    def same_field(x: Any, y: Any) -> bool:
        return x is y or (x.equal(y) if isinstance(x, Tensor) else not isinstance(x, Weight) and x == y)

    a, b = unreshaped(a), unreshaped(b)
    return a is b or (
        (a.op, a.shape, a.dtype, a.fields.keys(), len(a.inputs))
        == (b.op, b.shape, b.dtype, b.fields.keys(), len(b.inputs))
        and all(same_field(value, b.fields[key]) for key, value in a.fields.items())
        and all(map(same, a.inputs, b.inputs))
    )


def dtype_of(dtype: torch.dtype) -> str:
    return FLOAT if dtype.is_floating_point or dtype == torch.bool else INTEGER


def constant(data: Tensor) -> Node:
    dtype = dtype_of(data.dtype)
    return Node("constant", (), tuple(data.shape), dtype, {"data": data.to(TORCH_TYPES[dtype])})


def number(value: float, dtype: str) -> Node:
    return constant(torch.tensor(value, dtype=TORCH_TYPES[dtype]))


def unreshaped(node: Node) -> Node:
    """The node that computes these values, through any reshape."""
    return node.inputs[0] if node.op == "reshape" else node


# Arranging


def reshape(node: Node, shape: Sequence[int]) -> Node:
    node, shape = unreshaped(node), tuple(shape)
    if node.shape == shape:
        return node
    if node.op == "constant":
        return constant(node.fields["data"].reshape(shape))
    return Node("reshape", (node,), shape, node.dtype, {"shape": [None, *shape]})


def flatten(node: Node) -> Node:
    return reshape(node, [node.size])


def _squeezed_to(node: Node, axes: Sequence[int]) -> Node:
    return reshape(node, [node.shape[axis] for axis in axes])


def _long_axes(shape: Sequence[int]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def expand(node: Node, shape: Sequence[int]) -> Node:
    if node.size == prod(shape):
        return node
    axes = _long_axes(shape)
    source = _squeezed_to(reshape(node, (1,) * (len(shape) - len(node.shape)) + node.shape), axes)
    sizes = tuple(shape[axis] for axis in axes)
    return Node("expand", (source,), sizes, node.dtype, {"shape": [None, *sizes]})


def unexpanded(node: Node) -> Node:
    """The smallest node that broadcasts to this one."""
    source, axes = unreshaped(node), _long_axes(node.shape)
    if source.op != "expand" or source.shape != tuple(node.shape[axis] for axis in axes):
        return node
    sizes = dict(zip(axes, source.inputs[0].shape, strict=True))
    return reshape(source.inputs[0], [sizes.get(axis, 1) for axis in range(len(node.shape))])


def permute(node: Node, order: Sequence[int]) -> Node:
    axes = _long_axes(node.shape)
    node, order = _squeezed_to(node, axes), [axes.index(axis) for axis in order if axis in axes]
    if node.op == "permute":
        node, order = node.inputs[0], [node.fields["axes"][axis + 1] - 1 for axis in order]
    if order == sorted(order):
        return node
    shape = tuple(node.shape[axis] for axis in order)
    return Node("permute", (node,), shape, node.dtype, {"axes": [0, *(axis + 1 for axis in order)]})


def along(op: str, operands: Sequence[Node], axis: int, size: int, /, **fields: Any) -> Node:
    """A node that changes the size of one axis, on which alone its operands differ."""
    first = operands[0]
    axes = sorted({axis, *_long_axes(first.shape)})
    shape = tuple(size if other == axis else first.shape[other] for other in axes)
    inputs = tuple(_squeezed_to(operand, axes) for operand in operands)
    return Node(op, inputs, shape, first.dtype, {"axis": axes.index(axis) + 1, **fields})


def _pieces(node: Node) -> Sequence[Node]:
    """Vectors that hold the node's values, one after another."""
    source = unreshaped(node)
    return source.inputs if source.op == "concat" and len(source.shape) == 1 else [flatten(node)]


def concat(parts: Sequence[Node], axis: int) -> Node:
    if len(parts) == 1:
        return parts[0]
    if prod(parts[0].shape[:axis]) == 1:
        # One flat concat, which the planner can split when a layer reads it.
        parts, axis = [piece for part in parts for piece in _pieces(part)], 0
    return along("concat", parts, axis, sum(part.shape[axis] for part in parts))


def sliced(node: Node, axis: int, span: range) -> Node:
    if len(span) == node.shape[axis]:
        return node
    step = span.step if len(span) > 1 else 1
    if step == 1 and prod(node.shape[:axis]) == 1:
        # Whole operands of a concat need no copying out, which undoes TorchRec's joining and splitting.
        pieces, width = _pieces(node), prod(node.shape[axis + 1 :])
        starts = [0, *accumulate(piece.size for piece in pieces)]
        start, end = span.start * width, (span[-1] + 1) * width
        if start in starts and end in starts:
            return concat(pieces[starts.index(start) : starts.index(end)], 0)
    stepping = {"step": step} if step > 1 else {}
    return along("slice", [node], axis, len(span), start=span.start, end=span[-1] + 1, **stepping)


def select(node: Node, positions: Tensor) -> Node:
    """The values at these flat positions. Repeats become an `expand`, and neighbours are selected in whole runs."""
    core = positions
    for axis in range(positions.dim()):
        first = core.narrow(axis, 0, 1)
        if (core == first).all():
            core = first
    if core.shape != positions.shape:
        return expand(reshape(select(node, core), core.shape), positions.shape)
    for axis in range(positions.dim() + 1):
        run = prod(positions.shape[axis:])
        runs = positions.reshape(-1, run)
        if node.size % run == 0 and runs.equal(runs[:, :1] // run * run + torch.arange(run)):
            break
    source, indices = reshape(node, [node.size // run, run]), (runs[:, 0] // run).tolist()
    span = range(indices[0], indices[-1] + 1)
    if indices == list(span):
        return sliced(source, 0, span)
    return along("select", [source], 0, len(indices), indices=indices)


def pick(node: Node, axis: int, indices: Node) -> Node:
    """`torch.index_select` with indices that are computed."""
    rows = reshape(node, [prod(node.shape[:axis]), node.shape[axis], prod(node.shape[axis + 1 :])])
    return along("take", [rows, row_index(indices, rows.shape)], 1, indices.size)


def row_index(indices: Node, shape: Shape) -> Node:
    """Expands row numbers to the index that `take` and `scatter` need for a value of [before, rows, after]."""
    shape = (shape[0], indices.size, shape[2])
    return reshape(expand(reshape(indices, [indices.size, 1]), shape), shape)


def unfold(node: Node, axis: int, size: int, step: int) -> Node:
    """`Tensor.unfold`."""
    count = (node.shape[axis] - size) // step + 1
    if size == 1:
        return sliced(node, axis, range(0, node.shape[axis], step))
    if count == 1:
        window = reshape(sliced(node, axis, range(size)), (*node.shape[:axis], size, *node.shape[axis + 1 :]))
        return permute(window, [*(other for other in range(len(node.shape)) if other != axis), axis])
    windows = along("unfold", [node], axis, count, size=size, step=step)
    return replace(windows, shape=(*windows.shape, size))


# Arithmetic


def cast(node: Node, dtype: str) -> Node:
    """It keeps the shape."""
    if node.dtype == dtype:
        return node
    if node.op == "constant":
        return constant(node.fields["data"].to(TORCH_TYPES[dtype]))
    source = unreshaped(node)
    if source.op == "cast" and _is_comparison(source.inputs[0]):
        return reshape(source.inputs[0], node.shape)
    return reshape(Node("cast", (source,), source.shape, dtype, {"dtype": dtype}), node.shape)


def elementwise(op: str, *operands: Node) -> Node:
    if op == "where" and (opposite := _negated(operands[0])):
        operands = (opposite, operands[2], operands[1])
    if simpler := _simplified(op, operands):
        return simpler
    shape = tuple(torch.broadcast_shapes(*(operand.shape for operand in operands)))
    sources = [unreshaped(operand) for operand in operands if not _is_number(operand)]
    if sources and all(source.shape == sources[0].shape and source.size == prod(shape) for source in sources):
        shape = sources[0].shape
        inputs = [reshape(operand, () if _is_number(operand) else shape) for operand in operands]
    else:
        axes = _long_axes(shape)
        inputs = [_aligned(operand, len(shape), axes) for operand in operands]
        shape = tuple(shape[axis] for axis in axes)
    return Node(op, tuple(inputs), shape, FLOAT if op in ("less", "equal") else operands[-1].dtype)


def _is_number(node: Node) -> bool:
    return node.op == "constant" and node.size == 1


def _is_comparison(node: Node) -> bool:
    return unreshaped(node).op in ("less", "equal")


def _negated(node: Node) -> Node | None:
    """If the node is `comparison == 0`, that comparison."""
    source = unreshaped(node)
    if source.op != "equal" or not _is_comparison(source.inputs[0]) or not _is_number(source.inputs[1]):
        return None
    return reshape(source.inputs[0], node.shape) if source.inputs[1].fields["data"].item() == 0 else None


def _aligned(node: Node, rank: int, axes: Sequence[int]) -> Node:
    padded = (1,) * (rank - len(node.shape)) + node.shape
    shape = [padded[axis] for axis in axes]
    while node.op == "constant" and shape[:1] == [1]:
        del shape[0]
    return reshape(node, shape)


def _simplified(op: str, operands: Sequence[Node]) -> Node | None:
    """Makes a constant that is added to a layer its bias, and drops what changes nothing."""
    if len(operands) != 2 or operands[1].op != "constant":
        return None
    value, data = operands[0], operands[1].fields["data"]
    layer = unreshaped(value)
    is_bare_layer = layer.op == "linear" and "bias" not in layer.fields and value.shape[-1:] == layer.shape[-1:]
    if op == "add" and is_bare_layer and data.numel() == layer.shape[-1] == prod(data.shape[-1:]):
        return replace(layer, fields={**layer.fields, "bias": data.flatten()})
    if data.numel() == 1 and data.item() == {"add": 0, "sub": 0, "mul": 1, "div": 1}.get(op):
        return value
    return _negated(value) if op == "equal" and data.numel() == 1 and data.item() == 0 else None


def product(op: str, node: Node, outputs: int, **fields: Any) -> Node:
    """A node that turns the last axis into one of another size."""
    source = unreshaped(node)
    if source.shape[-1:] != node.shape[-1:]:
        source = _squeezed_to(node, [*_long_axes(node.shape[:-1]), -1])
    return Node(op, (source,), (*source.shape[:-1], outputs), FLOAT, fields)


def embedding(table: str | Tensor, dim: int, ids: Node) -> Node:
    """`table` is a name, or the rows of a table that is still to be stored."""
    ids = unreshaped(ids)
    return Node("embedding", (ids,), (*ids.shape, dim), FLOAT, {"table": table})


def matmul(left: Node, right: Node) -> Node:
    axes = [*_long_axes(left.shape[:-2]), -2, -1]
    left, right = _squeezed_to(left, axes), _squeezed_to(right, axes)
    return Node("matmul", (left, right), (*left.shape[:-1], right.shape[-1]))


# Int8
#
# A quantized tensor is traced as the floats that it stands for, and each operator as a float one. Where its operands
# are codes and its result is quantized again, the int8 node takes the place of those three steps.


def codes_of(node: Node) -> Node | None:
    """The codes that these floats were decoded from, if any."""
    source = unreshaped(node)
    return reshape(source.inputs[0], node.shape) if source.op == "dequantize" else None


def dequantize(codes: Node) -> Node:
    return Node("dequantize", (codes,), codes.shape, FLOAT)


def with_fallback(floats: Node, int8: Node) -> Node:
    """For an operator that only the int8 nodes have: `floats` computes it, unless its result is quantized."""
    return Node("fallback", (reshape(floats, int8.shape),), int8.shape, FLOAT, {"int8": int8})


def quantize(node: Node, encoding: Encoding) -> Node:
    if (codes := codes_of(node)) and codes.dtype == encoding:
        return codes
    fields = {**encoding.fields(), "dtype": encoding.dtype}
    return _fused(unreshaped(node), encoding) or Node("quantize", (node,), node.shape, encoding, fields)


def _fused(node: Node, encoding: Encoding) -> Node | None:
    relu = {"relu": True} if node.op == "relu" else {}
    node = unreshaped(node.inputs[0]) if relu else node
    node = node.fields["int8"] if node.op == "fallback" else node
    operands = [codes_of(operand) for operand in node.inputs]
    if not all(codes and codes.dtype.dtype == encoding.dtype for codes in operands):
        return None
    is_layer = node.op in ("linear", "conv2d") and node.fields["weight"].codes is not None
    if is_layer or (node.op == "add" and operands[0].shape == operands[1].shape):
        return Node(node.op, tuple(operands), node.shape, encoding, {**node.fields, **encoding.fields(), **relu})
    return None
