"""Chooses an operator's rule."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from ..dispatch import name_of
from ..values import UnsupportedError
from .arranging import MOVED_OPERANDS, lower_movement
from .int8 import lower_quantized
from .registry import NO_GRAPH, RULES

if TYPE_CHECKING:
    from ..tracer import Tracer


def lower(tracer: Tracer, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Any:
    name = name_of(op)
    if torch.Tag.nondeterministic_seeded in op.tags:
        raise UnsupportedError("its result is random")
    if isinstance(result, Tensor) and result.is_quantized and not op.is_view:
        return lower_quantized(tracer, op, args, kwargs, result)
    lowered = RULES[name](tracer, result, *args, **kwargs) if name in RULES else NotImplemented
    if lowered is not NotImplemented:
        return lowered
    if op.is_view:
        return None if isinstance(result, Tensor) else [None] * len(result)
    if name in MOVED_OPERANDS:
        return lower_movement(tracer, op, args, kwargs)
    raise UnsupportedError(NO_GRAPH)
