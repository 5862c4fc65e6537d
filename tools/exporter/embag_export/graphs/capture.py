"""The steps from calls of a model, with their example inputs, to proven graphs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from io import StringIO
from itertools import islice
from typing import Any

from torch import Tensor, nn

from ..errors import ExportError, UnsupportedError, about, failing_as
from ..modes import evaluating_owner
from ..pytorch import modules_by_path
from ..tables import Table
from . import nodes
from .inputs import Call, Form, Signature, Survey, batch_size, copied, divider_of, forms_of, resampled
from .interpreter import interpret
from .nodes import FLOAT, INTEGER, Encoding, Node, ordered
from .proof import Proof, bounds_for, disagreement, needs_any_batch, tolerance_for
from .running import TableWeights, replace_forward, running
from .trace import BatchDim, Selecting, Value
from .tracer import FunctionGuard, Tracer
from .writing import TensorStore, write_graph

# The largest batch that a graph is proven on, unless it or the model would then hold too many values.
LARGE_BATCH = 1100
MAX_PROVEN_VALUES = 2**21


def capture(
    model: nn.Module,
    calls: Mapping[str, Call],
    tables: Sequence[Table],
    entries: Sequence[Mapping[str, Any]],
    stored: Mapping[str, Tensor],
    state: Mapping[str, Any],
    dense_bits: int | None,
) -> tuple[dict[str, Any], TensorStore]:
    """The graphs by name, and what they name. `stored` has the tables' tensors, and `state` the model's others."""
    weights = TableWeights(tables, entries, stored)
    stores = {bits: TensorStore(state, stored, bits) for bits in (None, dense_bits)}
    graphs = {}
    for name, (function, example_inputs) in calls.items():
        with about(f"graph {name!r}") if len(calls) > 1 else nullcontext(), evaluating_owner(function, model):
            signature = Signature(function, example_inputs)
            graphs[name] = _capture_one(model, signature, weights, entries, stored, stores, dense_bits)
    return graphs, stores[dense_bits]


def _capture_one(
    model: nn.Module,
    signature: Signature,
    weights: TableWeights,
    entries: Sequence[Mapping[str, Any]],
    stored: Mapping[str, Tensor],
    stores: Mapping[int | None, TensorStore],
    dense_bits: int | None,
) -> dict[str, Any]:
    examples = copied(signature.examples)
    survey = Survey(examples)
    with failing_as("the model fails on example_inputs"), running(model, weights), survey:
        signature.call(examples)
    forms = forms_of(signature.examples, survey)

    traced_batch, other_batch = islice(survey.batch_sizes(), 2)
    with failing_as(needs_any_batch(traced_batch)):
        inputs = resampled(signature.examples, forms, traced_batch)
        outputs, assumptions = _trace(model, signature, weights, forms, inputs, traced_batch)

    def written(bits: int | None) -> tuple[dict[str, Any], Proof]:
        store = stores[bits]
        graph = write_graph(forms, outputs, store)
        computed = [{"name": table.name, "bits": 32, "dim": table.dim} for table in store.tables]
        tensors = {**stored, **store.tensors, **{table.name: table.rows for table in store.tables}}
        run = partial(interpret, graph, [*entries, *computed], tensors)
        tolerance = tolerance_for(model, graph, bits)
        return graph, Proof(model, signature, weights, forms, run, tolerance, () if bits else assumptions)

    # The graph is proven on exact weights first, so that rounding them cannot hide a fault.
    graph, proof = written(None)
    proof.check_examples([traced_batch, other_batch])
    sample_values = sum(node.size for node in ordered(outputs.values()))
    sample_values += survey.most_values // batch_size(signature.examples, forms)
    for batch in sorted({1, 2, min(LARGE_BATCH, MAX_PROVEN_VALUES // sample_values + 1)}):
        proof.check_batch(batch)
    for batch in (traced_batch, 1):
        proof.check_other_values(batch)
    if dense_bits:
        graph, proof = written(dense_bits)
        proof.check_examples([traced_batch], f"dense_bits={dense_bits} is too few")
    return graph


def _trace(
    model: nn.Module,
    signature: Signature,
    weights: TableWeights,
    forms: Mapping[str, Form],
    inputs: Mapping[str, Any],
    batch: int,
) -> tuple[dict[str, Node], list[ExportError]]:
    """The node of each output, and what the tracer assumed, as the errors to give if the proof fails."""

    def run(selecting: Selecting) -> tuple[Tracer, dict[str, Tensor]]:
        tracer = Tracer(model, weights, batch, selecting)
        return tracer, _follow(tracer, model, signature, forms, copied(inputs))

    tracer, outputs = run("all")
    made = {name: _output_node(tracer, name, tensor, signature.line) for name, tensor in outputs.items()}
    if tracer.selections and _depends_on_count(run):
        raise tracer.selections[0].refusal
    return made, list(tracer.assumptions.values())


def _depends_on_count(run: Callable[[Selecting], tuple[Tracer, dict[str, Tensor]]]) -> bool:
    """Whether Python looks at how many values a mask chose. If not, unused ones change no output."""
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
    return Value(nodes.dequantize(node) if "scale" in form else node, BatchDim(0))


def _bind_jagged(tracer: Tracer, name: str, features: Any) -> Node:
    refusal = ExportError(f"{name!r} is a KeyedJaggedTensor, which a graph can only give to an EmbeddingBagCollection")
    for tensor in (features.values(), features.lengths(), features.offsets(), features.weights_or_none()):
        if tensor is not None:
            tracer.bind(tensor, refusal)
    return Node("input", (), (), "jagged", {"name": name})


def _follow_collection(
    tracer: Tracer, jagged: Mapping[int, Node], tables: Sequence[Table], self: nn.Module, features: Any
) -> Any:
    """Runs a TorchRec collection untraced, and makes its result a bag for each key.

    The module is called `self`, since that is the name by which a refusal finds the module on the stack.
    """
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
        tracer.bind(pooled.values(), Value(nodes.concat([bags[key] for key in keys], 0), BatchDim(0)))
    return pooled


def _output_node(tracer: Tracer, name: str, tensor: Tensor, line: str) -> Node:
    tracer.check_seen(tensor, f"the output {name!r}")
    for selection in tracer.selections:
        if selection in tracer.marks(tensor):
            raise selection.refusal
    try:
        if tracer.common_bdim([tensor]) != BatchDim(0):
            raise UnsupportedError("its first axis must be the batch")
        node = tracer.sample(tensor, BatchDim(0))
    except UnsupportedError as reason:
        raise ExportError(f"{line}: cannot export the output {name!r}: {reason}") from None
    node = nodes.reshape(nodes.cast(node, FLOAT), node.shape[1:] if node.shape[0] == 1 else node.shape)
    nodes.locate([node], tracer.location())
    return node
