"""Traces a model from its inputs to its outputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from typing import Any

from torch import Tensor, nn

from ..errors import ExportError
from ..modules import modules_by_path
from ..table import Table
from . import codes, nodes
from .functions import FunctionGuard
from .inputs import Form, copied, divider_of
from .nodes import FLOAT, INTEGER, Encoding, Node
from .proof import bounds_for, disagreement
from .signature import Signature
from .stand_ins import replace_forward, running
from .tracer import Selecting, Tracer
from .unpacked import TableWeights
from .values import Layout, UnsupportedError, Value


def trace(
    model: nn.Module,
    signature: Signature,
    weights: TableWeights,
    forms: Mapping[str, Form],
    inputs: Mapping[str, Any],
    batch: int,
) -> tuple[dict[str, Node], list[ExportError]]:
    """The node of each output, and what the tracer took on trust."""

    def run(selecting: Selecting) -> tuple[Tracer, dict[str, Tensor]]:
        tracer = Tracer(model, weights, batch, selecting)
        return tracer, _follow(tracer, model, signature, forms, copied(inputs))

    tracer, outputs = run("all")
    made = {name: _output_node(tracer, name, tensor, signature.line) for name, tensor in outputs.items()}
    if tracer.selections and _depends_on_count(run):
        raise tracer.selections[0].refusal
    return made, list(tracer.assumptions.values())


def _depends_on_count(run: Callable[[Selecting], tuple[Tracer, dict[str, Tensor]]]) -> bool:
    """What a mask chose but never put back must change no output, unless Python looks at how much it chose."""
    try:
        _, with_none = run("none")
        bounds = bounds_for(with_none)
    except Exception:  # The model cannot do without.
        return False
    return bool(disagreement(with_none, list(run("unplaced")[1].values()), bounds))


def _follow(
    tracer: Tracer, model: nn.Module, signature: Signature, forms: Mapping[str, Form], inputs: Mapping[str, Any]
) -> dict[str, Tensor]:
    weights = tracer.weights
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
        with redirect_stdout(StringIO()) as printed, tracer, FunctionGuard(tracer) as guard:
            try:
                outputs = signature.call(inputs)
            except Exception:
                # TorchScript, or the model itself, may have wrapped the tracer's refusal in another error.
                if not tracer.failure:
                    raise
    if tracer.failure:
        raise tracer.failure
    for text, refusal in guard.texts.items():
        if text not in printed.getvalue():  # So it was made for Python to read.
            raise refusal
    return outputs


def _input_value(name: str, form: Form) -> Value:
    dtype = form["dtype"]
    if "scale" in form:
        dtype = Encoding(dtype, form["scale"], form["zeroPoint"])
    elif dtype != "offsets":
        dtype = INTEGER if dtype == INTEGER else FLOAT
    node = Node("input", (), tuple(form.get("shape", ())[1:]), dtype, {"name": name})
    if dtype == "offsets" or divider_of(form):
        return Value(node, offsets=divider_of(form) or name)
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


def _output_node(tracer: Tracer, name: str, tensor: Tensor, line: str) -> Node:
    tracer.check_seen(tensor, f"the output {name!r}")
    for selection in tracer.selections:
        if selection in tracer.marks(tensor):
            raise selection.refusal
    try:
        if tracer.common_layout([tensor]) != Layout(0):
            raise UnsupportedError("its first axis must be the batch")
        node = tracer.sample(tensor, Layout(0))
    except UnsupportedError as reason:
        raise ExportError(f"{line}: cannot export the output {name!r}: {reason}") from None
    node = nodes.reshape(nodes.cast(node, FLOAT), node.shape[1:] if node.shape[0] == 1 else node.shape)
    nodes.locate([node], tracer.place())
    return node
