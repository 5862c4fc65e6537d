"""Pooling, spelled as a reduction of windows. PyTorch pools sequences as images of one row."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ..values import UnsupportedError
from .registry import spelling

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


@spelling("max_pool2d_with_indices")
def _max_pool(
    x: Tensor, kernel: Sizes, stride: Sizes = (), padding: Sizes = 0, dilation: Sizes = 1, ceil_mode: bool = False
) -> Tensor:
    return _windows(x, kernel, stride, padding, dilation, ceil_mode, -math.inf).amax(_IMAGE_AXES)


@spelling("avg_pool2d")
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


@spelling("adaptive_max_pool2d")
def _adaptive_max_pool(x: Tensor, sizes: Sequence[int]) -> Tensor:
    for axis, count in zip(_IMAGE_AXES, sizes, strict=True):
        size = x.shape[axis]
        spans = [(at * size // count, math.ceil((at + 1) * size / count)) for at in range(count)]
        x = torch.cat([x.narrow(axis, start, end - start).amax(axis, keepdim=True) for start, end in spans], axis)
    return x
