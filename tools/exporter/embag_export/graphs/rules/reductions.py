"""Operators that work along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import nodes
from ..values import MIXES, UnsupportedError, Value
from .registry import rule, spelling, spellings

if TYPE_CHECKING:
    from ..tracer import Tracer

Dims = int | Sequence[int] | None
# Sorting compares every pair of values.
MAX_SORTED = 256


def _axes(x: Tensor, dims: Dims) -> list[int]:
    dims = [dims] if isinstance(dims, int) else dims or range(x.dim())
    return sorted(dim % x.dim() for dim in dims) if x.dim() else []


def _count(x: Tensor, dims: Dims) -> int:
    return math.prod(x.shape[axis] for axis in _axes(x, dims))


def _reduce(
    op: str, tracer: Tracer, result: Tensor, x: Tensor, dims: Dims = None, keepdim: bool = False, **_: Any
) -> Value | Tensor:
    axes, layout, node = _axes(x, dims), tracer.layout(x), tracer.sample(x)
    if layout and layout.axis in axes:
        raise UnsupportedError(MIXES)
    if node.dtype == nodes.INTEGER and not result.is_floating_point():
        return tracer.retrace(_folded, torch.add if op == "sum" else torch.maximum, x, axes, keepdim)
    shape = list(node.shape)
    node = nodes.cast(node, nodes.FLOAT)
    for axis in axes:
        if shape[axis] > 1:
            node = nodes.along(op, [nodes.reshape(node, shape)], axis, 1)
            shape[axis] = 1
    if layout and not keepdim:
        layout = layout.moved(-sum(axis < layout.axis for axis in axes))
    return Value(nodes.cast(node, nodes.dtype_of(result.dtype)), layout)


rule("sum")(partial(_reduce, "sum"))
rule("amax")(partial(_reduce, "max"))


def _folded(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, dims: Dims, keepdim: bool) -> Tensor:
    """Reduces by combining halves, which is exact for integers of any size."""
    x, axes = x if x.is_floating_point() else x.long(), _axes(x, dims)
    for axis in axes:
        while (size := x.shape[axis]) > 1:
            first, second, odd = x.split([size // 2, size // 2, size % 2], axis)
            x = torch.cat([combine(first, second), odd], axis)
    return x if keepdim else x.squeeze(axes)


@spelling("cumsum")
def _cumsum(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    x, size = x.to(dtype or (x.dtype if x.is_floating_point() else torch.int64)), x.shape[dim]
    for shift in (2**power for power in range((size - 1).bit_length())):
        x = torch.cat(
            [x.narrow(dim, 0, shift), x.narrow(dim, shift, size - shift) + x.narrow(dim, 0, size - shift)], dim
        )
    return x


def positions_along(x: Tensor, dim: int) -> Tensor:
    """0, 1, 2… along an axis, to be broadcast against `x`."""
    return torch.arange(x.shape[dim], device=x.device).reshape(-1, *[1] * (x.dim() - 1 - dim % x.dim()))


def _extreme(reduce: Callable[..., Tensor], x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The value and its first position."""
    if dim is None:
        return reduce(x), None
    is_best = x == reduce(x, dim, keepdim=True)
    return reduce(x, dim, keepdim), torch.where(is_best, positions_along(x, dim).float(), x.shape[dim]).amin(
        dim, keepdim
    ).long()


def _position(reduce: Callable[..., Tensor], x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _extreme(reduce, *((x.flatten(), 0) if dim is None else (x, dim, keepdim)))[1]


@spelling("topk")
def _top(x: Tensor, k: int, dim: int = -1, largest: bool = True, _sorted: bool = True) -> tuple[Tensor, Tensor]:
    if x.shape[dim] > MAX_SORTED:
        raise UnsupportedError(f"a graph sorts at most {MAX_SORTED} values; return the scores instead")
    row = x.movedim(dim, -1)
    own, other, places = row[..., :, None], row[..., None, :], positions_along(row, -1).float()
    ranks = ((other > own if largest else other < own) | ((other == own) & (places < places[:, None]))).float().sum(-1)
    indices = ((ranks[..., None, :] == places[:k, None]) * places).sum(-1).long().movedim(-1, dim)
    return x.gather(dim, indices), indices


@spelling("var")
def _variance(x: Tensor, dims: Dims = None, correction: float | None = None, keepdim: bool = False) -> Tensor:
    centred = x - x.mean(dims, keepdim=True)
    return (centred * centred).sum(dims, keepdim) / max(0, _count(x, dims) - (1 if correction is None else correction))


@spelling("linalg_vector_norm", "norm")
def _norm(x: Tensor, order: float | None = 2, dims: Dims = None, keepdim: bool = False, **_: Any) -> Tensor:
    order, axes = 2 if order is None else order, _axes(x, dims)
    if math.isinf(order):
        return (torch.amax if order > 0 else torch.amin)(x.abs(), axes, keepdim)
    if order == 0:
        return (x != 0).to(x.dtype).sum(axes, keepdim)
    return ((x.abs() if order % 2 else x) ** order).sum(axes, keepdim) ** (1 / order)


@spelling("logsumexp")
def _logsumexp(x: Tensor, dims: Dims, keepdim: bool = False) -> Tensor:
    shift = x.amax(dims, keepdim=True).nan_to_num(posinf=0, neginf=0)
    total = (x - shift).exp().sum(dims, keepdim=True).log() + shift
    return total if keepdim else total.squeeze(_axes(x, dims))


spellings(
    {
        "mean": lambda x, dims=None, keepdim=False, dtype=None: x.sum(dims, keepdim, dtype=dtype) / _count(x, dims),
        "prod": lambda x, dim=None, keepdim=False, dtype=None: _folded(torch.mul, x, dim, keepdim),
        "amin": lambda x, dims=(), keepdim=False: (
            x.all(dims, keepdim) if x.dtype == torch.bool else -(-x).amax(dims, keepdim)
        ),
        "any": lambda x, dims=None, keepdim=False: x.bool().amax(_axes(x, dims), keepdim),
        "all": lambda x, dims=None, keepdim=False: ~x.logical_not().amax(_axes(x, dims), keepdim),
        "count_nonzero": lambda x, dims=None: x.bool().sum(dims),
        "max": partial(_extreme, torch.amax),
        "min": partial(_extreme, torch.amin),
        "argmax": partial(_position, torch.amax),
        "argmin": partial(_position, torch.amin),
        "sort": lambda x, dim=-1, descending=False, stable=False: _top(x, x.shape[dim], dim, descending),
        "_cdist_forward": lambda a, b, order, _mode: _norm(a[..., :, None, :] - b[..., None, :, :], order, -1),
        "_euclidean_dist": lambda a, b: _norm(a[..., :, None, :] - b[..., None, :, :], 2, -1),
        "std": lambda *args, **options: _variance(*args, **options).sqrt(),
        "var_mean": lambda x, dims=None, correction=None, keepdim=False: (
            _variance(x, dims, correction, keepdim),
            x.mean(dims, keepdim),
        ),
    }
)
