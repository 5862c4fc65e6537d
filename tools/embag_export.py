"""Writes the embedding tables of a PyTorch model as an embag file.

    from embag_export import export

    export(model, "model.safetensors", bits=4)

This file stands alone: copy it beside your code. It needs torch and safetensors: pip install "safetensors[torch]".
"""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.ao.nn import quantized
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.weight_norm import WeightNorm

__all__ = ["ExportError", "export"]

DEFAULT_BITS = 8
# What embag can load.
MAX_TABLE_BYTES = 2**32 - 1
MAX_DIM = 65536
MAX_LABELS = 2**24
# Float tables are converted this many values at a time, so that no second float copy is ever held.
CHUNK_VALUES = 2**20

PREPACK = {
    8: torch.ops.quantized.embedding_bag_byte_prepack,
    4: torch.ops.quantized.embedding_bag_4bit_prepack,
    2: torch.ops.quantized.embedding_bag_2bit_prepack,
}
# The type of a quantized row's scale and bias, which follow its codes, or of a float row's values.
FLOAT_TYPE = {8: torch.float32, 4: torch.float16, 2: torch.float16, 16: torch.float16, 32: torch.float32}
TORCHREC_BITS = {"INT8": 8, "INT4": 4, "INT2": 2, "FP16": 16, "FP32": 32}
PLAIN_TYPES = {
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool),
    *(torch.uint64, torch.uint32, torch.uint16),
}

# The state that an embedding module or a collection keeps its rows in, in each of their forms.
ROW_STATE = re.compile(
    r"(weight(_orig|_mask|_g|_v)?|parametrizations\.weight|_packed_params|embedding_bags|embeddings|tbes)(\.|$)"
)
# Classes that hold tables in shards or caches, or that change ids or weights before they look them up.
FOREIGN_TABLES = re.compile(r"(torchrec|fbgemm_gpu)\..*\.\w*(Embedding(Bag)?Collection|TableBatchedEmbedding)\w*")


class ExportError(ValueError):
    """The model or an argument cannot be exported faithfully. Nothing was written."""


@dataclass
class _Table:
    name: str
    path: str  # Of the module that holds the rows.
    dim: int
    rows: Tensor  # Floats still to be packed if `bits` is None, and otherwise the tensor that the file stores.
    bits: int | None = None
    options: dict[str, Any] = field(default_factory=dict)  # Under their names in the file.
    renorm: tuple[float, float] | None = None  # max_norm and norm_type.
    needs_mapping: bool = False


@torch.no_grad()
def export(
    model: nn.Module,
    path: str | os.PathLike[str],
    *,
    bits: int | Mapping[str, int] = DEFAULT_BITS,
    labels: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    mappings: Tensor | Mapping[str, Tensor] | None = None,
    exclude: Iterable[str] = (),
    tensors: bool = True,
    metadata: Mapping[str, str] | None = None,
) -> list[dict[str, Any]]:
    """Writes every embedding table in `model` to `path`, and returns each table's entry in the file.

    It reads nn.Embedding and nn.EmbeddingBag, their quantized forms, and TorchRec's float and quantized collections.
    A table has the name of its module, or of its TorchRec config. The model is not changed, and the file appears
    whole or not at all.

    Args:
        bits: 8, 4, 2, 16 or 32, for every float table or by name (the others get 8). Quantized tables keep their rows.
        labels: A string for each id, by table name. A model with one table may give the list alone.
        mappings: For a pruned table, the stored row of each id or -1. Given as `labels` is.
        exclude: Paths of modules that are not to become tables. Their state is saved as plain tensors.
        tensors: Whether to save the rest of the model's state dict as plain tensors.
        metadata: Strings to keep in the file.

    Raises:
        ExportError: If the file could not give the model's own results. The message names the cause.
    """
    if not isinstance(model, nn.Module):
        raise ExportError(f"model must be an nn.Module, got {type(model).__name__}; load a state dict into its model")
    model = _modules(model)[""]
    metadata = _checked_metadata(metadata or {})
    with _evaluating(model):
        tables, owners = _find_tables(model, [exclude] if isinstance(exclude, str) else list(exclude))
    stored = _plain_tensors(model, owners) if tensors else {}
    _settle_names(tables, stored)
    widths = _widths(bits, tables)
    labels = _by_table("labels", labels, tables)
    mappings = _by_table("mappings", mappings, tables)

    for table in tables:
        with _about(f"table {table.name!r}"):
            stored[table.name] = _stored_rows(table, widths[table.name])

    entries = []
    for table in tables:
        entry = {"name": table.name, "bits": widths[table.name], "dim": table.dim, **table.options}
        with _about(f"table {table.name!r}"):
            for role, tensor in _id_tensors(table, mappings.get(table.name), labels.get(table.name)).items():
                entry[role] = _free_name(f"{table.name}.{role}", stored)
                stored[entry[role]] = tensor
        entries.append(entry)

    # A reader of version 1 would ignore `weighted`, and so give other results than the model.
    version = 2 if any("weighted" in entry for entry in entries) else 1
    _write(Path(path), stored, {**metadata, "embag": json.dumps({"version": version, "tables": entries})})
    return entries


