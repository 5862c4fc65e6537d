"""Runs a model in eval mode, and gives it back as it was."""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from .errors import failing_as
from .pytorch import storage_of, written_by


@contextmanager
def restoring(model: nn.Module) -> Iterator[None]:
    """Afterwards gives every module back its attributes, and what they contained."""
    held = (value for module in model.modules() for value in (vars(module), *vars(module).values()))
    containers = [(value, value.copy()) for value in held if type(value) in (dict, OrderedDict, list, set)]
    try:
        yield
    finally:
        for container, contents in containers:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(contents)


class _UndoLog(TorchDispatchMode):
    """Keeps the values that each write in place replaces."""

    def __init__(self) -> None:
        super().__init__()
        self.overwritten: list[tuple[Tensor, Tensor]] = []

    def __torch_dispatch__(self, op: OpOverload, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.overwritten += [(tensor.detach(), tensor.clone()) for tensor in written_by(op, args, kwargs or {})]
        return op(*args, **kwargs or {})


def _has_modes(module: nn.Module) -> bool:
    """torch.export gives its modules a `train` that raises, and some people give that name to their training loop."""
    if isinstance(module, torch.fx.GraphModule):
        return False
    try:
        inspect.signature(module.train).bind(False)
    except TypeError:
        return False
    return True


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Puts the model in eval mode, and afterwards gives it back exactly as it was.

    An override of `train` may change weights, to merge an adapter, say. Calling it again undoes that only up to
    rounding, so the writes are logged and undone too.
    """
    modes = {module: module.training for module in model.modules()}
    tensors = [tensor for tensor in (*model.parameters(), *model.buffers()) if type(tensor) in (Tensor, nn.Parameter)]
    originals, undo_log = [tensor.data for tensor in tensors], _UndoLog()
    with restoring(model):
        for module in modes:
            if not _has_modes(module):
                vars(module).update(train=partial(nn.Module.train, module), eval=partial(nn.Module.eval, module))
        try:
            if any(modes.values()):
                with failing_as("the model's eval() fails"), undo_log:
                    model.eval()
            yield
        finally:
            with undo_log:
                for module, was_training in modes.items():
                    if module.training != was_training:
                        module.train(was_training)
            for tensor, values in reversed(undo_log.overwritten):
                tensor.copy_(values)
            for tensor, original in zip(tensors, originals, strict=True):
                if storage_of(tensor) != storage_of(original):
                    tensor.data = original


def evaluating_owner(function: Callable[..., Any], model: nn.Module) -> AbstractContextManager[None]:
    """A module that is wrapped around the model, or a method of one, has a mode of its own."""
    owner = getattr(function, "__self__", function)
    is_outside = isinstance(owner, nn.Module) and owner not in model.modules()
    return evaluating(owner) if is_outside else nullcontext()
