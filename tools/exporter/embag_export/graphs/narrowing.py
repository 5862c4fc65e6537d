"""Computes only the positions that are read.

A sequence model often runs its last layers at every position, and then reads one. So a slice or a take moves up through
the nodes that treat each position alike, as far as no other node needs the whole.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod

from . import nodes
from .nodes import Encoding, Node, Shape


@dataclass(frozen=True)
class _Part:
    axis: int
    positions: range | Node

    def shape_in(self, shape: Shape) -> Shape:
        count = len(self.positions) if isinstance(self.positions, range) else self.positions.size
        return (*shape[: self.axis], count, *shape[self.axis + 1 :])


# For a node that is to compute only a part: that part, and those that it needs of its operands. None is the whole.
_Plan = tuple[_Part, list[_Part | None]]


def narrowed(outputs: Mapping[str, Node]) -> dict[str, Node]:
    plans = _plans(outputs)
    rebuilt: dict[Node, Node] = {}

    def operands(node: Node) -> list[Node]:
        """A part's positions come first, since the nodes that its take has moved through now read them."""
        positions = plans[node][0].positions if node in plans else None
        return [positions, *node.inputs] if isinstance(positions, Node) else list(node.inputs)

    def read(operand: Node, part: _Part | None) -> Node:
        if not part or operand in plans:
            return rebuilt[operand]
        return _cut(rebuilt[operand], replace(part, positions=rebuilt.get(part.positions, part.positions)))

    for node in nodes.ordered(outputs.values(), operands):
        if node in plans:
            part, parts = plans[node]
            shape = part.shape_in(node.shape)
            fields = {"shape": [None, *shape]} if node.op == "reshape" else node.fields
            rebuilt[node] = replace(node, inputs=tuple(map(read, node.inputs, parts)), shape=shape, fields=fields)
            nodes.locate(rebuilt[node].inputs, node.place)
        elif node.inputs and node.inputs[0] in plans:  # It is the slice or the take, which has moved.
            rebuilt[node] = rebuilt[node.inputs[0]]
        else:
            rebuilt[node] = replace(node, inputs=tuple(rebuilt[operand] for operand in node.inputs))
    return {name: rebuilt[node] for name, node in outputs.items()}


def _plans(outputs: Mapping[str, Node]) -> dict[Node, _Plan]:
    plans = {}
    wanted: dict[Node, set[_Part | None]] = defaultdict(set, {node: {None} for node in outputs.values()})
    for node in reversed(nodes.ordered(outputs.values())):
        part = wanted[node].pop() if len(wanted[node]) == 1 else None
        if part and (axes := _operand_axes(node, part.axis)):
            parts = [None if axis is None else replace(part, axis=axis) for axis in axes]
            plans[node] = (part, parts)
        else:
            parts = [None if at else _part_read_by(node) for at in range(len(node.inputs))]
        for operand, read in zip(node.inputs, parts, strict=True):
            wanted[operand].add(read)
    return plans


def _part_read_by(node: Node) -> _Part | None:
    if node.op not in ("slice", "take"):
        return None
    axis = node.fields["axis"] - 1
    if node.op == "slice":
        return _Part(axis, range(node.fields["start"], node.fields["end"], node.fields.get("step", 1)))
    positions = nodes.unexpanded(node.inputs[1])
    is_whole_rows = positions.size == positions.shape[axis] == node.shape[axis] < node.inputs[0].shape[axis]
    return _Part(axis, nodes.beneath(positions)) if is_whole_rows else None


def _cut(node: Node, part: _Part) -> Node:
    shape = part.shape_in(node.shape)
    if isinstance(part.positions, range):
        return nodes.reshape(nodes.sliced(node, part.axis, part.positions), shape)
    return nodes.reshape(nodes.pick(node, part.axis, part.positions), shape)


def _operand_axes(node: Node, axis: int) -> list[int | None] | None:
    """For each operand, the axis that has the same positions, or None if it is broadcast. None if they are mixed."""
    rank, size = len(node.shape), node.shape[axis]
    if isinstance(node.dtype, Encoding):
        return None
    match node.op:
        case "reshape":
            shape, before = node.inputs[0].shape, prod(node.shape[:axis])
            return [at for at in range(len(shape)) if (prod(shape[:at]), shape[at]) == (before, size)] or None
        case "permute":
            return [node.fields["axes"][axis + 1] - 1]
        case "linear" | "scores" | "normalize":
            return [axis] if axis < rank - 1 else None
        case "matmul":
            return [None if axis == rank - 1 else axis, None if axis == rank - 2 else axis]
        case "sum" | "max" | "softmax" | "slice" | "select" | "concat":
            return [axis] * len(node.inputs) if axis != node.fields["axis"] - 1 else None
        case op if op == "cast" or op in nodes.ELEMENTWISE:
            aligned = [(operand, axis - rank + len(operand.shape)) for operand in node.inputs]
            return [at if at >= 0 and operand.shape[at] == size else None for operand, at in aligned]
    return None
