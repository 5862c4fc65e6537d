"""Follows one run of a model, and gives each tensor that depends on an input its node.

Every other tensor is a constant, which the run itself has computed. An operator with no graph is not an error at once:
its results carry the error, which is raised if an output needs them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode

from ..errors import ExportError, UnsupportedError
from ..pytorch import aten, name_of, storage_of, tensors_in, written_by
from . import nodes
from .rules.layers import lower_quantized, note_decoding
from .rules.registry import FUNCTIONS, NO_GRAPH, RULES, SUBSTITUTES
from .rules.shapes import MOVED_OPERANDS, lower_movement
from .running import TableWeights
from .trace import LEARNED, MIXES, READS, Binding, Selecting, Storage, Trace, Value, geometry_of, strided_write

_RANDOM = "its result is random"
_UNSEEN = "its operand was computed where PyTorch's operators cannot be followed, such as in another thread"
_UNINITIALIZED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
# These read only the shape and type of their operand.
_SHAPE_ONLY = {"zero", "zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "is_same_size"}

# Beside views, these give their operands' values unchanged, so it makes no difference when those are rounded.
_COPYING = {*MOVED_OPERANDS, "_unsafe_view", "clone", "copy", "cat", "stack", "where", "embedding"}

# The ways of reading a tensor in Python that go through no operator.
_READING_FUNCTIONS = {"tolist", "numpy", "__array__", "__dlpack__", "__reduce_ex__", "__deepcopy__"}
_TENSOR_FACTORIES = {"tensor", "as_tensor", "asarray", "new_tensor"}
_FORMATTERS = {"__repr__", "__format__"}


class Tracer(Trace):
    def __init__(self, weights: TableWeights, batch: int, selecting: Selecting) -> None:
        super().__init__(weights, batch, selecting)
        self._parameters = {storage_of(tensor) for tensor in weights.model.parameters() if type(tensor) is nn.Parameter}
        self._outside: dict[int, Tensor] = {}  # The storages that were there before the run.

    def intercept(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._is_paused:
            return op(*args, **kwargs)
        self._operators.append(op)
        try:
            return self._follow(op, args, kwargs)
        finally:
            self._operators.pop()

    def _follow(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, operands = name_of(op), list(tensors_in(args, kwargs))
        if self._is_models_own_operator() and name != "lift_fresh":
            for operand in operands:
                self.check_seen(operand)
        is_random = torch.Tag.nondeterministic_seeded in op.tags
        ignores_values = name in _SHAPE_ONLY | _UNINITIALIZED
        is_constant = not is_random and (ignores_values or not any(map(self.is_traced, operands)))
        if not is_constant and (result := self._substitute(name, args, kwargs)) is not NotImplemented:
            return result
        written = written_by(op, args, kwargs)
        if written and not is_constant:
            self._follow_write(op, args, kwargs, written)

        result = op(*args, **kwargs)
        results = list(tensors_in(result))
        fresh = [tensor for tensor in results if storage_of(tensor) not in map(storage_of, operands)]
        marks = set() if ignores_values else set().union(*map(self._marks_of_operand, operands))
        for tensor in results if name == "lift_fresh" else [*fresh, *written]:
            self._remember(tensor).marks |= marks
        if is_constant:
            if name in _UNINITIALIZED and not result.is_quantized:
                result.zero_()
            note_decoding(self, name, args, result)
        elif not written:
            if isinstance(result, bool):
                self.refuse_reading("a condition", "to choose between results, use torch.where")
            if not results:
                self.refuse_reading("item()" if name == "_local_scalar_dense" else op)
            if self._has_varying_shape(op, operands):
                self.refuse_reading(self._operators[0], "keep the size fixed, and mask what is not wanted")
            self._lower(op, args, kwargs, result)
        return result

    def _is_models_own_operator(self) -> bool:
        return len(self._operators) == 1

    def check_seen(self, tensor: Tensor, what: object = None) -> None:
        """Refuses a tensor that has the batch but was never traced. It was made where the tracer could not see."""
        if storage_of(tensor) in self._storages or storage_of(tensor) in self._outside:
            return
        if any(size and size % self.batch == 0 for size in tensor.shape):
            self.bind(tensor, self.refusal(_UNSEEN, what))
        else:
            self._outside[storage_of(tensor)] = tensor

    def _marks_of_operand(self, tensor: Tensor) -> set[object]:
        is_weight = storage_of(tensor) in self._parameters or self.weights.table_of(tensor)
        return {LEARNED} if is_weight else self.marks(tensor)

    def _substitute(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            return SUBSTITUTES[name](self, *args, **kwargs) if name in SUBSTITUTES else NotImplemented
        except UnsupportedError as reason:
            raise self.refusal(str(reason)) from None

    def _has_varying_shape(self, op: OpOverload, operands: Sequence[Tensor]) -> bool:
        if name_of(op) in ("index", "masked_select"):
            return any(index.dtype in (torch.bool, torch.uint8) and self.is_traced(index) for index in operands[1:])
        return torch.Tag.dynamic_output_shape in op.tags

    def _lower(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        results = list(tensors_in(result))
        lowered = self._attempt(_lower_operator, self, op, args, kwargs, result)
        if isinstance(lowered, ExportError):
            lowered = self.refusal_in(args, kwargs) or lowered  # The first fault is the cause.
            parts = [lowered] * len(results)
        else:
            parts = lowered if isinstance(lowered, list | tuple) else [lowered]
        for at, tensor in enumerate(results):
            part = parts[at] if at < len(parts) else self.refusal("only its first result has a graph")
            if binding := self._attempt(self._checked, tensor, part):
                self.bind(tensor, binding)

    def _checked(self, tensor: Tensor, part: Binding | Tensor | None) -> Binding | None:
        """What to bind a result to. None for a constant, and for a view, which is worked out when it is read."""
        if isinstance(part, Tensor):
            part = None if self.is_constant(part) else self.value(part)
        if isinstance(part, Value) and not part.node.location:
            nodes.locate([part.node], self.location())
        if isinstance(part, Value) and not part.offsets:
            if tensor.numel() == 0 or tensor.is_complex():
                raise UnsupportedError("its result is empty or complex")
            sample_has_batch = any(size % self.batch == 0 for size in self.sample_shape(tensor, part.bdim))
            if sample_has_batch and self._is_models_own_operator():
                raise UnsupportedError(MIXES)
        return part

    def _follow_write(
        self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], written: list[Tensor]
    ) -> None:
        name = name_of(op)
        # The operator that gives the same values as a new tensor: `add` for `add_`, and `__and__` for `__iand__`.
        functional = getattr(aten, name.replace("__i", "__") if name.endswith("__") else name.removesuffix("_"), None)
        if torch.Tag.inplace_view in op.tags:
            if functional:
                self.retrace(functional, *args, **kwargs)
            return
        for target in written:
            if torch.Tag.nondeterministic_seeded in op.tags:
                views = self.refusal(_RANDOM)
            elif functional and name.endswith("_"):
                views = self._attempt(self._views_after, target, self.retrace(functional, *args, **kwargs))
            else:
                views = self.refusal(NO_GRAPH)
            storage = self._remember(target)
            storage.views = {geometry_of(storage.whole): views} if isinstance(views, ExportError) else views

    def _views_after(self, target: Tensor, values: Tensor) -> dict[object, Binding]:
        """What is known of the target's storage once it is given the values."""
        storage = self._storages.get(storage_of(target))
        if not storage:
            raise UnsupportedError("it writes to a tensor from outside forward")
        if values.dtype != target.dtype:
            values = self.retrace(values.to, target.dtype)
        whole = storage.whole
        own = {} if self.is_constant(values) else {geometry_of(target): self.value(values)}
        if geometry_of(target) == geometry_of(whole):
            return own
        if target.is_contiguous() and whole.is_contiguous() and target.numel() == whole.numel():
            return self._views_after(whole, self.retrace(values.reshape, whole.shape))
        # Parts that are known on their own, such as a recurrent layer's gates, need not be cut from the whole again.
        written = strided_write(self, whole, target, values)
        return {**_views_apart_from(target, storage), **own, geometry_of(whole): written}


