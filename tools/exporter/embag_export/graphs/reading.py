"""Catches the ways of reading a tensor in Python that go through no operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .dispatch import tensors_in
from .tracer import Tracer

_READERS = {"tolist", "numpy", "__array__", "__dlpack__", "__reduce_ex__", "__deepcopy__"}
_MAKERS = {"tensor", "as_tensor", "asarray", "new_tensor"}


class ReadingGuard(TorchFunctionMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        lists = [value for value in (*args, *kwargs.values()) if isinstance(value, list | tuple)]
        read = args[:1] if name in _READERS else lists if name in _MAKERS else ()
        if any(map(self._tracer.is_traced, tensors_in(read))):
            self._tracer.refuse_reading(f"{name}()")
        return (_one_hot if function is functional.one_hot else function)(*args, **kwargs)


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """PyTorch's own reads the ids to check them."""
    classes = torch.arange(num_classes if num_classes >= 0 else int(tensor.max()) + 1, device=tensor.device)
    return (tensor[..., None] == classes).long()
