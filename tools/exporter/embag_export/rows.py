"""The row formats of docs/file-format.md."""

from __future__ import annotations

import torch
from torch import Tensor

from .tensors import cpu_copy

# The type of a quantized row's scale and bias, which follow its codes, or of a float row's values.
FLOAT_TYPE = {8: torch.float32, 4: torch.float16, 2: torch.float16, 16: torch.float16, 32: torch.float32}
# The quantized widths, and their operators in torch.ops.quantized.
PACKERS = {8: "embedding_bag_byte_prepack", 4: "embedding_bag_4bit_prepack", 2: "embedding_bag_2bit_prepack"}


def fuse(codes: Tensor, scales_and_biases: Tensor, bits: int) -> Tensor:
    return torch.cat([codes, cpu_copy(scales_and_biases, FLOAT_TYPE[bits]).view(torch.uint8)], dim=1)


def pack(floats: Tensor, bits: int) -> Tensor:
    if bits not in PACKERS:
        return floats.to(FLOAT_TYPE[bits])
    dim = floats.shape[1]
    spare = -dim % (8 // bits)
    if not spare:
        return _pack_whole_bytes(floats, bits)
    # PyTorch packs only whole bytes. Repeating a column leaves each row's range, and so its codes, as they are.
    packed = _pack_whole_bytes(torch.cat([floats, floats[:, :1].expand(-1, spare)], dim=1), bits)
    packed[:, dim * bits // 8] &= 0xFF >> (spare * bits)
    return packed


def _pack_whole_bytes(floats: Tensor, bits: int) -> Tensor:
    """By PyTorch's operator while it has one, and otherwise by the same float32 steps."""
    if operator := getattr(getattr(torch.ops, "quantized", None), PACKERS[bits], None):
        return operator(floats)
    low, high = floats.aminmax(dim=1, keepdim=True)
    # A tensor, since PyTorch divides a plain number by multiplying with a reciprocal.
    top = torch.full_like(low, 2**bits - 1)
    if bits == 8:
        scale, inverse = (high - low) / top, top / (high - low + 1e-8)
    else:
        low = low.half().float()
        scale = ((high - low) / top).half().float()
        scale[scale == 0] = 1
        inverse = scale.reciprocal()
    codes = ((floats - low) * inverse).round().clamp(0, 2**bits - 1).to(torch.uint8)
    codes = (codes.unflatten(1, (-1, 8 // bits)) << _shifts(bits)).sum(dim=2, dtype=torch.uint8)
    return fuse(codes, torch.cat([scale, low], dim=1), bits)


def unpack(rows: Tensor, bits: int, dim: int) -> Tensor:
    if bits not in PACKERS:
        return rows.float()
    codes = (rows[:, : (dim * bits + 7) // 8, None] >> _shifts(bits)) & (2**bits - 1)
    scales, biases = floats_of(rows, bits).double().split(1, dim=1)
    return (codes.flatten(1)[:, :dim] * scales + biases).float()


def _shifts(bits: int) -> Tensor:
    """Where each of a byte's codes lies in it."""
    return torch.arange(0, 8, bits, dtype=torch.uint8, device="cpu")


def floats_of(rows: Tensor, bits: int) -> Tensor:
    """The floats in stored rows: their scales and biases, or their values."""
    if bits not in PACKERS:
        return rows
    return cpu_copy(rows[:, -2 * FLOAT_TYPE[bits].itemsize :]).view(FLOAT_TYPE[bits])
