"""Softmax and the normalization layers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import nodes
from ..values import Value
from .reductions import sample_along
from .registry import rule, spelling

if TYPE_CHECKING:
    from ..tracer import Tracer


def _softmax(tracer: Tracer, _result: Tensor, x: Tensor, dim: int, *_: Any, **fields: Any) -> Value:
    node, layout = sample_along(tracer, x, [dim % x.dim()])
    return Value(nodes.along("softmax", [node], dim % x.dim(), node.shape[dim], **fields), layout)


rule("_softmax")(_softmax)
rule("_safe_softmax")(partial(_softmax, safe=True))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _by_channel(x: Tensor, *vectors: Tensor | None) -> Tensor:
    return _affine(x, *(None if vector is None else vector.reshape(-1, *[1] * (x.dim() - 2)) for vector in vectors))


@rule("native_layer_norm")
def _layer_norm(
    tracer: Tracer,
    _result: Any,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Value | Tensor:
    if weight is not None or bias is not None:
        return tracer.retrace(lambda: _affine(torch.layer_norm(x, shape, eps=eps), weight, bias))
    node, layout = sample_along(tracer, x, range(x.dim() - len(shape), x.dim()))
    rows = nodes.reshape(node, [*node.shape[: -len(shape)], prod(shape)])
    return Value(nodes.product("normalize", rows, prod(shape), eps=eps), layout)


@spelling("native_group_norm")
def _group_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *sizes_and_eps: Any) -> Tensor:
    samples, _, _, groups, eps = sizes_and_eps
    grouped = x.reshape(samples, groups, -1)
    return _by_channel(torch.layer_norm(grouped, grouped.shape[2:], eps=eps).reshape(x.shape), weight, bias)


@spelling("_native_batch_norm_legit_no_training")
def _batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, _momentum: float, eps: float
) -> Tensor:
    scale = _affine((variance + eps).rsqrt(), weight, None)
    return _by_channel(x, scale, _affine(-mean, scale, bias))


@spelling("native_batch_norm", "cudnn_batch_norm")
def _any_batch_norm(*args: Any) -> Tensor:
    x, weight, bias, mean, variance, training, momentum, eps = args
    if not training:
        return _batch_norm(x, weight, bias, mean, variance, momentum, eps)
    # This mixes samples, except in an instance norm, which passes all samples' channels as those of one.
    channels = x.transpose(0, 1)
    return _by_channel(torch.layer_norm(channels, channels.shape[1:], eps=eps).transpose(0, 1), weight, bias)
