"""Writes nodes as the plain data of docs/graphs.md, and gives their arrays names in the file."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .. import limits
from ..errors import ExportError
from ..file import Contents, free_name
from ..finding import plain_tensor
from ..limits import MIN_SCALE
from ..pytorch import cpu_copy, storage_of
from ..tables import Table
from .inputs import Form
from .nodes import FLOAT, INTEGER, Node, Weight, ordered

MAX_SAFE_INTEGER = 2**53 - 1


class TensorStore:
    """An array that is in the state dict keeps its name there, and no array is stored twice."""

    def __init__(self, state: Mapping[str, Any], contents: Contents, dense_bits: int | None) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.tables: list[Table] = []  # Of matrices that forward computes. They are still to be packed.
        self._state = {name: value for name, value in state.items() if isinstance(value, Tensor)}
        self._contents = contents
        self._taken = {*state, *contents.tensors}
        self.dense_bits = dense_bits

    def draft(self) -> tuple[list[dict[str, Any]], dict[str, Tensor]]:
        """The tables' entries and the tensors that a graph runs on, with the computed tables still as floats."""
        entries = [{"name": table.name, "bits": 32, "dim": table.dim} for table in self.tables]
        rows = {table.name: table.rows for table in self.tables}
        return self._contents.entries + entries, self._contents.tensors | self.tensors | rows

    def array(self, data: Tensor, *, any_shape: bool = False) -> str:
        """With `any_shape`, the tensor of the name may hold the same values in another shape."""
        name = self._name_in_state(data, any_shape)
        return self._add(data.reshape(self._state[name].shape) if name else data, name)

    def table(self, rows: Tensor) -> str:
        name = next((table.name for table in self.tables if _same(table.rows, rows)), None)
        if name is None:
            name = free_name(f"graph.table{len(self.tables)}", self._taken)
            self.tables.append(Table(name, name, rows.shape[1], rows))
        return name

    def weight(self, weight: Weight) -> dict[str, Any]:
        name = self._name_in_state(weight.floats)
        if weight.codes is None and self.dense_bits == 8:
            weight = _quantized(weight.floats.float())
        if weight.codes is None:
            return {"data": self._add(weight.floats.half() if self.dense_bits == 16 else weight.floats, name)}
        name = self._add(weight.codes, name or self._name_in_state(weight.codes))
        scale = self._by_output(weight.scale, f"{name}.scale")
        return {"data": name, "scale": scale, "zeroPoint": self._by_output(weight.zero_point, f"{name}.zero_point")}

    def _by_output(self, values: Tensor, hint: str) -> float | str:
        first = values.flatten()[0]
        return first.item() if (values == first).all() else self._add(values, self._name_in_state(values), hint)

    def _name_in_state(self, data: Tensor, any_shape: bool = False) -> str | None:
        names = [
            name
            for name, value in self._state.items()
            if value.shape == data.shape or (any_shape and value.numel() == data.numel())
        ]
        # Of equal tensors, the one that the model really used comes first.
        for name in sorted(names, key=lambda name: storage_of(self._state[name]) != storage_of(data)):
            value = self._state[name]
            is_alike = value.is_quantized or value.dtype == data.dtype
            if is_alike and _same(plain_tensor(value).reshape(data.shape), data):
                return name
        return None

    def _add(self, data: Tensor, name: str | None, hint: str | None = None) -> str:
        if name is None or not _same(self.tensors.get(name, data), data):
            known = (known for known, tensor in self.tensors.items() if _same(tensor, data))
            name = next(known, None) or free_name(hint or f"graph.{len(self.tensors)}", {*self._taken, *self.tensors})
        self.tensors[name] = cpu_copy(data)
        return name


def _same(a: Tensor, b: Tensor) -> bool:
    return a.dtype == b.dtype and a.equal(b)


def _quantized(floats: Tensor) -> Weight:
    scale = (floats.abs().amax(dim=1) / 127).clamp(min=MIN_SCALE)
    return Weight(floats, (floats / scale[:, None]).round().to(torch.int8), scale, torch.tensor(0))


def write_graph(forms: Mapping[str, Form], outputs: Mapping[str, Node], store: TensorStore) -> dict[str, Any]:
    """The graph's outputs are in the order of those given."""
    output_names = []
    for name in outputs:
        output_names.append(free_name(name, {*forms, *output_names, *(outputs.keys() - {name})}))
    writer = _Writer({*forms, *output_names}, store)
    needed = ordered(outputs.values())
    for node in needed:
        if excess := _excess_of_node(node):
            raise node.location.refusal(f"a {node.op} node", excess)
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
        ((location, _),) = Counter(node.location for node in needed).most_common(1)
        raise ExportError(f"{location.line}: the graph {excess}; this line, in {location.module}, makes the most")
    return graph


def _excess(counts: Mapping[str, tuple[int, int]]) -> str | None:
    over = (
        f"has {count:,} {unit}, and the limit is {most:,}" for unit, (count, most) in counts.items() if count > most
    )
    return next(over, None)


def _excess_of_node(node: Node) -> str | None:
    counts = {
        "axes": (len(node.shape) + 1, limits.MAX_AXES),
        "values in one sample": (node.size, limits.MAX_SAMPLE_VALUES),
        "operands": (len(node.inputs), limits.MAX_NAMES),
        "indices": (len(node.fields.get("indices", ())), limits.MAX_CHANNELS),
    }
    if "weight" in node.fields:
        weight = node.fields["weight"].floats
        counts |= {"outputs": (len(weight), limits.MAX_CHANNELS), "weights": (weight.numel(), limits.MAX_WEIGHTS)}
        if node.dtype == FLOAT:
            counts["inputs"] = (weight.shape[1], limits.MAX_DENSE_INPUTS)
    return (excess := _excess(counts)) and f"it {excess}"


def _excess_of_graph(graph: Mapping[str, Any]) -> str | None:
    operands = sum(len(node.get("inputs", ())) + ("input" in node) for node in graph["nodes"])
    counts = {"nodes": (len(graph["nodes"]), limits.MAX_NODES), "operands": (operands, limits.MAX_OPERANDS)}
    return _excess(counts | {part: (len(graph[part]), limits.MAX_NAMES) for part in ("inputs", "outputs")})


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
        elif node.op == "fallback":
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
        is_number = node.size == 1 and data.isfinite().all()
        if is_number and (node.dtype != INTEGER or abs(data.item()) <= MAX_SAFE_INTEGER):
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
            reads = {"input": names[0]} if names else {}
            if len(names) > 1 or op == "bag":
                reads = {"inputs": names}
            nodes.append({"op": op, "name": self._renamed.get(name, name), **reads, **fields})
        return nodes
