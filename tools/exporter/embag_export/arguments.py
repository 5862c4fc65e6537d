"""Checks the options of `export`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .errors import ExportError
from .rows import FLOAT_TYPE
from .table import Table

DEFAULT_BITS = 8
# The name of the graph that `example_inputs` gives.
FORWARD = "forward"

Call = tuple[Callable[..., Any], tuple[Any, ...]]


def checked_calls(
    model: Callable[..., Any], example_inputs: tuple[Any, ...] | None, graphs: Mapping[str, Call] | None
) -> Mapping[str, Call]:
    """What to call for each graph, and with which arguments."""
    if example_inputs is not None and graphs is not None:
        raise ExportError("give example_inputs or graphs, not both; in graphs, forward is (model, example_inputs)")
    calls = {FORWARD: (model, example_inputs)} if example_inputs is not None else {} if graphs is None else graphs
    if not isinstance(calls, Mapping):
        raise ExportError(f"graphs must be a dict by name, got {type(calls).__name__}")
    for name, call in calls.items():
        if not isinstance(name, str):
            raise ExportError(f"graphs: a name must be a string, got {name!r}")
        if not (isinstance(call, tuple | list) and len(call) == 2 and callable(call[0])):
            raise ExportError(f"graphs: {name!r} must be a pair of a callable and a tuple of its example inputs")
    return calls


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
        raise ExportError("dense_bits applies to the layers of a graph, so it needs example_inputs or graphs")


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
