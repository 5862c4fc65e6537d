"""What the exporter needs to know of PyTorch's tensors, modules and dispatcher."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from .errors import ExportError

# Tensors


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


# Modules


def clean_path(path: str) -> str:
    """A module's or tensor's path without the wrappers of torch.compile."""
    return ".".join(part for part in path.split(".") if part != "_orig_mod")


def modules_by_path(model: nn.Module) -> dict[str, nn.Module]:
    """Every module by its clean path. A compiled module comes after its wrapper, and so takes its place."""
    return {clean_path(path): module for path, module in model.named_modules(remove_duplicate=False)}


def is_dynamically_quantized(module: nn.Module | None) -> bool:
    return any(".quantized.dynamic." in base.__module__ for base in type(module).__mro__)


# Operators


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
