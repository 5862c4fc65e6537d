"""Packs a whole table, and checks that embag can read it."""

from __future__ import annotations

import torch
from torch import Tensor

from .errors import ExportError
from .limits import MAX_DIM, MAX_IDS, MAX_LOADED_BYTES
from .rows import floats_of, pack
from .table import Table
from .tensors import cpu_copy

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
