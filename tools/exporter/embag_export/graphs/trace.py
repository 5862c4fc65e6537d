"""What is known of each tensor in a run: the node that computes one sample of it, and where its batch lies.

The model is traced at a prime batch size that divides no other size, so a shape shows which axis has the batch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal, NoReturn

import torch
from torch import Tensor
from torch._ops import OpOverload

from ..errors import ExportError, Location, UnsupportedError, current_location
from ..pytorch import Interceptor, modules_by_path, storage_of, tensors_in
from . import nodes
from .nodes import Node, Shape, Weight
from .running import TableWeights, view_of_rows

READS = "Python reads a value or a size that depends on the inputs"
MIXES = "it mixes the samples of a batch, or depends on their number or order"


@dataclass(frozen=True)
class BatchDim:
    """Where a tensor has its batch: its `axis` is a flattened [outer, batch, rest].

    For a batch of N, [N · heads, L, d] has BatchDim(0), [L, N, E] has BatchDim(1), and [L · N, E] has
    BatchDim(0, outer=L). As in functorch, a variable that holds one is called `bdim`.
    """

    axis: int
    outer: int = 1

    def moved(self, by: int) -> BatchDim:
        return BatchDim(self.axis + by, self.outer)

    def before(self, shape: Sequence[int]) -> int:
        """The product of the sizes that come before the batch."""
        return prod(shape[: self.axis]) * self.outer


@dataclass(frozen=True)
class Value:
    node: Node  # Its values are in the order of the sample's, in any shape.
    bdim: BatchDim | None = None  # None if the tensor has no batch, or is lists.
    offsets: str | None = None  # For lists and their offsets, the name of the input that divides them.


def possible_bdims(shape: Sequence[int], batch: int) -> Iterator[BatchDim]:
    """Every bdim that a tensor of this shape could have."""
    for axis, size in enumerate(shape):
        if size % batch == 0:
            yield from (BatchDim(axis, outer) for outer in range(1, size // batch + 1) if size // batch % outer == 0)


def by_sample(tensor: Tensor, bdim: BatchDim, batch: int) -> Tensor:
    """The tensor's samples, along a new first axis."""
    samples = tensor.unflatten(bdim.axis, (bdim.outer, batch, -1)).movedim(bdim.axis + 1, 0)
    return samples.flatten(bdim.axis + 1, bdim.axis + 2)


def common_sample(tensor: Tensor, bdim: BatchDim, batch: int) -> Tensor | None:
    """The sample of a constant that is the same for all samples."""
    samples = by_sample(tensor, bdim, batch)
    is_same = samples.stride(0) == 0 or ((samples == samples[0]) | (samples.isnan() & samples[0].isnan())).all()
    return samples[0] if is_same else None


def unbroadcast(tensor: Tensor) -> Tensor:
    """The tensor with the size 1 on every axis along which it only repeats itself."""
    return tensor[tuple(slice(None if step else 1) for step in tensor.stride())]


Binding = Value | ExportError
# What `x[mask]` gives in a run. The graph is traced with "all" values. Two more runs check that Python does not count
# them: in "unplaced" they are never written back, and in "none" there are none.
Selecting = Literal["all", "unplaced", "none"]
# The mark of whatever was computed from a parameter or a table.
LEARNED = "learned"


@dataclass
class Storage:
    """Tensors are known by their storage, so that a write to one shows in all its views."""

    whole: Tensor  # The tensor that it was made for.
    views: dict[object, Binding] = field(default_factory=dict)  # Empty while it holds a constant.
    marks: set[object] = field(default_factory=set)  # They pass to all that is computed from it.


def geometry_of(tensor: Tensor) -> object:
    """What tells the views of one storage apart."""
    if tensor.layout != torch.strided:
        return None
    return tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype


@dataclass(eq=False)
class Selection:
    """The mark of what `x[mask]` chose, and of all that is computed from that. rules/masks.py says why."""

    mask: Tensor
    node: Node  # The mask's.
    size: int  # Of the axis that holds the chosen values.
    refusal: ExportError


