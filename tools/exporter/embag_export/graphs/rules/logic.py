"""Comparisons, masks and bits, spelled in the element-wise nodes."""

from __future__ import annotations

import torch
from torch import Tensor

from ..values import UnsupportedError
from .registry import spelling, spellings


@spelling("bitwise_and")
def _and(a: Tensor, b: Tensor | int) -> Tensor:
    if torch.result_type(a, b) == torch.bool:
        return a * b
    if isinstance(b, Tensor) or b < 0 or b & (b + 1) or b >= 2**63:
        raise UnsupportedError("integers can only be masked by a number whose bits are all low ones")
    return a.long() % (b + 1) if b + 1 < 2**63 else torch.where(a < 0, a ^ -(2**63), a)


@spelling("bitwise_or")
def _or(a: Tensor, b: Tensor | int) -> Tensor:
    if torch.result_type(a, b) != torch.bool:
        raise UnsupportedError("it takes only bools")
    return a + b


def _power_of_two(count: Tensor | int) -> int:
    if isinstance(count, Tensor) or not 0 <= count < 63:
        raise UnsupportedError("the shift must be a number from 0 to 62")
    return 2**count


@spelling("bucketize")
def _bucketize(x: Tensor, boundaries: Tensor, out_int32: bool = False, right: bool = False) -> Tensor:
    beyond = x[..., None] < boundaries if right else x[..., None] <= boundaries
    return boundaries.shape[-1] - beyond.float().sum(-1).long()


@spelling("searchsorted")
def _searchsorted(
    boundaries: Tensor,
    x: Tensor | float,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,  # Counting needs no order.
) -> Tensor:
    rows = boundaries if boundaries.dim() == 1 else boundaries[..., None, :]
    return _bucketize(torch.as_tensor(x), rows, out_int32, right or side == "right")


@spelling("isin")
def _isin(x: Tensor, members: Tensor | float, assume_unique: bool = False, invert: bool = False) -> Tensor:
    found = (torch.as_tensor(x)[..., None] == torch.as_tensor(members).flatten()).any(-1)
    return ~found if invert else found


spellings(
    {
        "ne": lambda a, b: (a == b) == 0.0,
        "le": lambda a, b: (a < b) | (a == b) if torch.result_type(a, b).is_floating_point else ~(a > b),
        "ge": lambda a, b: (a > b) | (a == b) if torch.result_type(a, b).is_floating_point else ~(a < b),
        "logical_not": lambda x: x == (0.0 if x.dtype == torch.bool else 0),
        "bitwise_not": lambda x: x.logical_not() if x.dtype == torch.bool else -1 - x,
        **dict.fromkeys(("__lshift__", "bitwise_left_shift"), lambda x, count: x * _power_of_two(count)),
        **dict.fromkeys(("__rshift__", "bitwise_right_shift"), lambda x, count: x // _power_of_two(count)),
    }
)
