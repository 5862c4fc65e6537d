"""Chooses how an operator is lowered: by its rule, as a movement of values, or by PyTorch's own decomposition."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from ..dispatch import name_of, tensors_in
from ..values import UnsupportedError
from .arranging import MOVED_OPERANDS, lower_movement
from .int8 import lower_quantized
from .registry import NO_GRAPH, RULES

if TYPE_CHECKING:
    from ..tracer import Tracer

# Beside views, these give their operands' values unchanged, so it makes no difference when those are rounded.
_COPYING = {*MOVED_OPERANDS, "_unsafe_view", "clone", "copy", "cat", "stack", "where", "embedding", "index_select"}


def lower(tracer: Tracer, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Any:
    name = name_of(op)
    if torch.Tag.nondeterministic_seeded in op.tags:
        raise UnsupportedError("its result is random")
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
