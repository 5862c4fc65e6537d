"""Views, slices and concatenations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import nodes
from ..values import MIXES, Layout, UnsupportedError, Value, layouts_of
from .registry import rule, spelling, spellings

if TYPE_CHECKING:
    from ..tracer import Tracer


@rule("view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze", "alias", "detach", "clone", "lift_fresh")
def _reshape(tracer: Tracer, result: Tensor, x: Tensor, *_: Any, **_options: Any) -> Value | Tensor:
    if result.dtype != x.dtype:
        return NotImplemented
    if result.shape == x.shape:
        return x
    node, layout = tracer.sample(x), tracer.layout(x)
    if not layout:
        return Value(node)
    for candidate in layouts_of(result.shape, tracer.batch):
        if candidate.before(result.shape) == layout.before(x.shape):
            return Value(node, candidate)
    raise UnsupportedError(MIXES)


@rule("permute")
def _permute(tracer: Tracer, _result: Tensor, x: Tensor, dims: Sequence[int]) -> Value:
    order, layout = [dim % x.dim() for dim in dims], tracer.layout(x)
    return Value(nodes.permute(tracer.sample(x), order), layout and Layout(order.index(layout.axis), layout.outer))


@rule("expand")
def _expand(tracer: Tracer, result: Tensor, x: Tensor, *_: Any, **_options: Any) -> Value:
    layout = tracer.layout(x)
    layout = layout.moved(result.dim() - x.dim()) if layout else next(layouts_of(result.shape, tracer.batch), None)
    return Value(nodes.expand(tracer.sample(x), tracer.sample_shape(result, layout)), layout)


@rule("slice")
def _slice(
    tracer: Tracer,
    result: Tensor,
    x: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value | Tensor:
    if result.shape == x.shape:
        return x
    dim, layout = dim % x.dim(), tracer.layout(x)
    if result.numel() == 0 or (layout and layout.axis == dim):
        return NotImplemented
    return Value(nodes.sliced(tracer.sample(x), dim, range(x.shape[dim])[start:end:step]), layout)


@rule("unfold")
def _unfold(tracer: Tracer, _result: Tensor, x: Tensor, dim: int, size: int, step: int) -> Value:
    layout = tracer.layout(x)
    if layout and layout.axis == dim % x.dim():
        return NotImplemented
    return Value(nodes.unfold(tracer.sample(x), dim % x.dim(), size, step), layout)


@rule("cat")
def _concat(tracer: Tracer, result: Tensor, tensors: Sequence[Tensor], dim: int = 0) -> Value:
    dim, parts = dim % result.dim(), [tensor for tensor in tensors if tensor.numel()]
    layout = next(filter(None, map(tracer.layout, parts)), None)
    if layout and layout.axis == dim:
        # The parts follow one another as the outer factor of the batch's axis does.
        inner = next(part.shape[dim] // own.outer for part in parts if (own := tracer.layout(part)))
        layouts = [Layout(dim, part.shape[dim] // inner) for part in parts]
        for part, wanted in zip(parts, layouts, strict=True):
            if part.shape[dim] % inner or not (tracer.is_constant(part) or tracer.layout(part) == wanted):
                raise UnsupportedError(MIXES)
        layout = Layout(dim, result.shape[dim] // inner)
    else:
        layout = tracer.common_layout(parts)
        layouts = [layout] * len(parts)
    dtype = nodes.dtype_of(result.dtype)
    samples = [nodes.cast(tracer.sample(part, own), dtype) for part, own in zip(parts, layouts, strict=True)]
    return Value(nodes.concat(samples, dim), layout)


@spelling("constant_pad_nd")
def _pad(x: Tensor, pads: Sequence[int], value: float = 0) -> Tensor:
    for at, (before, after) in enumerate(zip(pads[::2], pads[1::2], strict=True)):
        dim = x.dim() - 1 - at
        ends = [x.new_full((*x.shape[:dim], max(size, 0), *x.shape[dim + 1 :]), value) for size in (before, after)]
        kept = x.narrow(dim, max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0))
        x = torch.cat([ends[0], kept, ends[1]], dim)
    return x


spellings(
    {
        "select": lambda x, dim, index: x.narrow(dim, index, 1).squeeze(dim),
        "copy": lambda x, source, non_blocking=False: source.to(x.dtype).expand(x.shape),
    }
)