# Arguments


@contextmanager
def _about(subject: str, advice: str = "") -> Iterator[None]:
    """Says what an error is about."""
    try:
        yield
    except ExportError as error:
        raise ExportError(f"{subject}: {error}{advice}") from None


def _checked_metadata(metadata: Mapping[str, str]) -> Mapping[str, str]:
    if "embag" in metadata:
        raise ExportError("metadata: the key 'embag' is reserved for the list of tables")
    for key, value in metadata.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise ExportError(f"metadata: keys and values must be strings, got {key!r}: {value!r}")
    return metadata


def _by_table(option: str, value: Any, tables: list[_Table]) -> Mapping[str, Any]:
    names = [table.name for table in tables]
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        if len(names) > 1:
            raise ExportError(f"{option} must be a dict by table name, since there are several: {names}")
        return {names[0]: value}
    for name in value:
        if name not in names:
            raise ExportError(f"{option}: no table is named {name!r}; the tables are {names}")
    return value


def _widths(bits: int | Mapping[str, int], tables: list[_Table]) -> dict[str, int]:
    named, default = (_by_table("bits", bits, tables), DEFAULT_BITS) if isinstance(bits, Mapping) else ({}, bits)
    for width in (default, *named.values()):
        if not isinstance(width, int) or width not in FLOAT_TYPE:
            raise ExportError(f"bits must be 8, 4, 2, 16 or 32, got {width!r}")
    return {table.name: named.get(table.name, table.bits or default) for table in tables}


# Finding tables


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    """In training, a parametrization may drop weights at random, or update its own state, whenever it is read."""
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


def _clean(path: str) -> str:
    """A module's or tensor's path without the wrappers of torch.compile."""
    return ".".join(part for part in path.split(".") if part != "_orig_mod")


def _modules(model: nn.Module) -> dict[str, nn.Module]:
    """Every module by its clean path. A compiled module comes after its wrapper, and so takes its place."""
    return {_clean(path): module for path, module in model.named_modules(remove_duplicate=False)}


def _find_tables(model: nn.Module, exclude: Collection[str]) -> tuple[list[_Table], set[str]]:
    """The model's tables in order, and the paths of the modules that they came from."""
    modules = _modules(model)
    for path in exclude:
        if path not in modules:
            raise ExportError(f"exclude: the model has no module {path!r}")

    readers = _readers()
    tables: list[_Table] = []
    owners: set[str] = set()
    for path, module in modules.items():
        if any(parent in exclude for parent, _ in _splits(path)) or _is_row_state(path, owners):
            continue
        advice = f". To go on without this table, pass exclude=[{path!r}]"
        with _about(f"module {path!r}", advice) if path else _about("the model"):
            if read := _reader_for(module, readers):
                tables += read(path, module)
                owners.add(path)
    for path in exclude:
        if _is_row_state(path, owners):
            raise ExportError(f"exclude: {path!r} is part of a collection, which is exported or excluded whole")
    if not tables:
        raise ExportError(f"{type(model).__name__} has no nn.Embedding, nn.EmbeddingBag or TorchRec collection")
    return tables, owners


