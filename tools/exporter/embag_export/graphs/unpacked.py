"""Runs a model on its tables' stored rows, unpacking only those that an operator reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._ops import OpOverload

from ..errors import ExportError
from ..table import Table
from ..tensors import storage_of
from .dispatch import BAG_OPERATORS, Interceptor, aten, name_of, named_arguments, tensors_in, written_by
from .stored_rows import StoredRows


class TableWeights:
    """Knows which tensors are a table's weight, or a view of it."""

    def __init__(
        self, tables: Sequence[Table], entries: Sequence[Mapping[str, Any]], stored: Mapping[str, Tensor]
    ) -> None:
        self.tables = tables
        self._stored = {entry["name"]: StoredRows(entry, stored) for entry in entries}
        # What each table's module looks rows up in. Tied tables differ in it, and it takes no memory.
        self.handles = {table.name: self._handle(table) for table in tables}
        self._by_storage = {storage_of(table.rows): table for table in reversed(tables) if table.is_plain_weight()}
        self._by_storage |= {storage_of(self.handles[table.name]): table for table in tables}

    def _handle(self, table: Table) -> Tensor:
        zero = torch.zeros(()) if table.bits else table.rows.new_zeros(())
        return zero.expand(len(self._stored[table.name].ids), table.dim)

    def table_of(self, tensor: Tensor) -> Table | None:
        return self._by_storage.get(storage_of(tensor))

    def rows_under(self, view: Tensor) -> range:
        """The rows that a view touches."""
        table = self.table_of(view)
        if storage_of(view) != storage_of(table.rows):
            return range(len(view))
        last = view.storage_offset() + sum(
            (size - 1) * step for size, step in zip(view.shape, view.stride(), strict=True)
        )
        return range(view.storage_offset() // table.dim, last // table.dim + 1)

    def is_rows(self, view: Tensor) -> bool:
        """Whether a tensor is `weight[start:end]`, perhaps broadcast."""
        table = self.table_of(view)
        if not table or view.shape[-2:] != (len(self.rows_under(view)), table.dim):
            return False
        steps = [0] * (view.dim() - 2) + [table.dim, 1]
        is_in_order = all(size == 1 or a == b for size, a, b in zip(view.shape, view.stride(), steps, strict=True))
        return is_in_order or storage_of(view) != storage_of(table.rows)

    def is_whole(self, view: Tensor) -> bool:
        return self.is_rows(view) and view.shape == self.handles[self.table_of(view).name].shape

    def stored(self, view: Tensor) -> StoredRows:
        return self._stored[self.table_of(view).name]


class UnpackedRun(Interceptor):
    """It also keeps the run from changing the model's tensors, and settles what PyTorch leaves open."""

    def __init__(self, model: nn.Module, weights: TableWeights) -> None:
        super().__init__()
        self._weights = weights
        self._state = {storage_of(tensor) for module in model.modules() for tensor in tensors_in(vars(module))}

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
        used, places = ids.unique(return_inverse=True)
        rows = torch.cat([self._weights.stored(weight).gather(used).to(weight), weight.new_zeros(1, weight.shape[1])])
        if name_of(op) == "embedding":
            return torch.embedding(rows, places)
        if len(options) == 7:  # The last is the padding index.
            options = (*options[:6], next(iter((used == options[6]).nonzero().flatten().tolist()), -1))
        return op(rows, places.to(ids.dtype), *options)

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
    return values.contiguous().as_strided(
        view.shape, view.stride(), view.storage_offset() - rows.start * values.shape[1]
    )
