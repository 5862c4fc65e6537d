"""Reads each kind of embedding module as tables."""

import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.weight_norm import WeightNorm

from .errors import ExportError, about
from .pytorch import cpu_copy, modules_by_path, named_arguments, with_data
from .tables import FLOAT_TYPE, PACKERS, POOLINGS, Table, fuse

TORCHREC_BITS = {"INT8": 8, "INT4": 4, "INT2": 2, "FP16": 16, "FP32": 32}
# Classes that hold tables in shards or caches, or that change ids or weights before they look them up.
FOREIGN_TABLES = re.compile(r"(torchrec|fbgemm_gpu)\..*\.\w*(Embedding(Bag)?Collection|TableBatchedEmbedding)\w*")
ID_MANAGERS = re.compile(r"torchrec\..*\.\w*ManagedCollision(Collection|Module)")


Reader = Callable[[str, Any], Iterable[Table]]


def known_readers() -> dict[type[nn.Module], Reader]:
    """The reader of each known class, subclasses first."""
    readers: dict[type[nn.Module], Reader] = {nn.Embedding: _read_float, nn.EmbeddingBag: _read_float}
    # A model can only hold a library's classes if they are already imported.
    if library := sys.modules.get("torch.ao.nn.quantized"):
        readers[library.EmbeddingBag] = readers[library.Embedding] = _read_quantized
    if library := sys.modules.get("torchrec.modules.mc_embedding_modules"):
        readers[library.BaseManagedCollisionEmbeddingCollection] = _read_managed
    for name in ("QuantManagedCollisionEmbeddingBagCollection", "QuantManagedCollisionEmbeddingCollection"):
        if known := getattr(sys.modules.get("torchrec.quant.embedding_modules"), name, None):
            readers[known] = _read_managed
    for source in ("torchrec.modules.embedding_modules", "torchrec.quant.embedding_modules"):
        if library := sys.modules.get(source):
            readers[library.EmbeddingBagCollection] = readers[library.EmbeddingCollection] = _read_collection
    return readers


def _has_forward_of(module: nn.Module, known: type[nn.Module]) -> bool:
    kind = type(module)
    return kind.forward is known.forward and kind.__call__ is known.__call__ and "forward" not in vars(module)


def reader_for(module: nn.Module, readers: dict[type[nn.Module], Reader], has_graph: bool = False) -> Reader | None:
    """None for a module that is no table. One whose output may be more than its rows needs a graph to do the rest."""
    kind = type(module)
    for known, read in readers.items():
        if isinstance(module, known):
            is_followed = has_graph and read is _read_float
            if not (is_followed or _has_forward_of(module, known)):
                raise ExportError(f"{kind.__name__} has a forward() of its own, so its rows may not be its output")
            _run_weight_hooks(module, is_followed)
            return read
    bases = [f"{base.__module__}.{base.__name__}" for base in kind.__mro__]
    if any(map(ID_MANAGERS.fullmatch, bases)):
        raise ExportError(
            f"{kind.__name__} is outside a managed-collision collection, so the table that its ids are for is unknown"
        )
    if any(map(FOREIGN_TABLES.fullmatch, bases)):
        raise ExportError(
            f"{kind.__name__} is not a plain TorchRec collection; put its weights in one, and export that"
        )
    if isinstance(module, torch.jit.ScriptModule) and "Embedding" in module.original_name:
        raise ExportError("TorchScript modules cannot be read; export the model before it is scripted or traced")
    return None


def exported_readers(modules: Mapping[str, nn.Module]) -> dict[str, Reader]:
    """torch.export leaves a bare module in an embedding's place, which only its graph shows to be a table."""
    readers: dict[str, Reader] = {}
    for path, module in modules.items():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            if str(node.target).startswith(("aten.embedding.", "aten.embedding_bag.")):
                holder, _, name = f"{path}.{node.args[0].target}".removeprefix(".").rpartition(".")
                if node.args[0].op == "get_attr" and name == "weight":
                    readers[holder] = partial(_read_exported, node)
    return readers


