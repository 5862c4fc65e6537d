"""The arithmetic that PyTorch does not decompose, spelled in the element-wise nodes."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ..values import UnsupportedError
from .buckets import float_fmod
from .registry import spelling, spellings


@spelling("pow")
def _power(base: Tensor | float, exponent: Tensor | float) -> Tensor:
    if isinstance(exponent, Tensor) and exponent.numel() == 1 and isinstance(base, Tensor):
        return _power(base, exponent.item()).expand(torch.broadcast_shapes(base.shape, exponent.shape))
    if isinstance(exponent, Tensor):
        if isinstance(base, Tensor) or base <= 0:
            raise UnsupportedError("its exponent must be a number, or its base a positive number")
        return (exponent * math.log(base)).exp()
    if isinstance(exponent, float) and not base.is_floating_point():
        base = base.float()
    if exponent < 0:
        return _power(base, -exponent).reciprocal()
    if exponent in (0, 0.5, 1):
        return torch.ones_like(base) if exponent == 0 else base if exponent == 1 else base.sqrt()
    if exponent % 1:
        return (base.log() * exponent).exp()
    root = _power(base, exponent // 2)
    return root * root * base if exponent % 2 else root * root


@spelling("log1p")
def _log1p(x: Tensor) -> Tensor:
    # The quotient undoes the rounding of 1 + x, which would be all of a small x.
    rounded = x + 1.0
    return torch.where(
        rounded - 1 == x, rounded.log(), torch.where(rounded == 1, x, rounded.log() * (x / (rounded - 1)))
    )


@spelling("clamp")
def _clamp(x: Tensor, low: Tensor | float | None = None, high: Tensor | float | None = None) -> Tensor:
    for limit, bound in ((torch.maximum, low), (torch.minimum, high)):
        if bound is not None:
            x = limit(
                x, bound if isinstance(bound, Tensor) else x.new_full((), bound, dtype=torch.result_type(x, bound))
            )
    return x


@spelling("round")
def _round(x: Tensor, decimals: int = 0) -> Tensor:
    x = x * 10**decimals
    below = x.floor()
    return (below + ((x - below > 0.5) | ((x - below == 0.5) & ((below / 2).floor() * 2 != below)))) / 10**decimals


@spelling("fmod")
def _fmod(a: Tensor, b: Tensor | float) -> Tensor:
    if torch.result_type(a, b).is_floating_point:
        return float_fmod(a, b)
    return a - torch.div(a, b, rounding_mode="trunc") * b


spellings(
    {
        "neg": lambda x: x * -1,
        "reciprocal": lambda x: x.new_ones(()) / x,
        "rsqrt": lambda x: x.sqrt().reciprocal(),
        "atan": lambda x: x.atan2(x.new_ones(())),
        "asin": lambda x: x.atan2(((1 - x) * (1 + x)).sqrt()),
        "acos": lambda x: ((1 - x) * (1 + x)).sqrt().atan2(x),
        "tan": lambda x: x.sin() / x.cos(),
        "exp2": lambda x: 2**x,
        "expm1": lambda x: (x / 2).tanh() * (x.exp() + 1),  # Unlike exp(x) - 1, it keeps the digits of a small x.
        "sign": lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
        "ceil": lambda x: -(-x).floor(),
        "trunc": lambda x: torch.where(x < 0, x.ceil(), x.floor()),
        "floor_divide": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    }
)
