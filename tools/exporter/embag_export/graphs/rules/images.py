"""Convolution and upsampling, which have int8 nodes. On floats they are spelled in other operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import codes, nodes
from ..nodes import FLOAT, Node
from ..values import Layout, UnsupportedError, Value
from .int8 import weight_of
from .registry import rule

if TYPE_CHECKING:
    from ..tracer import Tracer


def _images(tracer: Tracer, x: Tensor) -> Node | None:
    if x.dim() == 4 and tracer.layout(x) == Layout(0) and len(x) == tracer.batch:
        return nodes.reshape(tracer.sample(x), x.shape[1:])
    return None


def _by_windows(x: Tensor, weight: Tensor, bias: Tensor | None, geometry: dict[str, Any]) -> Tensor:
    """A convolution is a linear layer on each window. With channels last, the pixels of a window's row lie together."""
    pixels = functional.pad(x.movedim(1, -1), [0, 0, *(size for size in geometry["padding"][::-1] for _ in range(2))])
    axes = zip(weight.shape[2:], geometry["stride"], geometry["dilation"], strict=True)
    for dim, (taps, step, gap) in enumerate(axes, 1):
        pixels = pixels.unfold(dim, (taps - 1) * gap + 1, step)[..., ::gap]
    channels, groups = x.dim() - 1, geometry["groups"]
    windows = pixels.unflatten(channels, (groups, -1)).movedim(channels + 1, -1).flatten(channels + 1)
    weights = weight.movedim(1, -1).flatten(1).unflatten(0, (groups, -1))
    if groups == 1:
        return functional.linear(windows.squeeze(-2), weights[0], bias).movedim(-1, 1)
    result = torch.einsum("...gi,goi->...go", windows, weights).flatten(-2)
    return (result if bias is None else result + bias).movedim(-1, 1)


@rule("convolution")
def _convolution(
    tracer: Tracer, result: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any
) -> Value | Tensor:
    stride, padding, dilation, transposed, _, groups = options
    if transposed:
        raise UnsupportedError("it is transposed")
    rank = x.dim() - 2
    geometry = {"stride": stride, "padding": padding, "dilation": dilation}
    geometry = {name: (list(sizes) * rank)[:rank] for name, sizes in geometry.items()} | {"groups": groups}
    floats, images = tracer.retrace(_by_windows, x, weight, bias, geometry), _images(tracer, x)
    if not (images and codes.codes_of(images)):
        return floats
    fields = {"weight": weight_of(tracer, weight), **geometry}
    if bias is not None:
        fields["bias"] = tracer.constant_sample(bias).float()
    int8 = Node("conv2d", (images,), tuple(result.shape[1:]), FLOAT, fields)
    return Value(codes.either(tracer.sample(floats), int8), Layout(0))


@rule("upsample_nearest2d")
def _upsample(tracer: Tracer, result: Tensor, x: Tensor, size: Sequence[int], *factors: float | None) -> Value:
    images = _images(tracer, x)
    source = images and codes.codes_of(images)
    if not source:
        return NotImplemented
    fields = {"scaleFactor": list(factors)} if factors and all(factors) else {"size": list(size)}
    node = Node("upsampleNearest2d", (source,), tuple(result.shape[1:]), source.dtype, fields)
    return Value(codes.dequantize(node), Layout(0))
