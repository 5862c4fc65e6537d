"""Activations and normalization layers, spelled in simpler operators."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..values import MIXES, UnsupportedError
from .registry import spelling, spellings


@spelling("gelu")
def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return x * (x * (x * x * 0.044715 + 1) * (2 * math.sqrt(2 / math.pi))).sigmoid()
    return x * ((x * math.sqrt(0.5)).erf() * 0.5 + 0.5)


@spelling("elu")
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return torch.where(x > 0, x, (x * input_scale).expm1() * alpha) * scale


@spelling("softplus")
def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return torch.where(x * beta > threshold, x, (x * beta).exp().log1p() / beta)


@spelling("_softmax")
def _softmax(x: Tensor, dim: int, _half_to_float: bool) -> Tensor:
    powers = (x - x.amax(dim, keepdim=True)).exp()
    return powers / powers.sum(dim, keepdim=True)


@spelling("_safe_softmax")
def _safe_softmax(x: Tensor, dim: int, _dtype: torch.dtype | None = None) -> Tensor:
    """Gives zeros where everything is masked. Anywhere else the greatest power is 1, so the sum is no less."""
    powers = (x - x.amax(dim, keepdim=True).clamp(min=torch.finfo(x.dtype).min)).exp()
    return powers / powers.sum(dim, keepdim=True).clamp(min=1)


@spelling("_log_softmax")
def _log_softmax(x: Tensor, dim: int, _half_to_float: bool) -> Tensor:
    shifted = x - x.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _by_channel(x: Tensor, *vectors: Tensor | None) -> list[Tensor | None]:
    return [None if vector is None else vector.reshape(-1, *[1] * (x.dim() - 2)) for vector in vectors]


@spelling("native_layer_norm")
def _layer_norm(x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    dims = list(range(-len(shape), 0))
    centred = x - x.mean(dims, keepdim=True)
    return _affine(centred / ((centred * centred).mean(dims, keepdim=True) + eps).sqrt(), weight, bias)


@spelling("native_group_norm")
def _group_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *sizes_and_eps: Any) -> Tensor:
    samples, _, _, groups, eps = sizes_and_eps
    grouped = x.reshape(samples, groups, -1)
    return _affine(
        _layer_norm(grouped, grouped.shape[2:], None, None, eps).reshape(x.shape), *_by_channel(x, weight, bias)
    )


@spelling("_native_batch_norm_legit_no_training")
def _batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, _momentum: float, eps: float
) -> Tensor:
    scale = _affine((variance + eps).rsqrt(), weight, None)
    return _affine(x, *_by_channel(x, scale, _affine(-mean, scale, bias)))


@spelling("native_batch_norm", "cudnn_batch_norm")
def _any_batch_norm(*args: Any) -> Tensor:
    *operands, training, momentum, eps = args
    if training:
        raise UnsupportedError(MIXES)
    return _batch_norm(*operands, momentum, eps)


spellings(
    {
        "hardtanh": lambda x, low=-1, high=1: x.clamp(low, high),
        "hardsigmoid": lambda x: (x + 3).clamp(0, 6) / 6,
        "hardswish": lambda x: x * functional.hardsigmoid(x),
        "leaky_relu": lambda x, slope=0.01: torch.where(x > 0, x, x * slope),
        "_prelu_kernel": lambda x, slope: torch.where(x > 0, x, x * slope),
        "threshold": lambda x, threshold, value: x.masked_fill(x <= threshold, value),
        "celu": lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
        "silu": lambda x: x * x.sigmoid(),
        "mish": lambda x: x * _softplus(x).tanh(),
        "glu": lambda x, dim=-1: x.chunk(2, dim)[0] * x.chunk(2, dim)[1].sigmoid(),
        "log_sigmoid_forward": lambda x: x.clamp(max=0) - (-x.abs()).exp().log1p(),
    }
)
