"""Finds a model's tables, and names them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from torch import nn

from .errors import ExportError, about
from .modules import modules_by_path
from .readers import exported_readers, known_readers, reader_for
from .table import Table
from .tensors import storage_of

# The state that an embedding module or a collection keeps its rows and their ids in, in each of their forms.
ROW_STATE = re.compile(
    r"(weight(_orig|_mask|_g|_v)?|parametrizations\.weight|_packed_params|embedding_bags|embeddings|tbes"
    r"|_embedding_module|_managed_collision_collection)(\.|$)"
)


def find_tables(model: nn.Module, exclude: Collection[str], has_graph: bool) -> tuple[list[Table], set[str]]:
    """The model's tables in order, and the paths of the modules that they came from."""
    modules = modules_by_path(model)
    for path in exclude:
        if path not in modules:
            raise ExportError(f"exclude: the model has no module {path!r}")

    readers, looked_up = known_readers(), exported_readers(modules)
    tables: list[Table] = []
    owners: set[str] = set()
    for path, module in modules.items():
        if any(parent in exclude for parent, _ in _splits(path)) or is_row_state(path, owners):
            continue
        advice = f". To go on without this table, pass exclude=[{path!r}]"
        with about(f"module {path!r}", advice) if path else about("the model"):
            if read := reader_for(module, readers, has_graph) or looked_up.get(path):
                for table in read(path, module):
                    table.owner = path
                    tables.append(table)
                owners.add(path)
    for path in exclude:
        if is_row_state(path, owners):
            raise ExportError(f"exclude: {path!r} is part of a collection, which is exported or excluded whole")
    return tables, owners


def without_twins(model: nn.Module, tables: list[Table]) -> list[Table]:
    """Of tables that are one module, or that share a weight and a padding id, the first stands for all."""
    modules = modules_by_path(model)
    firsts: dict[object, Table] = {}
    for table in tables:
        rows = (storage_of(table.rows), table.dim) if table.is_plain_weight() else modules[table.path]
        is_in_collection = table.owner != table.path
        first = firsts.setdefault(table.path if is_in_collection else (rows, table.options.get("paddingIndex")), table)
        if first is not table:
            first.twins.append(table)
    return list(firsts.values())


def _splits(path: str) -> Iterator[tuple[str, str]]:
    """Every way to cut a dotted path into a parent and the rest: ("", "a.b"), ("a", "b"), ("a.b", "")."""
    parts = path.split(".")
    return ((".".join(parts[:cut]), ".".join(parts[cut:])) for cut in range(len(parts) + 1))


def is_row_state(path: str, owners: set[str]) -> bool:
    return any(parent in owners and ROW_STATE.match(rest) for parent, rest in _splits(path))


def settle_names(tables: list[Table], plain: Collection[str]) -> None:
    """TorchRec's names are unique only within a collection. Where they clash, tables take their modules' paths."""
    names = [*plain, *(table.name for table in tables)]
    for table in tables:
        if names.count(table.name) > 1:
            table.name = table.path
