"""Finds what goes into the file: a model's tables, the rest of its state dict, and tables of plain matrices."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .errors import ExportError, about, check_kind
from .file import DTYPES
from .pytorch import clean_path, cpu_copy, is_dynamically_quantized, modules_by_path, storage_of, with_data
from .readers import exported_readers, known_readers, reader_for
from .tables import Table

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
                    table.collection = None if table.path == path else path
                    tables.append(table)
                owners.add(path)
    for path in exclude:
        if is_row_state(path, owners):
            raise ExportError(f"exclude: {path!r} is part of a collection, which is exported or excluded whole")
    return tables, owners


def without_tied(model: nn.Module, tables: list[Table]) -> list[Table]:
    """Of tables that are one module, or that share a weight and a padding id, it keeps the first."""
    modules = modules_by_path(model)
    firsts: dict[object, Table] = {}
    for table in tables:
        rows = (storage_of(table.rows), table.dim) if table.is_plain_weight() else modules[table.path]
        identity = (rows, table.options.get("paddingIndex")) if table.collection is None else table.path
        first = firsts.setdefault(identity, table)
        if first is not table:
            first.tied.append(table)
    return list(firsts.values())


def _splits(path: str) -> Iterator[tuple[str, str]]:
    """Every way to cut a dotted path into a parent and the rest: ("", "a.b"), ("a", "b"), ("a.b", "")."""
    parts = path.split(".")
    return ((".".join(parts[:cut]), ".".join(parts[cut:])) for cut in range(len(parts) + 1))


def is_row_state(path: str, owners: set[str]) -> bool:
    return any(parent in owners and ROW_STATE.match(rest) for parent, rest in _splits(path))


def resolve_name_clashes(tables: list[Table], plain: Collection[str]) -> None:
    """TorchRec's names are unique only within a collection. Where they clash, tables take their modules' paths."""
    names = [*plain, *(table.name for table in tables)]
    for table in tables:
        if names.count(table.name) > 1:
            table.name = table.path


# The rest of the state dict, which the file holds as plain tensors


def other_state(model: nn.Module, owners: set[str]) -> dict[str, Any]:
    """The state dict without the tables' rows."""
    state = {}
    modules = modules_by_path(model)
    for wrapped_key, value in model.state_dict().items():
        key = clean_path(wrapped_key)
        if is_row_state(key, owners) or isinstance(value, torch.dtype) or _is_placeholder(key, modules):
            continue
        parts = {key: value}
        layer = key.removesuffix("_packed_params._packed_params")
        if layer != key and isinstance(value, tuple) and len(value) == 2:  # A quantized Linear.
            parts = {f"{layer}weight": value[0], f"{layer}bias": value[1]}
        state |= {name: part for name, part in parts.items() if part is not None}
    return state


def state_for_graph(state: Mapping[str, Any], tables: Iterable[Table]) -> dict[str, Any]:
    """Leaves out weights that are tied to a table, which a graph reads from the table."""
    for name, value in state.items():
        if nn.parameter.is_lazy(value):  # A run would fill it at random.
            raise ExportError(f"tensor {name!r} is lazy and has no values yet; load the model's weights first")
    rows = {storage_of(table.rows) for table in tables if table.is_plain_weight()}
    return {
        name: value for name, value in state.items() if not (isinstance(value, Tensor) and storage_of(value) in rows)
    }


def plain_tensors(state: Mapping[str, Any]) -> dict[str, Tensor]:
    plain = {}
    for name, value in state.items():
        with about(f"tensor {name!r}", ". To leave such tensors out, pass tensors=False"):
            plain[name] = plain_tensor(value)
    return plain


def _is_placeholder(key: str, modules: Mapping[str, nn.Module]) -> bool:
    """A dynamically quantized layer gives floats, but inherits an output scale of 1 and a zero point of 0."""
    path, _, name = key.rpartition(".")
    return name in ("scale", "zero_point") and is_dynamically_quantized(modules.get(path))


def plain_tensor(value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise ExportError(f"it is a {type(value).__name__}, which safetensors cannot hold")
    tensor = with_data(value)
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if tensor.dtype not in DTYPES:
        raise ExportError(f"embag cannot read {tensor.dtype}")
    return cpu_copy(tensor)


# Plain matrices


def vector_tables(vectors: Mapping[str, Any], taken: Collection[str]) -> list[Table]:
    check_kind("vectors", vectors, Mapping, "a dict of matrices by table name")
    tables = []
    for name, matrix in vectors.items():
        if not isinstance(name, str) or name in taken:
            raise ExportError(
                f"vectors: a name must be a string that no table or tensor of the model has, got {name!r}"
            )
        with about(f"vectors: {name!r}"):
            rows = _matrix_rows(matrix)
        tables.append(Table(name, name, rows.shape[1], rows))
    return tables


def _matrix_rows(matrix: Any) -> Tensor:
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
