"""Names the tensors that go into `forward` and come out of it."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from ..errors import ExportError
from ..modules import modules_by_path
from .places import line_of_function


def _is_torchrec(value: object, kind: str) -> bool:
    library = sys.modules.get("torchrec.sparse.jagged_tensor")
    return library is not None and isinstance(value, getattr(library, kind))


def is_jagged(value: object) -> bool:
    return _is_torchrec(value, "KeyedJaggedTensor")


def _map_tensors(value: Any, name: str, change: Callable[[str, Any], Any]) -> Any:
    """A copy of nested containers, with each tensor changed."""

    def inner(key: object, item: Any) -> Any:
        return _map_tensors(item, f"{name}.{key}" if name else str(key), change)

    if isinstance(value, Tensor) or is_jagged(value):
        return change(name, value)
    if isinstance(value, Mapping):
        return {key: inner(key, item) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(inner, value._fields, value))
    if isinstance(value, list | tuple):
        return type(value)([inner(at, item) for at, item in enumerate(value)])
    if dataclasses.is_dataclass(value):
        value = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(value, field.name, inner(field.name, getattr(value, field.name)))
        return value
    # Anything else may be someone's data, which would be frozen into the graph.
    if value is not None and not isinstance(value, bool | str):
        raise ExportError(f"{name!r} must be a tensor, or a dict, list or tuple of tensors, got {type(value).__name__}")
    return value


def _named_tensors(value: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}

    def add(name: str, tensor: Any) -> None:
        if name in named:
            raise ExportError(f"two tensors would be named {name!r}")
        named[name] = tensor

    _map_tensors(value, "", add)
    return named


class Signature:
    """Calls a module or a function with tensors by name, in the containers of the example's."""

    def __init__(self, function: Callable[..., Any], example_inputs: tuple[Any, ...]) -> None:
        if not isinstance(example_inputs, tuple):
            raise ExportError(
                f"example_inputs must be a tuple of forward's arguments, got {type(example_inputs).__name__}"
            )
        is_module = isinstance(function, nn.Module)
        self._function = modules_by_path(function)[""] if is_module else function
        forward = self._function.forward if is_module else function
        self.line = line_of_function(forward)
        try:
            self._bound = inspect.signature(forward).bind(*example_inputs)
        except (TypeError, ValueError) as error:
            raise ExportError(f"example_inputs do not fit forward: {error}") from None
        self.examples = _named_tensors(self._bound.arguments)
        if not self.examples:
            raise ExportError("example_inputs must hold a tensor")

    def call(self, inputs: Mapping[str, Any]) -> dict[str, Tensor]:
        """The outputs, by name."""
        arguments = _map_tensors(self._bound.arguments, "", lambda name, _: inputs[name])
        result = self._function(*inspect.BoundArguments(self._bound.signature, arguments).args)
        if _is_torchrec(result, "KeyedTensor"):
            result = result.to_dict()
        elif isinstance(result, list | tuple):
            result = {f"output{at}": item for at, item in enumerate(result)}
        elif not (isinstance(result, Mapping) or dataclasses.is_dataclass(result)):
            result = {"output": result}
        outputs = _named_tensors(result)
        if not outputs or any(map(is_jagged, outputs.values())):
            raise ExportError("forward must return a tensor, or a dict, list or tuple of tensors")
        return outputs
