"""Follows one run of a model, and gives each tensor that depends on an input its node.

Every other tensor is a constant, which the run itself has computed. An operator with no graph is not an error at once:
its results carry the error, which is raised if an output needs them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

import torch
from torch import Tensor, nn
from torch._ops import OpOverload

from ..errors import ExportError
from ..modules import modules_by_path
from ..tensors import storage_of
from . import nodes, rules
from .dispatch import Interceptor, aten, name_of, tensors_in, written_by
from .nodes import Node, Shape, Weight
from .places import Place, current_place
from .unpacked import TableWeights
from .values import MIXES, READS, Layout, UnsupportedError, Value, common_sample, layouts_of, sample_shape

Outcome = Value | ExportError
# What `x[mask]` gives: all values; all, which are then never written back; or none.
Selecting = Literal["all", "unplaced", "none"]

_UNSEEN = "its operand was computed where PyTorch's operators cannot be followed, such as in another thread"
# The mark of whatever was computed from a parameter or a table.
_LEARNED = "learned"
_UNINITIALIZED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
# These read only the shape and type of their operand.
_SHAPE_ONLY = {"zero", "zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "is_same_size"}


@dataclass
class _Memory:
    """Tensors are known by their memory, so that a write to one shows in all its views."""

    whole: Tensor  # The tensor that it was made for.
    views: dict[object, Outcome] = field(default_factory=dict)  # Empty while it holds a constant.
    marks: set[object] = field(default_factory=set)  # They pass to all that is computed from it.


def _geometry(tensor: Tensor) -> object:
    return (
        (tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype)
        if tensor.layout == torch.strided
        else None
    )


def _views_apart_from(target: Tensor, memory: _Memory) -> dict[object, Outcome]:
    is_written = torch.zeros(target.untyped_storage().nbytes() // target.element_size(), dtype=torch.bool)
    is_written.as_strided(target.shape, target.stride(), target.storage_offset()).fill_(True)
    return {
        (*place, dtype): outcome
        for (*place, dtype), outcome in memory.views.items()
        if dtype == target.dtype and not is_written.as_strided(*place).any()
    }


class Tracer(Interceptor):
    def __init__(self, model: nn.Module, weights: TableWeights, batch: int, selecting: Selecting) -> None:
        super().__init__()
        self.batch = batch
        self.weights = weights
        self.failure: ExportError | None = None  # Kept, since the model may catch it.
        self.decoded: dict[int, Weight] = {}  # Constants that were decoded from int8, by their storage.
        self.assumptions: dict[Place, ExportError] = {}  # Left to the proof, as the errors to give if it fails.
        self.selecting = selecting
        self.selections: list[rules.Selection] = []
        self.packed_lengths: dict[int, tuple[Tensor, Tensor]] = {}  # By the storage of a sequence's batch_sizes.
        self._parameters = {storage_of(tensor) for tensor in model.parameters() if type(tensor) is nn.Parameter}
        self._paths = {id(module): path for path, module in reversed(modules_by_path(model).items())}
        self._memory: dict[int, _Memory] = {}
        self._outside: dict[int, Tensor] = {}  # The memories that were there before the run.
        self._operators: list[OpOverload] = []  # The model's own, then those that it is being lowered onto.
        self._is_paused = False

    # What is known of a tensor

    def is_traced(self, tensor: Tensor) -> bool:
        memory = self._memory.get(storage_of(tensor))
        return bool(memory and memory.views) and not self._is_paused

    def is_constant(self, tensor: Tensor) -> bool:
        return not (self.is_traced(tensor) or self.weights.table_of(tensor))

    def is_folded(self, tensor: Tensor) -> bool:
        """Whether it is a constant that forward computes from the model's weights."""
        return self.is_constant(tensor) and _LEARNED in self.marks(tensor)

    def marks(self, tensor: Tensor) -> set[object]:
        memory = self._memory.get(storage_of(tensor))
        return memory.marks if memory else set()

    def value(self, tensor: Tensor) -> Value:
        """The value of a tensor that is no constant."""
        if self.weights.table_of(tensor):
            return rules.table_view(self, tensor)
        memory = self._memory[storage_of(tensor)]
        if _geometry(tensor) not in memory.views:
            memory.views[_geometry(tensor)] = rules.strided_view(self, memory.whole, tensor)
        outcome = memory.views[_geometry(tensor)]
        if isinstance(outcome, ExportError):
            raise outcome
        return outcome

    def fault_in(self, *values: Any) -> ExportError | None:
        """Why one of these tensors has no graph."""
        outcomes = (self._attempt(self.value, tensor) for tensor in tensors_in(values) if self.is_traced(tensor))
        return next((outcome for outcome in outcomes if isinstance(outcome, ExportError)), None)

    def layout(self, tensor: Tensor) -> Layout | None:
        if self.weights.table_of(tensor):
            # A view of a table has a batch only where it is broadcast.
            return next((own for own in layouts_of(tensor.shape, self.batch) if not tensor.stride(own.axis)), None)
        return self.value(tensor).layout if self.is_traced(tensor) else None

    def common_layout(self, tensors: Sequence[Tensor]) -> Layout | None:
        """The layout of tensors that are aligned at their last axes. Constants decide it only if no other does."""
        rank = max(tensor.dim() for tensor in tensors)
        found = {layout.moved(rank - tensor.dim()) for tensor in tensors if (layout := self.layout(tensor))}
        if len(found) > 1:
            raise UnsupportedError(MIXES)
        guesses = (
            layout.moved(rank - tensor.dim())
            for tensor in filter(self.is_constant, tensors)
            for layout in layouts_of(tensor.shape, self.batch)
            if common_sample(tensor, layout, self.batch) is not None
        )
        return next(iter(found or guesses), None)

    def sample_shape(self, tensor: Tensor, layout: Layout | None) -> Shape:
        return sample_shape(tensor.shape, layout, self.batch)

    def sample(self, tensor: Tensor, layout: Layout | None = None) -> Node:
        """One sample, with all the tensor's axes. A constant has no layout of its own, and is cut by the one given."""
        if self.is_constant(tensor):
            return nodes.constant(self.constant_sample(tensor, layout))
        value = self.value(tensor)
        if value.offsets:
            raise UnsupportedError("lists can only be changed element by element, and pooled by an EmbeddingBag")
        return nodes.reshape(value.node, self.sample_shape(tensor, value.layout))

    def constant_sample(self, tensor: Tensor, layout: Layout | None = None) -> Tensor:
        if not self.is_constant(tensor):
            raise UnsupportedError("its weights or indices must not depend on the inputs")
        is_made_here = storage_of(tensor) in self._memory
        tensor = tensor.detach().dequantize() if tensor.is_quantized else tensor.detach().to_dense()
        if layout and layout.axis >= 0 and tensor.shape[layout.axis] != 1:
            tensor = common_sample(tensor, layout, self.batch)
            if tensor is None:
                raise UnsupportedError(MIXES)
        # The rest of the run may write to it.
        return tensor.to("cpu", copy=is_made_here)

    def bind(self, tensor: Tensor, outcome: Outcome) -> None:
        self._remember(tensor).views[_geometry(tensor)] = outcome

    def _remember(self, tensor: Tensor) -> _Memory:
        return self._memory.setdefault(storage_of(tensor), _Memory(tensor.detach()))

    # Errors

    def place(self) -> Place:
        return current_place(self._paths)

    def refusal(self, reason: str, what: object = None) -> ExportError:
        return self.place().refusal(what or self._operators[0], reason)

    def assume(self, reason: str, what: object = None) -> None:
        self.assumptions[self.place()] = self.refusal(reason, what)

    def refuse_reading(self, what: object, advice: str = "keep it a tensor") -> NoReturn:
        self.failure = self.refusal(f"{READS}, and a graph runs no Python; {advice}", what)
        raise self.failure

    # Following operators

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Inside, every tensor counts as a constant."""
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def retrace(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Follows a function that spells an operator in simpler ones."""
        with self:
            return function(*args, **kwargs)

    def intercept(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._is_paused:
            return op(*args, **kwargs)
        self._operators.append(op)
        try:
            return self._follow(op, args, kwargs)
        finally:
            self._operators.pop()

    def is_lowering(self, op: OpOverload) -> bool:
        """Whether the current operator is part of that one's own spelling."""
        return op in self._operators[:-1]

    def _follow(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, operands = name_of(op), list(tensors_in(args, kwargs))
        if len(self._operators) == 1 and name != "lift_fresh":
            for operand in operands:
                self.check_seen(operand)
        is_random = torch.Tag.nondeterministic_seeded in op.tags
        is_blank = name in _SHAPE_ONLY | _UNINITIALIZED
        is_constant = not is_random and (is_blank or not any(map(self.is_traced, operands)))
        if not is_constant and (result := self._substitute(name, args, kwargs)) is not NotImplemented:
            return result
        written = written_by(op, args, kwargs)
        if written and not is_constant:
            self._follow_write(op, args, kwargs, written)

        result = op(*args, **kwargs)
        results = list(tensors_in(result))
        fresh = [tensor for tensor in results if storage_of(tensor) not in map(storage_of, operands)]
        marks = set() if is_blank else set().union(*map(self._marks_of_operand, operands))
        for tensor in results if name == "lift_fresh" else [*fresh, *written]:
            self._remember(tensor).marks |= marks
        if is_constant:
            if name in _UNINITIALIZED and not result.is_quantized:
                result.zero_()
            rules.note_decoding(self, name, args, result)
        elif not written:
            if isinstance(result, bool):
                self.refuse_reading("a condition", "to choose between results, use torch.where")
            if not results:
                self.refuse_reading("item()" if name == "_local_scalar_dense" else op)
            if self._has_varying_shape(op, operands):
                self.refuse_reading(self._operators[0], "keep the size fixed, and mask what is not wanted")
            self._lower(op, args, kwargs, result)
        return result

    def check_seen(self, tensor: Tensor, what: object = None) -> None:
        """Only the run can have made a tensor that has the batch, so the tracer should know it."""
        if storage_of(tensor) in self._memory or storage_of(tensor) in self._outside:
            return
        if any(size and size % self.batch == 0 for size in tensor.shape):
            self.bind(tensor, self.refusal(_UNSEEN, what))
        else:
            self._outside[storage_of(tensor)] = tensor

    def _marks_of_operand(self, tensor: Tensor) -> set[object]:
        is_weight = storage_of(tensor) in self._parameters or self.weights.table_of(tensor)
        return {_LEARNED} if is_weight else self.marks(tensor)

    def _substitute(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            return rules.SUBSTITUTES[name](self, *args, **kwargs) if name in rules.SUBSTITUTES else NotImplemented
        except UnsupportedError as reason:
            raise self.refusal(str(reason)) from None

    def _has_varying_shape(self, op: OpOverload, operands: Sequence[Tensor]) -> bool:
        if name_of(op) in ("index", "masked_select"):
            return any(index.dtype in (torch.bool, torch.uint8) and self.is_traced(index) for index in operands[1:])
        return torch.Tag.dynamic_output_shape in op.tags

    def _lower(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        results = list(tensors_in(result))
        lowered = self._attempt(rules.lower, self, op, args, kwargs, result)
        if isinstance(lowered, ExportError):
            lowered = self.fault_in(args, kwargs) or lowered  # The first fault is the cause.
        parts = list(lowered) if isinstance(lowered, list | tuple) else [lowered]
        rest = lowered if isinstance(lowered, ExportError) else None
        for at, tensor in enumerate(results):
            part = parts[at] if at < len(parts) else rest or self.refusal("only its first result has a graph")
            if outcome := self._attempt(self._checked, tensor, part):
                self.bind(tensor, outcome)

    def _checked(self, tensor: Tensor, part: Outcome | Tensor | None) -> Outcome | None:
        """None for a constant, and for a view that is worked out when it is read."""
        if isinstance(part, Tensor):
            part = None if self.is_constant(part) else self.value(part)
        if isinstance(part, Value) and not part.node.place:
            nodes.locate([part.node], self.place())
        if isinstance(part, Value) and not part.offsets:
            if tensor.numel() == 0 or tensor.is_complex():
                raise UnsupportedError("its result is empty or complex")
            if len(self._operators) == 1 and any(
                size % self.batch == 0 for size in self.sample_shape(tensor, part.layout)
            ):
                raise UnsupportedError(MIXES)
        return part

    def _attempt(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return function(*args)
        except UnsupportedError as reason:
            return self.refusal(str(reason))
        except ExportError as error:
            if error is self.failure:
                raise
            return error

    def _follow_write(
        self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], written: list[Tensor]
    ) -> None:
        name = name_of(op)
        functional = getattr(aten, name.replace("__i", "__") if name.endswith("__") else name.removesuffix("_"), None)
        if torch.Tag.inplace_view in op.tags:
            if functional:
                self.retrace(functional, *args, **kwargs)
            return
        for target in written:
            if functional and name.endswith("_") and torch.Tag.nondeterministic_seeded not in op.tags:
                views = self._attempt(self._views_after, target, self.retrace(functional, *args, **kwargs))
            else:
                views = self.refusal(rules.NO_GRAPH)
            memory = self._remember(target)
            memory.views = {_geometry(memory.whole): views} if isinstance(views, ExportError) else views

    def _views_after(self, target: Tensor, values: Tensor) -> dict[object, Outcome]:
        """What is known of the target's memory once it is given the values."""
        memory = self._memory.get(storage_of(target))
        if not memory:
            raise UnsupportedError("it writes to a tensor from outside forward")
        if values.dtype != target.dtype:
            values = self.retrace(values.to, target.dtype)
        whole, own = memory.whole, {} if self.is_constant(values) else {_geometry(target): self.value(values)}
        if _geometry(target) == _geometry(whole):
            return own
        if target.is_contiguous() and whole.is_contiguous() and target.numel() == whole.numel():
            return self._views_after(whole, self.retrace(values.reshape, whole.shape))
        # Parts that are known on their own, such as a recurrent layer's gates, need not be cut from the whole again.
        written = rules.strided_write(self, whole, target, values)
        return {**_views_apart_from(target, memory), **own, _geometry(whole): written}
