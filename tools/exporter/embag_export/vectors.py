"""Makes tables of plain matrices."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .errors import ExportError, about
from .table import Table
from .tensors import with_data


def vector_tables(vectors: Mapping[str, Any], taken: Collection[str]) -> list[Table]:
    if not isinstance(vectors, Mapping):
        raise ExportError(f"vectors must be a dict of matrices by table name, got {type(vectors).__name__}")
    tables = []
    for name, matrix in vectors.items():
        if not isinstance(name, str) or name in taken:
            raise ExportError(
                f"vectors: a name must be a string that no table or tensor of the model has, got {name!r}"
            )
        with about(f"vectors: {name!r}"):
            rows = _rows(matrix)
        tables.append(Table(name, name, rows.shape[1], rows))
    return tables


def _rows(matrix: Any) -> Tensor:
    rows = with_data(matrix) if isinstance(matrix, Tensor) else torch.from_numpy(_array(matrix))
    if rows.dim() != 2 or rows.is_complex():
        raise ExportError(f"it must be a matrix with a row for each id, got {rows.dtype} {list(rows.shape)}")
    return rows.dequantize() if rows.is_quantized else rows.to_dense()


def _array(matrix: Any) -> np.ndarray:
    try:
        array = np.asarray(matrix)
        # A pandas column holds each row as an object.
        array = np.asarray(array.tolist()) if array.dtype == object else array
    except (ValueError, RuntimeError, TypeError) as error:
        raise ExportError(f"it must be rows of one length: {error}") from None
    if array.dtype.kind not in "fiub":
        raise ExportError(f"it must be a dense matrix of numbers, got a {type(matrix).__name__} of {array.dtype}")
    # PyTorch shares an array's memory only if it is in this form.
    return np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "WRITEABLE"])
