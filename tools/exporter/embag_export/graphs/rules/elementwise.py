"""The operators that are element-wise nodes."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import codes, nodes
from ..nodes import FLOAT, INTEGER, Node, dtype_of
from ..values import UnsupportedError, Value, unbroadcast
from .buckets import float_divmod
from .registry import rule

if TYPE_CHECKING:
    from ..tracer import Tracer

Operand = Tensor | float


def _apply(tracer: Tracer, result: Tensor, op: str, dtype: str, *operands: Operand) -> Value:
    """The node `op` of the operands as `dtype`, but for the condition of `where`."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    lists = {tracer.value(tensor).offsets for tensor in tensors if not tracer.is_constant(tensor)}
    offsets = next(iter(lists)) if len(lists) == 1 else None
    layout = None if offsets else tracer.common_layout(tensors)

    def node_of(operand: Operand, dtype: str) -> Node:
        if not isinstance(operand, Tensor):
            return nodes.number((int(operand) + 2**63) % 2**64 - 2**63 if dtype == INTEGER else operand, dtype)
        if offsets:
            return nodes.cast(_list_operand(tracer, operand), dtype)
        if tracer.is_constant(operand):
            operand = unbroadcast(operand)
        node = tracer.sample(operand, layout and layout.moved(operand.dim() - result.dim()))
        return nodes.cast(nodes.unexpanded(node), dtype)

    inputs = [node_of(operand, FLOAT if (op, at) == ("where", 0) else dtype) for at, operand in enumerate(operands)]
    node = wrapped(nodes.elementwise(op, *inputs), result.dtype if op in ("add", "sub", "mul", "div") else torch.int64)
    if offsets:
        return Value(node, offsets=offsets)
    shape = torch.broadcast_shapes(*(operand.shape for operand in inputs))
    return Value(nodes.expand(nodes.reshape(node, shape), tracer.sample_shape(result, layout)), layout)


def _list_operand(tracer: Tracer, operand: Tensor) -> Node:
    if tracer.is_constant(operand):
        values = tracer.constant_sample(operand).unique()
        if len(values) == 1:
            return nodes.constant(values[0])
    elif (node := tracer.value(operand).node).dtype != "offsets":
        return node
    raise UnsupportedError("lists can only be combined with single numbers and with like lists, and offsets not at all")


def wrapped(node: Node, dtype: torch.dtype) -> Node:
    """Integers narrower than int64 wrap around sooner."""
    if node.dtype != INTEGER or dtype.itemsize == 8:
        return node
    least = nodes.number(torch.iinfo(dtype).min, INTEGER)
    count = nodes.number(2 ** torch.iinfo(dtype).bits, INTEGER)
    return nodes.elementwise("add", nodes.elementwise("remainder", nodes.elementwise("sub", node, least), count), least)


def _float_function(op: str, tracer: Tracer, result: Tensor, x: Tensor) -> Value | Tensor:
    if dtype_of(result.dtype) == INTEGER:
        on_integers = {"relu": lambda: x.clamp(min=0), "abs": lambda: torch.where(x < 0, -x, x), "floor": lambda: x}
        return tracer.retrace(on_integers[op])
    value = tracer.value(x)
    if op == "relu" and (quantized := codes.codes_of(value.node)):
        return Value(codes.dequantize(Node(op, (quantized,), quantized.shape, quantized.dtype)), value.layout)
    return _apply(tracer, result, op, FLOAT, x)


def _arithmetic(op: str, tracer: Tracer, result: Tensor, a: Operand, b: Operand, alpha: float = 1) -> Value | Tensor:
    if alpha != 1:
        return tracer.retrace(lambda: getattr(torch, op)(a, b * alpha))
    if op in ("add", "mul") and isinstance(a, Tensor) and tracer.is_constant(a):
        a, b = b, a
    return _apply(
        tracer, result, "maximum" if (op, result.dtype) == ("add", torch.bool) else op, dtype_of(result.dtype), a, b
    )


def _comparison(op: str, tracer: Tracer, result: Tensor, a: Operand, b: Operand) -> Value:
    dtype = torch.result_type(a, b)
    if dtype_of(dtype) == INTEGER:  # PyTorch first gives a number that type, in which it may wrap around.
        a, b = (tracer.retrace(lambda x: torch.as_tensor(x).to(dtype), operand) for operand in (a, b))
    return _apply(tracer, result, op, dtype_of(dtype), a, b)


for _op in ("relu", "sigmoid", "tanh", "exp", "log", "sqrt", "erf", "abs", "floor", "sin", "cos"):
    rule(_op)(partial(_float_function, _op))
for _op in ("add", "sub", "mul", "maximum", "minimum", "atan2"):
    rule(_op)(partial(_arithmetic, _op))
rule("eq")(partial(_comparison, "equal"))
rule("lt")(partial(_comparison, "less"))
rule("gt")(lambda tracer, result, a, b: _comparison("less", tracer, result, b, a))


@rule("div")
def _divide(tracer: Tracer, result: Tensor, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value | Tensor:
    dtype = dtype_of(result.dtype)
    if rounding_mode == (None if dtype == FLOAT else "floor"):
        return _apply(tracer, result, "div", dtype, a, b)
    if dtype == FLOAT:
        return tracer.retrace(lambda: float_divmod(a, b)[0] if rounding_mode == "floor" else (a / b).trunc())
    return tracer.retrace(lambda: a // b + ((a % b != 0) & ((a < 0) != (b < 0))))


@rule("remainder")
def _remainder(tracer: Tracer, result: Tensor, a: Operand, b: Operand) -> Value | Tensor:
    if dtype_of(result.dtype) == FLOAT:
        return tracer.retrace(lambda: float_divmod(a, b)[1])
    return _apply(tracer, result, "remainder", INTEGER, a, b)


@rule("bitwise_xor")
def _xor(tracer: Tracer, result: Tensor, a: Operand, b: Operand) -> Value | Tensor:
    return (
        tracer.retrace(torch.ne, a, b) if result.dtype == torch.bool else _apply(tracer, result, "xor", INTEGER, a, b)
    )


@rule("where")
def _where(tracer: Tracer, result: Tensor, condition: Tensor, a: Tensor, b: Tensor) -> Value:
    return _apply(tracer, result, "where", dtype_of(result.dtype), condition, a, b)


@rule("_to_copy")
def _cast(tracer: Tracer, result: Tensor, x: Tensor, **_: Any) -> Value | Tensor:
    value = tracer.value(x)
    if result.dtype == x.dtype or (value.node.dtype == "offsets" and dtype_of(result.dtype) == INTEGER):
        return value
    if result.dtype == torch.bool:
        return tracer.retrace(torch.ne, x, 0)
    if result.is_floating_point() and result.dtype.itemsize < 4:
        tracer.assume(f"a graph keeps float32, and does not round to {result.dtype}")
    node = nodes.cast(_list_operand(tracer, x), dtype_of(result.dtype))
    return Value(node if x.dtype == torch.bool else wrapped(node, result.dtype), value.layout, value.offsets)
