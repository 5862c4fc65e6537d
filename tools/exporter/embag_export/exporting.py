"""The steps of an export, in order, and the checks of its options."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from . import finding
from .errors import ExportError, about, check_kind
from .fields import Fields
from .file import FORWARD, Contents, write_file
from .graphs.capture import capture
from .graphs.inputs import Call
from .graphs.running import TableWeights
from .labels import Labels
from .modes import evaluating
from .pytorch import modules_by_path
from .tables import FLOAT_TYPE, Table

DEFAULT_BITS = 8


@torch.inference_mode(False)
@torch.no_grad()
def export(
    model: nn.Module | None,
    path: str | os.PathLike[str],
    *,
    example_inputs: tuple[Any, ...] | None = None,
    graphs: Mapping[str, Call] | None = None,
    vectors: Mapping[str, Any] | None = None,
    bits: int | Mapping[str, int] = DEFAULT_BITS,
    dense_bits: int | None = None,
    labels: Labels | Mapping[str, Labels] | None = None,
    fields: Mapping[str, Fields] | None = None,
    mappings: Tensor | Mapping[str, Tensor] | None = None,
    exclude: Iterable[str] = (),
    tensors: bool = True,
    metadata: Mapping[str, str] | None = None,
) -> list[dict[str, Any]]:
    """Writes every embedding table in `model` to `path`, and returns each table's entry in the file.

    It reads nn.Embedding and nn.EmbeddingBag, their quantized forms, and TorchRec's float and quantized collections.
    A table has the name of its module, or of its TorchRec config. Where TorchRec manages collisions, its raw ids become
    its labels. The model is not changed, and the file appears whole or not at all.

    Args:
        example_inputs: Arguments for `forward`. With them the file also holds the model's graph, which `compile` from
            embag/ops runs. They are used to trace and to check the graph, and are not written.
        graphs: In place of `example_inputs`, several graphs by name. Each is a pair of a callable that uses the model,
            such as one of its modules or methods, and a tuple of example inputs. They share its tables and weights.
        vectors: More tables by name, each a matrix with a row for each id. With them, `model` may be None.
        bits: 8, 4, 2, 16 or 32, for every float table or by name (the others get 8). Quantized tables keep their rows.
        dense_bits: 16 or 8, to store the weights of the graph's linear layers in fewer bits.
        labels: A string or an integer for each id, by table name. A model with one table may give the list alone.
        fields: By table name, a dict of columns or a DataFrame. A column has a value for each id, and holds numbers,
            bools, strings or lists of strings, with None or NaN where there is no value.
        mappings: For a pruned table, the stored row of each id or -1. Given as `labels` is.
        exclude: Paths of modules that are not to become tables. Their state is saved as plain tensors.
        tensors: Whether to save the rest of the model's state dict as plain tensors. A graph keeps what it needs.
        metadata: Strings to keep in the file.

    Raises:
        ExportError: If the file could not give the model's own results. The message names the cause.
    """
    if model is None and (example_inputs is not None or graphs):
        raise ExportError("a graph needs the model that it uses; put several models in one nn.ModuleDict")
    if model is None and vectors is not None:
        model = nn.Module()
    if not isinstance(model, nn.Module):
        raise ExportError(
            f"model must be an nn.Module, got {type(model).__name__}; load a state dict into its model, "
            "or pass None and give matrices as `vectors`"
        )
    model = modules_by_path(model)[""]
    calls = checked_calls(model, example_inputs, graphs)
    metadata = checked_metadata({} if metadata is None else metadata)
    check_kind("path", path, str | os.PathLike, "a string or a Path")
    check_kind("exclude", exclude, Iterable, "a list of modules' paths")
    check_kind("tensors", tensors, bool, "True or False")
    check_dense_bits(dense_bits, bool(calls))
    with evaluating(model):
        own, owners = finding.find_tables(model, [exclude] if isinstance(exclude, str) else list(exclude), bool(calls))
        if graphs:
            own = finding.without_tied(model, own)
        state = finding.other_state(model, owners)
        if calls:
            state = finding.state_for_graph(state, own)
        stored = finding.plain_tensors(state) if tensors else {}
        # Even with tensors=False, a graph may store any of the state under its name.
        others = set(state if calls else stored)
        finding.resolve_name_clashes(own, others)
        tables = own + finding.vector_tables({} if vectors is None else vectors, others | {table.name for table in own})
        if not (tables or calls):
            raise ExportError(f"{type(model).__name__} has no nn.Embedding, nn.EmbeddingBag or TorchRec collection")
        if calls and (managed := [table.name for table in own if table.raw_ids is not None]):
            raise ExportError(
                f"a graph cannot look up the raw ids of the managed-collision tables {managed}; "
                "leave out example_inputs"
            )

        widths = table_widths(bits, tables)
        contents = Contents(stored, {*others, *widths}, has_graph=bool(calls))
        labels, mappings = by_table("labels", labels, tables), by_table("mappings", mappings, tables)
        fields = by_table("fields", fields, tables)
        for table in tables:
            with about(f"table {table.name!r}"):
                contents.add(table, *(option.get(table.name) for option in (widths, mappings, labels, fields)))
        if calls:
            store = capture(TableWeights(model, own, contents), calls, contents, state, dense_bits)
            stored |= store.tensors
            width = max(widths.values(), default=bits if isinstance(bits, int) else DEFAULT_BITS)
            for table in store.tables:
                with about(f"table {table.name!r}, which forward computes"):
                    contents.add(table, width)
        # A quantized table's rows may be the model's own memory.
        write_file(Path(path), stored, {**metadata, "embag": json.dumps(contents.manifest())})
    return contents.entries


def checked_calls(
    model: Callable[..., Any], example_inputs: tuple[Any, ...] | None, graphs: Mapping[str, Call] | None
) -> Mapping[str, Call]:
    """What to call for each graph, and with which arguments."""
    if example_inputs is not None and graphs is not None:
        raise ExportError("give example_inputs or graphs, not both; in graphs, forward is (model, example_inputs)")
    if example_inputs is not None:
        return {FORWARD: (model, example_inputs)}
    calls = {} if graphs is None else graphs
    check_kind("graphs", calls, Mapping, "a dict by name")
    for name, call in calls.items():
        if not isinstance(name, str):
            raise ExportError(f"graphs: a name must be a string, got {name!r}")
        if not (isinstance(call, tuple | list) and len(call) == 2 and callable(call[0]) and isinstance(call[1], tuple)):
            raise ExportError(f"graphs: {name!r} must be a pair of a callable and a tuple of its example inputs")
    return calls


def checked_metadata(metadata: Mapping[str, str]) -> Mapping[str, str]:
    check_kind("metadata", metadata, Mapping, "a dict of strings")
    if "embag" in metadata:
        raise ExportError("metadata: the key 'embag' is reserved for the list of tables")
    for key, value in metadata.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise ExportError(f"metadata: keys and values must be strings, got {key!r}: {value!r}")
    return metadata


def check_dense_bits(dense_bits: int | None, has_graph: bool) -> None:
    if dense_bits is not None and (not isinstance(dense_bits, int) or dense_bits not in (16, 8)):
        raise ExportError(f"dense_bits must be 16, 8 or None, got {dense_bits!r}")
    if dense_bits and not has_graph:
        raise ExportError("dense_bits applies to the layers of a graph, so it needs example_inputs or graphs")


def by_table(option: str, value: Any, tables: list[Table]) -> Mapping[str, Any]:
    names = [table.name for table in tables]
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        if not names:
            raise ExportError(f"{option}: the model has no table")
        if len(names) > 1:
            raise ExportError(f"{option} must be a dict by table name, since there are several: {names}")
        return {names[0]: value}
    for name in value:
        if name not in names:
            raise ExportError(f"{option}: no table is named {name!r}; the tables are {names}")
    return value


def table_widths(bits: int | Mapping[str, int], tables: list[Table]) -> dict[str, int]:
    named, default = (by_table("bits", bits, tables), DEFAULT_BITS) if isinstance(bits, Mapping) else ({}, bits)
    for width in (default, *named.values()):
        if not isinstance(width, int) or width not in FLOAT_TYPE:
            raise ExportError(f"bits must be 8, 4, 2, 16 or 32, got {width!r}")
    return {table.name: named.get(table.name, table.bits or default) for table in tables}
