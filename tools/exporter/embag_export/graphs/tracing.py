"""Traces a model from its inputs to its outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from ..errors import ExportError
from ..modules import modules_by_path
from ..table import Table
from . import codes, nodes
from .inputs import Form
from .nodes import FLOAT, INTEGER, Encoding, Node
from .reading import ReadingGuard
from .signature import Signature
from .stand_ins import replace_forward, running
from .tracer import Tracer
from .unpacked import TableWeights
from .values import Layout, UnsupportedError, Value


def trace(
    model: nn.Module,
    signature: Signature,
    weights: TableWeights,
    forms: Mapping[str, Form],
    inputs: Mapping[str, Any],
    batch: int,
) -> dict[str, Node]:
    """The node of each output."""
    tracer = Tracer(model, weights, batch)
    jagged = {}
    for name, form in forms.items():
        if form["dtype"] == "jagged":
            jagged[id(inputs[name])] = _bind_jagged(tracer, name, inputs[name])
        else:
            tracer.bind(inputs[name], _input_value(name, form))

    with running(model, weights):
        for path, module in modules_by_path(model).items():
            if tables := [table for table in weights.tables if table.owner == path != table.path]:
                replace_forward(module, partial(_follow_collection, tracer, jagged, tables, module))
        with tracer, ReadingGuard(tracer):
            outputs = signature.call(inputs)
    if tracer.failure:
        raise tracer.failure
    return {name: _output_node(tracer, name, tensor) for name, tensor in outputs.items()}


def _input_value(name: str, form: Form) -> Value:
    dtype = form["dtype"]
    if "scale" in form:
        dtype = Encoding(dtype, form["scale"], form["zeroPoint"])
    elif dtype != "offsets":
        dtype = INTEGER if dtype == INTEGER else FLOAT
    node = Node("input", (), tuple(form.get("shape", ())[1:]), dtype, {"name": name})
    if dtype == "offsets" or "offsets" in form:
        return Value(node, offsets=form.get("offsets", name))
    return Value(codes.dequantize(node) if "scale" in form else node, Layout(0))


def _bind_jagged(tracer: Tracer, name: str, features: Any) -> Node:
    refusal = ExportError(f"{name!r} is a KeyedJaggedTensor, which a graph can only give to an EmbeddingBagCollection")
    for tensor in (features.values(), features.lengths(), features.offsets(), features.weights_or_none()):
        if tensor is not None:
            tracer.bind(tensor, refusal)
    return Node("input", (), (), "jagged", {"name": name})


def _follow_collection(
    tracer: Tracer, jagged: Mapping[int, Node], tables: Sequence[Table], self: nn.Module, features: Any
) -> Any:
    """A TorchRec collection runs unseen, and its result is a bag for each key. `self` is where errors look for it."""
    if id(features) not in jagged or "pooling" not in tables[0].options:
        reason = "a graph can only give a KeyedJaggedTensor input, as it is, to an EmbeddingBagCollection"
        raise tracer.refusal(reason, type(self).__name__)
    with tracer.paused():
        pooled = type(self).forward(self, features)
        keys = pooled.keys()
        bags = {}
        for table in tables:
            for key in table.options["features"]:
                bag = Node("bag", (jagged[id(features)],), (table.dim,), FLOAT, {"table": table.name, "key": key})
                shared = f"{key}@{table.path.rpartition('.')[2]}"
                bags[shared if shared in keys else key] = bag
        tracer.bind(pooled.values(), Value(nodes.concat([bags[key] for key in keys], 0), Layout(0)))
    return pooled


def _output_node(tracer: Tracer, name: str, tensor: Tensor) -> Node:
    try:
        if tracer.common_layout([tensor]) != Layout(0):
            raise UnsupportedError("its first axis must be the batch")
        node = tracer.sample(tensor, Layout(0))
    except UnsupportedError as reason:
        raise ExportError(f"cannot export the output {name!r}: {reason}") from None
    return nodes.reshape(nodes.cast(node, FLOAT), node.shape[1:] if node.shape[0] == 1 else node.shape)
