"""Operators that work along an axis."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...errors import UnsupportedError
from .. import nodes
from ..nodes import Node
from ..trace import MIXES, BatchDim, Trace, Value
from .elementwise import wrap_integers
from .registry import decomposition, decompositions, rule

Dims = int | Sequence[int] | None


def _axes(x: Tensor, dims: Dims) -> list[int]:
    dims = [dims] if isinstance(dims, int) else dims or range(x.dim())
    return sorted(dim % x.dim() for dim in dims) if x.dim() else []


def _sample_along(trace: Trace, x: Tensor, axes: Sequence[int]) -> tuple[Node, BatchDim | None]:
    bdim = trace.bdim(x)
    if bdim and bdim.axis in axes:
        raise UnsupportedError(MIXES)
    return trace.sample(x), bdim


def _reduce(
    op: str,
    trace: Trace,
    result: Tensor,
    x: Tensor,
    dims: Dims = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Value | Tensor:
    axes = _axes(x, dims)
    if dtype == torch.bool:
        return trace.retrace(lambda: x.bool().amax(axes, keepdim))
    node, bdim = _sample_along(trace, trace.retrace(x.to, dtype or x.dtype), axes)
    shape = list(node.shape)
    for axis in axes:
        if shape[axis] > 1:
            node = nodes.along(op, [nodes.reshape(node, shape)], axis, 1)
            shape[axis] = 1
    if bdim and not keepdim:
        bdim = bdim.moved(-sum(axis < bdim.axis for axis in axes))
    node = nodes.cast(node, nodes.dtype_of(result.dtype))
    return Value(wrap_integers(node, result.dtype) if op == "sum" else node, bdim)


rule("sum")(partial(_reduce, "sum"))
rule("amax")(partial(_reduce, "max"))


@rule("topk")
def _top(
    trace: Trace, _result: Any, x: Tensor, k: int, dim: int = -1, largest: bool = True, _sorted: bool = True
) -> tuple[Value, Value]:
    (node, bdim), dim = _sample_along(trace, x, _axes(x, dim)), dim % x.dim()
    order = replace(nodes.along("argsort", [node], dim, k, count=k, descending=largest), dtype=nodes.INTEGER)
    indices = nodes.reshape(order, (*node.shape[:dim], k, *node.shape[dim + 1 :]))
    return Value(nodes.along("take", [node, indices], dim, k), bdim), Value(order, bdim)


def _in_type(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    return x.to(dtype or (x.dtype if x.is_floating_point() else torch.int64))


@decomposition("prod")
def _product(x: Tensor, dim: int | None = None, keepdim: bool = False, dtype: torch.dtype | None = None) -> Tensor:
    x, axes = _in_type(x, dtype), _axes(x, dim)
    for axis in axes:
        while (size := x.shape[axis]) > 1:
            first, second, odd = x.split([size // 2, size // 2, size % 2], axis)
            x = torch.cat([first * second, odd], axis)
    return x if keepdim else x.squeeze(axes)


def _scan(combine: Callable[..., Tensor], x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """A cumulative sum or product, in log₂(size) steps that each double the span of every result."""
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
    positions = x.topk(1, dim).indices
    return positions if keepdim else positions.squeeze(dim)


def _max(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return x.amax() if dim is None else (x.amax(dim, keepdim), _argmax(x, dim, keepdim))


def _min(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return x.amin() if dim is None else (x.amin(dim, keepdim), _argmax(_reversed(x), dim, keepdim))


@decomposition("var")
def _variance(x: Tensor, dims: Dims = None, correction: float | None = None, keepdim: bool = False) -> Tensor:
    centred = x - x.mean(dims, keepdim=True)
    count = math.prod(x.shape[axis] for axis in _axes(x, dims))
    return (centred * centred).sum(dims, keepdim) / max(0, count - (1 if correction is None else correction))


def _distances(a: Tensor, b: Tensor, order: float = 2, _mode: int | None = None) -> Tensor:
    return torch.linalg.vector_norm(a[..., :, None, :] - b[..., None, :, :], order, -1)


decompositions(
    {
        "cumsum": partial(_scan, torch.add),
        "cumprod": partial(_scan, torch.mul),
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


# Softmax and the normalization layers


def _softmax(trace: Trace, _result: Tensor, x: Tensor, dim: int, *_: Any, **fields: Any) -> Value:
    node, bdim = _sample_along(trace, x, [dim % x.dim()])
    return Value(nodes.along("softmax", [node], dim % x.dim(), node.shape[dim], **fields), bdim)


rule("_softmax")(_softmax)
rule("_safe_softmax")(partial(_softmax, safe=True))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _by_channel(x: Tensor, *vectors: Tensor | None) -> Tensor:
    return _affine(x, *(None if vector is None else vector.reshape(-1, *[1] * (x.dim() - 2)) for vector in vectors))


@rule("native_layer_norm")
def _layer_norm(
    trace: Trace,
    _result: Any,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Value | Tensor:
    if weight is not None or bias is not None:
        return trace.retrace(lambda: _affine(torch.layer_norm(x, shape, eps=eps), weight, bias))
    node, bdim = _sample_along(trace, x, range(x.dim() - len(shape), x.dim()))
    rows = nodes.reshape(node, [*node.shape[: -len(shape)], math.prod(shape)])
    return Value(nodes.product("normalize", rows, math.prod(shape), eps=eps), bdim)


@decomposition("native_group_norm")
def _group_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *sizes_and_eps: Any) -> Tensor:
    samples, _, _, groups, eps = sizes_and_eps
    grouped = x.reshape(samples, groups, -1)
    return _by_channel(torch.layer_norm(grouped, grouped.shape[2:], eps=eps).reshape(x.shape), weight, bias)


@decomposition("_native_batch_norm_legit_no_training")
def _batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, _momentum: float, eps: float
) -> Tensor:
    scale = _affine((variance + eps).rsqrt(), weight, None)
    return _by_channel(x, scale, _affine(-mean, scale, bias))


@decomposition("native_batch_norm", "cudnn_batch_norm")
def _any_batch_norm(*args: Any) -> Tensor:
    x, weight, bias, mean, variance, training, momentum, eps = args
    if not training:
        return _batch_norm(x, weight, bias, mean, variance, momentum, eps)
    # This mixes samples, except in an instance norm, which passes all samples' channels as those of one.
    channels = x.transpose(0, 1)
    return _by_channel(torch.layer_norm(channels, channels.shape[1:], eps=eps).transpose(0, 1), weight, bias)


# Pooling, as a reduction of windows. PyTorch pools sequences as images of one row.


Sizes = int | Sequence[int]
_IMAGE_AXES = (-2, -1)


def _pair(sizes: Sizes) -> list[int]:
    return [sizes] * 2 if isinstance(sizes, int) else (list(sizes) * 2)[:2]


def _windows(
    x: Tensor, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool, fill: float
) -> Tensor:
    """Two more axes, which hold each window's values."""
    if ceil_mode:
        raise UnsupportedError("it has ceil_mode")
    above, left = _pair(padding)
    x = functional.pad(x, (left, left, above, above), value=fill)
    for size, step, gap in zip(_pair(kernel), _pair(stride or kernel), _pair(dilation), strict=True):
        x = x.unfold(-2, (size - 1) * gap + 1, step)[..., ::gap]
    return x


@decomposition("max_pool2d_with_indices")
def _max_pool(
    x: Tensor, kernel: Sizes, stride: Sizes = (), padding: Sizes = 0, dilation: Sizes = 1, ceil_mode: bool = False
) -> Tensor:
    return _windows(x, kernel, stride, padding, dilation, ceil_mode, -math.inf).amax(_IMAGE_AXES)


@decomposition("avg_pool2d")
def _average_pool(
    x: Tensor,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    def sums(x: Tensor, fill: float) -> Tensor:
        return _windows(x, kernel, stride, padding, 1, ceil_mode, fill).sum(_IMAGE_AXES)

    return sums(x, 0) / (divisor_override or sums(x.new_ones(x.shape[-2:]), float(count_include_pad)))


@decomposition("adaptive_max_pool2d")
def _adaptive_max_pool(x: Tensor, sizes: Sequence[int]) -> Tensor:
    for axis, count in zip(_IMAGE_AXES, sizes, strict=True):
        size = x.shape[axis]
        spans = [(at * size // count, math.ceil((at + 1) * size / count)) for at in range(count)]
        x = torch.cat([x.narrow(axis, start, end - start).amax(axis, keepdim=True) for start, end in spans], axis)
    return x
