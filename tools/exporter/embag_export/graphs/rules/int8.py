"""Statically quantized models: torch.ao's quantized tensors, and the operators of torchao's pt2e."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.nn import functional

from ...tensors import storage_of
from .. import codes, nodes
from ..dispatch import name_of
from ..inputs import CODE_TYPES
from ..nodes import FLOAT, Encoding, Weight
from ..values import UnsupportedError, Value
from .registry import NO_GRAPH, rule

if TYPE_CHECKING:
    from ..tracer import Tracer


def _linear(x: Tensor, packed: Any, *_: Any) -> Tensor:
    weight, bias = torch.ops.quantized.linear_unpack(packed)
    return functional.linear(x, weight.dequantize(), bias)


def _conv2d(x: Tensor, packed: Any, *_: Any) -> Tensor:
    weight, bias = packed.unpack()
    return functional.conv2d(
        x, weight.dequantize(), bias, packed.stride(), packed.padding(), packed.dilation(), packed.groups()
    )


# What torch.ao's operators compute, on floats. Their last arguments say how to quantize that.
_ON_FLOATS: dict[str, Callable[..., Tensor]] = {
    "quantize_per_tensor": lambda x, *_: x,
    "quantized.linear": _linear,
    "quantized.conv2d": _conv2d,
    "quantized.add": lambda a, b, *_: a + b,
    "quantized.mul": lambda a, b, *_: a * b,
    "quantized.cat": lambda tensors, dim, *_: torch.cat(tensors, dim),
}


def lower_quantized(
    tracer: Tracer, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Tensor
) -> Value:
    """Any operator whose result is a quantized tensor."""
    name = name_of(op)
    function = _ON_FLOATS.get(name.removesuffix("_relu"), op if op.namespace == "aten" else None)
    if function is None or result.qscheme() != torch.per_tensor_affine:
        raise UnsupportedError(NO_GRAPH)

    def decoded(value: Any) -> Any:
        if isinstance(value, list):
            return [decoded(item) for item in value]
        return value.dequantize() if isinstance(value, Tensor) and value.is_quantized else value

    floats = tracer.retrace(lambda: function(*map(decoded, args), **kwargs))
    if name.endswith("_relu"):
        floats = tracer.retrace(floats.relu)
    return _rounded(tracer, floats, result.dtype, result.q_scale(), result.q_zero_point())


def _rounded(tracer: Tracer, x: Tensor, dtype: torch.dtype, scale: float, zero_point: int) -> Value:
    if dtype not in CODE_TYPES:
        raise UnsupportedError(f"codes must have 8 bits, got {dtype}")
    node = nodes.beneath(tracer.sample(x))
    encoding = Encoding(CODE_TYPES[dtype], float(scale), int(zero_point))
    return Value(codes.dequantize(codes.quantize(node, encoding)), tracer.layout(x))


@rule("quantized_decomposed.quantize_per_tensor")
def _quantize(
    tracer: Tracer, result: Tensor, x: Tensor, scale: Any, zero_point: Any, least: int, most: int, *_: Any
) -> Value:
    if any(isinstance(value, Tensor) and not tracer.is_constant(value) for value in (scale, zero_point)):
        raise UnsupportedError("its scale must not depend on the inputs")
    if result.dtype in CODE_TYPES and most - least < 255:
        x = tracer.retrace(x.clamp, (least - int(zero_point)) * float(scale), (most - int(zero_point)) * float(scale))
    return _rounded(tracer, x, result.dtype, scale, zero_point)


@rule("dequantize", "quantized_decomposed.dequantize_per_tensor")
def _dequantize(tracer: Tracer, _result: Tensor, x: Tensor, *_: Any, **_options: Any) -> Value:
    value = tracer.value(x)
    return value if value.node.dtype == FLOAT else NotImplemented


def note_decoding(tracer: Tracer, name: str, args: tuple[Any, ...], result: Any) -> None:
    """Keeps the codes of a constant that is dequantized, in case it is a layer's weight."""
    if name == "dequantize" and isinstance(result, Tensor) and args[0].is_quantized:
        weight = args[0]
        if weight.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
            args = (weight.int_repr(), weight.q_scale(), weight.q_zero_point())
        else:
            args = (
                weight.int_repr(),
                weight.q_per_channel_scales(),
                weight.q_per_channel_zero_points(),
                weight.q_per_channel_axis(),
            )
    elif name == "quantized_decomposed.dequantize_per_tensor":
        args = args[:3]
    elif name != "quantized_decomposed.dequantize_per_channel":
        return
    integers, scale, zero_point, axis = (*args, 0)[:4]
    if integers.dtype == torch.int8 and axis == 0:
        zero_point = torch.as_tensor(0 if zero_point is None else zero_point).int().cpu()
        tracer.decoded[storage_of(result)] = Weight(
            result.cpu(), integers.cpu(), torch.as_tensor(scale).float().cpu(), zero_point
        )


def weight_of(tracer: Tracer, tensor: Tensor) -> Weight:
    floats, decoded = tracer.constant_sample(tensor), tracer.decoded.get(storage_of(tensor))
    if decoded and len(decoded.floats) == len(floats) and decoded.floats.flatten().equal(floats.flatten()):
        return replace(decoded, floats=floats, codes=decoded.codes.reshape(floats.shape))
    return Weight(floats)