def _splits(path: str) -> Iterator[tuple[str, str]]:
    """Every way to cut a dotted path into a parent and the rest: ("", "a.b"), ("a", "b"), ("a.b", "")."""
    parts = path.split(".")
    return ((".".join(parts[:cut]), ".".join(parts[cut:])) for cut in range(len(parts) + 1))


def _is_row_state(path: str, owners: set[str]) -> bool:
    return any(parent in owners and ROW_STATE.match(rest) for parent, rest in _splits(path))


_Reader = Callable[[str, Any], Iterable[_Table]]


def _readers() -> dict[type[nn.Module], _Reader]:
    """The reader of each known class, subclasses first."""
    readers: dict[type[nn.Module], _Reader] = {
        nn.Embedding: _read_float,
        nn.EmbeddingBag: _read_float,
        quantized.EmbeddingBag: _read_quantized,
        quantized.Embedding: _read_quantized,
    }
    # A model can only hold TorchRec's classes if they are already imported.
    for source in ("torchrec.modules.embedding_modules", "torchrec.quant.embedding_modules"):
        if library := sys.modules.get(source):
            readers[library.EmbeddingBagCollection] = readers[library.EmbeddingCollection] = _read_collection
    return readers


def _reader_for(module: nn.Module, readers: dict[type[nn.Module], _Reader]) -> _Reader | None:
    """None for a module that is no table. One whose output may be more than its rows is refused."""
    kind = type(module)
    for known, read in readers.items():
        if isinstance(module, known):
            if kind.forward is not known.forward or kind.__call__ is not known.__call__ or "forward" in vars(module):
                raise ExportError(f"{kind.__name__} has a forward() of its own, so its rows may not be its output")
            _run_weight_hooks(module)
            return read
    if any(FOREIGN_TABLES.fullmatch(f"{base.__module__}.{base.__name__}") for base in kind.__mro__):
        raise ExportError(
            f"{kind.__name__} is not a plain TorchRec collection; put its weights in one, and export that"
        )
    if isinstance(module, torch.jit.ScriptModule) and "Embedding" in module.original_name:
        raise ExportError("TorchScript modules cannot be read; export the model before it is scripted or traced")
    return None


def _run_weight_hooks(module: nn.Module) -> None:
    """Pruning and weight_norm compute `weight` before each call, so it is stale after training or loading."""
    hooks = module._forward_pre_hooks.values()
    if module._forward_hooks or not all(isinstance(hook, BasePruningMethod | WeightNorm) for hook in hooks):
        raise ExportError("it has a forward hook, so its rows may not be its output; remove the hook first")
    for hook in hooks:
        hook(module, ())


def _settle_names(tables: list[_Table], plain: Collection[str]) -> None:
    """TorchRec's names are unique only within a collection. Where they clash, tables take their modules' paths."""
    names = [*plain, *(table.name for table in tables)]
    for table in tables:
        if names.count(table.name) > 1:
            table.name = table.path


# Reading modules


def _read_float(path: str, module: nn.Embedding | nn.EmbeddingBag) -> Iterator[_Table]:
    weight = _with_data(module.weight)
    if not weight.is_floating_point():
        raise ExportError(f"its weight must hold floats, got {weight.dtype}")
    table = _Table(path or "weight", path, weight.shape[1], weight)
    if isinstance(module, nn.EmbeddingBag):
        table.options["pooling"] = module.mode
    if module.padding_idx is not None:
        table.options["paddingIndex"] = int(module.padding_idx) % len(weight)
    if module.max_norm is not None:
        table.renorm = (module.max_norm, module.norm_type)
    yield table


