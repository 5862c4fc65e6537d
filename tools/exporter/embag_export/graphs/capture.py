"""The steps from calls of a model, with their example inputs, to proven graphs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice
from typing import Any

from torch import Tensor, nn

from ..arguments import Call
from ..errors import about
from ..modes import evaluating_owner
from ..table import Table
from .inputs import batch_size, copied, forms_of, resampled
from .interpreter import interpret
from .nodes import ordered
from .places import failing_as
from .proof import Proof, allowance, needs_any_batch
from .signature import Signature
from .stand_ins import running
from .storing import TensorStore
from .survey import Survey
from .tracing import trace
from .unpacked import TableWeights
from .writing import write_graph

# The largest batch that a graph is proven on, unless it or the model would then hold too many values.
LARGE_BATCH = 1100
MOST_PROVEN_VALUES = 2**21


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
        outputs, assumptions = trace(model, signature, weights, forms, inputs, traced_batch)

    def written(bits: int | None) -> tuple[dict[str, Any], Proof]:
        store = stores[bits]
        graph = write_graph(forms, outputs, store)
        computed = [{"name": table.name, "bits": 32, "dim": table.dim} for table in store.tables]
        tensors = {**stored, **store.tensors, **{table.name: table.rows for table in store.tables}}
        run = partial(interpret, graph, [*entries, *computed], tensors)
        tolerance = allowance(model, graph, bits)
        return graph, Proof(model, signature, weights, forms, run, tolerance, () if bits else assumptions)

    # The graph is proven on exact weights first, so that rounding them cannot hide a fault.
    graph, proof = written(None)
    proof.check_examples([traced_batch, other_batch])
    sample_values = sum(node.size for node in ordered(outputs.values()))
    sample_values += survey.most_values // batch_size(signature.examples, forms)
    for batch in sorted({1, 2, min(LARGE_BATCH, MOST_PROVEN_VALUES // sample_values + 1)}):
        proof.check_batch(batch)
    for batch in (traced_batch, 1):
        proof.check_other_values(batch)
    if dense_bits:
        graph, proof = written(dense_bits)
        proof.check_examples([traced_batch], f"dense_bits={dense_bits} is too few")
    return graph
