"""Reads a table from the tensors that the file stores, never holding many of its rows as floats."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..packing import CHUNK_VALUES
from ..rows import unpack


@dataclass
class StoredRows:
    entry: Mapping[str, Any]
    tensors: Mapping[str, Tensor]

    @property
    def ids(self) -> range:
        return range(len(self.tensors[self.entry.get("mapping", self.entry["name"])]))

    def gather(self, ids: Tensor | range) -> Tensor:
        ids = torch.arange(ids.start, ids.stop) if isinstance(ids, range) else ids.cpu()
        if "mapping" not in self.entry:
            return self._unpacked(ids)
        rows = self.tensors[self.entry["mapping"]].index_select(0, ids)
        return self._unpacked(rows.clamp(min=0)) * (rows >= 0)[:, None]

    def _unpacked(self, rows: Tensor) -> Tensor:
        return unpack(self.tensors[self.entry["name"]].index_select(0, rows), self.entry["bits"], self.entry["dim"])

    def scores(self, queries: Tensor, ids: range) -> Tensor:
        result, step = queries.new_empty(*queries.shape[:-1], len(ids)), CHUNK_VALUES // self.entry["dim"]
        for start in range(0, len(ids), step):
            result[..., start : start + step] = queries @ self.gather(ids[start : start + step]).to(queries).T
        return result
