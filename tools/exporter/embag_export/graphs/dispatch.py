"""Sees each operator that PyTorch runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
BAG_OPERATORS = ("_embedding_bag", "_embedding_bag_forward_only")
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class Interceptor(TorchDispatchMode, ABC):
    """Hands `intercept` the operators that have kernels. The others, such as einsum, are written in terms of those."""

    def __torch_dispatch__(self, op: OpOverload, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.namespace == "aten" and torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _COMPOSITE):
            with self:
                return op._op_dk(_COMPOSITE, *args, **kwargs or {})
        if op.namespace == "prims" and hasattr(op, "prim_impl"):  # PyTorch's decompositions end in these.
            with self:
                return op.prim_impl(*args, **kwargs or {})
        return self.intercept(op, args, kwargs or {})

    @abstractmethod
    def intercept(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Runs the operator."""


def name_of(op: OpOverload) -> str:
    """Such as `add` for any overload of aten's, and `quantized.add` for another library's."""
    return op._schema.name.removeprefix("aten::").replace("::", ".")


def tensors_in(*values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple | dict):
            yield from tensors_in(*(value.values() if isinstance(value, dict) else value))


def named_arguments(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip((parameter.name for parameter in op._schema.arguments), args, strict=False)) | kwargs


def written_by(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    given = named_arguments(op, args, kwargs)
    written = [
        parameter for parameter in op._schema.arguments if parameter.alias_info and parameter.alias_info.is_write
    ]
    return list(tensors_in([given.get(parameter.name) for parameter in written]))
