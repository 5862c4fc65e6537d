"""A table's mapping and labels."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence, Set

import torch
from torch import Tensor

from .errors import ExportError
from .table import Table
from .tensors import cpu_copy

MAX_LABELS = 2**24


def id_tensors(table: Table, mapping: Tensor | None, labels: Sequence[str] | None) -> dict[str, Tensor]:
    """The table's mapping and labels, as the file stores them."""
    tensors = {}
    ids = len(table.rows)
    if mapping is not None:
        mapping = _checked_mapping(table, torch.as_tensor(mapping))
        if len(mapping) > 1 or mapping[0] != 0:  # To PyTorch, [0] alone means no mapping.
            tensors["mapping"], ids = mapping, len(mapping)
    elif table.needs_mapping:
        raise ExportError("it is pruned; pass the compressed_indices_mapping that you call it with in `mappings`")
    if labels is not None:
        tensors["labels"] = _encoded_labels(labels, ids)
    return tensors


def _checked_mapping(table: Table, mapping: Tensor) -> Tensor:
    if mapping.dim() != 1 or len(mapping) == 0 or mapping.dtype not in (torch.int32, torch.int64):
        raise ExportError(f"a mapping must list int32 or int64 rows, got {mapping.dtype} {list(mapping.shape)}")
    if "paddingIndex" in table.options:
        raise ExportError("its padding_idx is a row and not an id, so it cannot also take a mapping")
    outside = ((mapping < -1) | (mapping >= len(table.rows))).nonzero()
    if len(outside):
        at = int(outside[0])
        raise ExportError(f"mapping[{at}] must be -1 or a row below {len(table.rows)}, got {int(mapping[at])}")
    return cpu_copy(mapping, torch.int32)


def _encoded_labels(labels: Sequence[str], ids: int) -> Tensor:
    if isinstance(labels, str | Mapping | Set) or not isinstance(labels, Iterable):
        raise ExportError(f"labels must be a list in the order of the ids, got {type(labels).__name__}")
    if ids > MAX_LABELS:
        raise ExportError(f"it has {ids:,} ids, and at most {MAX_LABELS:,} can have labels")
    labels = list(labels)
    if len(labels) != ids:
        raise ExportError(f"expected {ids} labels, one for each id, got {len(labels)}")
    for at, label in enumerate(labels):
        if not isinstance(label, str):
            raise ExportError(f"labels[{at}] must be a string, got {label!r}")
    # UTF-8 has no lone surrogates, and Python's escape for one is JSON's too.
    text = json.dumps(labels, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")
    return torch.frombuffer(bytearray(text), dtype=torch.uint8)