class Trace(Interceptor):
    """The values of a run's tensors, as rules read and make them. `Tracer` adds the following of operators."""

    def __init__(self, weights: TableWeights, batch: int, selecting: Selecting) -> None:
        super().__init__()
        self.batch = batch
        self.weights = weights
        self.failure: ExportError | None = None  # Kept, since the model may catch it.
        self.decoded: dict[int, Weight] = {}  # Constants that were decoded from int8, by their storage.
        self.assumptions: dict[Location, ExportError] = {}  # Left to the proof, as the errors to give if it fails.
        self.selecting = selecting
        self.selections: list[Selection] = []
        self.packed_lengths: dict[int, tuple[Tensor, Tensor]] = {}  # By the storage of a sequence's batch_sizes.
        self._paths = {id(module): path for path, module in reversed(modules_by_path(weights.model).items())}
        self._storages: dict[int, Storage] = {}
        self._operators: list[OpOverload] = []  # The model's own, then those that it is being lowered onto.
        self._is_paused = False

    # What is known of a tensor

    def is_traced(self, tensor: Tensor) -> bool:
        storage = self._storages.get(storage_of(tensor))
        return bool(storage and storage.views) and not self._is_paused

    def is_constant(self, tensor: Tensor) -> bool:
        return not (self.is_traced(tensor) or self.weights.table_of(tensor))

    def is_folded(self, tensor: Tensor) -> bool:
        """Whether it is a constant that forward computes from the model's weights."""
        return self.is_constant(tensor) and LEARNED in self.marks(tensor)

    def marks(self, tensor: Tensor) -> set[object]:
        storage = self._storages.get(storage_of(tensor))
        return storage.marks if storage else set()

    def selections_in(self, tensor: Tensor) -> list[Selection]:
        return [selection for selection in self.selections if selection in self.marks(tensor)]

    def value(self, tensor: Tensor) -> Value:
        """The value of a tensor that is no constant."""
        if self.weights.table_of(tensor):
            return self._table_view(tensor)
        storage = self._storages[storage_of(tensor)]
        if geometry_of(tensor) not in storage.views:
            storage.views[geometry_of(tensor)] = strided_view(self, storage.whole, tensor)
        binding = storage.views[geometry_of(tensor)]
        if isinstance(binding, ExportError):
            raise binding
        return binding

    def refusal_in(self, *values: Any) -> ExportError | None:
        """Why one of these tensors has no graph."""
        bindings = (self._attempt(self.value, tensor) for tensor in tensors_in(values) if self.is_traced(tensor))
        return next((binding for binding in bindings if isinstance(binding, ExportError)), None)

    def bdim(self, tensor: Tensor) -> BatchDim | None:
        if self.weights.table_of(tensor):
            # A view of a table has a batch only where it is broadcast.
            return next((own for own in possible_bdims(tensor.shape, self.batch) if not tensor.stride(own.axis)), None)
        return self.value(tensor).bdim if self.is_traced(tensor) else None

    def common_bdim(self, tensors: Sequence[Tensor]) -> BatchDim | None:
        """The bdim of tensors that are aligned at their last axes. Constants decide it only if no other does."""
        rank = max(tensor.dim() for tensor in tensors)
        found = {bdim.moved(rank - tensor.dim()) for tensor in tensors if (bdim := self.bdim(tensor))}
        if len(found) > 1:
            raise UnsupportedError(MIXES)
        guesses = (
            bdim.moved(rank - tensor.dim())
            for tensor in filter(self.is_constant, tensors)
            for bdim in possible_bdims(tensor.shape, self.batch)
            if common_sample(tensor, bdim, self.batch) is not None
        )
        return next(iter(found or guesses), None)

    def sample_shape(self, tensor: Tensor, bdim: BatchDim | None) -> Shape:
        sizes = enumerate(tensor.shape)
        return tuple(size // self.batch if bdim and axis == bdim.axis else size for axis, size in sizes)

    def sample(self, tensor: Tensor, bdim: BatchDim | None = None) -> Node:
        """One sample, with all the tensor's axes. A constant has no bdim of its own, and is cut by the one given."""
        if self.is_constant(tensor):
            return nodes.constant(self.constant_sample(tensor, bdim))
        value = self.value(tensor)
        if value.offsets:
            raise UnsupportedError("lists can only be changed element by element, and pooled by an EmbeddingBag")
        return nodes.reshape(value.node, self.sample_shape(tensor, value.bdim))

    def constant_sample(self, tensor: Tensor, bdim: BatchDim | None = None) -> Tensor:
        if not self.is_constant(tensor):
            raise UnsupportedError("its weights or indices must not depend on the inputs")
        is_made_here = storage_of(tensor) in self._storages
        tensor = tensor.detach().dequantize() if tensor.is_quantized else tensor.detach().to_dense()
        if bdim and bdim.axis >= 0 and tensor.shape[bdim.axis] != 1:
            tensor = common_sample(tensor, bdim, self.batch)
            if tensor is None:
                raise UnsupportedError(MIXES)
        # The rest of the run may write to it.
        return tensor.to("cpu", copy=is_made_here)

    def _table_view(self, view: Tensor) -> Value:
        """A part of a table's weight, as a lookup of constant ids."""
        rows, dim = self.weights.rows_under(view), self.weights.table_of(view).dim
        node = nodes.embedding(self.weights.name_of(view), dim, nodes.constant(torch.arange(rows.start, rows.stop)))
        bdim, core = self.bdim(view), unbroadcast(view)
        if core.dim() > 1 and self.weights.is_rows(core.mT):
            node = nodes.permute(node, (1, 0))
        elif not self.weights.is_rows(core):
            node = nodes.select(node, view_of_rows(torch.arange(node.size).view(-1, dim), rows, core))
        return Value(nodes.expand(nodes.reshape(node, core.shape), self.sample_shape(view, bdim)), bdim)

    def bind(self, tensor: Tensor, binding: Binding) -> None:
        self._remember(tensor).views[geometry_of(tensor)] = binding

    def _remember(self, tensor: Tensor) -> Storage:
        return self._storages.setdefault(storage_of(tensor), Storage(tensor.detach()))

    # Errors

    def location(self) -> Location:
        return current_location(self._paths)

    def refusal(self, reason: str, what: object = None) -> ExportError:
        return self.location().refusal(what or self._operators[0], reason)

    def assume(self, reason: str, what: object = None) -> None:
        self.assumptions[self.location()] = self.refusal(reason, what)

    def refuse_reading(self, what: object, advice: str = "keep it a tensor") -> NoReturn:
        self.failure = self.refusal(f"{READS}, and a graph runs no Python; {advice}", what)
        raise self.failure

    def _attempt(self, function: Callable[..., Any], *args: Any) -> Any:
        """The function's result, or else its refusal, which is raised only if an output needs that result."""
        try:
            return function(*args)
        except UnsupportedError as reason:
            return self.refusal(str(reason))
        except ExportError as error:
            if error is self.failure:
                raise
            return error

    # Running code

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Inside, every tensor counts as a constant."""
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def retrace(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Traces a function that computes an operator with simpler ones."""
        with self:
            return function(*args, **kwargs)

    def is_lowering(self, op: OpOverload) -> bool:
        """Whether the current operator comes from the decomposition of `op`."""
        return op in self._operators[:-1]


# Values that are only moved


def rearranged(trace: Trace, operands: Sequence[Tensor], move: Callable[..., Tensor]) -> Value:
    """Runs `move` on a tag for each value, and reads off from the result where each of its values came from.

    A tag is position · (batch + 1) + sample. The position counts through one sample of each operand, and a value that
    belongs to no sample has `batch` as its sample.
    """
    batch, sources, tags = trace.batch, [], []
    for operand in operands:
        bdim, owners = trace.bdim(operand), batch
        if trace.is_constant(operand):
            values, positions = trace.constant_sample(operand).unique(return_inverse=True)
            source = nodes.constant(values)
        else:
            source = trace.sample(operand)
            positions = torch.arange(source.size)
        if bdim:
            positions, owners = positions.view(bdim.before(operand.shape), 1, -1), torch.arange(batch)[:, None]
        start = sum(earlier.size for earlier in sources)
        own_tags = (start + positions) * (batch + 1) + owners
        tags.append(own_tags.reshape(operand.shape).to(operand.device, torch.float64))
        sources.append(nodes.flatten(source))

    moved = move(*tags).long().cpu()
    if moved.numel() == 0:
        raise UnsupportedError("its result is empty")
    positions, owners = moved // (batch + 1), moved % (batch + 1)
    source = nodes.concat(sources, 0)
    for bdim in possible_bdims(moved.shape, batch):
        found = by_sample(owners, bdim, batch).reshape(batch, -1)
        keeps_samples_apart = ((found == batch) | (found == torch.arange(batch)[:, None])).all()
        sample = common_sample(positions, bdim, batch)
        if keeps_samples_apart and sample is not None:
            return Value(nodes.select(source, sample), bdim)
    if (owners != batch).any():
        raise UnsupportedError(MIXES)
    return Value(nodes.select(source, positions))


def _storage_like(whole: Tensor, tags: Tensor) -> Callable[[Tensor], Tensor]:
    """Lays tags out as `whole` lies in its storage. The function returned takes from them what a view would."""
    storage = tags.new_zeros(whole.untyped_storage().nbytes() // whole.element_size())

    def view_like(view: Tensor) -> Tensor:
        if view.dtype != whole.dtype:
            raise UnsupportedError("it reads memory as another type")
        return storage.as_strided(view.shape, view.stride(), view.storage_offset())

    view_like(whole).copy_(tags)
    return view_like


def strided_view(trace: Trace, whole: Tensor, view: Tensor) -> Value:
    return rearranged(trace, [whole], lambda tags: _storage_like(whole, tags)(view))


def strided_write(trace: Trace, whole: Tensor, view: Tensor, values: Tensor) -> Value:
    def write(old: Tensor, new: Tensor) -> Tensor:
        view_like = _storage_like(whole, old)
        view_like(view).copy_(new)
        return view_like(whole)

    return rearranged(trace, [whole, values], write)
