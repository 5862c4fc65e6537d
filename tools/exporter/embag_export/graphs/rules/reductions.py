"""Operators that work along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import nodes
from ..nodes import Node
from ..values import MIXES, Layout, UnsupportedError, Value
from .elementwise import wrapped
from .registry import rule, spelling, spellings

if TYPE_CHECKING:
    from ..tracer import Tracer

Dims = int | Sequence[int] | None


def _axes(x: Tensor, dims: Dims) -> list[int]:
    dims = [dims] if isinstance(dims, int) else dims or range(x.dim())
    return sorted(dim % x.dim() for dim in dims) if x.dim() else []


def sample_along(tracer: Tracer, x: Tensor, axes: Sequence[int]) -> tuple[Node, Layout | None]:
    layout = tracer.layout(x)
    if layout and layout.axis in axes:
        raise UnsupportedError(MIXES)
    return tracer.sample(x), layout


def _reduce(
    op: str,
    tracer: Tracer,
    result: Tensor,
    x: Tensor,
    dims: Dims = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Value | Tensor:
    axes = _axes(x, dims)
    if dtype == torch.bool:
        return tracer.retrace(lambda: x.bool().amax(axes, keepdim))
    node, layout = sample_along(tracer, tracer.retrace(x.to, dtype or x.dtype), axes)
    shape = list(node.shape)
    for axis in axes:
        if shape[axis] > 1:
            node = nodes.along(op, [nodes.reshape(node, shape)], axis, 1)
            shape[axis] = 1
    if layout and not keepdim:
        layout = layout.moved(-sum(axis < layout.axis for axis in axes))
    node = nodes.cast(node, nodes.dtype_of(result.dtype))
    return Value(wrapped(node, result.dtype) if op == "sum" else node, layout)


rule("sum")(partial(_reduce, "sum"))
rule("amax")(partial(_reduce, "max"))


@rule("topk")
def _top(
    tracer: Tracer, _result: Any, x: Tensor, k: int, dim: int = -1, largest: bool = True, _sorted: bool = True
) -> tuple[Value, Value]:
    (node, layout), dim = sample_along(tracer, x, _axes(x, dim)), dim % x.dim()
    order = replace(nodes.along("argsort", [node], dim, k, count=k, descending=largest), dtype=nodes.INTEGER)
    indices = nodes.reshape(order, (*node.shape[:dim], k, *node.shape[dim + 1 :]))
    return Value(nodes.along("take", [node, indices], dim, k), layout), Value(order, layout)


def _in_type(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    return x.to(dtype or (x.dtype if x.is_floating_point() else torch.int64))


@spelling("prod")
def _product(x: Tensor, dim: int | None = None, keepdim: bool = False, dtype: torch.dtype | None = None) -> Tensor:
    x, axes = _in_type(x, dtype), _axes(x, dim)
    for axis in axes:
        while (size := x.shape[axis]) > 1:
            first, second, odd = x.split([size // 2, size // 2, size % 2], axis)
            x = torch.cat([first * second, odd], axis)
    return x if keepdim else x.squeeze(axes)


def _running(combine: Callable[..., Tensor], x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    x, size = _in_type(x, dtype), x.shape[dim]
    for shift in (2**power for power in range((size - 1).bit_length())):
        rest = combine(x.narrow(dim, shift, size - shift), x.narrow(dim, 0, size - shift))
        x = torch.cat([x.narrow(dim, 0, shift), rest], dim)
    return x


def _reversed(x: Tensor) -> Tensor:
    """Turns the order of values around, and is its own inverse. Negating an integer may overflow."""
    return -x if x.is_floating_point() else ~x


def _argmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if dim is None:
        return _argmax(x.flatten(), 0)
    places = x.topk(1, dim).indices
    return places if keepdim else places.squeeze(dim)


def _max(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return x.amax() if dim is None else (x.amax(dim, keepdim), _argmax(x, dim, keepdim))


def _min(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return x.amin() if dim is None else (x.amin(dim, keepdim), _argmax(_reversed(x), dim, keepdim))


@spelling("var")
def _variance(x: Tensor, dims: Dims = None, correction: float | None = None, keepdim: bool = False) -> Tensor:
    centred = x - x.mean(dims, keepdim=True)
    count = math.prod(x.shape[axis] for axis in _axes(x, dims))
    return (centred * centred).sum(dims, keepdim) / max(0, count - (1 if correction is None else correction))


def _distances(a: Tensor, b: Tensor, order: float = 2, _mode: int | None = None) -> Tensor:
    return torch.linalg.vector_norm(a[..., :, None, :] - b[..., None, :, :], order, -1)


spellings(
    {
        "cumsum": partial(_running, torch.add),
        "cumprod": partial(_running, torch.mul),
        "amin": lambda x, dims=(), keepdim=False: _reversed(_reversed(x).amax(dims, keepdim)),
        "any": lambda x, dims=None, keepdim=False: x.bool().amax(_axes(x, dims), keepdim),
        "max": _max,
        "min": _min,
        "argmax": _argmax,
        "argmin": lambda x, *args: _argmax(_reversed(x), *args),
        "_cdist_forward": _distances,
        "_euclidean_dist": _distances,
        "sort": lambda x, dim=-1, descending=False, stable=False: x.topk(x.shape[dim], dim, descending),
    }
)
