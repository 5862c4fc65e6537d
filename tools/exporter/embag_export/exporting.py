"""The steps of an export, in order."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .arguments import DEFAULT_BITS, by_table, check_dense_bits, checked_metadata, table_widths
from .errors import ExportError, about
from .file import free_name, write_file
from .finding import find_tables, settle_names
from .graphs.capture import capture
from .ids import id_tensors
from .labels import Labels
from .modes import evaluating
from .modules import modules_by_path
from .packing import is_loadable, stored_rows
from .state import other_state, plain_tensors, state_for_graph


@torch.inference_mode(False)
@torch.no_grad()
def export(
    model: nn.Module,
    path: str | os.PathLike[str],
    *,
    example_inputs: tuple[Any, ...] | None = None,
    bits: int | Mapping[str, int] = DEFAULT_BITS,
    dense_bits: int | None = None,
    labels: Labels | Mapping[str, Labels] | None = None,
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
        bits: 8, 4, 2, 16 or 32, for every float table or by name (the others get 8). Quantized tables keep their rows.
        dense_bits: 16 or 8, to store the weights of the graph's linear layers in fewer bits.
        labels: A string or an integer for each id, by table name. A model with one table may give the list alone.
        mappings: For a pruned table, the stored row of each id or -1. Given as `labels` is.
        exclude: Paths of modules that are not to become tables. Their state is saved as plain tensors.
        tensors: Whether to save the rest of the model's state dict as plain tensors. A graph keeps what it needs.
        metadata: Strings to keep in the file.

    Raises:
        ExportError: If the file could not give the model's own results. The message names the cause.
    """
    if not isinstance(model, nn.Module):
        raise ExportError(f"model must be an nn.Module, got {type(model).__name__}; load a state dict into its model")
    model = modules_by_path(model)[""]
    metadata = checked_metadata(metadata or {})
    check_dense_bits(dense_bits, example_inputs is not None)
    exclude = [exclude] if isinstance(exclude, str) else list(exclude)
    with evaluating(model):
        manifest, stored = _contents(model, example_inputs, bits, dense_bits, labels, mappings, exclude, tensors)
        # A quantized table's rows may be the model's own memory.
        write_file(Path(path), stored, {**metadata, "embag": json.dumps(manifest)})
    return manifest["tables"]


def _contents(
    model: nn.Module,
    example_inputs: tuple[Any, ...] | None,
    bits: int | Mapping[str, int],
    dense_bits: int | None,
    labels: Labels | Mapping[str, Labels] | None,
    mappings: Tensor | Mapping[str, Tensor] | None,
    exclude: list[str],
    tensors: bool,
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The file's manifest and tensors."""
    has_graph = example_inputs is not None
    tables, owners = find_tables(model, exclude, has_graph)
    if not (tables or has_graph):
        raise ExportError(f"{type(model).__name__} has no nn.Embedding, nn.EmbeddingBag or TorchRec collection")
    if has_graph and (managed := [table.name for table in tables if table.raw_ids is not None]):
        raise ExportError(
            f"a graph cannot look up the raw ids of the managed-collision tables {managed}; leave out example_inputs"
        )
    state = other_state(model, owners)
    state = state_for_graph(state, tables) if has_graph else state
    stored = plain_tensors(state) if tensors else {}
    settle_names(tables, state if has_graph else stored)
    widths = table_widths(bits, tables)
    labels = by_table("labels", labels, tables)
    mappings = by_table("mappings", mappings, tables)

    for table in tables:
        with about(f"table {table.name!r}"):
            stored[table.name] = stored_rows(table, widths[table.name])

    entries, indexes = [], {}
    for table in tables:
        entry = {"name": table.name, "bits": widths[table.name], "dim": table.dim, **table.options}
        with about(f"table {table.name!r}"):
            for role, tensor in id_tensors(table, mappings.get(table.name), labels.get(table.name)).items():
                entry[role] = free_name(f"{table.name}.{role}", stored)
                stored[entry[role]] = tensor
            if not is_loadable(stored[table.name], stored.get(entry.get("mapping"))):
                _report_too_large(table.name, stored[table.name].nbytes, has_graph)
        if "index" in entry:
            indexes[table.name] = entry.pop("index")
        entries.append(entry)

    is_new = has_graph or any(_needs_version_2(entry, stored) for entry in entries)
    manifest = {"version": 2 if is_new else 1, "tables": entries}
    if indexes:
        manifest["indexes"] = indexes
    if has_graph:
        manifest["graph"], store = capture(model, example_inputs, tables, entries, stored, state, dense_bits)
        stored |= store.tensors
        width = max(widths.values(), default=bits if isinstance(bits, int) else DEFAULT_BITS)
        for table in store.tables:
            with about(f"table {table.name!r}, which forward computes"):
                stored[table.name] = stored_rows(table, width)
                if not is_loadable(stored[table.name], None):
                    _report_too_large(table.name, stored[table.name].nbytes, has_graph)
            entries.append({"name": table.name, "bits": width, "dim": table.dim})
    return manifest, stored


def _report_too_large(name: str, size: int, has_graph: bool) -> None:
    problem = f"it takes {size:,} bytes, and `load` has room for a table of a little under 4 GiB"
    if has_graph:
        raise ExportError(f"{problem}, so its graph could not run; use fewer bits, or leave out example_inputs")
    # Two of the levels are the decorators of `export`.
    warnings.warn(f"table {name!r}: {problem}. Read this file with embag/remote.", stacklevel=6)


def _needs_version_2(entry: Mapping[str, Any], stored: Mapping[str, Tensor]) -> bool:
    has_integer_labels = "labels" in entry and stored[entry["labels"]].dtype != torch.uint8
    return has_integer_labels or "weighted" in entry or "forgotten" in entry