def _read_exported(lookup: torch.fx.Node, path: str, module: nn.Module) -> Iterator[Table]:
    given = named_arguments(lookup.target, lookup.args, lookup.kwargs)
    weight = with_data(module.weight)
    table = Table(path or "weight", path, weight.shape[1], weight)
    if "offsets" in given:
        table.options["pooling"] = POOLINGS[given.get("mode", 0)]
    if given.get("padding_idx") not in (None, -1):
        table.options["paddingIndex"] = given["padding_idx"]
    yield table


def _run_weight_hooks(module: nn.Module, allows_others: bool = False) -> None:
    """Pruning and weight_norm compute `weight` before each call, so it is stale after training or loading."""
    hooks = [hook for hook in module._forward_pre_hooks.values() if isinstance(hook, BasePruningMethod | WeightNorm)]
    if not allows_others and (module._forward_hooks or len(hooks) < len(module._forward_pre_hooks)):
        raise ExportError("it has a forward hook, so its rows may not be its output; remove the hook first")
    for hook in hooks:
        hook(module, ())


def _read_float(path: str, module: nn.Embedding | nn.EmbeddingBag) -> Iterator[Table]:
    weight = with_data(module.weight)
    if not weight.is_floating_point():
        raise ExportError(f"its weight must hold floats, got {weight.dtype}")
    table = Table(path or "weight", path, weight.shape[1], weight)
    if isinstance(module, nn.EmbeddingBag):
        table.options["pooling"] = module.mode
    if module.padding_idx is not None:
        table.options["paddingIndex"] = int(module.padding_idx) % len(weight)
    table.has_own_forward = not any(_has_forward_of(module, known) for known in (nn.Embedding, nn.EmbeddingBag))
    if module.max_norm is not None:
        table.renorm = (module.max_norm, module.norm_type)
    yield table


