"""The operators that have weights or int8 forms: matrix products, convolutions and quantization."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.nn import functional

from ...errors import UnsupportedError
from ...pytorch import name_of, storage_of
from .. import nodes
from ..nodes import CODE_TYPES, FLOAT, Encoding, Node, Weight
from ..trace import MIXES, BatchDim, Trace, Value
from .indexing import as_table
from .registry import NO_GRAPH, decomposition, decompositions, rule

# Matrix products. All are decomposed into bmm, which becomes `linear`, `scores` or `matmul`.


# A matrix this large that forward computes is a catalogue, such as a table's normalized rows, and is packed as one.
MIN_PACKED_VALUES = 2**22
MAX_LAYERS = 64
MIN_LAYER_SIDE = 8


@rule("bmm")
def _bmm(trace: Trace, _result: Tensor, a: Tensor, b: Tensor) -> Value | Tensor:
    if not a.is_floating_point():
        raise UnsupportedError("it multiplies matrices of integers")
    if trace.is_traced(b) and not trace.is_traced(a):
        return trace.retrace(lambda: b.mT.bmm(a.mT).mT)
    is_table = trace.weights.is_rows(b.mT)
    left, right = trace.bdim(a), None if is_table else trace.bdim(b)
    sums_over_samples = (left and left.axis == 2) or (right and right.axis == 1)
    pairs_samples = left and right and (left != right or left.axis != 0)
    if sums_over_samples or pairs_samples:
        raise UnsupportedError(MIXES)
    bdim = left or right
    shared = bdim if bdim and bdim.axis == 0 else None
    rows = trace.sample(a, shared)
    if is_table:
        scores = nodes.product("scores", rows, len(trace.weights.stored(b).ids), table=trace.weights.name_of(b))
        return Value(nodes.sliced(scores, len(scores.shape) - 1, trace.weights.rows_under(b)), bdim)
    if trace.is_constant(b) and (len(b) == 1 or b.stride(0) == 0 or (b == b[0]).all()):
        if b[0].numel() >= MIN_PACKED_VALUES and (table := as_table(trace, b[0].T)) is not None:
            return Value(nodes.product("scores", rows, len(table), table=table), bdim)
        return Value(nodes.product("linear", rows, b.shape[2], weight=_weight_of(trace, b[0].T)), bdim)
    if trace.is_constant(b) and _are_layers(matrices := trace.constant_sample(b, shared)):
        layers = []
        for at, matrix in enumerate(matrices):
            own = nodes.reshape(nodes.sliced(rows, 0, range(at, at + 1)), rows.shape[1:])
            layers.append(nodes.flatten(nodes.product("linear", own, b.shape[2], weight=Weight(matrix.T))))
        return Value(nodes.concat(layers, 0), bdim)
    return Value(nodes.matmul(rows, trace.sample(b, shared)), bdim)


def _are_layers(matrices: Tensor) -> bool:
    """A matrix for each of a few heads, experts or groups runs faster as a linear layer, unless it is tiny."""
    count, *sizes = matrices.shape
    return count <= MAX_LAYERS and min(sizes) >= MIN_LAYER_SIDE


@decomposition("_trilinear")
def _bilinear(a: Tensor, weight: Tensor, b: Tensor, *axes: Sequence[int]) -> Tensor:
    if [list(group) for group in axes[:4]] != [[1, 3], [0], [1, 2], [2, 3]]:
        raise UnsupportedError("it is supported only as nn.Bilinear")
    return (torch.einsum("nj,oij->noi", b, weight) * a[:, None]).sum(2)


decompositions(
    {
        "mm": lambda a, b: a.to_dense()[None].bmm(b.to_dense()[None]).squeeze(0),
        "mv": lambda a, b: a.mm(b[:, None]).squeeze(1),
        "_sparse_addmm": lambda x, a, b, **options: x.addmm(a.to_dense(), b.to_dense(), **options),
    }
)


# Convolution and upsampling, which have int8 nodes. On floats they are decomposed.


def _images(trace: Trace, x: Tensor) -> Node | None:
    """One sample as [C, H, W], if the tensor is a batch of images."""
    if x.dim() == 4 and trace.bdim(x) == BatchDim(0) and len(x) == trace.batch:
        return nodes.reshape(trace.sample(x), x.shape[1:])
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
    trace: Trace, result: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any
) -> Value | Tensor:
    stride, padding, dilation, transposed, _, groups = options
    if transposed:
        raise UnsupportedError("it is transposed")
    rank = x.dim() - 2
    geometry = {"stride": stride, "padding": padding, "dilation": dilation}
    geometry = {name: (list(sizes) * rank)[:rank] for name, sizes in geometry.items()} | {"groups": groups}
    floats, images = trace.retrace(_by_windows, x, weight, bias, geometry), _images(trace, x)
    if not (images and nodes.codes_of(images)):
        return floats
    fields = {"weight": _weight_of(trace, weight), **geometry}
    if bias is not None:
        fields["bias"] = trace.constant_sample(bias).float()
    int8 = Node("conv2d", (images,), tuple(result.shape[1:]), FLOAT, fields)
    return Value(nodes.with_fallback(trace.sample(floats), int8), BatchDim(0))


@rule("upsample_nearest2d")
def _upsample(trace: Trace, result: Tensor, x: Tensor, size: Sequence[int], *factors: float | None) -> Value:
    images = _images(trace, x)
    source = images and nodes.codes_of(images)
    if not source:
        return NotImplemented
    fields = {"scaleFactor": list(factors)} if factors and all(factors) else {"size": list(size)}
    node = Node("upsampleNearest2d", (source,), tuple(result.shape[1:]), source.dtype, fields)
    return Value(nodes.dequantize(node), BatchDim(0))


# Statically quantized models: torch.ao's quantized tensors, and the operators of torchao's pt2e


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
    trace: Trace, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Tensor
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

    floats = trace.retrace(lambda: function(*map(decoded, args), **kwargs))
    if name.endswith("_relu"):
        floats = trace.retrace(floats.relu)
    return _rounded(trace, floats, result.dtype, result.q_scale(), result.q_zero_point())


def _rounded(trace: Trace, x: Tensor, dtype: torch.dtype, scale: float, zero_point: int) -> Value:
    if dtype not in CODE_TYPES:
        raise UnsupportedError(f"codes must have 8 bits, got {dtype}")
    node = nodes.unreshaped(trace.sample(x))
    encoding = Encoding(CODE_TYPES[dtype], float(scale), int(zero_point))
    return Value(nodes.dequantize(nodes.quantize(node, encoding)), trace.bdim(x))


@rule("quantized_decomposed.quantize_per_tensor")
def _quantize(
    trace: Trace, result: Tensor, x: Tensor, scale: Any, zero_point: Any, least: int, most: int, *_: Any
) -> Value:
    if any(isinstance(value, Tensor) and not trace.is_constant(value) for value in (scale, zero_point)):
        raise UnsupportedError("its scale must not depend on the inputs")
    if result.dtype in CODE_TYPES and most - least < 255:
        x = trace.retrace(x.clamp, (least - int(zero_point)) * float(scale), (most - int(zero_point)) * float(scale))
    return _rounded(trace, x, result.dtype, scale, zero_point)


@rule("dequantize", "quantized_decomposed.dequantize_per_tensor")
def _dequantize(trace: Trace, _result: Tensor, x: Tensor, *_: Any, **_options: Any) -> Value:
    value = trace.value(x)
    return value if value.node.dtype == FLOAT else NotImplemented


def _quantization_of(name: str, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """The codes, scale, zero point and channel axis, if the operator dequantizes."""
    if name == "quantized_decomposed.dequantize_per_channel":
        return args[:4]
    if name == "quantized_decomposed.dequantize_per_tensor":
        return *args[:3], 0
    if not (name == "dequantize" and isinstance(x := args[0], Tensor) and x.is_quantized):
        return None
    if x.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
        return x.int_repr(), x.q_scale(), x.q_zero_point(), 0
    return x.int_repr(), x.q_per_channel_scales(), x.q_per_channel_zero_points(), x.q_per_channel_axis()


def note_decoding(trace: Trace, name: str, args: tuple[Any, ...], result: Any) -> None:
    """Keeps the codes of a constant that is dequantized, in case it is a layer's weight."""
    if not (quantization := _quantization_of(name, args)):
        return
    codes, scale, zero_point, axis = quantization
    if codes.dtype == torch.int8 and axis == 0:
        scale = torch.as_tensor(scale).float().cpu()
        zero_point = torch.as_tensor(0 if zero_point is None else zero_point).int().cpu()
        trace.decoded[storage_of(result)] = Weight(result.cpu(), codes.cpu(), scale, zero_point)


def _weight_of(trace: Trace, tensor: Tensor) -> Weight:
    floats, decoded = trace.constant_sample(tensor), trace.decoded.get(storage_of(tensor))
    if decoded and len(decoded.floats) == len(floats) and decoded.floats.flatten().equal(floats.flatten()):
        return replace(decoded, floats=floats, codes=decoded.codes.reshape(floats.shape))
    return Weight(floats)