def _views_apart_from(target: Tensor, storage: Storage) -> dict[object, Binding]:
    is_written = torch.zeros(target.untyped_storage().nbytes() // target.element_size(), dtype=torch.bool)
    is_written.as_strided(target.shape, target.stride(), target.storage_offset()).fill_(True)
    return {
        (*geometry, dtype): binding
        for (*geometry, dtype), binding in storage.views.items()
        if dtype == target.dtype and not is_written.as_strided(*geometry).any()
    }


def _lower_operator(tracer: Tracer, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Any:
    """By its rule, as a movement of values, or by PyTorch's own decomposition."""
    name = name_of(op)
    if torch.Tag.nondeterministic_seeded in op.tags:
        raise UnsupportedError(_RANDOM)
    if isinstance(result, Tensor) and result.is_quantized and not op.is_view:
        return lower_quantized(tracer, op, args, kwargs, result)
    if _computes_in_float64(tracer, op, args, result):
        raise UnsupportedError(
            "it needs the precision of float64, and a graph has only float32. Call .float() on the model and on such "
            "tensors first, or pass times as integers"
        )
    lowered = RULES[name](tracer, result, *args, **kwargs) if name in RULES else NotImplemented
    if lowered is not NotImplemented:
        return lowered
    if name in MOVED_OPERANDS:
        return lower_movement(tracer, op, args, kwargs)
    # An operator that PyTorch cannot make simpler decomposes into itself.
    if name not in RULES and op in decomposition_table and not tracer.is_lowering(op):
        lowered = tracer.retrace(decomposition_table[op], *args, **kwargs)
    if lowered is not NotImplemented:
        return lowered
    if op.is_view:  # Its strides say what it holds.
        return None if isinstance(result, Tensor) else [None] * len(result)
    raise UnsupportedError(NO_GRAPH)


def _computes_in_float64(tracer: Tracer, op: OpOverload, args: tuple[Any, ...], result: Any) -> bool:
    if op.is_view or name_of(op) in _COPYING or (name_of(op) == "_to_copy" and result.is_floating_point()):
        return False
    # A constant with no axes takes the type of the other operands.
    operands = (tensor for tensor in tensors_in(args) if tensor.dim() or tracer.is_traced(tensor))
    return any(tensor.dtype == torch.float64 for tensor in (*operands, *tensors_in(result)))


class FunctionGuard(TorchFunctionMode):
    """Sees each of PyTorch's functions that the model calls, for what cannot be told from their operators."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer
        self.texts: dict[str, ExportError] = {}  # What traced tensors were turned into, and where.

    def __torch_function__(self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs, tracer = getattr(function, "__name__", ""), kwargs or {}, self._tracer
        lists = [value for value in (*args, *kwargs.values()) if isinstance(value, list | tuple)]
        reads_tensor = name in _READING_FUNCTIONS and any(map(tracer.is_traced, tensors_in(args[:1])))
        reads_list = name in _TENSOR_FACTORIES and any(map(tracer.is_traced, tensors_in(lists)))
        if reads_tensor or reads_list:
            tracer.refuse_reading(f"{name}()")
        if name in _FORMATTERS and isinstance(args[0], Tensor) and tracer.is_traced(args[0]):
            with tracer.paused():
                text = function(*args, **kwargs)
            self.texts[text] = tracer.refusal(f"{READS}, as text; a tensor may only be printed", "str()")
            return text
        if function in FUNCTIONS and any(map(tracer.is_traced, tensors_in(args, kwargs))):
            return FUNCTIONS[function](tracer, *args, **kwargs)
        return function(*args, **kwargs)
