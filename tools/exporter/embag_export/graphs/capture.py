"""The steps from a model and its example inputs to a proven graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from torch import Tensor, nn

from ..errors import ExportError
from ..table import Table
from .inputs import batch_size, copied, forms_of, resampled
from .interpreter import interpret
from .proof import allowance, disagreement
from .signature import Signature
from .stand_ins import running
from .storing import TensorStore
from .survey import Survey
from .tracing import trace
from .unpacked import TableWeights
from .writing import write_graph


def capture(
    model: nn.Module,
    example_inputs: tuple[Any, ...],
    tables: Sequence[Table],
    entries: Sequence[Mapping[str, Any]],
    stored: Mapping[str, Tensor],
    state: Mapping[str, Any],
    dense_bits: int | None,
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The graph, and the tensors that it names. `stored` has the tables' tensors, and `state` the model's others."""
    signature, weights = Signature(model, example_inputs), TableWeights(tables, entries, stored)
    examples = copied(signature.examples)
    survey = Survey(examples)
    with _failing_as("the model fails on example_inputs"), running(model, weights), survey:
        signature.call(examples)
    forms = forms_of(signature.examples, survey)

    traced_batch, other_batch = islice(survey.batch_sizes(), 2)
    with _failing_as(_needs_any_batch(traced_batch)):
        inputs = resampled(signature.examples, forms, traced_batch)
        outputs = trace(model, signature, weights, forms, inputs, traced_batch)

    trials = []
    for inputs in (signature.examples, resampled(signature.examples, forms, other_batch)):
        batch = batch_size(inputs, forms)
        with _failing_as(_needs_any_batch(batch)):
            given = copied(inputs)
            with running(model, weights, own_quantized_tables=True):
                # An output may be a view of a table, which only an operator unpacks.
                trials.append((batch, inputs, {name: output.clone() for name, output in signature.call(given).items()}))

    # The graph is proven on exact weights first, so that rounding them cannot hide a fault.
    for bits in dict.fromkeys((None, dense_bits)):
        store = TensorStore(state, stored, bits)
        graph = write_graph(forms, outputs, store)
        share, amount = allowance(model, graph, bits)
        for batch, inputs, expected in trials:
            with _failing_as(f"the graph fails at a batch of {batch}"):
                actual = interpret(graph, entries, {**stored, **store.tensors}, inputs)
            if fault := disagreement(expected, actual, share, amount):
                cause = (
                    f"dense_bits={bits} is too few"
                    if bits
                    else "forward may depend on the batch's size, on earlier calls, or on the precision of float64"
                )
                raise ExportError(f"the graph disagrees with the model at a batch of {batch}: {fault}; {cause}")
    return graph, store.tensors


def _needs_any_batch(batch: int) -> str:
    return f"the first axis of each input must be a batch of any size, but the model fails at a batch of {batch}"


@contextmanager
def _failing_as(message: str) -> Iterator[None]:
    try:
        yield
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(f"{message}: {type(error).__name__}: {error}") from error
