"""A table on its way from a module to the file, and the row formats of docs/file-format.md."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .errors import ExportError
from .limits import MAX_DIM, MAX_IDS, MAX_LOADED_BYTES
from .pytorch import cpu_copy

# In the order of the numbers that PyTorch's operators take.
POOLINGS = ("sum", "mean", "max")


@dataclass
class Table:
    name: str
    path: str  # Of the module that holds the rows.
    dim: int
    rows: Tensor  # Floats still to be packed if `bits` is None, and otherwise the tensor that the file stores.
    bits: int | None = None
    options: dict[str, Any] = field(default_factory=dict)  # Under their names in the file.
    renorm: tuple[float, float] | None = None  # max_norm and norm_type.
    needs_mapping: bool = False
    has_own_forward: bool = False  # Which a graph follows.
    collection: str | None = None  # The path of the TorchRec collection that it is in.
    tied: list[Table] = field(default_factory=list)  # Of other modules with these rows, which the file leaves out.
    raw_ids: Tensor | None = None  # Of each row, if TorchRec manages its collisions.
    forgotten: Tensor | None = None  # True for each row that has no raw id.

    def is_plain_weight(self) -> bool:
        """Whether `rows` are what the module looks up, in a memory of their own, so that any view of them is known."""
        is_alone = self.rows.is_contiguous() and self.rows.nbytes == self.rows.untyped_storage().nbytes()
        return self.bits is None and not self.renorm and is_alone


# Rows


# The type of a quantized row's scale and bias, which follow its codes, or of a float row's values.
FLOAT_TYPE = {8: torch.float32, 4: torch.float16, 2: torch.float16, 16: torch.float16, 32: torch.float32}
# The quantized widths, and their operators in torch.ops.quantized.
PACKERS = {8: "embedding_bag_byte_prepack", 4: "embedding_bag_4bit_prepack", 2: "embedding_bag_2bit_prepack"}


def fuse(codes: Tensor, scales_and_biases: Tensor, bits: int) -> Tensor:
    return torch.cat([codes, cpu_copy(scales_and_biases, FLOAT_TYPE[bits]).view(torch.uint8)], dim=1)


def pack(floats: Tensor, bits: int) -> Tensor:
    if bits not in PACKERS:
        return floats.to(FLOAT_TYPE[bits])
    dim = floats.shape[1]
    spare = -dim % (8 // bits)
    if not spare:
        return _pack_whole_bytes(floats, bits)
    # PyTorch packs only whole bytes. Repeating a column leaves each row's range, and so its codes, as they are.
    packed = _pack_whole_bytes(torch.cat([floats, floats[:, :1].expand(-1, spare)], dim=1), bits)
    packed[:, dim * bits // 8] &= 0xFF >> (spare * bits)
    return packed


def _pack_whole_bytes(floats: Tensor, bits: int) -> Tensor:
    """By PyTorch's operator while it has one, and otherwise by the same float32 steps."""
    if operator := getattr(getattr(torch.ops, "quantized", None), PACKERS[bits], None):
        return operator(floats)
    low, high = floats.aminmax(dim=1, keepdim=True)
    # A tensor, since PyTorch divides a plain number by multiplying with a reciprocal.
    top = torch.full_like(low, 2**bits - 1)
    if bits == 8:
        scale, inverse = (high - low) / top, top / (high - low + 1e-8)
    else:
        low = low.half().float()
        scale = ((high - low) / top).half().float()
        scale[scale == 0] = 1
        inverse = scale.reciprocal()
    codes = ((floats - low) * inverse).round().clamp(0, 2**bits - 1).to(torch.uint8)
    codes = (codes.unflatten(1, (-1, 8 // bits)) << _shifts(bits)).sum(dim=2, dtype=torch.uint8)
    return fuse(codes, torch.cat([scale, low], dim=1), bits)


def unpack(rows: Tensor, bits: int, dim: int) -> Tensor:
    if bits not in PACKERS:
        return rows.float()
    codes = (rows[:, : (dim * bits + 7) // 8, None] >> _shifts(bits)) & (2**bits - 1)
    scales, biases = floats_of(rows, bits).double().split(1, dim=1)
    return (codes.flatten(1)[:, :dim] * scales + biases).float()


def _shifts(bits: int) -> Tensor:
    """Where each of a byte's codes lies in it."""
    return torch.arange(0, 8, bits, dtype=torch.uint8, device="cpu")


def floats_of(rows: Tensor, bits: int) -> Tensor:
    """The floats in stored rows: their scales and biases, or their values."""
    if bits not in PACKERS:
        return rows
    return cpu_copy(rows[:, -2 * FLOAT_TYPE[bits].itemsize :]).view(FLOAT_TYPE[bits])


# Whole tables


# Float tables are converted this many values at a time, so that no second float copy is ever held.
CHUNK_VALUES = 2**20


def stored_rows(table: Table, bits: int) -> Tensor:
    if table.rows.numel() == 0:
        raise ExportError(f"it is empty: {len(table.rows)} rows of dim {table.dim}")
    if table.dim > MAX_DIM:
        raise ExportError(f"its dim is {table.dim}, and the limit is {MAX_DIM}")
    if len(table.rows) > MAX_IDS:
        raise ExportError(f"it has {len(table.rows):,} rows, and the limit is {MAX_IDS:,}; split it")
    if table.bits is None:
        return _pack_table(table, bits)
    if table.bits != bits:
        raise ExportError(f"it is already quantized to {table.bits} bits; export the float module to get {bits}")
    _check_finite(floats_of(table.rows, bits), 0, "decodes to NaN or infinity; quantize it again from finite weights")
    return table.rows


def is_loadable(rows: Tensor, mapping: Tensor | None) -> bool:
    """Whether `load` has room for stored rows, their mapping and a row of zeros. embag/remote reads any."""
    return rows.nbytes + rows[0].nbytes + (0 if mapping is None else mapping.nbytes) <= MAX_LOADED_BYTES


def _pack_table(table: Table, bits: int) -> Tensor:
    blank = pack(torch.zeros(1, table.dim, dtype=torch.float32, device="cpu"), bits)
    packed = blank.new_empty(len(table.rows), blank.shape[1])
    step = max(1, CHUNK_VALUES // table.dim)
    for start in range(0, len(packed), step):
        floats = cpu_copy(table.rows[start : start + step], torch.float32)
        _check_finite(floats, start, "holds NaN, infinity or a value beyond float32; repair it or set it to zero")
        if table.renorm:
            # The module shortens each row as it looks it up.
            torch.embedding_renorm_(floats, torch.arange(len(floats), device="cpu"), *table.renorm)
        chunk = pack(floats, bits)
        wider = 32 if bits == 8 else 8
        _check_finite(floats_of(chunk, bits), start, f"has values too large for {bits} bits; use bits={wider}")
        packed[start : start + step] = chunk
    return packed


def _check_finite(floats: Tensor, first_row: int, problem: str) -> None:
    # Both ends are NaN if any value is, and finding them is much quicker than testing every value.
    if not torch.stack(floats.aminmax()).isfinite().all():
        row = int(floats.isfinite().all(dim=1).logical_not().nonzero()[0])
        raise ExportError(f"row {first_row + row} {problem}")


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
