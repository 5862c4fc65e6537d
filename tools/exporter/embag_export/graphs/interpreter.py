"""Runs a written graph as docs/graphs.md defines it. It shares no rule with the tracer, whose work it checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..tables import StoredRows
from .inputs import Form, divider_of, list_lengths

Fields = Mapping[str, Any]

_TYPES = {"float32": torch.float32, "bool": torch.float32, "int64": torch.int64}
_CODE_RANGES = {"quint8": (0, 255), "qint8": (-128, 127)}
_ELEMENTWISE = {
    **{op: getattr(torch, op) for op in ("relu", "sigmoid", "tanh", "exp", "log", "sqrt", "erf", "abs", "floor")},
    **{op: getattr(torch, op) for op in ("sin", "cos", "add", "sub", "mul", "maximum", "minimum", "remainder")},
    "atan2": torch.atan2,
    "div": lambda a, b: a / b if a.is_floating_point() else a // b,
    "xor": torch.bitwise_xor,
    "less": lambda a, b: (a < b).float(),
    "equal": lambda a, b: (a == b).float(),
    "where": lambda condition, a, b: torch.where(condition != 0, a, b),
}


@dataclass
class _Lists:
    values: Tensor
    lengths: Tensor


@dataclass
class _Codes:
    values: Tensor  # The floats that they stand for.
    dtype: str


def interpret(
    graph: Fields, tables: Sequence[Fields], tensors: Mapping[str, Tensor], inputs: Mapping[str, Any]
) -> list[Tensor]:
    """The outputs, in order."""
    interpreter = _Interpreter({table["name"]: table for table in tables}, tensors)
    values = {name: _read(name, graph["inputs"], inputs) for name in graph["inputs"]}
    for node in graph["nodes"]:
        names = node.get("inputs") or ([node["input"]] if "input" in node else [])
        values[node["name"]] = interpreter.run(node, [values[name] for name in names])
    return [values[name] for name in graph["outputs"]]


def _read(name: str, forms: Mapping[str, Form], inputs: Mapping[str, Any]) -> Any:
    form, value = forms[name], inputs[name]
    if form["dtype"] in _CODE_RANGES:
        return _Codes(value.dequantize(), form["dtype"])
    if form["dtype"] not in _TYPES:
        return value
    value = value.to("cpu", _TYPES[form["dtype"]])
    if not (divider := divider_of(form)):
        return value
    lengths = list_lengths(inputs[divider].cpu(), forms[divider], len(value))
    return _Lists(value[: int(lengths.sum())], lengths)


def _rounded(floats: Tensor, node: Fields, dtype: str) -> _Codes:
    floats = floats.relu() if node.get("relu") else floats
    codes = ((floats * (1 / node["scale"])).round() + node["zeroPoint"]).clamp(*_CODE_RANGES[dtype])
    return _Codes((codes - node["zeroPoint"]) * node["scale"], dtype)


def _one_batch(operands: Sequence[Tensor]) -> list[Tensor]:
    batch = max(map(len, operands))
    return [operand.expand(batch, *operand.shape[1:]) for operand in operands]


@dataclass
class _Interpreter:
    tables: Mapping[str, Fields]
    tensors: Mapping[str, Tensor]

    def run(self, node: Fields, operands: list[Any]) -> Any:
        op, first = node["op"], operands[0] if operands else None
        if op == "bag":
            return self._bag(node, *operands)
        if op == "quantize":
            return _rounded(first, node, node["dtype"])
        if op == "dequantize":
            return first.values
        if isinstance(first, _Codes):
            floats = self._on_tensors(node, [operand.values for operand in operands])
            return _rounded(floats, node, first.dtype) if "scale" in node else replace(first, values=floats)
        if lists := [operand for operand in operands if isinstance(operand, _Lists)]:
            flat = [operand.values if isinstance(operand, _Lists) else operand for operand in operands]
            return replace(lists[0], values=self._on_tensors(node, flat))
        return self._on_tensors(node, operands)

    def _on_tensors(self, node: Fields, operands: list[Tensor]) -> Tensor:
        op, axis, x = node["op"], node.get("axis"), operands[0] if operands else None
        if op in _ELEMENTWISE:
            values = operands[1:] if op == "where" else operands
            if len({value.dtype for value in values}) > 1:
                raise TypeError(f"the operands of {node['name']} differ in type")
            rank = max(operand.dim() for operand in operands)
            return _ELEMENTWISE[op](*(operand[(slice(None), *[None] * (rank - operand.dim()))] for operand in operands))
        match op:
            case "constant":
                return self._array(node["data"], _TYPES[node.get("dtype", "float32")])[None]
            case "cast":
                return x.to(_TYPES[node["dtype"]])
            case "embedding":
                return self._table(node).gather(x.flatten()).reshape(*x.shape, -1)
            case "scores":
                return self._table(node).scores(x, self._table(node).ids)
            case "linear":
                return functional.linear(x, *self._layer(node))
            case "conv2d":
                return functional.conv2d(
                    x, *self._layer(node), node["stride"], node["padding"], node["dilation"], node["groups"]
                )
            case "upsampleNearest2d":
                return functional.interpolate(x, node.get("size"), node.get("scaleFactor"))
            case "matmul":
                return x @ operands[1]
            case "sum":
                return x.sum(axis, keepdim=True)
            case "max":
                return x.amax(axis, keepdim=True)
            case "take":
                x, indices = _one_batch(operands)
                return x.gather(axis, indices)
            case "scatter":
                x, indices, values = _one_batch(operands)
                return (x.scatter_add if node.get("accumulate") else x.scatter)(axis, indices, values)
            case "argsort":
                order = x.sort(dim=axis, descending=node.get("descending", False), stable=True).indices
                return order.narrow(axis, 0, node["count"])
            case "softmax":
                is_masked = (x == -torch.inf).all(axis, keepdim=True) & node.get("safe", False)
                return x.softmax(axis).masked_fill(is_masked, 0)
            case "normalize":
                return functional.layer_norm(x, x.shape[-1:], eps=node["eps"])
            case "unfold":
                return x.unfold(axis, node["size"], node["step"])
            case "reshape":
                return x.reshape(len(x), *node["shape"][1:])
            case "expand":
                return x.expand(len(x), *node["shape"][1:])
            case "permute":
                return x.permute(node["axes"])
            case "slice":
                return x.index_select(axis, torch.arange(node["start"], node["end"], node.get("step", 1)))
            case "select":
                return x.index_select(axis, torch.tensor(node["indices"]))
            case "concat":
                return torch.cat(_one_batch(operands), axis)
        raise ValueError(f"{op} is no node")

    def _array(self, value: str | float, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.tensors[value].to(dtype) if isinstance(value, str) else torch.tensor(value, dtype=dtype)

    def _layer(self, node: Fields) -> tuple[Tensor, Tensor | None]:
        weight = self._array(node["weight"]["data"])
        scale, zero_point = (
            self._array(node["weight"].get(field, default)).reshape(-1, *[1] * (weight.dim() - 1))
            for field, default in (("scale", 1), ("zeroPoint", 0))
        )
        return (weight - zero_point) * scale, self._array(node["bias"]) if "bias" in node else None

    def _table(self, node: Fields) -> StoredRows:
        return StoredRows(self.tables[node["table"]], self.tensors)

    def _bag(self, node: Fields, ids: Any, weights: Any = None) -> Tensor:
        table = self.tables[node["table"]]
        weights = None if table.get("weighted") is False else weights
        if "key" in node:
            feature = ids[node["key"]]
            ids = _Lists(feature.values().cpu(), feature.lengths().cpu())
            weights = replace(ids, values=feature.weights().cpu()) if table["weighted"] else None
        if table.get("weighted") and weights is None:
            raise ValueError(f"table {table['name']!r} needs weights")
        if isinstance(ids, _Lists):
            return self._pool(node, ids, weights and weights.values)
        ids, *rest = _one_batch([ids] if weights is None else [ids, weights])
        lists = _Lists(ids.flatten(), torch.full((ids[..., 0].numel(),), ids.shape[-1]))
        return self._pool(node, lists, rest[0].flatten() if rest else None).reshape(*ids.shape[:-1], -1)

    def _pool(self, node: Fields, ids: _Lists, weights: Tensor | None) -> Tensor:
        table = self.tables[node["table"]]
        rows = self._table(node).gather(ids.values) * (1 if weights is None else weights[:, None])
        kept = ids.values != table.get("paddingIndex", -1)
        bags = torch.arange(len(ids.lengths)).repeat_interleave(ids.lengths)[kept, None].expand(-1, table["dim"])
        mode = node.get("mode", table.get("pooling", "sum")).replace("max", "amax")
        return torch.zeros(len(ids.lengths), table["dim"]).scatter_reduce(0, bags, rows[kept], mode, include_self=False)
