"""Refuses a graph whose outputs are not the model's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import ExportError

# Each is a share of an output's largest value.
FLOAT_TOLERANCE = 1e-3
INT8_TOLERANCE = 0.05
DENSE_BITS_TOLERANCE = {16: 0.01, 8: 0.1}
# What rounding may leave of terms that cancel.
LEAST_BOUND = 1e-6


def allowance(model: nn.Module, graph: Mapping[str, Any], dense_bits: int | None) -> tuple[float, float]:
    """How far rounding alone may take a right graph from the model: a share of the largest value, and an amount."""
    roundings = (8 * torch.finfo(tensor.dtype).eps for tensor in model.parameters() if tensor.is_floating_point())
    steps = [node["scale"] for node in graph["nodes"] if "scale" in node]
    # PyTorch's int8 kernels round some ties the other way, and each such code moves those after it.
    share, amount = (INT8_TOLERANCE, 2 * steps[-1]) if steps else (max([FLOAT_TOLERANCE, *roundings]), LEAST_BOUND)
    # It is an amount too, since the output of a single example may happen to be near zero.
    narrowing = DENSE_BITS_TOLERANCE.get(dense_bits, 0)
    return share + narrowing, amount + narrowing


def disagreement(expected: Mapping[str, Tensor], actual: Sequence[Tensor], share: float, amount: float) -> str | None:
    if len(expected) != len(actual):
        raise ExportError("the model's outputs change with its inputs")
    for (name, wanted), got in zip(expected.items(), actual, strict=True):
        wanted = (wanted.dequantize() if wanted.is_quantized else wanted).float().cpu()
        # Sizes are compared and not shapes, since squeeze() also drops a batch of one.
        if len(got) == 1 and wanted.dim() and wanted.numel() == len(wanted) * got.numel():
            got = got.expand(len(wanted), *got.shape[1:])
        if got.numel() != wanted.numel():
            return f"{name!r} has the shape {list(got.shape)} instead of {list(wanted.shape)}"
        wanted, got = wanted.flatten(), got.flatten()
        bound = share * float(wanted.nan_to_num(0, 0, 0).abs().max()) + amount
        wrong = ~torch.isclose(got, wanted, rtol=0, atol=bound, equal_nan=True)
        if wrong.any():
            at = int(wrong.nonzero()[0])
            return f"{name!r} has {got[at]:.6g} instead of {wanted[at]:.6g}"
    return None
