"""Runs a model as its file will: on its tables' stored rows, and in operators that can be followed one by one."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch._ops import OpOverload
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..errors import ExportError, UnsupportedError, current_line
from ..file import Contents
from ..modes import restoring
from ..pytorch import (
    BAG_OPERATORS,
    Interceptor,
    aten,
    is_dynamically_quantized,
    is_torchao,
    modules_by_path,
    name_of,
    named_arguments,
    storage_of,
    tensors_in,
    written_by,
)
from ..tables import StoredRows, Table


class TableWeights:
    """Knows which of a model's tensors are a table's weight, or a view of it."""

    def __init__(self, model: nn.Module, tables: Sequence[Table], contents: Contents) -> None:
        self.model = model
        self.tables = tables
        self._stored = {entry["name"]: StoredRows(entry, contents.tensors) for entry in contents.entries}
        # Each table's module is given one of these as its weight. They take no memory, and tell tied tables apart.
        self.placeholders = {table.name: self._placeholder(table) for table in tables}
        self._by_storage = {storage_of(table.rows): table for table in reversed(tables) if table.is_plain_weight()}
        self._by_storage |= {storage_of(self.placeholders[table.name]): table for table in tables}

    def _placeholder(self, table: Table) -> Tensor:
        zero = torch.zeros(()) if table.bits else table.rows.new_zeros(())
        return zero.expand(len(self._stored[table.name].ids), table.dim)

    def table_of(self, tensor: Tensor) -> Table | None:
        return self._by_storage.get(storage_of(tensor))

    def name_of(self, view: Tensor) -> str:
        """The name of its table, for a node that reads it."""
        table = self.table_of(view)
        if "mapping" in self.stored(view).entry and not table.needs_mapping:
            raise UnsupportedError(
                f"table {table.name!r} is given a mapping, but the model looks its rows up without one"
            )
        return table.name

    def rows_under(self, view: Tensor) -> range:
        """The rows that a view touches."""
        table = self.table_of(view)
        if storage_of(view) != storage_of(table.rows):
            return range(len(view))
        first = view.storage_offset()
        last = first + sum((size - 1) * step for size, step in zip(view.shape, view.stride(), strict=True))
        return range(first // table.dim, last // table.dim + 1)

    def is_rows(self, view: Tensor) -> bool:
        """Whether a tensor is `weight[start:end]`, perhaps broadcast."""
        table = self.table_of(view)
        if not table or view.shape[-2:] != (len(self.rows_under(view)), table.dim):
            return False
        steps = [0] * (view.dim() - 2) + [table.dim, 1]
        is_in_order = all(size == 1 or a == b for size, a, b in zip(view.shape, view.stride(), steps, strict=True))
        return is_in_order or storage_of(view) != storage_of(table.rows)

    def is_whole(self, view: Tensor) -> bool:
        return self.is_rows(view) and view.shape == self.placeholders[self.table_of(view).name].shape

    def stored(self, view: Tensor) -> StoredRows:
        return self._stored[self.table_of(view).name]


class UnpackedRun(Interceptor):
    """Runs operators on the tables' stored rows, unpacking only those that are read.

    It also keeps the run from changing the model's tensors, and breaks the ties of a sort as a graph does.
    """

    def __init__(self, weights: TableWeights) -> None:
        super().__init__()
        self._weights = weights
        self._state = {storage_of(tensor) for tensor in tensors_in(*map(vars, weights.model.modules()))}

    def intercept(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # FBGEMM's lookups are given a counter of bad ids, which is no state of the model's.
        written = [] if op.namespace == "fbgemm" else written_by(op, args, kwargs)
        if any(storage_of(tensor) in self._state for tensor in written):
            raise ExportError(f"{op} changes the model's own tensors, and a graph keeps nothing between runs")
        name, weights = name_of(op), self._weights
        if name in ("sort", "topk"):
            return _sorted_stably(name, named_arguments(op, (self._floats(args[0]), *args[1:]), kwargs))
        if name in ("searchsorted", "bucketize"):
            _check_sorted(named_arguments(op, args, kwargs))
        if op.is_view or name == "_unsafe_view" or not any(map(weights.table_of, tensors_in(args))):
            return op(*args, **kwargs)
        if name in ("embedding", *BAG_OPERATORS) and weights.is_whole(args[0]):
            return self._look_up(op, *args)
        if name == "index" and len(args[1]) == 1 and args[1][0].dtype == torch.int64 and weights.is_whole(args[0]):
            return self._look_up(aten.embedding.default, args[0], args[1][0] % len(args[0]))
        if name in ("mm", "bmm", "addmm") and not kwargs and weights.is_rows(args[-1].mT):
            scores = weights.stored(args[-1]).scores(self._floats(args[-2]), weights.rows_under(args[-1]))
            return scores + self._floats(args[0]) if name == "addmm" else scores
        return op(*map(self._floats, args), **kwargs)

    def _look_up(self, op: OpOverload, weight: Tensor, ids: Tensor, *options: Any) -> Any:
        """Runs the operator on a table of just the rows that it reads."""
        used, positions = ids.unique(return_inverse=True)
        rows = torch.cat([self._weights.stored(weight).gather(used).to(weight), weight.new_zeros(1, weight.shape[1])])
        if name_of(op) == "embedding":
            return torch.embedding(rows, positions)
        if len(options) == 7:  # The last is the padding index, which is renumbered as the ids are.
            found = (used == options[6]).nonzero().flatten().tolist()
            options = (*options[:6], found[0] if found else -1)
        return op(rows, positions.to(ids.dtype), *options)

    def _floats(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._floats(item) for item in value]
        if not (isinstance(value, Tensor) and self._weights.table_of(value)):
            return value
        rows = self._weights.rows_under(value)
        return view_of_rows(self._weights.stored(value).gather(rows).to(value), rows, value)


def _sorted_stably(name: str, given: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    x, dim = given["self"], given.get("dim", -1)
    descending = given.get("largest", True) if name == "topk" else given.get("descending", False)
    results = x.sort(dim=dim, descending=descending, stable=True)
    return tuple(result.narrow(dim, 0, given["k"]).clone() for result in results) if name == "topk" else results


def _check_sorted(given: Mapping[str, Any]) -> None:
    boundaries = given.get("sorted_sequence", given.get("boundaries"))
    if given.get("sorter") is None and (boundaries[..., :-1] > boundaries[..., 1:]).any():
        raise ValueError("the boundaries of a search are not sorted, so its result is undefined")


def view_of_rows(values: Tensor, rows: range, view: Tensor) -> Tensor:
    """Takes from `values`, which stand for some rows of a table, what the view takes from the table."""
    offset = view.storage_offset() - rows.start * values.shape[1]
    return values.contiguous().as_strided(view.shape, view.stride(), offset)


# Stand-ins for the modules that cannot be followed


@contextmanager
def running(weights: TableWeights, *, own_quantized_tables: bool = False) -> Iterator[None]:
    """Inside, the model runs on its stored rows and in plain operators. Afterwards it is as it was.

    With `own_quantized_tables`, a table that the model had already quantized is read by its own module.
    """
    model = weights.model
    with ExitStack() as stack:
        stack.enter_context(restoring(model))
        stack.enter_context(torch.jit.optimized_execution(False))  # A fused kernel would run unseen.
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        for backend in (torch.backends.mkldnn, torch.backends.cudnn):  # Each has a whole LSTM as one operator.
            stack.callback(setattr, backend, "enabled", backend.enabled)
            backend.enabled = False
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for module in list(model.modules()):
            _make_plain(module)
        modules = modules_by_path(model)
        # A module that has several names reads the table of its first.
        for stored in reversed(weights.tables):
            for table in (*stored.tied, stored):
                module = modules[table.path]
                keeps_forward = table.has_own_forward or (table.bits and own_quantized_tables)
                if hasattr(module, "embedding_dim") and not keeps_forward:
                    replace_forward(module, _lookup(module, table, weights.placeholders[stored.name]))
        stack.enter_context(UnpackedRun(weights))
        yield


def zero_padded_positions(model: nn.Module) -> None:
    """Inside `running`, makes each nn.TransformerEncoder do what its fast path does to padded positions."""

    def zero(_layer: nn.Module, _args: Any, kwargs: dict[str, Any], x: Tensor) -> Tensor:
        padding = kwargs.get("src_key_padding_mask")
        if padding is None or kwargs.get("src_mask") is not None or x.dim() != 3:
            return x
        is_padded = padding.bool()
        is_only_at_the_end = (is_padded[:, :-1] <= is_padded[:, 1:]).all()
        return x.masked_fill(is_padded[..., None], 0) if is_only_at_the_end else x

    for encoder in nesting_encoders(model).values():
        encoder.layers[-1].register_forward_hook(zero, with_kwargs=True)


def nesting_encoders(model: nn.Module) -> dict[str, nn.TransformerEncoder]:
    return {
        path: module
        for path, module in modules_by_path(model).items()
        if isinstance(module, nn.TransformerEncoder) and getattr(module, "use_nested_tensor", False)
    }


def replace_forward(module: nn.Module, forward: Callable[..., Any]) -> None:
    vars(module)["forward"] = forward


def _make_plain(module: Any) -> None:
    vars(module).pop("_compiled_call_impl", None)
    if "_orig_mod" in module._modules:
        replace_forward(module, module._orig_mod)
    if is_dynamically_quantized(module) and hasattr(module, "in_features"):
        replace_forward(module, partial(_float_linear, module))
    for name, parameter in module._parameters.items():
        if is_torchao(parameter):
            module._parameters[name] = parameter.dequantize()


def _float_linear(module: Any, x: Tensor) -> Tensor:
    """The layer itself rounds its input by the range of the whole batch, which would mix samples."""
    result = functional.linear(x, module.weight().dequantize(), module.bias())
    return result.relu() if type(module).__name__ == "LinearReLU" else result


def _lookup(module: Any, table: Table, placeholder: Tensor) -> Callable[..., Tensor]:
    thread = threading.get_ident()

    def weight() -> Tensor:
        if threading.get_ident() != thread:  # There the placeholder would read as zeros.
            raise ExportError(f"{current_line()}: table {table.name!r} is read in another thread, which goes unseen")
        return placeholder

    def embedding(input: Tensor | None = None, indices: Tensor | None = None) -> Tensor:
        return functional.embedding(indices if input is None else input, weight())

    def bag(
        input: Tensor | None = None,
        offsets: Tensor | None = None,
        per_sample_weights: Tensor | None = None,
        compressed_indices_mapping: Tensor | None = None,  # The file has it.
        indices: Tensor | None = None,
    ) -> Tensor:
        return functional.embedding_bag(
            indices if input is None else input,
            weight(),
            offsets,
            mode=table.options["pooling"],
            per_sample_weights=per_sample_weights,
            include_last_offset=module.include_last_offset,
            padding_idx=table.options.get("paddingIndex"),
        )

    return bag if "pooling" in table.options else embedding
