"""Checks the options of `export`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .errors import ExportError
from .rows import FLOAT_TYPE
from .table import Table

DEFAULT_BITS = 8


def checked_metadata(metadata: Mapping[str, str]) -> Mapping[str, str]:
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
        raise ExportError("dense_bits applies to the layers of a graph, so it needs example_inputs")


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