def _read_quantized(path: str, module: quantized.Embedding) -> Iterator[_Table]:
    weight = module.weight()
    count, dim = weight.shape
    if dim != module.embedding_dim:
        raise ExportError(f"PyTorch garbles 4-bit rows of odd dim {module.embedding_dim}; export the float module")
    # The module's own `dtype` says 8 bits even when from_float gave it 4.
    bits = 4 if weight.dtype == torch.quint4x2 else 8
    scales = weight.q_per_channel_scales().float()
    biases = -scales * weight.q_per_channel_zero_points().float()
    rows = _fuse(weight.int_repr().reshape(count, dim * bits // 8), torch.stack([scales, biases], dim=1), bits)

    table = _Table(path or "weight", path, dim, rows, bits)
    if isinstance(module, quantized.EmbeddingBag):
        table.options["pooling"] = "sum"
        table.needs_mapping = module.pruned_weights
        if module.mode != "sum":
            warnings.warn(
                f"table {table.name!r}: a quantized EmbeddingBag sums in spite of mode={module.mode!r}, and so will "
                "this table. Export the float module to keep the mode.",
                stacklevel=5,
            )
    yield table


def _read_collection(path: str, collection: Any) -> Iterator[_Table]:
    pooled = hasattr(collection, "embedding_bags")
    attribute = "embedding_bags" if pooled else "embeddings"
    for config in collection.embedding_bag_configs() if pooled else collection.embedding_configs():
        holder = getattr(collection, attribute)[config.name]
        holder_path = f"{path}.{attribute}.{config.name}".removeprefix(".")
        if getattr(config, "use_virtual_table", False):
            raise ExportError(f"{config.name!r} is a virtual table, whose ids are not row numbers")
        if holder.weight.dtype == torch.uint8:
            table = _read_torchrec_rows(holder_path, holder, config)
        else:
            _run_weight_hooks(holder)
            (table,) = _read_float(holder_path, holder)
        if len(set(config.feature_names)) < len(config.feature_names):
            raise ExportError(f"{config.name!r} lists a feature twice: {config.feature_names}")
        table.name = config.name
        table.options["features"] = list(config.feature_names) or [config.name]
        if pooled:
            table.options["pooling"] = config.pooling.name.lower()
            table.options["weighted"] = bool(collection.is_weighted())
        yield table


def _read_torchrec_rows(path: str, holder: nn.Module, config: Any) -> _Table:
    """A fused row is an f16 scale and bias, codes, then padding. Split rows and float rows start with their values."""
    bits = TORCHREC_BITS.get(config.data_type.name)
    if bits is None:
        raise ExportError(f"{config.name!r} holds {config.data_type.name}, for which embag has no rows")
    data = _with_data(holder.weight.view(torch.uint8)).cpu()  # The view unwraps a 4- or 2-bit tensor.
    size = (config.embedding_dim * bits + 7) // 8
    if bits not in PREPACK:
        rows = _copy(data[:, :size]).view(FLOAT_TYPE[bits])
    elif hasattr(holder, "weight_qscale"):
        rows = _fuse(data[:, :size], torch.cat([holder.weight_qscale, holder.weight_qbias], dim=1).cpu(), bits)
    else:
        rows = _fuse(data[:, 4 : 4 + size], _copy(data[:, :4]).view(torch.float16), bits)
    return _Table(config.name, path, config.embedding_dim, rows, bits)


def _with_data(tensor: Tensor) -> Tensor:
    if nn.parameter.is_lazy(tensor) or tensor.is_meta:
        raise ExportError("it has no values yet (it is lazy, or on the meta device); load its weights first")
    if type(tensor.detach()) is not Tensor:
        raise ExportError(f"it is a {type(tensor).__name__}; convert it to an ordinary, whole tensor first")
    return tensor.detach()


def _copy(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return torch.empty(tensor.shape, dtype=dtype or tensor.dtype, device="cpu").copy_(tensor)


# Rows


def _fuse(codes: Tensor, scales_and_biases: Tensor, bits: int) -> Tensor:
    return torch.cat([codes, _copy(scales_and_biases, FLOAT_TYPE[bits]).view(torch.uint8)], dim=1)


def _stored_rows(table: _Table, bits: int) -> Tensor:
    if table.rows.numel() == 0:
        raise ExportError(f"it is empty: {len(table.rows)} rows of dim {table.dim}")
    if table.dim > MAX_DIM:
        raise ExportError(f"its dim is {table.dim}, and the limit is {MAX_DIM}")
    if table.bits is None:
        return _pack_table(table, bits)
    if table.bits != bits:
        raise ExportError(f"it is already quantized to {table.bits} bits; export the float module to get {bits}")
    _check_size(table.rows.nbytes)
    _check_finite(_floats_of(table.rows, bits), 0, "decodes to NaN or infinity; quantize it again from finite weights")
    return table.rows


def _pack_table(table: _Table, bits: int) -> Tensor:
    blank = _pack(torch.zeros(1, table.dim, dtype=torch.float32, device="cpu"), bits)
    _check_size(len(table.rows) * blank.nbytes)
    packed = blank.new_empty(len(table.rows), blank.shape[1])
    step = max(1, CHUNK_VALUES // table.dim)
    for start in range(0, len(packed), step):
        floats = _copy(table.rows[start : start + step], torch.float32)
        _check_finite(floats, start, "holds NaN, infinity or a value beyond float32; repair it or set it to zero")
        if table.renorm:
            # The module shortens each row as it looks it up.
            torch.embedding_renorm_(floats, torch.arange(len(floats), device="cpu"), *table.renorm)
        chunk = _pack(floats, bits)
        wider = 32 if bits == 8 else 8
        _check_finite(_floats_of(chunk, bits), start, f"has values too large for {bits} bits; use bits={wider}")
        packed[start : start + step] = chunk
    return packed


def _pack(floats: Tensor, bits: int) -> Tensor:
    if bits not in PREPACK:
        return floats.to(FLOAT_TYPE[bits])
    dim = floats.shape[1]
    spare = -dim % (8 // bits)
    if not spare:
        return PREPACK[bits](floats)
    # PyTorch packs only whole bytes. Repeating a column leaves each row's range, and so its codes, as they are.
    packed = PREPACK[bits](torch.cat([floats, floats[:, :1].expand(-1, spare)], dim=1))
    packed[:, dim * bits // 8] &= 0xFF >> (spare * bits)
    return packed


def _floats_of(rows: Tensor, bits: int) -> Tensor:
    """The floats in stored rows: their scales and biases, or their values."""
    if bits not in PREPACK:
        return rows
    return _copy(rows[:, -2 * FLOAT_TYPE[bits].itemsize :]).view(FLOAT_TYPE[bits])


def _check_finite(floats: Tensor, first_row: int, problem: str) -> None:
    # Both ends are NaN if any value is, and finding them is much quicker than testing every value.
    if not torch.stack(floats.aminmax()).isfinite().all():
        row = int(floats.isfinite().all(dim=1).logical_not().nonzero()[0])
        raise ExportError(f"row {first_row + row} {problem}")


def _check_size(size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise ExportError(f"it takes {size:,} bytes, and a table must be under 4 GiB; use fewer bits or split it")


# Other tensors


def _id_tensors(table: _Table, mapping: Tensor | None, labels: Sequence[str] | None) -> dict[str, Tensor]:
    """The table's mapping and labels, as the file stores them."""
    tensors = {}
    ids = len(table.rows)
    if mapping is not None:
        mapping = _checked_mapping(table, torch.as_tensor(mapping))
        if len(mapping) > 1 or mapping[0] != 0:  # To PyTorch, [0] alone means no mapping.
            tensors["mapping"], ids = mapping, len(mapping)
    elif table.needs_mapping:
        raise ExportError("it is pruned; pass the compressed_indices_mapping that you call it with in `mappings`")
    if labels is not None:
        tensors["labels"] = _encoded_labels(labels, ids)
    return tensors


def _checked_mapping(table: _Table, mapping: Tensor) -> Tensor:
    if mapping.dim() != 1 or len(mapping) == 0 or mapping.dtype not in (torch.int32, torch.int64):
        raise ExportError(f"a mapping must list int32 or int64 rows, got {mapping.dtype} {list(mapping.shape)}")
    if "paddingIndex" in table.options:
        raise ExportError("its padding_idx is a row and not an id, so it cannot also take a mapping")
    outside = ((mapping < -1) | (mapping >= len(table.rows))).nonzero()
    if len(outside):
        at = int(outside[0])
        raise ExportError(f"mapping[{at}] must be -1 or a row below {len(table.rows)}, got {int(mapping[at])}")
    return _copy(mapping, torch.int32)


def _encoded_labels(labels: Sequence[str], ids: int) -> Tensor:
    if isinstance(labels, str | Mapping | Set) or not isinstance(labels, Iterable):
        raise ExportError(f"labels must be a list in the order of the ids, got {type(labels).__name__}")
    if ids > MAX_LABELS:
        raise ExportError(f"it has {ids:,} ids, and at most {MAX_LABELS:,} can have labels")
    labels = list(labels)
    if len(labels) != ids:
        raise ExportError(f"expected {ids} labels, one for each id, got {len(labels)}")
    for at, label in enumerate(labels):
        if not isinstance(label, str):
            raise ExportError(f"labels[{at}] must be a string, got {label!r}")
    # UTF-8 has no lone surrogates, and Python's escape for one is JSON's too.
    text = json.dumps(labels, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "backslashreplace")
    return torch.frombuffer(bytearray(text), dtype=torch.uint8)


def _plain_tensors(model: nn.Module, owners: set[str]) -> dict[str, Tensor]:
    """The state dict without the tables' rows. Tied tensors are saved under each of their names."""
    plain = {}
    modules = _modules(model)
    for wrapped_key, value in model.state_dict().items():
        key = _clean(wrapped_key)
        if _is_row_state(key, owners) or isinstance(value, torch.dtype) or _is_placeholder(key, modules):
            continue
        parts = {key: value}
        layer = key.removesuffix("_packed_params._packed_params")
        if layer != key and isinstance(value, tuple) and len(value) == 2:  # A quantized Linear.
            parts = {f"{layer}weight": value[0], f"{layer}bias": value[1]}
        for name, tensor in parts.items():
            if tensor is not None:
                with _about(f"tensor {name!r}", ". To save only the tables, pass tensors=False"):
                    plain[name] = _plain_tensor(tensor)
    return plain


def _is_placeholder(key: str, modules: Mapping[str, nn.Module]) -> bool:
    """A dynamically quantized layer gives floats, but inherits an output scale of 1 and a zero point of 0."""
    path, _, name = key.rpartition(".")
    bases = type(modules.get(path)).__mro__
    return name in ("scale", "zero_point") and any(".quantized.dynamic." in base.__module__ for base in bases)


def _plain_tensor(value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise ExportError(f"it is a {type(value).__name__}, which safetensors cannot hold")
    tensor = _with_data(value)
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if tensor.dtype not in PLAIN_TYPES:
        raise ExportError(f"embag cannot read {tensor.dtype}")
    return _copy(tensor)


# The file


def _free_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _write(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    if "__metadata__" in tensors:
        raise ExportError("safetensors reserves the name '__metadata__'; rename that module or tensor")
    target = path.resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise ExportError(f"path must name a file in an existing folder, got {str(path)!r}")
    with tempfile.TemporaryDirectory(prefix=".embag-", dir=target.parent) as folder:
        draft, ordinary = Path(folder, "draft"), Path(folder, "ordinary")
        save_file(tensors, draft, metadata)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        # Keep the permissions of the file that is replaced, or take those of any new file.
        ordinary.touch()
        shutil.copymode(target if target.exists() else ordinary, draft)
        draft.replace(target)
