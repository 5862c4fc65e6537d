"""Operators that work element by element. A few are nodes, and the others are decomposed into those."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...errors import UnsupportedError
from .. import nodes
from ..nodes import FLOAT, INTEGER, Node, dtype_of
from ..trace import Trace, Value, unbroadcast
from .registry import decomposition, decompositions, rule

Operand = Tensor | float


def _apply(trace: Trace, result: Tensor, op: str, dtype: str, *operands: Operand) -> Value:
    """The node `op`, with its operands cast to `dtype`. The condition of `where` is always a float."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    lists = {trace.value(tensor).offsets for tensor in tensors if not trace.is_constant(tensor)}
    offsets = next(iter(lists)) if len(lists) == 1 else None
    bdim = None if offsets else trace.common_bdim(tensors)

    def node_of(operand: Operand, dtype: str) -> Node:
        if not isinstance(operand, Tensor):
            # A hash's multiplier may be written as an unsigned number.
            return nodes.number((int(operand) + 2**63) % 2**64 - 2**63 if dtype == INTEGER else operand, dtype)
        if offsets:
            return nodes.cast(_list_operand(trace, operand), dtype)
        if trace.is_constant(operand):
            operand = unbroadcast(operand)
        node = trace.sample(operand, bdim and bdim.moved(operand.dim() - result.dim()))
        return nodes.cast(nodes.unexpanded(node), dtype)

    inputs = [node_of(operand, FLOAT if (op, at) == ("where", 0) else dtype) for at, operand in enumerate(operands)]
    node = nodes.elementwise(op, *inputs)
    if op in ("add", "sub", "mul", "div"):
        node = wrap_integers(node, result.dtype)
    if offsets:
        return Value(node, offsets=offsets)
    shape = torch.broadcast_shapes(*(operand.shape for operand in inputs))
    return Value(nodes.expand(nodes.reshape(node, shape), trace.sample_shape(result, bdim)), bdim)


def _list_operand(trace: Trace, operand: Tensor) -> Node:
    if trace.is_constant(operand):
        values = trace.constant_sample(operand).unique()
        if len(values) == 1:
            return nodes.constant(values[0])
    elif (node := trace.value(operand).node).dtype != "offsets":
        return node
    raise UnsupportedError("lists can only be combined with single numbers and with like lists, and offsets not at all")


def wrap_integers(node: Node, dtype: torch.dtype) -> Node:
    """A graph computes in int64, so the results of a narrower type are wrapped into its range."""
    if node.dtype != INTEGER or dtype.itemsize == 8:
        return node
    least = nodes.number(torch.iinfo(dtype).min, INTEGER)
    count = nodes.number(2 ** torch.iinfo(dtype).bits, INTEGER)
    return nodes.elementwise("add", nodes.elementwise("remainder", nodes.elementwise("sub", node, least), count), least)


def _float_function(op: str, trace: Trace, result: Tensor, x: Tensor) -> Value | Tensor:
    if dtype_of(result.dtype) == INTEGER:
        on_integers = {"relu": lambda: x.clamp(min=0), "abs": lambda: torch.where(x < 0, -x, x), "floor": lambda: x}
        return trace.retrace(on_integers[op])
    value = trace.value(x)
    if op == "relu" and (quantized := nodes.codes_of(value.node)):
        return Value(nodes.dequantize(Node(op, (quantized,), quantized.shape, quantized.dtype)), value.bdim)
    return _apply(trace, result, op, FLOAT, x)


def _arithmetic(op: str, trace: Trace, result: Tensor, a: Operand, b: Operand, alpha: float = 1) -> Value | Tensor:
    if alpha != 1:
        return trace.retrace(lambda: getattr(torch, op)(a, b * alpha))
    if op in ("add", "mul") and isinstance(a, Tensor) and trace.is_constant(a):
        a, b = b, a
    is_logical_or = op == "add" and result.dtype == torch.bool
    return _apply(trace, result, "maximum" if is_logical_or else op, dtype_of(result.dtype), a, b)


def _comparison(op: str, trace: Trace, result: Tensor, a: Operand, b: Operand) -> Value:
    dtype = torch.result_type(a, b)
    if dtype_of(dtype) == INTEGER:  # PyTorch first gives a number that type, in which it may wrap around.
        a, b = (trace.retrace(lambda x: torch.as_tensor(x).to(dtype), operand) for operand in (a, b))
    return _apply(trace, result, op, dtype_of(dtype), a, b)


for _op in ("relu", "sigmoid", "tanh", "exp", "log", "sqrt", "erf", "abs", "floor", "sin", "cos"):
    rule(_op)(partial(_float_function, _op))
for _op in ("add", "sub", "mul", "maximum", "minimum", "atan2"):
    rule(_op)(partial(_arithmetic, _op))
rule("eq")(partial(_comparison, "equal"))
rule("lt")(partial(_comparison, "less"))
rule("gt")(lambda trace, result, a, b: _comparison("less", trace, result, b, a))


