"""Turns columns of values into a table's fields, as docs/file-format.md specifies them."""

import math
import sys
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from .errors import ExportError, about, check_kind
from .labels import as_json, is_column, plain
from .limits import MAX_FIELDS

Fields = Mapping[str, Iterable[Any]]

MAX_EXACT_INTEGER = 2**53
NULL = -1


def field_parts(fields: Fields, ids: int) -> list[dict[str, Any]]:
    """Each field's entry in the manifest, with tensors where that has their names."""
    if not hasattr(fields, "columns"):
        check_kind("fields", fields, Mapping, "a dict of columns or a DataFrame")
    columns = list(fields.items())
    if len(columns) > MAX_FIELDS:
        raise ExportError(f"it has {len(columns)} fields, and the limit is {MAX_FIELDS}")
    entries: dict[str, dict[str, Any]] = {}
    for name, column in columns:
        if not isinstance(name, str) or name.startswith("$") or name in entries:
            raise ExportError(f"a field's name must be a string of its own that does not start with $, got {name!r}")
        with about(f"field {name!r}"):
            entries[name] = {"name": name, **_encoded_column(_values(column, ids))}
    return list(entries.values())


def _values(column: Any, ids: int) -> list[Any]:
    if not is_column(column) or getattr(column, "ndim", 1) != 1:
        raise ExportError(f"it must be a list with a value for each id, got {type(column).__name__}")
    # NumPy would give these as integers, in a unit that nothing records.
    if getattr(getattr(column, "dtype", None), "kind", None) in ("M", "m"):
        raise ExportError("it holds times; give them as numbers, such as seconds since 1970")
    values = column.tolist() if hasattr(column, "tolist") else list(column)
    if len(values) != ids:
        raise ExportError(f"expected {ids} values, one for each id, got {len(values)}")
    return [None if _is_missing(value) else value for value in map(plain, values)]


def _is_missing(value: object) -> bool:
    """pandas marks a missing value of any kind with NaN, or with its own NA."""
    return value is getattr(sys.modules.get("pandas"), "NA", None) or (isinstance(value, float) and math.isnan(value))


def _kind(value: Any, at: int) -> str:
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int) and abs(value) > MAX_EXACT_INTEGER:
        raise ExportError(f"row {at} has {value}, which JavaScript's numbers cannot hold; give it as a string")
    if isinstance(value, int | float):
        return "number"
    if isinstance(value, str):
        return "string"
    if is_column(value) and all(isinstance(item, str) for item in value):
        return "list"
    raise ExportError(f"row {at} must have a number, a bool, a string, a list of strings or None, got {value!r}")


def _encoded_column(values: list[Any]) -> dict[str, Any]:
    first_rows: dict[str, int] = {}
    for at, value in enumerate(values):
        if value is not None:
            first_rows.setdefault(_kind(value, at), at)
    if len(first_rows) > 1:
        found = " and ".join(f"row {at} has a {kind}" for kind, at in first_rows.items())
        raise ExportError(f"its values must be of one kind, but {found}")
    kind = next(iter(first_rows), "null")
    if kind == "number":
        return {"kind": kind, "values": _tensor(values, math.nan, torch.float64)}
    if kind in ("boolean", "null"):
        return {"kind": kind, "values": _tensor(values, NULL, torch.int8)}

    positions: dict[str, int] = {}

    def position(string: str) -> int:
        return positions.setdefault(plain(string), len(positions))

    if kind == "string":
        parts = {"values": _tensor([None if value is None else position(value) for value in values], NULL)}
    else:
        ends = accumulate(0 if value is None else len(value) for value in values)
        bounds = [None if value is None else (end - len(value), end) for value, end in zip(values, ends, strict=True)]
        items = [position(item) for value in values if value is not None for item in value]
        parts = {"values": _tensor(bounds, (NULL, NULL)), "items": _tensor(items, NULL)}
    strings, _ = as_json(list(positions), "strings")
    return {"kind": kind, **parts, "strings": torch.from_numpy(strings), "stringCount": len(positions)}


def _tensor(values: list[Any], null: Any, dtype: torch.dtype = torch.int32) -> Tensor:
    return torch.tensor([null if value is None else value for value in values], dtype=dtype, device="cpu")
