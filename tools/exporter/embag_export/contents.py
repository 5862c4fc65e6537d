"""What a file is to hold: its tensors, and the manifest that describes them."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .arguments import FORWARD
from .errors import ExportError
from .fields import Fields, field_parts
from .file import free_name
from .ids import id_tensors
from .labels import Labels
from .packing import is_loadable, stored_rows
from .table import Table


@dataclass
class Contents:
    tensors: dict[str, Tensor]
    taken: set[str]  # Names, including those of the tables and tensors that may still come.
    has_graph: bool
    entries: list[dict[str, Any]] = field(default_factory=list)
    indexes: dict[str, str] = field(default_factory=dict)
    graphs: dict[str, Any] = field(default_factory=dict)

    def add(
        self,
        table: Table,
        bits: int,
        mapping: Tensor | None = None,
        labels: Labels | None = None,
        fields: Fields | None = None,
    ) -> None:
        rows = self.tensors[table.name] = stored_rows(table, bits)
        parts = id_tensors(table, mapping, labels)
        if not is_loadable(rows, parts.get("mapping")):
            self._report_too_large(table.name, rows.nbytes)
        entry = {"name": table.name, "bits": bits, "dim": table.dim, **table.options, **self._named(table.name, parts)}
        if "index" in entry:
            self.indexes[table.name] = entry.pop("index")
        if fields is not None and (columns := field_parts(fields, len(parts.get("mapping", rows)))):
            entry["fields"] = [self._named(f"{table.name}.fields.{at}", column) for at, column in enumerate(columns)]
        self.entries.append(entry)

    def manifest(self) -> dict[str, Any]:
        manifest = {"version": self._version(), "tables": self.entries}
        if self.indexes:
            manifest["indexes"] = self.indexes
        if self._has_named_graphs():
            manifest["graphs"] = self.graphs
        elif self.graphs:
            manifest["graph"] = self.graphs[FORWARD]
        return manifest

    def _named(self, prefix: str, parts: dict[str, Any]) -> dict[str, Any]:
        """Stores the parts that are tensors, and gives their names in their places."""
        named = dict(parts)
        for role, part in parts.items():
            if isinstance(part, Tensor):
                named[role] = free_name(f"{prefix}.{role}", self.taken)
                self.taken.add(named[role])
                self.tensors[named[role]] = part
        return named

    def _has_named_graphs(self) -> bool:
        return any(name != FORWARD for name in self.graphs)

    def _version(self) -> int:
        """The oldest whose readers understand all of the file."""
        keys = {key for entry in self.entries for key in entry}
        if "fields" in keys or self._has_named_graphs():
            return 3
        labels = [self.tensors[entry["labels"]] for entry in self.entries if "labels" in entry]
        has_integer_labels = any(tensor.dtype != torch.uint8 for tensor in labels)
        return 2 if self.graphs or has_integer_labels or keys & {"weighted", "forgotten"} else 1

    def _report_too_large(self, name: str, size: int) -> None:
        problem = f"it takes {size:,} bytes, and `load` has room for a table of a little under 4 GiB"
        if self.has_graph:
            raise ExportError(f"{problem}, so its graph could not run; use fewer bits, or leave out example_inputs")
        # Two of the levels are the decorators of `export`.
        warnings.warn(f"table {name!r}: {problem}. Read this file with embag/remote.", stacklevel=6)
