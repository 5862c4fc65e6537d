"""Writes nodes as the plain data of docs/graphs.md."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from .. import limits
from ..errors import ExportError
from ..file import free_name
from .inputs import Form
from .nodes import FLOAT, INTEGER, Node, Weight, ordered
from .storing import TensorStore

MAX_EXACT_INTEGER = 2**53 - 1


def write_graph(forms: Mapping[str, Form], outputs: Mapping[str, Node], store: TensorStore) -> dict[str, Any]:
    """The graph's outputs are in the order of those given."""
    output_names = []
    for name in outputs:
        output_names.append(free_name(name, {*forms, *output_names, *(outputs.keys() - {name})}))
    writer = _Writer({*forms, *output_names}, store)
    needed = ordered(outputs.values())
    for node in needed:
        if excess := _excess_of_node(node):
            raise node.place.refusal(f"a {node.op} node", excess)
        writer.add(node)
    for name, node in zip(output_names, outputs.values(), strict=True):
        writer.name_output(node, name)
    nodes = writer.nodes()
    graph = {
        "inputs": {name: _as_read(name, form, nodes) for name, form in forms.items()},
        "nodes": nodes,
        "outputs": output_names,
    }
    if excess := _excess_of_graph(graph):
        ((place, _),) = Counter(node.place for node in needed).most_common(1)
        raise ExportError(f"{place.line}: the graph {excess}; this line, in {place.module}, makes the most")
    return graph


def _excess(counts: Mapping[str, tuple[int, int]]) -> str | None:
    over = (
        f"has {count:,} {unit}, and the limit is {most:,}" for unit, (count, most) in counts.items() if count > most
    )
    return next(over, None)


def _excess_of_node(node: Node) -> str | None:
    counts = {
        "axes": (len(node.shape) + 1, limits.MOST_AXES),
        "values in one sample": (node.size, limits.MOST_SAMPLE_VALUES),
        "operands": (len(node.inputs), limits.MOST_NAMES),
        "indices": (len(node.fields.get("indices", ())), limits.MOST_CHANNELS),
    }
    if "weight" in node.fields:
        weight = node.fields["weight"].floats
        counts |= {"outputs": (len(weight), limits.MOST_CHANNELS), "weights": (weight.numel(), limits.MOST_WEIGHTS)}
        if node.dtype == FLOAT:
            counts["inputs"] = (weight.shape[1], limits.MOST_DENSE_INPUTS)
    return (excess := _excess(counts)) and f"it {excess}"


def _excess_of_graph(graph: Mapping[str, Any]) -> str | None:
    operands = sum(len(node.get("inputs", ())) + ("input" in node) for node in graph["nodes"])
    counts = {"nodes": (len(graph["nodes"]), limits.MOST_NODES), "operands": (operands, limits.MOST_CONNECTIONS)}
    return _excess(counts | {part: (len(graph[part]), limits.MOST_NAMES) for part in ("inputs", "outputs")})


def _as_read(name: str, form: Form, nodes: list[dict[str, Any]]) -> Form:
    """A jagged input needs only the keys that the graph reads."""
    read = {node["key"] for node in nodes if "key" in node and node["inputs"] == [name]}
    return {**form, "keys": [key for key in form["keys"] if key in read]} if read else form


class _Writer:
    def __init__(self, taken: set[str], store: TensorStore) -> None:
        self._taken = taken
        self._store = store
        self._names: dict[Node, str] = {}
        self._entries: dict[str, tuple[str, list[str], dict[str, Any]]] = {}
        self._known: dict[str, str] = {}  # The name of each entry by its JSON, so that none is computed twice.
        self._renamed: dict[str, str] = {}

    def add(self, node: Node) -> None:
        if node.op == "input":
            self._names[node] = node.fields["name"]
        elif node.op == "either":
            self._names[node] = self._names[node.inputs[0]]
        elif node.op == "constant":
            self._names[node] = self._constant(node)
        else:
            fields = {key: self._field(key, value) for key, value in node.fields.items()}
            self._names[node] = self._entry(node.op, [self._names[operand] for operand in node.inputs], fields)

    def _field(self, key: str, value: Any) -> Any:
        if key == "table" and isinstance(value, Tensor):
            return self._store.table(value)
        if isinstance(value, Weight):
            return self._store.weight(value)
        return self._store.array(value) if isinstance(value, Tensor) else value

    def _constant(self, node: Node) -> str:
        data = node.fields["data"]
        if (
            node.size == 1
            and data.isfinite().all()
            and (node.dtype != INTEGER or abs(data.item()) <= MAX_EXACT_INTEGER)
        ):
            value, shape = data.item(), ()
        else:
            value = self._store.array(data, any_shape=True)
            shape = self._store.tensors[value].shape
        name = self._entry("constant", [], {"data": value, **({"dtype": INTEGER} if node.dtype == INTEGER else {})})
        return name if shape == node.shape else self._entry("reshape", [name], {"shape": [None, *node.shape]})

    def _entry(self, op: str, operands: list[str], fields: dict[str, Any]) -> str:
        key = json.dumps([op, operands, fields])
        if key not in self._known:
            self._known[key] = free_name(f"{op}_{len(self._entries)}", self._taken)
            self._entries[self._known[key]] = (op, operands, fields)
        return self._known[key]

    def name_output(self, node: Node, name: str) -> None:
        current = self._names[node]
        if current in self._entries and current not in self._renamed:
            self._renamed[current] = name
        else:  # An input or another output needs a second name.
            self._entries[name] = ("reshape", [current], {"shape": [None, *node.shape]})

    def nodes(self) -> list[dict[str, Any]]:
        nodes = []
        for name, (op, operands, fields) in self._entries.items():
            names = [self._renamed.get(operand, operand) for operand in operands]
            reads = {"inputs": names} if len(names) > 1 or op == "bag" else {"input": names[0]} if names else {}
            nodes.append({"op": op, "name": self._renamed.get(name, name), **reads, **fields})
        return nodes
