"""What a file is to hold, and the writing of it, whole or not at all."""

import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from .errors import ExportError, failing_as
from .fields import Fields, field_parts
from .labels import Labels, label_tensors
from .pytorch import cpu_copy
from .tables import Table, is_loadable, stored_rows

# The types that a file can hold, by their names in it.
DTYPES = {
    **{torch.float64: "F64", torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"},
    **{torch.int64: "I64", torch.int32: "I32", torch.int16: "I16", torch.int8: "I8"},
    **{torch.uint64: "U64", torch.uint32: "U32", torch.uint16: "U16", torch.uint8: "U8"},
    **{torch.float8_e4m3fn: "F8_E4M3", torch.float8_e5m2: "F8_E5M2", torch.bool: "BOOL"},
}


# The name of the graph that `example_inputs` gives.
FORWARD = "forward"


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
        """The oldest version of the format that can hold all of this."""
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


def id_tensors(table: Table, mapping: Tensor | None, labels: Labels | None) -> dict[str, Tensor]:
    """The table's mapping and labels, as the file stores them."""
    tensors = {}
    ids = len(table.rows)
    if table.raw_ids is not None:
        if mapping is not None or labels is not None:
            raise ExportError("its raw ids are its labels, so it takes neither `labels` nor `mappings`")
        return label_tensors(table.raw_ids, ids, table.forgotten)
    if mapping is not None:
        mapping = _checked_mapping(table, mapping)
        if len(mapping) > 1 or mapping[0] != 0:  # To PyTorch, [0] alone means no mapping.
            tensors["mapping"], ids = mapping, len(mapping)
    elif table.needs_mapping:
        raise ExportError("it is pruned; pass the compressed_indices_mapping that you call it with in `mappings`")
    if labels is not None:
        tensors |= label_tensors(labels, ids)
    return tensors


def _checked_mapping(table: Table, rows: Tensor | Sequence[int]) -> Tensor:
    with failing_as("a mapping must be a list of rows"):
        mapping = torch.as_tensor(rows)
    if mapping.dim() != 1 or len(mapping) == 0 or mapping.dtype not in (torch.int32, torch.int64):
        raise ExportError(f"a mapping must list int32 or int64 rows, got {mapping.dtype} {list(mapping.shape)}")
    if "paddingIndex" in table.options:
        raise ExportError("its padding_idx is a row and not an id, so it cannot also take a mapping")
    outside = ((mapping < -1) | (mapping >= len(table.rows))).nonzero()
    if len(outside):
        at = int(outside[0])
        raise ExportError(f"mapping[{at}] must be -1 or a row below {len(table.rows)}, got {int(mapping[at])}")
    return cpu_copy(mapping, torch.int32)


def free_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def write_file(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    if "__metadata__" in tensors:
        raise ExportError("safetensors reserves the name '__metadata__'; rename that module or tensor")
    target = path.resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise ExportError(f"path must name a file in an existing folder, got {str(path)!r}")
    with tempfile.TemporaryDirectory(prefix=".embag-", dir=target.parent) as folder:
        draft, ordinary = Path(folder, "draft"), Path(folder, "ordinary")
        with draft.open("wb") as file:
            _write_safetensors(file, tensors, metadata)
            file.flush()
            os.fsync(file.fileno())
        # Keep the permissions of the file that is replaced, or take those of any new file.
        ordinary.touch()
        shutil.copymode(target if target.exists() else ordinary, draft)
        draft.replace(target)


def _write_safetensors(file: BinaryIO, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    """Writes from the tensors' own memory. The safetensors package would first copy them all."""
    # Wider types go first and the header is padded, so that every tensor is aligned.
    names = sorted(tensors, key=lambda name: (-tensors[name].itemsize, name))
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name in names:
        tensor = tensors[name]
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": DTYPES[tensor.dtype], "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        flat = tensors[name].contiguous()
        file.write(flat.as_strided([flat.numel()], [1]).view(torch.uint8).numpy().data)
