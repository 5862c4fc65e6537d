"""Sees each of PyTorch's functions that the model calls, for what cannot be told from their operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..errors import ExportError
from . import rules
from .dispatch import tensors_in
from .tracer import Tracer
from .values import READS

# The ways of reading a tensor in Python that go through no operator.
_READERS = {"tolist", "numpy", "__array__", "__dlpack__", "__reduce_ex__", "__deepcopy__"}
_MAKERS = {"tensor", "as_tensor", "asarray", "new_tensor"}
_WRITERS = {"__repr__", "__format__"}


class FunctionGuard(TorchFunctionMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer
        self.texts: dict[str, ExportError] = {}  # What traced tensors were turned into, and where.

    def __torch_function__(self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs, tracer = getattr(function, "__name__", ""), kwargs or {}, self._tracer
        lists = [value for value in (*args, *kwargs.values()) if isinstance(value, list | tuple)]
        read = args[:1] if name in _READERS else lists if name in _MAKERS else ()
        if any(map(tracer.is_traced, tensors_in(read))):
            tracer.refuse_reading(f"{name}()")
        if name in _WRITERS and isinstance(args[0], Tensor) and tracer.is_traced(args[0]):
            with tracer.paused():
                text = function(*args, **kwargs)
            self.texts[text] = tracer.refusal(f"{READS}, as text; a tensor may only be printed", "str()")
            return text
        if function in rules.FUNCTIONS and any(map(tracer.is_traced, tensors_in(args, kwargs))):
            return rules.FUNCTIONS[function](tracer, *args, **kwargs)
        return function(*args, **kwargs)