def _read_quantized(path: str, module: Any) -> Iterator[Table]:
    weight = module.weight()
    count, dim = weight.shape
    if dim != module.embedding_dim:
        raise ExportError(f"PyTorch garbles 4-bit rows of odd dim {module.embedding_dim}; export the float module")
    # The module's own `dtype` says 8 bits even when from_float gave it 4.
    bits = 4 if weight.dtype == torch.quint4x2 else 8
    scales = weight.q_per_channel_scales().float()
    biases = -scales * weight.q_per_channel_zero_points().float()
    rows = fuse(weight.int_repr().reshape(count, dim * bits // 8), torch.stack([scales, biases], dim=1), bits)

    table = Table(path or "weight", path, dim, rows, bits)
    if hasattr(module, "mode"):
        table.options["pooling"] = "sum"
        table.needs_mapping = module.pruned_weights
        if module.mode != "sum":
            warnings.warn(
                f"table {table.name!r}: a quantized EmbeddingBag sums in spite of mode={module.mode!r}, and so will "
                "this table. Export the float module to keep the mode.",
                stacklevel=6,
            )
    yield table


def _read_collection(path: str, collection: Any) -> Iterator[Table]:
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


def _read_managed(path: str, collection: Any) -> list[Table]:
    """The float classes wrap a collection, which may be quantized. The quantized classes are one."""
    holder = collection
    if hasattr(collection, "_embedding_module"):
        path, holder = f"{path}._embedding_module".removeprefix("."), modules_by_path(collection._embedding_module)[""]
        if reader_for(holder, known_readers()) is not _read_collection:
            raise ExportError(f"its rows are in a {type(holder).__name__}, which is not a plain TorchRec collection")
    tables = list(_read_collection(path, holder))
    label_with_raw_ids(tables, collection._managed_collision_collection)
    return tables


def _read_torchrec_rows(path: str, holder: nn.Module, config: Any) -> Table:
    """A fused row is an f16 scale and bias, codes, then padding. Split rows and float rows start with their values."""
    bits = TORCHREC_BITS.get(config.data_type.name)
    if bits is None:
        raise ExportError(f"{config.name!r} holds {config.data_type.name}, for which embag has no rows")
    data = with_data(holder.weight.view(torch.uint8)).cpu()  # The view unwraps a 4- or 2-bit tensor.
    size = (config.embedding_dim * bits + 7) // 8
    if bits not in PACKERS:
        rows = cpu_copy(data[:, :size]).view(FLOAT_TYPE[bits])
    elif hasattr(holder, "weight_qscale"):
        rows = fuse(data[:, :size], torch.cat([holder.weight_qscale, holder.weight_qbias], dim=1).cpu(), bits)
    else:
        rows = fuse(data[:, 4 : 4 + size], cpu_copy(data[:, :4]).view(torch.float16), bits)
    return Table(config.name, path, config.embedding_dim, rows, bits)


# The raw id of each row that TorchRec's managed collisions have given out


# The raw id of a slot that was never filled.
EMPTY = 2**63 - 1


def label_with_raw_ids(tables: list[Table], collisions: Any) -> None:
    """Labels the tables of one collection from its ManagedCollisionCollection."""
    library = sys.modules["torchrec.modules.mc_modules"]
    _check_plain(collisions, library.ManagedCollisionCollection, "forward")
    modules = collisions._managed_collision_modules
    names = [table.name for table in tables]
    # TorchRec pairs modules with tables by name when it shards them, and by position when it does not.
    if list(modules) != names:
        raise ExportError(f"its managed-collision modules {list(modules)} must be in the order of its tables {names}")
    for feature, uses in Counter(feature for table in tables for feature in table.options["features"]).items():
        if uses > 1:
            raise ExportError(f"several tables share the feature {feature!r}, so TorchRec gives one the other's rows")
    for table in tables:
        with about(f"table {table.name!r}"):
            module = modules[table.name]
            _check_plain(module, library.MCHManagedCollisionModule, "forward", "preprocess", "profile", "remap")
            _label(table, module)


def _check_plain(module: nn.Module, known: type[nn.Module], *methods: str) -> None:
    kind = type(module)
    if not isinstance(module, known):
        raise ExportError(f"its ids go through a {kind.__name__}, and only {known.__name__}'s can become labels")
    for method in ("__call__", *methods):
        if getattr(kind, method) is not getattr(known, method) or method in vars(module):
            raise ExportError(f"its {kind.__name__} has a {method}() of its own, so its ids cannot become labels")
    if module._forward_hooks or module._forward_pre_hooks:
        raise ExportError(f"its {kind.__name__} has a forward hook, which may change ids; remove the hook first")


def _label(table: Table, module: Any) -> None:
    count = len(table.rows)
    if module._input_hash_func is not None:
        raise ExportError("it has an input_hash_func, so it keeps hashes and not raw ids, which labels would need")
    if module._output_global_offset != 0 or module.output_size() != count:
        first, size = module._output_global_offset, module.output_size()
        raise ExportError(f"it has {count} rows, but its ids go to {size} rows from {first}, as in a shard")
    raw_ids, rows = (with_data(part).cpu() for part in (module._mch_sorted_raw_ids, module._mch_remapped_ids_mapping))
    if (raw_ids[1:] < raw_ids[:-1]).any() or not rows.sort().values.equal(torch.arange(count, device="cpu")):
        raise ExportError("its raw ids are not sorted, or do not have a row each; load its whole state dict")
    # TorchRec's search finds only the first slot of an id that has several.
    is_found = raw_ids != EMPTY
    is_found[1:] &= raw_ids[1:] != raw_ids[:-1]
    table.raw_ids = torch.empty_like(raw_ids).index_put_((rows,), raw_ids * is_found)
    table.forgotten = torch.empty_like(is_found).index_put_((rows,), ~is_found)
