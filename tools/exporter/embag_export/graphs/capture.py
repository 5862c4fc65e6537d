"""The steps from calls of a model, with their example inputs, to proven graphs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from io import StringIO
from itertools import islice
from typing import Any

from torch import Tensor, nn

from ..errors import ExportError, UnsupportedError, about, failing_as
from ..file import Contents
from ..modes import evaluating_owner
from ..pytorch import modules_by_path
from ..tables import Table
from . import nodes
from .inputs import Call, Examples, Form, Signature, Survey, copied, divider_of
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
    weights: TableWeights,
    calls: Mapping[str, Call],
    contents: Contents,
    state: Mapping[str, Any],
    dense_bits: int | None,
) -> TensorStore:
    """Adds the graphs to `contents`, and returns what else they name. `state` has the model's other tensors."""
    exact, narrowed = TensorStore(state, contents, None), TensorStore(state, contents, dense_bits)
    for name, (function, example_inputs) in calls.items():
        with about(f"graph {name!r}") if len(calls) > 1 else nullcontext(), evaluating_owner(function, weights.model):
            contents.graphs[name] = _capture_one(weights, Signature(function, example_inputs), exact, narrowed)
    return narrowed if dense_bits else exact


def _capture_one(
    weights: TableWeights, signature: Signature, exact: TensorStore, narrowed: TensorStore
) -> dict[str, Any]:
    inputs = copied(signature.examples)
    survey = Survey(inputs)
    with failing_as("the model fails on example_inputs"), running(weights), survey:
        signature.call(inputs)
    examples = Examples(signature.examples, survey)

    traced_batch, other_batch = islice(survey.batch_sizes(), 2)
    with failing_as(needs_any_batch(traced_batch)):
        outputs, assumptions = _trace(weights, signature, examples, traced_batch)

    def written(store: TensorStore, assumptions: Sequence[ExportError] = ()) -> tuple[dict[str, Any], Proof]:
        graph = write_graph(examples.forms, outputs, store)
        run = partial(interpret, graph, *store.draft())
        tolerance = tolerance_for(weights.model, graph, store.dense_bits)
        return graph, Proof(weights, signature, examples, run, tolerance, assumptions)

    # The graph is proven on exact weights first, so that rounding them cannot hide a fault.
    graph, proof = written(exact, assumptions)
    proof.check_examples([traced_batch, other_batch])
    sample_values = sum(node.size for node in ordered(outputs.values()))
    sample_values += survey.most_values // examples.batch_size(examples.inputs)
    for batch in sorted({1, 2, min(LARGE_BATCH, MAX_PROVEN_VALUES // sample_values + 1)}):
        proof.check_batch(batch)
    for batch in (traced_batch, 1):
        proof.check_other_values(batch)
    if narrowed.dense_bits:
        graph, proof = written(narrowed)
        proof.check_examples([traced_batch], f"dense_bits={narrowed.dense_bits} is too few")
    return graph


def _trace(
    weights: TableWeights, signature: Signature, examples: Examples, batch: int
) -> tuple[dict[str, Node], list[ExportError]]:
    """The node of each output, and what the tracer assumed, as the errors to give if the proof fails."""

    def run(selecting: Selecting) -> tuple[Tracer, dict[str, Tensor]]:
        tracer = Tracer(weights, batch, selecting)
        return tracer, _follow(tracer, signature, examples.forms, copied(examples.resampled(batch)))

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
    tracer: Tracer, signature: Signature, forms: Mapping[str, Form], inputs: Mapping[str, Any]
) -> dict[str, Tensor]:
    weights = tracer.weights
    jagged = {}
    for name, form in forms.items():
        if form["dtype"] == "jagged":
            jagged[id(inputs[name])] = _bind_jagged(tracer, name, inputs[name])
        else:
            tracer.bind(inputs[name], _input_value(name, form))

    with running(weights):
        for path, module in modules_by_path(weights.model).items():
            if tables := [table for table in weights.tables if table.collection == path]:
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
    if selections := tracer.selections_in(tensor):
        raise selections[0].refusal
    try:
        if tracer.common_bdim([tensor]) != BatchDim(0):
            raise UnsupportedError("its first axis must be the batch")
        node = tracer.sample(tensor, BatchDim(0))
    except UnsupportedError as reason:
        raise ExportError(f"{line}: cannot export the output {name!r}: {reason}") from None
    node = nodes.reshape(nodes.cast(node, FLOAT), node.shape[1:] if node.shape[0] == 1 else node.shape)
    nodes.locate([node], tracer.location())
    return node
