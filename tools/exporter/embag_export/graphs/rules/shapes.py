"""Views, slices, concatenations and the other operators that only move values."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from ...errors import UnsupportedError
from ...pytorch import name_of, tensors_in
from .. import nodes
from ..trace import MIXES, BatchDim, Trace, Value, possible_bdims, rearranged
from .registry import decomposition, decompositions, rule

# The positions of the arguments whose values are moved. The others must be constants.
MOVED_OPERANDS = {
    **dict.fromkeys(("flip", "roll", "repeat", "masked_select", "upsample_nearest2d"), (0,)),
    **dict.fromkeys(("index", "_unsafe_index", "index_select", "gather"), (0,)),
    **dict.fromkeys(("reflection_pad1d", "reflection_pad2d", "replication_pad1d", "replication_pad2d"), (0,)),
    **{"slice_scatter": (0, 1), "select_scatter": (0, 1), "index_put": (0, 2), "index_copy": (0, 3)},
}


def lower_movement(trace: Trace, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Value:
    """Any operator that only moves values, by constant indices."""
    moved = MOVED_OPERANDS[name_of(op)]
    if not all(map(trace.is_constant, tensors_in([value for at, value in enumerate(args) if at not in moved]))):
        raise UnsupportedError("its indices must not depend on the inputs")

    def move(*tags: Tensor) -> Tensor:
        return op(*(tags[moved.index(at)] if at in moved else value for at, value in enumerate(args)), **kwargs)

    return rearranged(trace, [args[at] for at in moved], move)


@rule("view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze", "alias", "detach", "clone", "lift_fresh")
def _reshape(trace: Trace, result: Tensor, x: Tensor, *_: Any, **_options: Any) -> Value | Tensor:
    if result.dtype != x.dtype:
        return NotImplemented
    if result.shape == x.shape:
        return x
    node, bdim = trace.sample(x), trace.bdim(x)
    if not bdim:
        return Value(node)
    for candidate in possible_bdims(result.shape, trace.batch):
        if candidate.before(result.shape) == bdim.before(x.shape):
            return Value(node, candidate)
    raise UnsupportedError(MIXES)


@rule("permute")
def _permute(trace: Trace, _result: Tensor, x: Tensor, dims: Sequence[int]) -> Value:
    order, bdim = [dim % x.dim() for dim in dims], trace.bdim(x)
    return Value(nodes.permute(trace.sample(x), order), bdim and BatchDim(order.index(bdim.axis), bdim.outer))


@rule("expand")
def _expand(trace: Trace, result: Tensor, x: Tensor, *_: Any, **_options: Any) -> Value:
    bdim = trace.bdim(x)
    bdim = bdim.moved(result.dim() - x.dim()) if bdim else next(possible_bdims(result.shape, trace.batch), None)
    return Value(nodes.expand(trace.sample(x), trace.sample_shape(result, bdim)), bdim)


@rule("slice")
def _slice(
    trace: Trace,
    result: Tensor,
    x: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value | Tensor:
    if result.shape == x.shape:
        return x
    dim, bdim = dim % x.dim(), trace.bdim(x)
    if result.numel() == 0 or (bdim and bdim.axis == dim):
        return NotImplemented
    return Value(nodes.sliced(trace.sample(x), dim, range(x.shape[dim])[start:end:step]), bdim)


@rule("unfold")
def _unfold(trace: Trace, _result: Tensor, x: Tensor, dim: int, size: int, step: int) -> Value:
    bdim = trace.bdim(x)
    if bdim and bdim.axis == dim % x.dim():
        return NotImplemented
    return Value(nodes.unfold(trace.sample(x), dim % x.dim(), size, step), bdim)


@rule("cat")
def _concat(trace: Trace, result: Tensor, tensors: Sequence[Tensor], dim: int = 0) -> Value:
    dim, parts = dim % result.dim(), [tensor for tensor in tensors if tensor.numel()]
    bdim = next(filter(None, map(trace.bdim, parts)), None)
    if bdim and bdim.axis == dim:
        # The parts follow one another as the outer factor of the batch's axis does.
        inner = next(part.shape[dim] // own.outer for part in parts if (own := trace.bdim(part)))
        bdims = [BatchDim(dim, part.shape[dim] // inner) for part in parts]
        for part, wanted in zip(parts, bdims, strict=True):
            if part.shape[dim] % inner or not (trace.is_constant(part) or trace.bdim(part) == wanted):
                raise UnsupportedError(MIXES)
        bdim = BatchDim(dim, result.shape[dim] // inner)
    else:
        bdim = trace.common_bdim(parts)
        bdims = [bdim] * len(parts)
    dtype = nodes.dtype_of(result.dtype)
    samples = [nodes.cast(trace.sample(part, own), dtype) for part, own in zip(parts, bdims, strict=True)]
    return Value(nodes.concat(samples, dim), bdim)


@decomposition("constant_pad_nd")
def _pad(x: Tensor, pads: Sequence[int], value: float = 0) -> Tensor:
    for at, (before, after) in enumerate(zip(pads[::2], pads[1::2], strict=True)):
        dim = x.dim() - 1 - at
        ends = [x.new_full((*x.shape[:dim], max(size, 0), *x.shape[dim + 1 :]), value) for size in (before, after)]
        kept = x.narrow(dim, max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0))
        x = torch.cat([ends[0], kept, ends[1]], dim)
    return x


decompositions(
    {
        "select": lambda x, dim, index: x.narrow(dim, index, 1).squeeze(dim),
        "copy": lambda x, source, non_blocking=False: source.to(x.dtype).expand(x.shape),
    }
)