@rule("div")
def _divide(trace: Trace, result: Tensor, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value | Tensor:
    dtype = dtype_of(result.dtype)
    rounding_of_node = None if dtype == FLOAT else "floor"
    if rounding_mode == rounding_of_node:
        return _apply(trace, result, "div", dtype, a, b)
    if dtype == FLOAT:
        return trace.retrace(lambda: _float_divmod(a, b)[0] if rounding_mode == "floor" else (a / b).trunc())
    return trace.retrace(lambda: a // b + ((a % b != 0) & ((a < 0) != (b < 0))))


@rule("remainder")
def _remainder(trace: Trace, result: Tensor, a: Operand, b: Operand) -> Value | Tensor:
    if dtype_of(result.dtype) == FLOAT:
        return trace.retrace(lambda: _float_divmod(a, b)[1])
    return _apply(trace, result, "remainder", INTEGER, a, b)


@rule("bitwise_xor")
def _xor(trace: Trace, result: Tensor, a: Operand, b: Operand) -> Value | Tensor:
    if result.dtype == torch.bool:
        return trace.retrace(torch.ne, a, b)
    return _apply(trace, result, "xor", INTEGER, a, b)


@rule("where")
def _where(trace: Trace, result: Tensor, condition: Tensor, a: Tensor, b: Tensor) -> Value:
    return _apply(trace, result, "where", dtype_of(result.dtype), condition, a, b)


@rule("_to_copy")
def _cast(trace: Trace, result: Tensor, x: Tensor, **_: Any) -> Value | Tensor:
    value = trace.value(x)
    if result.dtype == x.dtype or (value.node.dtype == "offsets" and dtype_of(result.dtype) == INTEGER):
        return value
    if result.dtype == torch.bool:
        return trace.retrace(torch.ne, x, 0)
    if result.is_floating_point() and result.dtype.itemsize < 4:
        trace.assume(f"a graph keeps float32, and does not round to {result.dtype}")
    node = nodes.cast(_list_operand(trace, x), dtype_of(result.dtype))
    return Value(node if x.dtype == torch.bool else wrap_integers(node, result.dtype), value.bdim, value.offsets)


# Arithmetic


@decomposition("pow")
def _power(base: Tensor | float, exponent: Tensor | float) -> Tensor:
    if isinstance(exponent, Tensor) and exponent.numel() == 1 and isinstance(base, Tensor):
        return _power(base, exponent.item()).expand(torch.broadcast_shapes(base.shape, exponent.shape))
    if isinstance(exponent, Tensor):
        if isinstance(base, Tensor) or base <= 0:
            raise UnsupportedError("its exponent must be a number, or its base a positive number")
        if not torch.result_type(base, exponent).is_floating_point:
            return _integer_power(base, exponent)
        return (exponent * math.log(base)).exp()
    if isinstance(exponent, float) and not base.is_floating_point():
        base = base.float()
    if exponent < 0:
        return _power(base, -exponent).reciprocal()
    if exponent == 0:
        return torch.ones_like(base)
    if exponent in (0.5, 1):
        return base if exponent == 1 else base.sqrt()
    if exponent % 1:
        return (base.log() * exponent).exp()
    root = _power(base, exponent // 2)
    return root * root * base if exponent % 2 else root * root


def _integer_power(base: int, exponent: Tensor) -> Tensor:
    """Exact, by a factor for each bit of the exponent. A power that would overflow int64 may differ from PyTorch's."""
    bits, power = exponent.long(), 1
    for bit in range(6):
        power = power * torch.where(bits // 2**bit % 2 == 1, pow(base, 2**bit, 2**63), 1)
    is_zero = ((bits < 0) | (bits > 63)) & (base > 1)
    return torch.where(is_zero, 0, power).to(torch.result_type(base, exponent))


@decomposition("log1p")
def _log1p(x: Tensor) -> Tensor:
    # The quotient undoes the rounding of 1 + x, which would be all of a small x.
    rounded = x + 1.0
    is_exact, logarithm = rounded - 1 == x, rounded.log()
    return torch.where(is_exact, logarithm, torch.where(rounded == 1, x, logarithm * (x / (rounded - 1))))


@decomposition("clamp")
def _clamp(x: Tensor, low: Tensor | float | None = None, high: Tensor | float | None = None) -> Tensor:
    for limit, bound in ((torch.maximum, low), (torch.minimum, high)):
        if bound is not None:
            tensor = bound if isinstance(bound, Tensor) else x.new_full((), bound, dtype=torch.result_type(x, bound))
            x = limit(x, tensor)
    return x


@decomposition("round")
def _round(x: Tensor, decimals: int = 0) -> Tensor:
    if not x.is_floating_point():
        return x
    x = x * 10**decimals
    below = x.floor()
    is_odd = (below / 2).floor() * 2 != below
    rounds_up = (x - below > 0.5) | ((x - below == 0.5) & is_odd)
    return (below + rounds_up) / 10**decimals


@decomposition("fmod")
def _fmod(a: Tensor, b: Tensor | float) -> Tensor:
    if torch.result_type(a, b).is_floating_point:
        return _float_fmod(a, b)
    return a - torch.div(a, b, rounding_mode="trunc") * b


decompositions(
    {
        "neg": lambda x: x * -1,
        "reciprocal": lambda x: x.new_ones(()) / x,
        "rsqrt": lambda x: x.sqrt().reciprocal(),
        "atan": lambda x: x.atan2(x.new_ones(())),
        "asin": lambda x: x.atan2(((1 - x) * (1 + x)).sqrt()),
        "acos": lambda x: ((1 - x) * (1 + x)).sqrt().atan2(x),
        "tan": lambda x: x.sin() / x.cos(),
        "exp2": lambda x: 2.0**x,
        "expm1": lambda x: (x / 2).tanh() * (x.exp() + 1),  # Unlike exp(x) - 1, it keeps the digits of a small x.
        "sign": lambda x: x if x.dtype == torch.bool else (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
        "ceil": lambda x: -(-x).floor(),
        "trunc": lambda x: torch.where(x < 0, x.ceil(), x.floor()),
    }
)


# Float division and logarithms. Models cut these into ids, where the last bit decides which row is read.


def _split_float(x: Tensor) -> tuple[Tensor, Tensor]:
    """Two floats of 12 bits each, so that products of such are exact."""
    spread = x * (2**12 + 1)
    high = spread - (spread - x)
    return high, x - high


def _minus_product(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """x - a * b, with the rounding of the product undone by Dekker's method."""
    product, (a_high, a_low), (b_high, b_low) = a * b, _split_float(a), _split_float(b)
    return x - product - (a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low)


def _as_float32(*operands: Tensor | float) -> list[Tensor]:
    return [torch.as_tensor(operand, dtype=torch.float32) for operand in operands]


def _float_fmod(a: Tensor | float, b: Tensor | float) -> Tensor:
    a, b = _as_float32(a, b)
    rest, size = a.abs(), b.abs()
    rest = _minus_product(rest, (rest / size).floor(), size)
    # The first quotient may have been rounded past a whole number.
    rest = rest - (rest / size).floor() * size
    return torch.where(a < 0, -rest, rest)


def _float_divmod(a: Tensor | float, b: Tensor | float) -> tuple[Tensor, Tensor]:
    """`a // b` and `a % b`, by PyTorch's steps."""
    a, b = _as_float32(a, b)
    rest = _float_fmod(a, b)
    signs_differ = rest * b.sign() < 0
    return ((a - rest) / b).round() - signs_differ.float(), torch.where(signs_differ, rest + b, rest)


def _logarithm(x: Tensor, base: int) -> Tensor:
    """The nearest power of the base is divided out first, so that a power gives a whole number."""
    most = int(math.log(torch.finfo(torch.float32).max, base)) - 1
    rough = x.log() / math.log(base)
    whole = torch.where(rough.abs() < most, (rough + 0.5).floor(), 0)
    powers = torch.tensor([float(base) ** power for power in range(-most, most + 1)], device=x.device)
    return whole + (x / powers[(whole + most).long()]).log() / math.log(base)


def _log(base: int, trace: Trace, _result: Tensor, x: Tensor) -> Tensor:
    if trace.value(x).offsets:  # Lists cannot index the powers.
        return trace.retrace(lambda: x.log() / math.log(base))
    return trace.retrace(_logarithm, x, base)


rule("log2")(partial(_log, 2))
rule("log10")(partial(_log, 10))


# Comparisons, masks and bits


@decomposition("bitwise_and")
def _and(a: Tensor, b: Tensor | int) -> Tensor:
    if torch.result_type(a, b) == torch.bool:
        return a * b
    if isinstance(b, Tensor) or b < 0 or b & (b + 1) or b >= 2**63:
        raise UnsupportedError("integers can only be masked by a number whose bits are all low ones")
    return a.long() % (b + 1) if b + 1 < 2**63 else torch.where(a < 0, a ^ -(2**63), a)


@decomposition("bitwise_or")
def _or(a: Tensor, b: Tensor | int) -> Tensor:
    if torch.result_type(a, b) != torch.bool:
        raise UnsupportedError("it takes only bools")
    return a + b


def _power_of_two(count: Tensor | int) -> int:
    if isinstance(count, Tensor) or not 0 <= count < 63:
        raise UnsupportedError("the shift must be a number from 0 to 62")
    return 2**count


@decomposition("bucketize")
def _bucketize(x: Tensor, boundaries: Tensor, out_int32: bool = False, right: bool = False) -> Tensor:
    beyond = x[..., None] < boundaries if right else x[..., None] <= boundaries
    return boundaries.shape[-1] - beyond.float().sum(-1).long()


@decomposition("searchsorted")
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


@decomposition("isin")
def _isin(x: Tensor, members: Tensor | float, assume_unique: bool = False, invert: bool = False) -> Tensor:
    found = (torch.as_tensor(x)[..., None] == torch.as_tensor(members).flatten()).any(-1)
    return ~found if invert else found


decompositions(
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
