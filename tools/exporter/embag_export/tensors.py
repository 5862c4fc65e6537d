"""Turns whatever a model holds into ordinary tensors."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .errors import ExportError


def is_torchao(tensor: object) -> bool:
    """torchao quantizes a layer by putting a subclass of its own in `weight`."""
    return hasattr(tensor, "dequantize") and any(
        base.__module__.startswith("torchao.") for base in type(tensor).__mro__
    )


def with_data(tensor: Tensor) -> Tensor:
    if nn.parameter.is_lazy(tensor) or tensor.is_meta:
        raise ExportError("it has no values yet (it is lazy, or on the meta device); load its weights first")
    if is_torchao(tensor):
        tensor = tensor.dequantize()
    if type(tensor.detach()) is not Tensor:
        raise ExportError(f"it is a {type(tensor).__name__}; convert it to an ordinary, whole tensor first")
    return tensor.detach()


def cpu_copy(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return torch.empty(tensor.shape, dtype=dtype or tensor.dtype, device="cpu").copy_(tensor)


def storage_of(tensor: Tensor) -> int:
    """A number that a tensor shares with its views, for as long as any of them lives."""
    return tensor.untyped_storage()._cdata if tensor.layout == torch.strided else id(tensor)
