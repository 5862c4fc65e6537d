"""Float division and logarithms. Models cut these into ids, where the last bit decides which row is read."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .registry import rule

if TYPE_CHECKING:
    from ..tracer import Tracer


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    """Two floats of 12 bits each, so that products of such are exact."""
    spread = x * (2**12 + 1)
    high = spread - (spread - x)
    return high, x - high


def _minus_product(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """x - a * b, with the rounding of the product undone by Dekker's method."""
    product, (a_high, a_low), (b_high, b_low) = a * b, _halves(a), _halves(b)
    return x - product - (a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low)


def _floats(*operands: Tensor | float) -> list[Tensor]:
    return [torch.as_tensor(operand, dtype=torch.float32) for operand in operands]


def float_fmod(a: Tensor | float, b: Tensor | float) -> Tensor:
    a, b = _floats(a, b)
    rest, size = a.abs(), b.abs()
    rest = _minus_product(rest, (rest / size).floor(), size)
    # The first quotient may have been rounded past a whole number.
    rest = rest - (rest / size).floor() * size
    return torch.where(a < 0, -rest, rest)


def float_divmod(a: Tensor | float, b: Tensor | float) -> tuple[Tensor, Tensor]:
    """`a // b` and `a % b`, by PyTorch's steps."""
    a, b = _floats(a, b)
    rest = float_fmod(a, b)
    signs_differ = rest * b.sign() < 0
    return ((a - rest) / b).round() - signs_differ.float(), torch.where(signs_differ, rest + b, rest)


def _logarithm(x: Tensor, base: int) -> Tensor:
    """The nearest power of the base is divided out first, so that a power gives a whole number."""
    most = int(math.log(torch.finfo(torch.float32).max, base)) - 1
    rough = x.log() / math.log(base)
    whole = torch.where(rough.abs() < most, (rough + 0.5).floor(), 0)
    powers = torch.tensor([float(base) ** power for power in range(-most, most + 1)], device=x.device)
    return whole + (x / powers[(whole + most).long()]).log() / math.log(base)


def _log(base: int, tracer: Tracer, _result: Tensor, x: Tensor) -> Tensor:
    if tracer.value(x).offsets:  # Lists cannot index the powers.
        return tracer.retrace(lambda: x.log() / math.log(base))
    return tracer.retrace(_logarithm, x, base)


rule("log2")(partial(_log, 2))
rule("log10")(partial(_log, 10))
